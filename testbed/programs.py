"""For tests that start real servers and programs."""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HANG = 120  # Seconds. Only a guard: no wait should come close, on however slow a machine.
# Below those that systems hand out by themselves, to a connection or to a server that asks for any port.
_PORTS = range(20_000, 32_768)
_claims = []


def free_port():
    """A TCP port that stays free, also while its server restarts.

    Holding the UDP port of the same number keeps it from every other caller, in any process.
    """
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as claim:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            _claims.append(claim.dup())
            return port
    raise OSError("no port is free")


def require(value, why):
    """Skips without `value`, except in CI, which must have installed it."""
    if not value:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)
    return value


def eventually(condition, seconds=HANG):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "still false after the deadline"
        time.sleep(0.01)
    return result


def run_python(code, *arguments, **variables):
    """Runs code in a new interpreter that can import the tests' support modules, and expects success."""
    path = os.pathsep.join([str(ROOT), str(ROOT / "examples")])
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=3 * HANG,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result
