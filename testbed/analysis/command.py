"""Runs `otel-cache analyze` as a user would."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Result(NamedTuple):
    report: dict
    cpu_seconds: float
    megabytes: float  # at the peak


def analyze(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        command = [sys.executable, "-m", "otel_cache", "analyze", *arguments, "--json", path]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return Result(json.loads(path.read_text()), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
