"""Signals reach the program once, and the report follows however it ends."""

import os
import pty
import signal
import time

import pytest

from testbed.programs import eventually
from tests.cli.running import python

NOTES_SIGNALS = """
    import os, signal, time
    log = os.open("heard", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1):
        signal.signal(number, lambda number, _: os.write(log, bytes([number])))
    print("ready", flush=True)
    while not os.path.exists("stop"):
        time.sleep(0.005)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
"""


def heard_after(run, process, *sendings):
    """All that the program hears. SIGUSR1 follows each sending, and arrives after whatever that relays."""
    assert process.stdout.readline() == "ready\n"
    log, marker = (run.folder / "heard").read_bytes, bytes([signal.SIGUSR1])

    def is_marked():
        """One that comes together with a signal to the group is taken for one too, and is not relayed."""
        process.send_signal(signal.SIGUSR1)
        time.sleep(0.3)
        return log().endswith(marker)

    for count, send in enumerate(sendings, 1):
        send()
        eventually(lambda count=count: len(log().replace(marker, b"")) >= count)
        eventually(is_marked)
    (run.folder / "stop").touch()
    assert run.finish(process) == 0 and "Prompt cache" in run.err
    return list(log().replace(marker, b""))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_signal_to_the_group_or_to_the_command_arrives_once(number, run):
    process = run.start(python(NOTES_SIGNALS))
    sendings = lambda: os.killpg(process.pid, number), lambda: process.send_signal(number)
    assert heard_after(run, process, *sendings) == [number] * 2


def test_ctrl_c_in_a_terminal_arrives_once(run):
    keyboard, terminal = pty.openpty()
    take_terminal = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)\n"
    take_terminal += "os.execv(sys.argv[1], sys.argv[1:])"
    process = run.start(python(NOTES_SIGNALS), before=python(take_terminal), stdin=terminal)
    try:
        assert heard_after(run, process, *[lambda: os.write(keyboard, b"\x03")] * 2) == [signal.SIGINT] * 2
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_death_by_signal_is_reported_and_passed_on(number, run):
    process = run.start(
        python(
            "import app, os, time; app.call(); print(os.getpid(), flush=True)\nwhile True: time.sleep(0.1)"
        )
    )
    program = int(process.stdout.readline())
    os.kill(program if number == signal.SIGKILL else process.pid, number)
    assert run.finish(process) == -number
    assert "Prompt cache: 1 call" in run.err and run.report["exit_status"] == -number
    assert list(run.temporary.iterdir()) == []


def test_ignored_signal_stays_ignored(run):
    code = "import signal; print(signal.getsignal(signal.SIGHUP) == signal.SIG_IGN)"
    assert run.finish(run.start(python(code), before=["nohup"])) == 0
    assert run.out == "True\n"
