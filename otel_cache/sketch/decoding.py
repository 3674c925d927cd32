"""Reads the stored form of a sketch, which `export` writes."""

import binascii
import functools
import sys
from array import array
from itertools import accumulate
from operator import index
from typing import Any, get_args

import msgspec

from otel_cache.billing.input_prices import InputPrices
from otel_cache.catalog.cache_rules import DIALECTS, MESSAGES, CacheRules, Storage
from otel_cache.sketch.export import LONGEST, PICO, RULES_EXPORTED, SMALLEST_STEP, VERSION, Exported
from otel_cache.sketch.sketch import Marker, Param, Sketch, previous_turn_end
from otel_cache.sketch.texts import TextDigest
from otel_cache.sketch.volatile import Masked, Volatile


class SketchError(ValueError):
    """The text is not a sketch."""


class NewerSketchError(SketchError):
    """A later release wrote it."""


def decode(text: str) -> Exported:
    version, _, payload = text[:LONGEST].partition(":")
    if version.isascii() and version.isdigit() and int(version) > VERSION:
        raise NewerSketchError(
            f"A sketch has version {version[:9]}, and this release reads up to version {VERSION}. "
            "Upgrade otel_cache."
        )
    try:
        if version != str(VERSION):
            raise ValueError(version)
        (process, sequence), prices, *fields = msgspec.json.decode(payload)
        prices = None if prices is None else InputPrices(*[price / PICO for price in prices])
        return Exported(_checked(_sketch_from(*fields)), index(process), index(sequence), prices)
    except (
        msgspec.DecodeError,
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        ArithmeticError,
    ) as error:
        raise SketchError(
            "A sketch is damaged. An attribute limit under 2,048 characters may have cut it."
        ) from error


def _sketch_from(*fields: Any) -> Sketch:
    rules, params, markers, options, places, kinds, sizes, steps, gaps, paths, messages_path, *rest = fields
    owners, volatile_tools, packed, texts = rest
    (lifetime, on_server, cleared), (tool_count, head, last_opaque, first_image) = options, places
    hashes, kinds = _unpack(packed), kinds.encode()
    (host, account, model, tool_names, tool_contents), values = hashes[:5], hashes[5:]
    masked, length = values[len(params) :], len(kinds)
    return Sketch(
        _rules_from(*rules),
        host,
        account,
        model,
        tuple(
            [Param(str(name), int(part), value) for (name, part), value in zip(params, values, strict=False)]
        ),
        tuple([Marker(int(at), _seconds(ttl), bool(is_implicit)) for at, ttl, is_implicit in markers]),
        _seconds(lifetime),
        length,
        previous_turn_end(kinds),
        kinds,
        values[-2 * length : -length],
        values[-length:],
        array("Q", accumulate(sizes, initial=0)),
        array("I", accumulate(steps, initial=0)),
        {index(block): _text_from(msgspec.json.encode(text)) for block, *text in texts},
        {block: Masked(*masked[2 * n : 2 * n + 2]) for n, block in enumerate(volatile_tools)},
        index(tool_count),
        index(head),
        tool_names,
        tool_contents,
        _ungroup_paths(msgspec.json.encode(paths)),
        sys.intern(messages_path),
        array("I", accumulate(owners)),
        index(last_opaque),
        index(first_image),
        bool(on_server),
        index(cleared),
        _set_bits(gaps),
    )


def _checked(sketch: Sketch) -> Sketch:
    length, positions = len(sketch.kinds), [marker.position for marker in sketch.markers]
    lengths = {
        len(sketch.chain),
        len(sketch.ends) - 1,
        len(sketch.steps) - 1,
        len(sketch.head_paths) + len(sketch.owners),
    }
    is_sound = (
        lengths == {length} != {0}
        and 0 <= sketch.tool_count <= sketch.head == len(sketch.head_paths)
        and 0 <= sketch.first_image <= length
        and positions == sorted(positions)
        and all(0 < position <= length for position in [*positions, *[block + 1 for block in sketch.texts]])
        and all(0 <= param.part <= MESSAGES for param in sketch.params)
    )
    if not is_sound:
        raise ValueError("its parts disagree")
    return sketch


def _seconds(value: Any) -> float | None:
    return None if value is None else float(value)


def _unpack(packed: str) -> "array[int]":
    """A hash is only ever compared with others, so the order of its four bytes does not matter."""
    return array("I", binascii.a2b_base64(packed))


@functools.lru_cache(maxsize=256)
def _set_bits(hexadecimal: str) -> frozenset[int]:
    bits = int(hexadecimal, 16)
    return frozenset(n for n in range(bits.bit_length()) if bits >> n & 1)


@functools.lru_cache(maxsize=256)
def _rules_from(storage: Any, dialect: str, *numbers: Any) -> CacheRules:
    defaults = CacheRules()[2:RULES_EXPORTED]
    for number, default in zip(numbers, defaults, strict=True):
        if not (isinstance(number, int) and number >= 0) and (number, default) != (None, None):
            raise ValueError("not a rule")
    if storage not in get_args(Storage):
        raise ValueError("not a rule")
    return CacheRules(storage, dialect if dialect in DIALECTS else "plain", *numbers)


@functools.lru_cache(maxsize=256)
def _ungroup_paths(groups: bytes) -> tuple[str, ...]:
    return tuple(
        f"{stem}[{number}]" if numbers else str(stem)
        for stem, *numbers in msgspec.json.decode(groups)
        for number in numbers or [None]
    )


@functools.lru_cache(maxsize=256)
def _text_from(fields: bytes) -> TextDigest:
    length, step, lengths, volatiles, packed = msgspec.json.decode(fields)
    hashes = _unpack(packed)
    masked = hashes.pop(0)
    count = index(length) // index(step)
    sentences, values = hashes[2 * count :], hashes[2 * count + len(lengths) :]
    if step < SMALLEST_STEP or length < 0 or len(values) < len(volatiles):
        raise ValueError("not a text")
    return TextDigest(
        length,
        step,
        hashes[:count],
        hashes[count : 2 * count],
        dict(zip(sentences, map(index, lengths), strict=False)),
        [
            Volatile(index(a), index(b), bool(is_time), value)
            for (a, b, is_time), value in zip(volatiles, values, strict=False)
        ],
        masked,
        tuple(values[len(volatiles) :]),
    )
