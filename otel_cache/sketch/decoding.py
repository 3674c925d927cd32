"""Reads the stored form of a sketch, of any version."""

import functools
import re
import sys
from array import array
from itertools import accumulate
from typing import get_args

import msgspec
from msgspec.structs import replace

from otel_cache.billing.input_prices import InputPrices
from otel_cache.catalog.cache_rules import CacheRules, Storage
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.sketch import version_1
from otel_cache.sketch.export import Exported
from otel_cache.sketch.samples import Sample
from otel_cache.sketch.sketch import Marker, Param, Sketch, previous_turn_end
from otel_cache.sketch.stored_form import PICO, RULES, VERSION, Head, Part, StoredSketch, Text
from otel_cache.sketch.texts import TextDigest
from otel_cache.sketch.volatile import Masked, Volatile

_VERSION_2 = msgspec.json.Decoder(StoredSketch).decode
_READERS = {"1": version_1.upgraded, "2": _VERSION_2}
_NUMBERING = re.compile(r'(?:1:\[\[|2:\{"process":)(\d{1,20}),(?:"sequence":)?(\d{1,20})')
_PREFIX = f"{VERSION}:"
_DAMAGE = (msgspec.MsgspecError, ValueError, TypeError, LookupError, ArithmeticError, RecursionError)
_DAMAGED = "A sketch is damaged. An attribute limit under 2,048 characters may have cut it."


class SketchError(ValueError):
    """The text is not a sketch."""


class NewerSketchError(SketchError):
    """A later release wrote it."""


def decode(text: str) -> Exported:
    return _exported(_stored(text))


def skim(text: str) -> tuple[str, Exported]:
    """The text in the present version, which is the quickest to read, and all but the messages' `texts`."""
    stored = _stored(text)
    if not text.startswith(_PREFIX):
        text = _PREFIX + msgspec.json.encode(stored).decode()
    stored.messages.texts = []
    return text, _exported(stored)


def numbering_of(text: str) -> tuple[int, int] | None:
    """The process and the sequence, with which every version begins, without reading the rest."""
    found = _NUMBERING.match(text)
    return (int(found[1]), int(found[2])) if found else None


def _stored(text: str) -> StoredSketch:
    version, _, payload = text.partition(":")
    if len(version) < 9 and version.isascii() and version.isdigit() and int(version) > VERSION:
        raise NewerSketchError(
            f"A sketch has version {version}, and this release reads up to version {VERSION}. "
            "Upgrade otel_cache."
        )
    try:
        return _READERS[version](payload)
    except _DAMAGE as error:
        raise SketchError(_DAMAGED) from error


def _exported(stored: StoredSketch) -> Exported:
    try:
        prices = stored.prices and _prices(stored.prices)
        return Exported(_sketch(stored), stored.process, stored.sequence, prices)
    except _DAMAGE as error:
        raise SketchError(_DAMAGED) from error


def _sketch(stored: StoredSketch) -> Sketch:
    sketch, messages = _extended(_head(bytes(stored.head)), stored.messages), stored.messages
    sketch.host, sketch.account, sketch.model, *values = _hashes(stored.keys)
    sketch.rules, sketch.lifetime = _rules(*stored.rules.items()), stored.lifetime
    if values or stored.params:
        sketch.params = tuple(
            [Param(*param, value) for param, value in zip(stored.params, values, strict=True)]
        )
    sketch.markers = _markers(sketch.length, *stored.markers)
    sketch.last_answer = previous_turn_end(sketch.kinds)
    sketch.messages_sample = Sample(sum(messages.sizes), _hashes(messages.sentences))
    sketch.messages_path, sketch.owners = sys.intern(messages.path), array("Q", accumulate(messages.owners))
    sketch.last_opaque, sketch.first_image = stored.last_opaque, stored.first_image
    sketch.history_on_server, sketch.needs_output = stored.history_on_server, stored.needs_output
    sketch.cleared_tokens, sketch.upstream = stored.cleared_tokens, int.from_bytes(stored.upstream)
    if sketch.first_image > sketch.length:
        raise ValueError("a place lies outside it")
    if len(sketch.owners) != len(messages.kinds):
        raise ValueError("its parts disagree")
    return sketch


