"""Switching on and off."""

import gc
import json
import os
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path

import pytest
from botocore.credentials import ReadOnlyCredentials
from opentelemetry.instrumentation.utils import suppress_instrumentation

import otel_cache
from otel_cache.runtime.process import PROCESS
from testbed import answers, clients
from testbed.programs import ROOT, run_python
from testbed.server import Server
from testbed.telemetry import INPUT_COUNTER, Telemetry
from testbed.ways import CHAT, CONVERSE, WAYS

SDK_CALL = """
from testbed import answers, clients
from testbed.server import Server

def call():
    client = clients.openai(Server(answers.as_json(answers.chat())))
    return client.chat.completions.create(model="gpt-4o-mini", messages=clients.HI)

"""


def run(code, calls="from testbed.plain import call\n", **variables):
    return run_python(calls + textwrap.dedent(code), **variables)


def chat_client():
    return clients.openai(Server(answers.as_json(answers.chat())))


def test_clients_and_methods_made_earlier_are_counted():
    client = chat_client()
    create, post = client.chat.completions.create, client.post
    otel = Telemetry().instrument()
    create(**CHAT)
    post("/chat/completions", body=CHAT, cast_to=object)
    assert len(otel.spans) == 2


def test_twice_counts_once(otel):
    otel_cache.instrument()
    otel_cache.OtelCacheInstrumentor().instrument(**otel.providers)
    chat_client().chat.completions.create(**CHAT)
    assert len(otel.spans) == 1


def test_on_and_off_again_keeps_the_counters_exact(otel):
    for _ in range(3):
        otel.instrument()
        chat_client().chat.completions.create(**CHAT)
    assert otel.total("otel_cache.calls") == len(otel.spans) == 3


def test_uninstrument_restores_every_method():
    def methods():
        packages = ("openai", "anthropic", "google.genai", "botocore", "mistralai")
        modules = [module for name, module in list(sys.modules.items()) if name.startswith(packages)]
        classes = {
            value for module in modules for value in list(vars(module).values()) if type(value) is type
        }
        return {
            (kind, name): id(value)
            for kind in classes
            for name, value in vars(kind).items()
            if name[:2] != "__"
        }

    for way in {way.sdk: way for way in WAYS if way.is_available}.values():
        way.run()
    before = methods()
    otel = Telemetry().instrument()
    assert methods() != before
    otel_cache.uninstrument()
    assert methods() == before
    chat_client().chat.completions.create(**CHAT)
    assert not otel.spans


def test_a_capture_leaves_none_of_its_state_behind():
    with otel_cache.capture():
        runtime = weakref.ref(PROCESS.runtime)
        chat_client().chat.completions.create(**CHAT)
    gc.collect()
    assert runtime() is None


def test_the_scope_has_the_conventions_schema_url(otel):
    chat_client().chat.completions.create(**CHAT)
    assert otel.spans[0].instrumentation_scope.schema_url.endswith("/semconv-genai-dev/0.1.0-dev")


def test_suppression_is_honoured(otel):
    server = Server(answers.chat_stream)
    with suppress_instrumentation():
        list(clients.openai(server).chat.completions.create(**CHAT, stream=True))
    assert not otel.spans
    assert "stream_options" not in server.requests[0].body


def test_no_sdk_is_imported_and_later_imports_and_providers_are_used():
    run(
        """
        import sys, otel_cache
        otel_cache.instrument()
        heavy = {"openai", "anthropic", "google.genai", "botocore", "mistralai", "rich"}
        assert not heavy & sys.modules.keys()

        from opentelemetry import metrics, trace
        from testbed.telemetry import Telemetry
        call()
        otel = Telemetry()
        trace.set_tracer_provider(otel.tracer_provider)
        metrics.set_meter_provider(otel.meter_provider)
        call()
        assert len(otel.spans) == otel.total("otel_cache.calls") == 1
    """,
        SDK_CALL,
    )


def test_without_a_provider_one_warning_says_how_to_get_output():
    result = run("import otel_cache; otel_cache.instrument(); call(); call()")
    assert result.stderr.count("export='otlp'") == 1


def test_console_export_is_flushed_at_exit_and_sets_nothing_global():
    result = run(
        """
        import otel_cache
        from opentelemetry import trace
        otel_cache.instrument()
        call()
        left_open = call("left-open", stream=True)
        assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        """,
        OTEL_CACHE_EXPORT="console",
    )
    assert all(
        text in result.stdout for text in ('"chat gpt-4o-mini"', '"chat left-open"', '"otel_cache.calls"')
    )
    assert result.stderr == ""


