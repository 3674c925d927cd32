"""Thin hooks on the official SDKs, for what the HTTP client beneath cannot know.

They say whose request it is, what its body was before it was serialised, which requests are retries of one
call, and under which labels a stream was made when it is sent only later.
"""

import contextlib
from typing import Any

from otel_cache.bounded import BoundedMap
from otel_cache.faults import Guard
from otel_cache.intercept.patching import Seam, argument
from otel_cache.intercept.scope import NewScope, Scope, current_scope, scope_of, scoped, scoped_async
from otel_cache.labelling import current_labels, labels, with_current_labels
from otel_cache.runtime.caller import Caller, current_caller
from otel_cache.wire.fields import mapping

_READING = Guard("reading a request")
_LABELLING = Guard("labelling a stream")
_resumable: BoundedMap[str, Caller] = BoundedMap(1024)  # by the SDK's idempotency key


def _of(sdk: str, vendor: str) -> NewScope:
    return lambda *_: scope_of(sdk, vendor)


def _gemini_scope(client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Scope | None:
    if scope := scope_of("google-genai", "gcp.vertex_ai" if client.vertexai else "gcp.gemini"):
        scope.body = mapping(argument(args, kwargs, 0, "http_request").data)
    return scope


def _build_request(wrapped: Any, _client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if scope := current_scope():
        with _READING:
            scope.body, options = None, argument(args, kwargs, 0, "options")
            scope.body = (
                {**body, **(options.extra_json or {})} if (body := mapping(options.json_data)) else None
            )
    return wrapped(*args, **kwargs)


def _aiobotocore_scope(client: Any, *_: Any) -> Scope | None:
    is_bedrock = client.meta.service_model.service_name == "bedrock-runtime"
    return scope_of("botocore", "aws.bedrock") if is_bedrock else None


def _resumed_scope(client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Scope | None:
    """Anthropic's middleware can send more requests while the application reads a stream.

    They carry the idempotency key of the call that they continue.
    """
    key, scope = argument(args, kwargs, 0, "options").idempotency_key, current_scope()
    if scope is None:
        caller = current_caller()
        return Scope(_resumable.get(key, caller), "anthropic", "anthropic") if caller else None
    if kwargs.get("stream") and getattr(client, "_middleware", None):
        _resumable.put(key, scope.caller)
    return None


def _with_callers_labels(stream: Any) -> Any:
    """Gemini's streams send their request only when first read, maybe under other labels or baggage."""
    with _LABELLING:
        if caller := current_caller():
            has_baggage = caller.labels != current_labels()[0]
            with labels(**caller.labels) if has_baggage else contextlib.nullcontext():
                return with_current_labels(stream)
    return stream


def _keep_labels(wrapped: Any, _instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _with_callers_labels(wrapped(*args, **kwargs))


async def _keep_labels_async(
    wrapped: Any, _instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    return _with_callers_labels(await wrapped(*args, **kwargs))


def _stainless(sdk: str, method: str, new_scope: NewScope, required_in: str | None = None) -> Seam:
    classes = {
        "SyncAPIClient": {method: scoped(new_scope)},
        "AsyncAPIClient": {method: scoped_async(new_scope)},
    }
    return Seam(sdk, (f"{sdk}._base_client",), classes, required_in, is_recent=not required_in)


_mistral, _interactions = _of("mistralai", "mistral"), _of("google-genai", "gcp.gemini")

SEAMS = (
    *(_stainless(sdk, "request", _of(sdk, sdk), required_in=sdk) for sdk in ("openai", "anthropic")),
    *(
        Seam(sdk, (f"{sdk}._base_client",), {"BaseClient": {"_build_request": _build_request}})
        for sdk in ("openai", "anthropic")
    ),
    _stainless("anthropic", "_attempt_request", _resumed_scope),
    Seam(
        "mistralai",
        tuple(f"mistralai.{package}basesdk" for package in ("client.", "azure.client.", "gcp.client.", "")),
        {"BaseSDK": {"do_request": scoped(_mistral), "do_request_async": scoped_async(_mistral)}},
        required_in="mistralai",
    ),
    Seam(
        "google-genai",
        ("google.genai._api_client",),
        {
            "BaseApiClient|ApiClient": {
                "_request": scoped(_gemini_scope),
                "_async_request": scoped_async(_gemini_scope),
            }
        },
        required_in="google.genai",
    ),
    Seam(
        "google-genai",
        ("google.genai._gaos.basesdk",),
        {
            "BaseSDK": {"do_request": scoped(_interactions)},
            "AsyncBaseSDK": {"do_request_async": scoped_async(_interactions)},
        },
    ),
    *(
        Seam(
            "google-genai",
            (module,),
            {owner: {method: _keep_labels}, f"Async{owner}": {method: _keep_labels_async}},
        )
        for module, owner, method in (
            ("google.genai.models", "Models", "generate_content_stream"),
            ("google.genai.chats", "Chat", "send_message_stream"),
        )
    ),
    Seam(
        "aiobotocore",
        ("aiobotocore.client",),
        {"AioBaseClient": {"_make_api_call": scoped_async(_aiobotocore_scope)}},
    ),
)
