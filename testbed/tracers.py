"""Runs every way of calling beside other tracers, with global providers, and prints the sums as JSON."""

import gc
import importlib
import json
import os
import sys
import time

from opentelemetry import metrics, trace

import otel_cache
from otel_cache.intercept import taps
from testbed import answers, clients
from testbed.programs import HANG
from testbed.server import Server
from testbed.telemetry import INPUT, INPUT_COUNTER, OUTCOME, Telemetry
from testbed.ways import WAYS

FAMILIES = {
    "official": [
        "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor",
        "opentelemetry.instrumentation.genai.anthropic:AnthropicInstrumentor",
        "opentelemetry.instrumentation.google_genai:GoogleGenAiSdkInstrumentor",
        "opentelemetry.instrumentation.genai.bedrock:BedrockInstrumentor",
    ],
    "openllmetry": [
        "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
        "opentelemetry.instrumentation.anthropic:AnthropicInstrumentor",
        "opentelemetry.instrumentation.google_generativeai:GoogleGenerativeAiInstrumentor",
        "opentelemetry.instrumentation.bedrock:BedrockInstrumentor",
    ],
    "openinference": [
        "openinference.instrumentation.openai:OpenAIInstrumentor",
        "openinference.instrumentation.anthropic:AnthropicInstrumentor",
        "openinference.instrumentation.google_genai:GoogleGenAIInstrumentor",
        "openinference.instrumentation.bedrock:BedrockInstrumentor",
        "openinference.instrumentation.mistralai:MistralAIInstrumentor",
    ],
}
INPUT_NAMES = (INPUT, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
OUR_COUNTS = [f"otel_cache.{kind}.tokens" for kind in ("read", "write", "uncached")]


def start(family, **providers):
    """Some peers refuse SDK releases newer than they know, and work when made to."""
    for target in FAMILIES.get(family, ()):
        module, name = target.split(":")
        getattr(importlib.import_module(module), name)().instrument(**providers, skip_dep_check=True)


def _sums(otel):
    counts = [
        next((s.attributes[name] for name in INPUT_NAMES if name in s.attributes), 0) for s in otel.spans
    ]
    return counts, sum(filter(None, [value for name in OUR_COUNTS for value in otel.values(name)]))


def retrieve_twice():
    family, (is_ours_on, was_created_here) = sys.argv[1], map(json.loads, sys.argv[2:])
    otel = Telemetry()
    trace.set_tracer_provider(otel.tracer_provider)
    start(family)
    if is_ours_on:
        otel_cache.instrument()
    queued = [answers.as_json(answers.response(background=True, status="queued", usage=None))]
    server = Server(
        *queued * was_created_here,
        answers.as_json(answers.response(background=True, created_at=int(time.time()))),
    )
    responses = clients.openai(server).responses
    if was_created_here:
        responses.create(model=answers.GPT, input="Hello", background=True)
    for _ in range(2):
        responses.retrieve("resp_1")
    counts, ours = _sums(otel)
    print(json.dumps({"spans": sum(counts), "ours": ours}))


def main():
    family, order = sys.argv[1:]
    taps.USAGE_PATIENCE = HANG
    otel = Telemetry()
    trace.set_tracer_provider(otel.tracer_provider)
    metrics.set_meter_provider(otel.meter_provider)
    if order == "after":
        otel_cache.instrument()
    start(family)
    if order == "before":
        otel_cache.instrument()

    results = {}
    gc.freeze()
    for way in WAYS:
        if way.is_available and way.name.startswith(os.environ.get("ONLY", "")):
            otel.exporter.clear()
            before, error = otel.total(INPUT_COUNTER), None
            try:
                way.run()
            except Exception as raised:
                error = repr(raised)[:200]
            otel_cache.flush(HANG)
            counts, ours = _sums(otel)
            results[way.name] = {
                "error": error,
                "billed": 2000 * way.billed,
                "metric": otel.total(INPUT_COUNTER) - before,
                "spans": sum(counts),
                "ours": ours,
                "span_count": len(counts),
                "with_usage": sum(map(bool, counts)),
                "with_outcome": sum(map(bool, otel.values(OUTCOME))),
            }
            gc.freeze()
    print(json.dumps(results))