@pytest.mark.parametrize("providers_from", ["otel_cache", "distro"])
def test_opentelemetry_instrument_needs_no_change_to_the_application(providers_from, tmp_path):
    (tmp_path / "app.py").write_text(SDK_CALL + "call()")
    exporters = {
        "OTEL_TRACES_EXPORTER": "console",
        "OTEL_METRICS_EXPORTER": "console",
        "OTEL_LOGS_EXPORTER": "none",
    }
    if providers_from == "distro":
        pytest.importorskip(
            "opentelemetry.distro", reason="needs opentelemetry-distro, which CI has at the floors"
        )
    else:
        exporters = {"OTEL_CACHE_EXPORT": "console"}
    result = subprocess.run(
        [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, tmp_path / "app.py"],
        env={**os.environ, "PYTHONPATH": str(ROOT), **exporters},
        capture_output=True,
        text=True,
        check=True,
    )
    assert '"gen_ai.usage.cache_read.input_tokens": 1024' in result.stdout
    assert '"otel_cache.input_tokens"' in result.stdout


@pytest.mark.parametrize("damage", ["del base.AsyncAPIClient.request", "del base.AsyncAPIClient"])
def test_an_sdk_whose_seam_is_gone_gets_one_warning(damage):
    result = run_python(f"""
        import openai, openai._base_client as base, otel_cache
        request = vars(base.SyncAPIClient)["request"]
        {damage}
        otel_cache.instrument()
        assert vars(base.SyncAPIClient)["request"] is request
        print(openai.__version__)
    """)
    (warning,) = result.stderr.splitlines()
    assert f"openai {result.stdout.strip()} has no" in warning


@pytest.mark.provokes_fault
def test_credentials_that_cannot_be_read_cost_one_warning_and_no_call(otel, caplog):
    class OtherCredentials:
        def get_frozen_credentials(self):
            return ReadOnlyCredentials("key", "secret", None)

    client = clients.bedrock(Server(answers.as_json(answers.converse())))
    client._request_signer._credentials = credentials = OtherCredentials()
    credentials.account_id, credentials.get_deferred_property = None, lambda _name: lambda: None
    for _ in range(2):
        client.converse(**CONVERSE)
    assert otel.total(INPUT_COUNTER) == 4000
    assert caplog.text.count("telling AWS accounts apart") == 1


def test_an_sdk_whose_module_has_moved_gets_a_warning(tmp_path):
    (tmp_path / "anthropic").mkdir()
    (tmp_path / "anthropic/__init__.py").touch()
    result = run_python(
        f"import sys, otel_cache; sys.path.insert(0, {str(tmp_path)!r})\n"
        "otel_cache.instrument(); import anthropic"
    )
    assert "has no anthropic._base_client" in result.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_counts_its_own_calls_only():
    result = run("""
        import json, os, otel_cache
        from testbed.telemetry import Telemetry
        otel = Telemetry().instrument()
        call()
        stream = call(stream=True)
        if pid := os.fork():
            os.waitpid(pid, 0)
        else:
            otel.exporter.clear()
            call()
        del stream
        otel_cache.flush(60)
        print(json.dumps([len(otel.spans), otel.total("otel_cache.calls")]), flush=True)
        os._exit(0)
    """)
    assert [json.loads(line) for line in result.stdout.splitlines()] == [[1, 1], [2, 2]]


@pytest.mark.parametrize(
    "ending",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), call())).start()",
        "stream = call(stream=True); otel_cache.uninstrument(); list(stream)",
    ],
    ids=["after the main thread", "after uninstrument"],
)
def test_export_has_the_last_calls(ending):
    result = run(f"import threading, otel_cache; otel_cache.instrument(export='console')\n{ending}")
    assert '"gen_ai.usage.input_tokens": 2000' in result.stdout
    assert '"otel_cache.cost"' in result.stdout


def test_a_meter_provider_taken_before_the_global_one_is_set():
    run("""
        import otel_cache
        from opentelemetry import metrics
        from testbed.telemetry import Telemetry
        otel_cache.instrument(meter_provider=metrics.get_meter_provider())
        otel = Telemetry()
        metrics.set_meter_provider(otel.meter_provider)
        call()
        assert otel.total("otel_cache.calls") == 1
    """)
