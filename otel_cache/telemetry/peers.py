"""Recognises the other tracers that record the same call."""

import sys
from types import FrameType
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry.trace import SpanKind

from otel_cache.faults import warn_once
from otel_cache.telemetry.attributes import OPERATION, REQUEST_MODEL, SCOPE

ANTHROPIC_SCOPE = "com.anthropic.sdk.python"
_OFFICIAL_KEY = "opentelemetry.genai.client.inference.context"
_INFERENCE = frozenset({"chat", "text_completion", "generate_content"})

# By SDK, the packages of OpenLLMetry and OpenInference, whose spans are not always current.
_UNANNOUNCED = {
    sdk: (f"opentelemetry.instrumentation.{llmetry}", f"openinference.instrumentation.{inference}")
    for sdk, llmetry, inference in (
        ("openai", "openai", "openai"),
        ("anthropic", "anthropic", "anthropic"),
        ("google-genai", "google_generativeai", "google_genai"),
        ("botocore", "bedrock", "bedrock"),
        ("mistralai", "mistralai", "mistralai"),
    )
}
_SDK_BY_SCOPE = {
    "opentelemetry.instrumentation.genai.openai": "openai",
    "opentelemetry.instrumentation.genai.anthropic": "anthropic",
    "opentelemetry.instrumentation.genai.bedrock": "botocore",
    "opentelemetry.instrumentation.google_genai": "google-genai",
    "mistralai_sdk_tracer": "mistralai",
} | {package: sdk for sdk, packages in _UNANNOUNCED.items() for package in packages}


def stands_for_call(span: Any, sdk: str, model: str | None) -> bool:
    """Whether a recording span is a tracer's for this very call, and not the application's for its caller."""
    scope, attributes = scope_of(span), getattr(span, "attributes", None) or {}
    operation = attributes.get(OPERATION)
    if scope == ANTHROPIC_SCOPE:
        return sdk == "anthropic" and operation in _INFERENCE
    for prefix, owner in _SDK_BY_SCOPE.items():
        if f"{scope}.".startswith(f"{prefix}."):  # its name for the operation can be anything, or none
            return owner == sdk and operation != "execute_tool"
    is_client_span = scope != SCOPE and getattr(span, "kind", None) is SpanKind.CLIENT
    return (
        is_client_span and operation in _INFERENCE and bool(model) and attributes.get(REQUEST_MODEL) == model
    )


def warn_if_doubled(host: Any, sdk: str) -> None:
    if scope_of(host) == ANTHROPIC_SCOPE and (otel_context.get_value(_OFFICIAL_KEY) or unannounced_peer(sdk)):
        warn_once(
            "doubled",
            "otel_cache: the anthropic SDK and another tracer both make a span for each call, so sums of"
            " gen_ai.usage are doubled. Our own counts are not. Set ANTHROPIC_OPEN_TELEMETRY=false to keep"
            " one span.",
        )


def unannounced_peer(sdk: str) -> FrameType | None:
    """The outermost frame of such a peer on the stack. It is there just for the methods that it traces."""
    packages = _UNANNOUNCED.get(sdk)
    if packages is None or (packages[0] not in sys.modules and packages[1] not in sys.modules):
        return None
    found, frame = None, sys._getframe().f_back
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(packages):
            found = frame
        frame = frame.f_back
    return found


def omits_usage(response_id: str) -> bool:
    """OpenLLMetry keeps the usage with which it first saw a response, and a queued one has none."""
    module = sys.modules.get("opentelemetry.instrumentation.openai.v1.responses_wrappers")
    return getattr(getattr(module, "responses", {}).get(response_id), "usage", True) is None


def resource_of(source: Any) -> object | None:
    """Of a provider, a tracer or a span. Those of one provider share one object, which so identifies it."""
    return getattr(source, "resource", None)


def scope_of(span: Any) -> str:
    return getattr(getattr(span, "instrumentation_scope", None), "name", "")
