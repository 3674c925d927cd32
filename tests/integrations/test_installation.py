"""Installed outside the checkout, as a user would have it."""

import json
import shutil
import subprocess
import sys

import pytest
import stand_in

from testbed.programs import ROOT, require

ONE_CALL = """
import sys, otel_cache
otel_cache.instrument(export="console")
import openai
client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
client.chat.completions.create(model="gpt-5", messages=[{"role": "user", "content": "Hello"}])
"""
APP = """
import sys, openai
client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
rules = " ".join(f"Rule {n}: be kind." for n in range(100))
for turn in range(4):
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": f"Question {turn}"}]
    client.chat.completions.create(model="tiny", messages=messages, max_tokens=2)
print("done")
"""


class Installation:
    def __init__(self, folder):
        self.folder, self.uv = folder, require(shutil.which("uv"), "needs uv")
        self.run(self.uv, "venv", "-q", "--python", sys.executable, "venv")

    def install(self, url, extras=""):
        self.run(self.uv, "pip", "install", "-q", "--python", "venv", f"otel-cache{extras} @ {url}")

    def run(self, *command, status=0):
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("wheel"), require(shutil.which("uv"), "needs uv")
    subprocess.run([uv, "build", "-q", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl")).as_uri()


@pytest.fixture
def git():
    require((ROOT / ".git").exists(), "needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_with_one_sdk_it_records_a_call(source, tmp_path, request):
    installed = Installation(tmp_path)
    installed.install(request.getfixturevalue(source), "[openai]")
    assert list(tmp_path.glob("venv/lib/*/site-packages/otel_cache/py.typed"))
    assert not list(tmp_path.glob("venv/lib/*/site-packages/anthropic"))
    with stand_in.serve() as url:
        output = installed.run("venv/bin/python", "-c", ONE_CALL, url).stdout
    assert '"otel_cache.outcome": "miss"' in output
    assert '"otel_cache.cost.source": "table"' in output


def test_without_the_extra(wheel, tmp_path):
    installed = Installation(tmp_path)
    installed.install(wheel)
    result = installed.run("venv/bin/otel-cache", "run", "--", "true", status=2)
    assert result.stderr == "otel-cache: the command line needs an extra: pip install 'otel-cache[cli]'\n"
    result = installed.run("venv/bin/otel-cache", "watch", status=2)
    assert result.stderr == "otel-cache: watch needs an extra: pip install 'otel-cache[watch]'\n"
    code = "import otel_cache\nwith otel_cache.capture() as calls: print(calls); calls.print_report()"
    printed = installed.run("venv/bin/python", "-c", code).stdout
    assert printed == "Prompt cache: no model call was seen.\n" * 2


def test_both_commands_against_llama_cpp(wheel, llama_url, tmp_path):
    installed = Installation(tmp_path)
    installed.install(wheel, "[cli,openai,anthropic]")
    (tmp_path / "app.py").write_text(APP)

    command = ["venv/bin/otel-cache", "run", "--json", "run.json", "--min-hit-rate", "0.7", "--"]
    result = installed.run(*command, "venv/bin/python", "app.py", f"{llama_url}/v1")
    assert result.stdout == "done\n" and "Prompt cache: 4 calls" in result.stderr
    calls = json.loads((tmp_path / "run.json").read_text())["latest_calls"]
    assert [call["outcome"] for call in calls] == ["miss", "hit", "hit", "hit"]

    for api in ("chat", "responses", "messages"):
        options = f"--base-url {llama_url} --api {api} --model tiny --wait 0 --prefix-tokens 600".split()
        result = installed.run("venv/bin/otel-cache", "probe", *options)
        assert "Verdict: caches and reports it" in result.stdout
