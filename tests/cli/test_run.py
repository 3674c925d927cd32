"""`otel-cache run` sees every call once, and changes nothing for the program."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from otel_cache.cli.run.startup import _otel_cache_startup as startup
from otel_cache.intercept.blind_spots import UNWATCHED
from otel_cache.intercept.registry import CLIENT_SEAMS
from tests.cli.running import python


def test_streams_arguments_and_status_pass_through(run):
    code = (
        "import app, sys; app.call(2); print(input(), sys.argv[1:]); print('own', file=sys.stderr); exit(7)"
    )
    assert run([*python(code), "--json", "--", "a b"], "--min-hit-rate 0.9", stdin="typed\n") == 7
    assert run.out == "typed ['--json', '--', 'a b']\n"
    assert "\nown\n\nPrompt cache: 2 calls, 50% of input read from cache" in run.err
    assert (run.report["total"]["cache_read"], run.report["exit_status"]) == (1980, 7)
    assert list(run.temporary.iterdir()) == []


def test_calls_are_charged_to_a_span_label(run):
    code = """
        import app, otel_cache
        app.call()
        with otel_cache.span_labels(tenant="acme"):
            app.call(2)
    """
    assert run(python(code), "--by tenant --csv -") == 0
    assert [line.split(",")[:2] for line in run.out.splitlines()[1:]] == [["", "1"], ["acme", "2"]]


def test_every_kind_of_child_is_counted_once(run):
    code = """
        import app, multiprocessing, os, subprocess, sys, threading
        app.call()
        if os.fork() == 0:
            os.closerange(3, 1024)
            app.call()
            os._exit(0)
        os.wait()
        workers = [multiprocessing.get_context(way).Process(target=app.call) for way in ("fork", "spawn")]
        workers += [threading.Thread(target=app.call, args=(10,)) for _ in range(2)]
        [worker.start() for worker in workers]
        subprocess.run(f"cd / && '{sys.executable}' -m app", shell=True, check=True)
        [worker.join() for worker in workers]
        raise RuntimeError("crash")
    """
    assert run(python(code)) == 1
    assert "RuntimeError: crash" in run.err and run.calls == 25


def test_programs_own_instrumentation_keeps_working(run):
    code = """
        import otel_cache
        from testbed.telemetry import Telemetry
        otel = Telemetry().instrument(prices={"model": {"input": 1, "output": 1}})
        import app
        with otel_cache.capture() as calls, otel_cache.labels(team="[b]\\x1b[2J"):
            app.call()
        otel_cache.uninstrument()
        app.call()
        print(len(otel.spans), otel.total("otel_cache.calls"), len(calls))
    """
    assert run(python(code)) == 0
    assert run.out == "1 1 1\n" and run.calls == 2
    assert run.report["series"][0]["cost"] == pytest.approx(0.002001)
    assert r"team=[b]\x1b[2J" in run.err and "\x1b" not in run.err


def test_nothing_is_loaded_or_exported_that_the_program_did_not_ask_for(run):
    code = """
        import os, sys
        def loaded(*names): return [name for name in names if name in sys.modules]
        print(loaded("otel_cache", "opentelemetry", "ssl"), [p for p in sys.path if p.endswith("startup")])
        os.environ["OTEL_CACHE_PROVIDERS"] = "127.0.0.1=deepseek"  # as a .env file would
        from opentelemetry import trace
        from testbed.telemetry import Telemetry
        trace.set_tracer_provider((otel := Telemetry()).tracer_provider)
        import app, botocore
        app.call()
        print(loaded("rich", "openai", "anthropic"), len(otel.spans), type(botocore.__loader__).__name__)
    """
    assert run(python(code)) == 0
    assert run.out == "[] []\n[] 0 SourceFileLoader\n"
    assert run.report["series"][0]["provider"] == "deepseek"


@pytest.mark.parametrize(
    "call",
    [
        "import openai; openai.OpenAI(base_url=url, api_key='k').chat.completions.create(**chat)",
        "import anthropic; anthropic.Anthropic(base_url=url, api_key='k').messages.create(**chat)",
        "from mistralai.client import Mistral\n"
        "with contextlib.suppress(Exception): Mistral('k', server_url=url).chat.complete(**chat)",
        "from google import genai; client = genai.Client(api_key='k', http_options={'base_url': url})\n"
        "client.models.generate_content(model='m', contents='Hi')",
    ],
    ids=["openai", "anthropic", "mistralai", "google-genai"],
)
def test_any_sdk_starts_the_observer(call, run):
    setting = "import contextlib, os; url = os.environ['ENDPOINT']\n"
    setting += "chat = dict(model='m', max_tokens=9, messages=[dict(role='user', content='Hi')])\n"
    assert run(python(setting + call)) == 0
    assert run.report["total"]["input_tokens"] == 20


def test_settings_that_are_loaded_after_importing_an_http_client_apply(run):
    program = """
import os, sys, requests
assert "opentelemetry" not in sys.modules
os.environ["OTEL_CACHE_PROVIDERS"] = "127.0.0.1=deepseek"
requests.post(os.environ["ENDPOINT"] + "/v1/chat/completions", json=dict(model="m", messages=[{}]))
"""
    assert run(python(program)) == 0
    assert [series["provider"] for series in run.report["series"]] == ["deepseek"]


@pytest.mark.parametrize("keeps_session", [False, True])
def test_calls_are_seen_after_a_test_has_mocked_the_client(keeps_session, run):
    program = f"""
import os, requests
from unittest import mock
with mock.patch("requests.Session.send"):
    session = requests.Session()
