import gc
import logging
import os
import signal
import subprocess
import sys
import urllib.request

import pytest
from hypothesis import settings

import otel_cache
from otel_cache.faults import forget_warnings
from otel_cache.runtime.process import PROCESS
from testbed.programs import HANG, eventually, free_port, require
from testbed.telemetry import SECRET, Telemetry

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

_FOREIGN = (
    "OTEL_",
    "AWS_",
    "OPENAI_",
    "AZURE_",
    "ANTHROPIC_",
    "GOOGLE_",
    "GEMINI_",
    "MISTRAL_",
    "LANGSMITH_",
)
for name in list(os.environ):
    if name.startswith(_FOREIGN) or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)

# Many images set this, and uv compiles nothing. Every program of a test would compile all its imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A background job starts with these ignored, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture
def otel():
    """Instrumented, with providers of its own."""
    return Telemetry().instrument()


@pytest.fixture
def leaks(otel, caplog):
    """Lists the spans, metrics and log records that hold SECRET."""
    caplog.set_level(logging.DEBUG, "otel_cache")

    def find():
        logs = [
            each.getMessage() + str(each.exc_info) for each in caplog.records if each.name == "otel_cache"
        ]
        exported = [*(span.to_json() for span in otel.spans), otel.reader.get_metrics_data().to_json()]
        return [text for text in exported + logs if SECRET in text]

    return find


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Otherwise each collection walks through every SDK that has been imported, for half a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(autouse=True)
def patience(request, monkeypatch):
    """Whether usage follows a finish reason within 40 ms would depend on the machine."""
    if not request.node.get_closest_marker("real_patience"):
        monkeypatch.setattr("otel_cache.intercept.taps.USAGE_PATIENCE", HANG)


@pytest.fixture(autouse=True)
def no_swallowed_faults(request, caplog):
    """Our faults never reach the application, so a test would not notice one otherwise."""
    caplog.set_level(logging.WARNING)
    forget_warnings()  # each is logged once, so an earlier test could have used it up
    yield
    for call in list(PROCESS.open_calls):  # while one is open, uninstrument() leaves the exporters running
        call.end()
    otel_cache.uninstrument()
    faults = [
        record.getMessage() for record in caplog.get_records("call") if "is not affected" in str(record.msg)
    ]
    assert not faults or request.node.get_closest_marker("provokes_fault")


def pytest_configure(config):
    config.addinivalue_line("markers", "provokes_fault: the test makes otel_cache log a fault")
    config.addinivalue_line("markers", "real_patience: the wait for usage has the limit that users get")


@pytest.fixture(scope="session")
def llama_url():
    """A real llama.cpp server, with a real prompt cache."""
    why = "needs llama.cpp: set LLAMA_SERVER and LLAMA_MODEL, as .ci/llama.sh does"
    program, model = (require(os.environ.get(name), why) for name in ("LLAMA_SERVER", "LLAMA_MODEL"))
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -c 8192 -np 1 -t 1 --temp 0 --offline --no-ui".split()
    url = f"http://127.0.0.1:{port}"

    def is_up():
        assert server.poll() is None, "llama-server has exited"
        try:
            return urllib.request.urlopen(f"{url}/health", timeout=5).close() is None
        except OSError:
            return False

    server = subprocess.Popen(
        [program, "-m", model, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        eventually(is_up)
        yield url
    finally:
        server.kill()
        server.wait()
