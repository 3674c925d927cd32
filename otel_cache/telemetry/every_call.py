"""The sampler behind `every_call`."""

from typing import Any

from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

UNSAMPLED = "otel_cache.unsampled"


class EveryCall(Sampler):
    """Keeps every span. It marks those that `usual` drops, so that a Collector can route them apart."""

    def __init__(self, usual: Sampler) -> None:
        self._usual = usual

    def should_sample(
        self, parent: Any, trace_id: int, name: str, kind: Any = None, attributes: Any = None, *more: Any
    ) -> SamplingResult:
        result = self._usual.should_sample(parent, trace_id, name, kind, attributes, *more)
        if result.decision is Decision.RECORD_AND_SAMPLE:
            return result
        marked = {**(attributes or {}), UNSAMPLED: True}
        return SamplingResult(Decision.RECORD_AND_SAMPLE, marked, result.trace_state)

    def get_description(self) -> str:
        return f"EveryCall{{{self._usual.get_description()}}}"
