"""A program that PyInstaller has frozen, with no option."""

import shutil
import subprocess
import sys

import pytest

from testbed.programs import HANG

APPLICATION = """
import httpx, otel_cache

reply = httpx.Response(200, json={"usage": {"prompt_tokens": 2000, "completion_tokens": 10}})
client = httpx.Client(transport=httpx.MockTransport(lambda _: reply))
with otel_cache.capture() as calls:
    client.post("https://api.openai.com/v1/chat/completions", json={"model": "gpt-4o", "messages": []})
print(calls[0].cost_source)
"""


def test_it_prices_calls_and_runs_even_without_the_price_library(tmp_path):
    pytest.importorskip("PyInstaller", reason="bash .ci/environments.sh frozen")

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=3 * HANG).strip()

    (tmp_path / "app.py").write_text(APPLICATION)
    run(sys.executable, "-m", "PyInstaller", "--log-level", "ERROR", "app.py")
    assert run("dist/app/app") == "table"
    (metadata,) = (tmp_path / "dist").rglob("genai_prices-*-info")
    shutil.rmtree(metadata)
    assert run("dist/app/app") == "unpriced"
