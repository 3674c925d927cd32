"""Where a gateway's usage differs from its upstream's."""

from typing import NamedTuple

from otel_cache.cli.probe.rounds import Kind, Trial
from otel_cache.records.usage import Usage

# Each endpoint gets a prefix of its own, or the second would read what the first wrote. Their token counts
# can differ a little.
_TOLERANCE = 0.02
_COUNTS = ("input_tokens", "cache_read", "cache_write")
_KINDS: tuple[Kind, ...] = ("repeat", "stream")


class Difference(NamedTuple):
    round: str
    field: str
    gateway: int | None
    upstream: int | None
    remark: str | None


def compare(gateway: Trial, upstream: Trial) -> list[Difference]:
    slack = _TOLERANCE * gateway.prefix_tokens
    pairs = [(gateway.rounds[0].kind, gateway.rounds[0].record.usage, upstream.rounds[0].record.usage)]
    pairs += [(kind, _last(gateway, kind), _last(upstream, kind)) for kind in _KINDS]
    differences = []
    for kind, ours, theirs in pairs:
        for field in _COUNTS:
            here, there = getattr(ours, field), getattr(theirs, field)
            if here is None and there is None:
                continue
            if here is None or there is None or abs(here - there) > slack:
                differences.append(Difference(kind, field, here, there, _remark(field, here, theirs, slack)))
    return differences


def _last(trial: Trial, kind: Kind) -> Usage:
    return next(round_.record.usage for round_ in reversed(trial.rounds) if round_.kind == kind)


def _remark(field: str, here: int | None, upstream: Usage, slack: float) -> str | None:
    if here is None:
        return "dropped"
    if field != "input_tokens" or upstream.input_tokens is None:
        return None
    cached, excess = (upstream.cache_read or 0) + (upstream.cache_write or 0), here - upstream.input_tokens
    if abs(excess + cached) <= slack:
        return "leaves the cache out"
    return "counts the cache twice" if abs(excess - cached) <= slack else None