client = session if {keeps_session} else requests
client.post(os.environ["ENDPOINT"] + "/v1/chat/completions", json=dict(model="m", messages=[{{}}]))
"""
    assert (run(python(program)), run.calls) == (0, 1)


def test_startup_knows_every_sdk():
    packages = tuple(f"{name}." for name in (*startup._SDKS, *startup._HTTP_CLIENTS))
    modules = [*UNWATCHED, *(module for seam in CLIENT_SEAMS for module in seam.modules)]
    assert [module for module in modules if not f"{module}.".startswith(packages)] == []


def test_existing_sitecustomize_still_runs(run):
    (run.folder / "sitecustomize.py").write_text("import builtins; builtins.runs = [__name__]")
    assert run(python("import app, sitecustomize; app.call(); print(runs, sitecustomize.__file__)")) == 0
    assert run.out == f"['sitecustomize'] {run.folder / 'sitecustomize.py'}\n" and run.calls == 1


@pytest.mark.parametrize("is_outside", [False, True])
def test_with_opentelemetry_instrument(is_outside, run):
    launcher = [str(Path(sys.executable).with_name("opentelemetry-instrument"))]
    run.variables["OTEL_CACHE_EXPORT"] = "console"
    program = python("import app, subprocess, sys; app.call(); subprocess.run([sys.executable, '-m', 'app'])")
    process = run.start(program, before=launcher) if is_outside else run.start([*launcher, *program])
    assert run.finish(process) == 0
    assert run.calls == 2 == (run.out + run.err).count('"name": "chat model"')


def test_python_without_otel_cache_runs_unharmed(run):
    venv.create(run.folder / "bare", symlinks=True)
    (run.folder / "openai.py").write_text("")
    run.variables["PYTHONPATH"] = ""
    assert run([str(run.folder / "bare/bin/python"), "-c", "import openai; print('fine')"]) == 0
    assert run.out == "fine\n" and "bare/bin/python were not seen: otel-cache is not installed" in run.err


def test_old_pythons_run_unharmed(run):
    found = [shutil.which(f"python{version}") for version in ("2.7", "3.6", "3.7", "3.10")]
    found += Path.home().glob(".pyenv/versions/*/bin/python")
    is_old = ["-c", "import sys; sys.exit(sys.version_info >= (3, 11))"]
    old = [
        path for path in found if path and not subprocess.run([path, *is_old], capture_output=True).returncode
    ]
    if not old:
        pytest.skip("needs a Python older than 3.11")
    (run.folder / "openai.py").write_text("")
    (run.folder / "sitecustomize.py").write_text("word = 'fine'")
    code = "import openai, sitecustomize; print(sitecustomize.word)"
    assert run(["sh", "-c", f'for python; do "$python" -c "{code}" 2>&1; done', "sh", *map(str, old)]) == 0
    assert run.out == "fine\n" * len(old)
    assert all("needs Python 3.11" in note for note in run.report["notes"])


@pytest.mark.parametrize(
    ("code", "least", "complaint"),
    [
        ("import app; app.call(2)", 0.495, None),
        ("import app; app.call(2)", 0.5, "the token hit rate is 0.495"),
        ("pass", 0, "no call was seen"),
    ],
)
def test_min_hit_rate(code, least, complaint, run):
    assert run(python(code), f"--min-hit-rate {least}") == (1 if complaint else 0)
    assert run.report["passed"] is (complaint is None)
    assert run.err.endswith(f"is not met: {complaint}\n") if complaint else "not met" not in run.err


@pytest.mark.parametrize(
    ("command", "options", "status", "words"),
    [
        (["no-such-program.py"], "", 127, "Try: otel-cache run -- python no-such-program.py"),
        (["echo", "ran"], "--min-hit-rate 70", 2, "must be a number from 0 to 1"),
        (["echo", "ran"], "--json no/such/folder", 2, "cannot write"),
        ([], "", 2, "name a program"),
    ],
)
def test_mistakes_are_named_before_the_program_runs(command, options, status, words, run):
    assert run(command, options) == status
    assert words in run.err and "Traceback" not in run.err and run.out == ""


def test_json_keeps_its_text_until_a_whole_report_replaces_it_during_the_run(run):
    (run.folder / "report.json").write_text("old")
    code = """
        import json, os, time, app
        with open("report.json") as first:
            app.call(3)
            while (text := open("report.json").read()) == "old":
                time.sleep(0.01)
            print(first.read(), json.loads(text)["exit_status"], json.loads(text)["is_final"])
        while not os.path.exists("page.html"):
            time.sleep(0.01)
        print("still running" in open("page.html").read())
    """
    assert run(python(code), "--html page.html") == 0 and run.calls == 3
    page = (run.folder / "page.html").read_text()
    assert run.out == "old None False\nTrue\n" and "3 calls" in page and "still running" not in page
    assert sorted(path.name for path in run.folder.iterdir()) == ["page.html", "report.json", "tmp"]


def test_a_fault_between_processes_is_named_and_text_stays_in_the_terminal(run):
    code = """
        import app, os
        for minutes in ([0], [1], [2, 3]):
            if os.fork() == 0:
                for minute in minutes:
                    app.call(opening=f"The hour is 2027-01-04 09:0{minute}:00. ")
                os._exit(0)
            os.wait()
    """
    assert run(python(code), "--show-text --html page.html --max-lost 0.5") == 1
    (cause,) = run.report["causes"]
    assert (cause["reason"], cause["calls"], cause["code"][0]["function"]) == (
        "system_changed",
        3,
        "app.call",
    )
    assert "The hour is" in run.err and "--max-lost 0.5 is not met" in run.err
    assert not any("The hour is" in (run.folder / name).read_text() for name in ("report.json", "page.html"))


def test_closed_stderr_keeps_the_status(run):
    reading, writing = os.pipe()
    os.close(reading)
    process = run.start(["sh", "-c", "exit 3"], stderr=writing)
    os.close(writing)
    assert run.finish(process) == 3