@functools.lru_cache(maxsize=1024)
def _markers(length: int, *stored: tuple[int, float | None, bool]) -> tuple[Marker, ...]:
    positions = [1, *[marker[0] for marker in stored], length]
    if positions != sorted(positions):
        raise ValueError("a place lies outside it")
    return tuple(map(Marker._make, stored))


@functools.lru_cache(maxsize=1024)
def _head(data: bytes) -> Sketch:
    head = msgspec.json.decode(data, type=Head)
    sketch = _extended(Sketch(steps=(0,)), head)
    sketch.tool_count, sketch.head = head.tools, sketch.length
    sketch.head_paths = [
        f"{stem}[{number}]" if numbers else str(stem)
        for stem, *numbers in head.paths
        for number in numbers or [0]
    ]
    if not head.tools <= sketch.length == len(sketch.head_paths):
        raise ValueError("its parts disagree")
    sketch.tool_names, sketch.tool_contents = _hashes(head.tool_sets) if head.tools else (0, 0)
    sketch.volatile_tools = {block: Masked(*_hashes(hashes)) for block, hashes in head.volatile_tools}
    sketch.system_sample = Sample(sketch.system_size, _hashes(head.sentences))
    return sketch


def _extended(before: Sketch, part: Part) -> Sketch:
    start, count, kinds = before.length, len(part.sizes), part.kinds.encode()
    chain, contents, steps = _hashes(part.chain), _hashes(part.contents), part.steps or [1] * count
    texts, last_named = dict(before.texts), max(part.gaps) if part.gaps else -1
    for text in part.texts:
        texts[start + text.block], last_named = _digest(text), max(last_named, text.block)
    if not count == len(kinds) == len(chain) == len(contents) == len(steps) > last_named:
        raise ValueError("its parts disagree")
    return replace(
        before,
        length=start + count,
        kinds=before.kinds + kinds,
        chain=array("I", before.chain) + chain,
        contents=array("I", before.contents) + contents,
        ends=array("Q", [*before.ends[:-1], *accumulate(part.sizes, initial=before.ends[-1])]),
        steps=array("Q", [*before.steps[:-1], *accumulate(steps, initial=before.steps[-1])]),
        gaps=before.gaps.union([start + block for block in part.gaps]) if part.gaps else before.gaps,
        texts=texts,
    )


def _digest(text: Text) -> TextDigest:
    hashes, count = _hashes(text.hashes), text.length // text.step
    rest = 1 + 2 * count
    forward, backward = hashes[1 : 1 + count], hashes[1 + count : rest]
    volatiles = (
        [Volatile(*found, hashes[n]) for n, found in enumerate(text.volatiles, rest)]
        if text.volatiles
        else []
    )
    edges = tuple(hashes[rest + len(volatiles) :])
    return TextDigest(text.length, text.step, forward, backward, volatiles, hashes[0], edges)


def _hashes(packed: bytes) -> "array[int]":
    """A hash is only ever compared with others, so the order of its four bytes does not matter."""
    return array("I", packed)


@functools.lru_cache(maxsize=256)
def _prices(picodollars: tuple[int, ...]) -> InputPrices:
    return InputPrices(*[price / PICO for price in picodollars])


@functools.lru_cache(maxsize=256)
def _rules(*named: tuple[str, object]) -> CacheRules:
    """A rule or a dialect that a later release has added is left out."""
    rules = CacheRules()._replace(**{name: value for name, value in named if name in RULES})  # type: ignore[arg-type]
    for value, default in zip(rules[2:], CacheRules()[2:], strict=True):
        if value != default and not (isinstance(value, int) and 0 <= value < 2**32):
            raise ValueError("not a rule")
    if rules.storage not in get_args(Storage):
        raise ValueError("not a rule")
    return rules if rules.dialect in DIALECTS else rules._replace(dialect="plain")
