import functools
import json
from typing import NamedTuple

import pytest

from otel_cache.cli.main import main
from testbed.analysis import fleet
from testbed.analysis.workers import FileExporter


class Analysed(NamedTuple):
    status: int
    out: str  # with its lines joined, since the report wraps them
    err: str
    report: dict | None

    @property
    def calls(self):
        return self.report["total"]["calls"]


@pytest.fixture
def analyze(capsys, tmp_path_factory, monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        path = tmp_path_factory.mktemp("report") / "report.json"
        status = main(["analyze", *map(str, arguments), "--json", str(path)])
        out, err = capsys.readouterr()
        return Analysed(
            status, " ".join(out.split()), err, json.loads(path.read_text()) if path.exists() else None
        )

    return run


@pytest.fixture(scope="session")
def deployed(tmp_path_factory):
    """The spans of 36 calls by two workers. Version 1.1 brings a clock into a system prompt."""
    path = tmp_path_factory.mktemp("spans") / "spans.jsonl"
    for version, start, features in (("1.0", 0, ["healthy"]), ("1.1", 3600, ["healthy", "clock"])):
        turns = fleet.plan(2, conversations=3, turns=4, features=features, start=start)
        fleet.run([turn._replace(version=version) for turn in turns], functools.partial(FileExporter, path))
    return path


@pytest.fixture
def lines(deployed):
    return deployed.read_bytes().splitlines(keepends=True)
