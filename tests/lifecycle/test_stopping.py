"""A process ends as it would have without us, and a graceful end exports its calls."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from testbed.programs import eventually

KILLED = -signal.SIGTERM
INSTRUMENT = "instrument()\n"
LONG_CALL_INTO_C = """
import sqlite3
def query():
    database = sqlite3.connect(":memory:")
    database.create_function("say", 1, say)
    database.execute("with recursive n(x) as (select 1 where say('ready') is null"
                     " union all select x + 1 from n) select count(*) from n")
"""


def test_sigterm_saves_finished_calls_and_open_streams(deployment):
    deployment.start(INSTRUMENT + "call(2); leave_a_stream_open(); idle()")
    assert (deployment.terminate(), deployment.saved) == (KILLED, (3, 3))


def test_without_export_sigterm_kills_at_once(deployment):
    deployment.start(LONG_CALL_INTO_C + "instrument('theirs'); call(); query()")
    assert deployment.terminate() == KILLED


@pytest.mark.parametrize("providers", ["ours", "theirs"])
def test_no_function_of_os_or_signal_is_replaced(providers, deployment):
    deployment.start(f"""
        before = [dict(vars(module)) for module in (os, signal)]
        instrument("{providers}"); call()
        assert before == [vars(os), vars(signal)]
        assert callable(signal.getsignal(signal.SIGTERM)) == {providers == "ours"}
        otel_cache.uninstrument()
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        idle()
    """)
    assert deployment.terminate() == KILLED


@pytest.mark.parametrize(
    ("ending", "status", "handler_first"),
    [
        ("call(); sys.exit(7)", 7, True),
        ("call(); sys.exit(7)", 7, False),
        (
            "call(); signal.signal(signal.SIGTERM, previous); signal.raise_signal(signal.SIGTERM)",
            KILLED,
            False,
        ),
        ("call(); previous(*arguments); os._exit(8)", 8, False),
    ],
)
def test_the_applications_handler_decides_how_it_ends(ending, status, handler_first, deployment):
    handler = f"""
def handle(*arguments):
    if callable(previous):
        previous(*arguments)
    {ending}
