"""For a LiteLLM proxy: `LITELLM_WORKER_STARTUP_HOOKS=otel_cache.litellm_proxy:instrument`."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger
from opentelemetry import metrics, trace

from otel_cache import activation, instrumentor
from otel_cache.faults import Guard, warn_once
from otel_cache.intercept.blind_spots import note_blind_spot
from otel_cache.labelling import label_value
from otel_cache.records.record import CONVERSATION_ID
from otel_cache.runtime.caller import RemoteClient, remote_client
from otel_cache.runtime.process import PROCESS
from otel_cache.telemetry.sinks import stands_for_global
from otel_cache.wire import clients
from otel_cache.wire.fields import Json, mapping, name

_STARTING = Guard("hooking LiteLLM's proxy")
_READING = Guard("reading who called the proxy")


def instrument() -> None:
    """Records the proxy's calls, each with its client's team, key, agent and conversation.

    The settings are those of `otel_cache.instrument()`, from the OTEL_CACHE_* variables.
    """
    instrumentor.instrument()
    with _STARTING:
        from litellm.proxy.proxy_server import app

        # The application has begun to start, and so refuses `add_middleware`.
        if not isinstance(app.middleware_stack, _Middleware):
            app.middleware_stack = _Middleware(app.middleware_stack or app.build_middleware_stack())


class _Middleware:
    """Gives each request a client of its own, which no callback can do.

    A callback sees no headers on the pass-through routes. What it left in the context would also reach the
    next request on the same connection, which behind a load balancer is another team's.
    """

    def __init__(self, app: Any) -> None:
        self.app = app  # FastAPI follows this name to see which middleware there is
        self._callback = _Callback()
        self._has_started = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        client = RemoteClient()
        with _READING:
            client.headers = {
                key.decode("latin-1"): value.decode(errors="replace") for key, value in scope["headers"]
            }
        with _STARTING:
            self._finish_starting()
        token = remote_client.set(client)
        try:
            await self.app(scope, receive, send)
        finally:
            with contextlib.suppress(ValueError):  # a dropped coroutine is closed in another context
                remote_client.reset(token)

    def _finish_starting(self) -> None:
        """The proxy reads its configuration after its hooks, and that can replace the list of callbacks."""
        if self._callback not in litellm.callbacks:
            litellm.callbacks.insert(0, self._callback)  # before the guardrails, which may call a model
        if not self._has_started:
            self._has_started = True
            _export_what_has_no_provider()
            _note_native_route()


class _Callback(CustomLogger):  # type: ignore[misc]
    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Any, call_type: Any
    ) -> None:
        with _READING:
            # It runs again for the tools and embeddings of a request, without the client's body.
            if (client := remote_client.get()) and not client.is_identified:
                client.is_identified = True
                _identify(client, user_api_key_dict, mapping(data))


def _identify(client: RemoteClient, key: Any, body: Json) -> None:
    if team := key.team_alias or key.team_id:
        client.labels = {"team": label_value(team)}
    found = {"key": _alias_of(key), CONVERSATION_ID: _session_of(client.headers, body)}
    client.span_labels = {label: value for label, value in found.items() if value}
    client.agent = (
        clients.agent_named_in(client.headers)
        or name(mapping(key.metadata).get("agent"))
        or clients.program_named_in(client.headers)
    )
    client.headers = {}  # they hold the key, and a task may keep the context


def _alias_of(key: Any) -> str | None:
    alias = name(key.key_alias)
    # LiteLLM makes a login's alias of the user's id, and custom auth may have used the key for want of one.
    is_private = getattr(key, "is_session_token", False) or alias in (key.api_key, key.token)
    return None if is_private or (alias or "").startswith("sk-") else alias


def _session_of(headers: Mapping[str, str], body: Json) -> str | None:
    """LiteLLM fills in an id from a trace, or makes one up. Either would split a conversation."""
    is_made_up = any(
        mapping(body.get(member)).get("litellm_session_id_generated")
        for member in ("metadata", "litellm_metadata")
    )
    if is_made_up or body.get("litellm_session_id") == headers.get("x-litellm-trace-id"):
        body = {"metadata": {"user_id": mapping(body.get("metadata")).get("user_id")}}
    return clients.session_of(headers, body)


def _export_what_has_no_provider() -> None:
    """LiteLLM sets providers only for its `otel` callback, and then seldom one for metrics."""
    runtime = PROCESS.runtime
    if runtime is None or runtime.settings.export or os.environ.get("OTEL_CACHE_EXPORT"):
        return
    tracers = runtime.settings.tracer_provider or trace.get_tracer_provider()
    meters = runtime.settings.meter_provider or metrics.get_meter_provider()
    exports_spans = isinstance(tracers, trace.ProxyTracerProvider) and _has_endpoint("TRACES")
    exports_metrics = stands_for_global(meters) and _has_endpoint("METRICS")
    if exports_spans or exports_metrics:
        settings = dataclasses.replace(
            runtime.settings,
            export="otlp",
            tracer_provider=None if exports_spans else tracers,
            meter_provider=None if exports_metrics else meters,
        )
        try:
            activation.start_telemetry(settings, None)
        except ValueError as error:
            warn_once("proxy's export", "otel_cache: %s", error)


def _has_endpoint(signal: str) -> bool:
    return any(os.environ.get(f"OTEL_EXPORTER_OTLP_{infix}ENDPOINT") for infix in ("", f"{signal}_"))


def _note_native_route() -> None:
    with contextlib.suppress(ImportError):  # earlier releases have none
        from litellm.rust_bridge.configuration import rust_enabled

        if rust_enabled():
            note_blind_spot(
                "LITELLM_RUST is on. Calls that LiteLLM sends from Rust are not seen, and are in no total."
            )
