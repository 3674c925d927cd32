import contextlib
import json
from typing import NamedTuple

import pytest

from otel_cache.cli.main import main
from otel_cache.cli.probe.preset_table import PRESETS
from tests.cli.endpoint import Endpoint
from tests.cli.running import Runner


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    keys = [name for preset in PRESETS for name in preset.key_variables]
    for name in (*keys, "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda **habits: stack.enter_context(Endpoint(**habits).serve())


@pytest.fixture
def run(serve, tmp_path):
    return Runner(serve().url, tmp_path)


class Probed(NamedTuple):
    status: int
    out: str
    err: str
    result: dict | None

    @property
    def everything(self):
        return self.out + self.err + json.dumps(self.result)

    @property
    def complaint(self):
        """The one line that a failure gets."""
        (line,) = [line for line in self.err.splitlines() if line.startswith("otel-cache: ")]
        assert self.status == 2 and self.err.endswith(f"{line}\n")
        return line


@pytest.fixture
def probe(capsys, tmp_path):
    def run(arguments):
        assert "--base-url" in arguments, "a test must not reach a provider's own host"
        path = tmp_path / "probe.json"
        status = main(["probe", "--wait", "0", "--json", str(path), *arguments.split()])
        text = path.read_text() if path.exists() else ""
        return Probed(status, *capsys.readouterr(), json.loads(text) if text else None)

    return run
