"""Starts `otel-cache run` as a user would."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from testbed.programs import HANG, ROOT

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def python(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


class Runner:
    def __init__(self, url, folder):
        self.folder, self.temporary = folder, folder / "tmp"
        self.temporary.mkdir()
        path = os.pathsep.join([str(folder), str(Path(__file__).parent), str(ROOT)])
        self.variables = {**os.environ, "ENDPOINT": url, "PYTHONPATH": path, "TMPDIR": str(self.temporary)}

    def start(self, command, options="", before=(), **popen):
        ours = [sys.executable, "-m", "otel_cache", "run", "--json", "report.json", *options.split(), "--"]
        popen = {**PIPES, "start_new_session": True, **popen}
        return subprocess.Popen([*before, *ours, *command], cwd=self.folder, env=self.variables, **popen)

    def __call__(self, command, options="", stdin=""):
        return self.finish(self.start(command, options), stdin)

    def finish(self, process, stdin=None):
        try:
            self.out, self.err = process.communicate(stdin, timeout=HANG)
        finally:
            process.kill()
        return process.returncode

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def calls(self):
        return self.report["total"]["calls"]