previous = signal.signal(signal.SIGTERM, handle)
"""
    setup = handler + INSTRUMENT if handler_first else INSTRUMENT + handler
    deployment.start(setup + "call(); assert signal.getsignal(signal.SIGTERM) is handle; idle()")
    assert (deployment.terminate(), deployment.saved) == (status, (2, 2))


@pytest.mark.parametrize("is_first", [True, False])
def test_a_handler_that_was_set_from_c_is_kept(is_first, deployment):
    steps = ["import faulthandler; faulthandler.register(signal.SIGTERM)\n", INSTRUMENT]
    deployment.start(
        "".join(steps if is_first else reversed(steps))
        + "call(); otel_cache.uninstrument(); signal.raise_signal(signal.SIGTERM)"
    )
    assert deployment.status() == 0
    assert "most recent call first" in deployment.log


def test_an_event_loops_handler_runs_and_ours_returns_after_it(deployment):
    deployment.start("""
        import asyncio
        instrument()

        async def main():
            stopping = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
            call(); say("serving")
            await stopping.wait()

        asyncio.run(main())
        call(); idle()
    """)
    deployment.wait_for("<serving>")
    deployment.process.terminate()
    assert (deployment.terminate(), deployment.saved) == (KILLED, (2, 2))


def test_the_first_process_of_a_container_exports_and_goes_on(deployment):
    launcher = ("unshare", "--pid", "--fork")
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("no namespace of process ids can be made here")
    deployment.start(
        """
        instrument(); call()
        stream = call(stream=True)
        say("ready")
        while not os.path.exists("go on"):
            time.sleep(0.01)
        list(stream)
        """,
        launcher=launcher,
    )
    deployment.wait_for("<ready>")
    pid = deployment.process.pid
    os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
    eventually(lambda: deployment.saved == (1, 1))
    (deployment.folder / "go on").touch()
    assert (deployment.status(), deployment.saved) == (0, (2, 2))


def test_a_signal_that_interrupts_the_holder_of_a_lock(deployment):
    # A histogram calls min() under a lock that collecting needs too. The signal is raised right there.
    deployment.start("""
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.sdk.metrics import MeterProvider, export
        provider = MeterProvider([export.PeriodicExportingMetricReader(OTLPMetricExporter())])
        otel_cache.instrument(export="otlp", meter_provider=provider)
        call(2)
        histogram = provider.get_meter("application").create_histogram("work")

        def signal_under_a_lock(frame, event, function):
            if event == "c_call" and function is min and "aggregation" in frame.f_code.co_filename:
                sys.setprofile(None)
                say("signalled")
                exec("signal.raise_signal(signal.SIGTERM)", frame.f_globals, {"signal": signal})

        sys.setprofile(signal_under_a_lock)
        histogram.record(1)
        idle()
    """)
    assert (deployment.status(), deployment.saved) == (KILLED, (2, 2))
    assert "<signalled>" in deployment.log


def test_instrumenting_off_the_main_thread(deployment):
    deployment.start("""
        thread = threading.Thread(target=otel_cache.instrument, kwargs={"export": "otlp"})
        thread.start(); thread.join()
        call(); idle()
    """)
    assert (deployment.terminate(), deployment.saved) == (KILLED, (1, 1))


def test_sigterm_under_gevent(deployment):
    deployment.start(INSTRUMENT + "call(); idle()", "-m", "gevent.monkey", "program.py")
    assert (deployment.terminate(), deployment.saved) == (KILLED, (1, 1))


def test_children_are_saved_and_can_always_be_terminated(deployment):
    deployment.start(f"""
        import multiprocessing
        {INSTRUMENT}
        call(3)
        fork = multiprocessing.get_context("fork")
        for _ in range(20):
            child = fork.Process(target=time.sleep, args=(600,))
            child.start(); child.terminate(); child.join()
            assert child.exitcode == -signal.SIGTERM
        with fork.Pool(1) as pool:  # leaving the block terminates the worker
            pool.apply(call, (2,))
        with fork.Pool(1) as pool:
            pool.apply(call_on_a_thread)
    """)
    assert (deployment.status(), deployment.spans) == (0, 6)
    assert sorted(deployment.calls_by_instance.values()) == [1, 2, 3]


def test_a_child_that_made_no_call_dies_at_once(deployment):
    deployment.start(
        LONG_CALL_INTO_C
        + """
import multiprocessing
instrument(); call()
child = multiprocessing.get_context("fork").Process(target=query)
child.start()
while "<ready>" not in open("log").read():
    time.sleep(0.01)
child.terminate(); child.join()
sys.exit(-child.exitcode)
"""
    )
    assert (deployment.status(), deployment.saved) == (signal.SIGTERM, (1, 1))


@pytest.mark.parametrize(
    ("providers", "method", "place"),
    [
        ("ours", "fork", "parent"),
        ("theirs", "fork", "parent"),
        ("theirs", "fork", "child"),
        ("ours", "spawn", "child"),
        ("theirs", "forkserver", "parent"),
    ],
)
def test_a_child_that_returns_is_saved_after_its_threads(providers, method, place, deployment):
    deployment.start(f"""
        import multiprocessing
        if {place == "parent"}:
            instrument("{providers}")

        def outlive_the_main_thread():
            threading.main_thread().join()
            call()

        def work():
            if {place == "child"}:
                instrument("{providers}")
            leave_a_stream_open()
            threading.Thread(target=outlive_the_main_thread).start()

        if __name__ == "__main__":
            child = multiprocessing.get_context("{method}").Process(target=work)
            child.start(); child.join()
            sys.exit(child.exitcode)
    """)
    assert (deployment.status(), deployment.saved) == (0, (2, 2))
    assert "shutdown" not in deployment.log


def test_a_collector_that_never_answers_delays_but_does_not_stop_the_end(deployment):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        deployment.start(
            INSTRUMENT
            + "otel_cache.telemetry.at_exit.IDLE_SECONDS = 0.3; call(); otel_cache.flush(0.05); idle()",
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="3600",
        )
        assert deployment.terminate() == KILLED


def test_flush_saves_calls_from_a_kill(deployment):
    deployment.start(
        INSTRUMENT + "call(2); otel_cache.flush(30); call(); os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert (deployment.status(), deployment.saved) == (-signal.SIGKILL, (2, 2))
