"""A real LiteLLM proxy, between its clients and a stand-in provider, with a stand-in Collector."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from testbed import formats
from testbed.answers import CLAUDE, GPT, as_json
from testbed.programs import HANG, eventually, free_port
from testbed.server import Answer, Server

HOOK = "otel_cache.litellm_proxy:instrument"
_OFFLINE = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


class Provider(Server):
    """The id of an answer is the number that its request gave as its limit of tokens."""

    def __init__(self):
        super().__init__(self._respond)
        self.billed, self._has_failed = [], set()
        self.meeting = threading.Barrier(1)  # so many requests are in flight before any is answered

    def _respond(self, sent):
        body = sent.body
        if not formats.is_model_call(sent):
            return as_json({}, 404)
        number = body.get("max_tokens") or body.get("max_output_tokens") or body.get("max_completion_tokens")
        if sent.path.startswith("/down") or (
            sent.path.startswith("/flaky") and number not in self._has_failed
        ):
            self._has_failed.add(number)
            return as_json({"type": "error", "error": {"type": "api_error", "message": "Try again."}}, 500)
        self.meeting.wait(HANG)
        self.billed.append(f"id-{number}")
        return formats.answer(sent, formats.Bill(2000, 1024, 0, 50), f"id-{number}")


class Proxy:
    def __init__(self, folder):
        self.provider, self.collector = Provider(), Server(Answer([b""]))
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    @contextlib.contextmanager
    def running(self, *options, hook=HOOK, settings=(), general=(), **variables):
        """Stops it with SIGTERM, at once, so that its last calls are exported only if the exit does that."""
        with self.provider.on_loopback() as provider, self.collector.on_loopback() as collector:
            shutil.copy(Path(__file__).with_name("proxy_plugins.py"), self.folder)
            (self.folder / "config.yaml").write_text(json.dumps(_config(provider, settings, general)))
            environment = {
                **os.environ,
                **{f"LITELLM_LOCAL_{name}": "True" for name in _OFFLINE},
                "LITELLM_TELEMETRY_DISABLED": "true",
                "LITELLM_MASTER_KEY": "sk-SECRET-8f3a9c1e7b2d4f6a8c0e1b3d5f7a9c2e",
                "LITELLM_WORKER_STARTUP_HOOKS": f"proxy_plugins:allow_only_loopback,{hook}",
                "PYTHONPATH": str(self.folder),
                "ANTHROPIC_API_BASE": provider,
                "ANTHROPIC_API_KEY": "SECRET-upstream",
                "OTEL_EXPORTER_OTLP_ENDPOINT": collector,
                **variables,
            }
            command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml", *options]
            with (self.folder / "log").open("w") as log:
                process = subprocess.Popen(
                    [*command, "--host", "127.0.0.1", "--port", str(self.port)],
                    cwd=self.folder,
                    env=environment,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            try:
                eventually(lambda: self._is_up(process))
                yield self
                process.terminate()
                self.status = process.wait(HANG)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _is_up(self, process):
        assert process.poll() is None, self.log
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return httpx.get(f"{self.url}/health/liveliness", timeout=HANG).is_success

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def spans(self, scope="otel_cache"):
        """The attributes of each."""
        batches = [TracesData.FromString(s.content) for s in self.collector.requests if s.url == "/v1/traces"]
        scopes = [
            each for data in batches for resource in data.resource_spans for each in resource.scope_spans
        ]
        return [
            {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}
            for each in scopes
            if each.scope.name == scope
            for span in each.spans
        ]


def _config(provider, settings, general):
    def model(name, model, path=""):
        return {
            "model_name": name,
            "litellm_params": {"model": model, "api_base": provider + path, "api_key": "SECRET-upstream"},
        }

    claude = f"anthropic/{CLAUDE}"
    return {
        "model_list": [
            model(CLAUDE, claude),
            model(GPT, f"openai/{GPT}", "/v1"),
            model("flaky", claude, "/flaky"),
            model("down", claude, "/down"),
        ],
        "router_settings": {"num_retries": 1, "disable_cooldowns": True, "fallbacks": [{"down": [GPT]}]},
        "litellm_settings": dict(settings),
        "general_settings": {"custom_auth": "proxy_plugins.authenticate", **dict(general)},
    }
