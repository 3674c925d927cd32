import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from testbed.programs import HANG, ROOT, eventually
from testbed.server import Answer, Server
from tests.lifecycle import otlp

OPENING = """
import os, signal, sys, threading, time
import otel_cache
from tests.lifecycle.application import *
"""
AN_HOUR = "3600000"


class Deployment:
    """A program, and what it has exported over OTLP."""

    def __init__(self, folder, server, url):
        self.folder, self.server, self.process = folder, server, None
        # With an hour between exports, whatever arrives was saved as the program ended.
        self.variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_METRIC_EXPORT_INTERVAL": AN_HOUR,
            "OTEL_BSP_SCHEDULE_DELAY": AN_HOUR,
            "HOME": str(folder),  # where gunicorn puts its control socket
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(folder)]),
        }

    def start(self, code, *command, launcher=(), **variables):
        """`command` is a server's, which finds the code as the module `program`."""
        (self.folder / "program.py").write_text(OPENING + textwrap.dedent(code))
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*launcher, sys.executable, *(command or ["program.py"])],
                cwd=self.folder,
                env={**os.environ, **self.variables, **variables},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, text, times=1):
        eventually(lambda: self.log.count(text) >= times or self.process.poll() is not None)
        assert self.log.count(text) >= times, self.log

    def status(self):
        status = self.process.wait(HANG)
        assert "Traceback" not in self.log and "is not affected" not in self.log, self.log
        return status

    def terminate(self, when="<ready>"):
        self.wait_for(when)
        self.process.terminate()
        return self.status()

    @property
    def spans(self):
        return otlp.count_spans(self.server)

    @property
    def calls_by_instance(self):
        return otlp.calls_by_instance(self.server)

    @property
    def saved(self):
        """The number of spans, and of calls in the metrics."""
        return self.spans, sum(self.calls_by_instance.values())


@pytest.fixture
def deployment(tmp_path):
    server = Server(Answer([]))
    with server.on_loopback() as url:
        deployment = Deployment(tmp_path, server, url)
        yield deployment
        if deployment.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(deployment.process.pid, signal.SIGKILL)
            deployment.process.wait()
