"""What a request asks of the cache beside its prompt, and what that means under a provider's rules."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from otel_cache.catalog.cache_rules import ALL_PARAMS, CITATIONS, HOUR, IMAGES, MINUTE, CacheRules
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.records.exchange import Request
from otel_cache.sketch.blocks import serialise
from otel_cache.sketch.reader import Reading
from otel_cache.sketch.sketch import Marker, Param, Sketch
from otel_cache.wire.fields import Json, mapping

_DURATION = re.compile(r"(\d{1,6})([smh])")
_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR}
_IN_MEMORY_LIFETIME = 5 * MINUTE
_PATHS = [(name, name.split(".")) for name in ALL_PARAMS]
_TOP_MEMBERS = frozenset(keys[0] for _, keys in _PATHS)
# Sending one of these is the same as leaving the member out.
_DEFAULTS: tuple[object, ...] = (
    *(None, True, "auto", "default", "standard"),
    *({"type": "auto"}, {"auto": {}}, {"type": "disabled"}, {"type": "text"}),
)
_CONVERSE_EXTRA = "additionalModelRequestFields"
_ASKS_FOR_OUTPUT = frozenset(
    {
        _CONVERSE_EXTRA,
        "thinking",
        "tool_choice",
        "output_config",
        "output_format",
        "response_format",
        "compaction",
    }
)
_CLAUDE_EFFORTS, _CLAUDE_DEFAULT_EFFORT = ("output_config.effort", "outputConfig.effort"), "high"
# One model has many names: "us.anthropic.claude-x-20260101-v1:0", "anthropic/claude-x", "claude-x@20260101".
_MODEL_NAME = re.compile(
    r"(?:.*/)?(?:(?P<region>[a-z-]+)\.(?=[a-z]+\.[a-z]))?(?:[a-z]+\.(?=[a-z]))?"
    r"(?P<model>.*?)(?:[-@]20\d\d-?\d\d-?\d\d)?(?:-v\d:\d)?",
    re.DOTALL,
)


class Options(NamedTuple):
    host: int
    account: int
    model: int
    params: Mapping[str, int]  # hashes of all that any provider has in its cache key
    lifetime: float | None
    is_explicit: bool  # the provider is to add no marker of its own
    top_marker: Json | None  # it stands for a marker on the last block
    needs_output: bool


def read_options(request: Request, model: str | None) -> Options:
    body, (region, model_hash) = request.body, _identify(model or "")
    account = repr((request.host, request.port, request.route.format.name, region, request.account))
    asked, top_marker = mapping(body.get("prompt_cache_options")), mapping(body.get("cache_control"))
    is_in_memory = body.get("prompt_cache_retention") in ("in_memory", "in-memory")
    return Options(
        xxh3_64_intdigest(repr(request.host).encode()),
        xxh3_64_intdigest(account.encode()),
        model_hash,
        _params(body, request.headers),
        _IN_MEMORY_LIFETIME if is_in_memory else seconds_in(asked.get("ttl") or top_marker.get("ttl")),
        asked.get("mode") == "explicit",
        dict(top_marker) or None,
        _needs_output(body),
    )


def _needs_output(body: Json) -> bool:
    """Anthropic refuses `max_tokens: 0` beside each of these, in its own spelling or a gateway's."""
    if _ASKS_FOR_OUTPUT.isdisjoint(body):
        return False
    choice = body.get("tool_choice")
    return (
        mapping((mapping(body.get(_CONVERSE_EXTRA)) or body).get("thinking")).get("type") == "enabled"
        or (mapping(choice).get("type") or choice) in ("any", "tool", "required", "function")
        or bool(mapping(body.get("output_config")).get("format"))
        or any(map(body.get, ("output_format", "response_format", "compaction")))
    )


@functools.lru_cache(maxsize=256)
def _identify(name: str) -> tuple[str | None, int]:
    """The region that a model's name routes to, and a hash of the model."""
    match = _MODEL_NAME.fullmatch(name.lower())
    assert match  # every part of the pattern is optional
    return match["region"], xxh3_64_intdigest(match["model"].replace(".", "-").encode())


def _params(body: Json, headers: Mapping[str, str]) -> dict[str, int]:
    values: dict[str, Any] = {
        name: sorted(map(str.strip, value.split(","))) for name, value in headers.items() if value
    }
    if not _TOP_MEMBERS.isdisjoint(body):
        for name, keys in _PATHS:
            if keys[0] in body:
                value: object = body
                for key in keys:
                    value = mapping(value).get(key)
                is_default_effort = name.endswith(_CLAUDE_EFFORTS) and value == _CLAUDE_DEFAULT_EFFORT
                if value not in _DEFAULTS and not is_default_effort:
                    values[name] = value
    return {name: _hash_of(value) for name, value in values.items()}


def _hash_of(value: object) -> int:
    """Of its JSON, as in every version of the stored sketch."""
    return xxh3_64_intdigest(msgspec.json.encode(msgspec.msgpack.decode(serialise(value))))


def seconds_in(lifetime: object) -> float | None:
    match = _DURATION.fullmatch(lifetime) if isinstance(lifetime, str) else None
    return int(match[1]) * _SECONDS[match[2]] if match else None


def apply_rules(reading: Reading, options: Options, rules: CacheRules) -> Sketch:
    sketch, written = reading.sketch, reading.markers
    if options.top_marker:
        written += ((sketch.length, "cache_control", options.top_marker.get("ttl")),)
    if written and rules.if_marked:
        rules = rules.if_marked
    if options.is_explicit and rules.marks_last_input:
        rules = rules._replace(marks_last_input=False, look_back=1, counting="blocks")
    # A marker's lifetime is its own, and is no default for the others.
    is_markers_own = options.top_marker and rules.storage == "markers"
    lifetime = rules.lifetime and ((not is_markers_own and options.lifetime) or rules.lifetime)
    values = {**options.params, IMAGES: 1} if sketch.first_image else options.params
    values = {**values, CITATIONS: 1} if reading.has_citations else values
    params = (
        [Param(name, part, values[name]) for name, part in rules.params if name in values] if values else ()
    )
    return replace(
        sketch,
        rules=rules,
        host=options.host,
        account=options.account,
        model=options.model,
        params=tuple(params),
        markers=_markers(sketch, written, rules, lifetime) if rules.storage == "markers" else (),
        lifetime=lifetime,
        needs_output=options.needs_output,
    )


def _markers(
    sketch: Sketch, written: Sequence[tuple[int, str, Any]], rules: CacheRules, lifetime: float | None
) -> tuple[Marker, ...]:
    markers, dialect = {}, DIALECTS[rules.dialect]
    if rules.marks_last_input and (end := sketch.input_end_before(sketch.length)) > sketch.head:
        markers[end] = Marker(end, lifetime, is_implicit=True)
    for position, key, ttl in written:
        if position and (key == dialect.marker or rules.converts_markers):
            is_heeded = key == dialect.marker and rules.renews and not dialect.ignores_ttl
            asked = seconds_in(ttl) if is_heeded else None
            markers[position] = Marker(position, lifetime and (asked or lifetime))
    return tuple(markers[position] for position in sorted(markers))
