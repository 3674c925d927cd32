"""The stored form of a sketch: at most 2,048 characters, in which every hash is keyed.

It is a version number, a colon and a JSON array. A change to that array, or to how anything in it is
hashed, needs a new version, and `decoding` must go on reading the old ones.
"""

import base64
import functools
import hashlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import sub
from typing import Any, NamedTuple, TypeVar

import msgspec

from otel_cache.billing.input_prices import InputPrices
from otel_cache.catalog.cache_rules import CacheRules
from otel_cache.sketch.sketch import Sketch
from otel_cache.sketch.texts import TextDigest, thinned
from otel_cache.sketch.thinning import ALLOWANCES, Allowance, choose_blocks, choose_texts

VERSION = 1
LONGEST = 2048
RULES_EXPORTED = CacheRules._fields.index("counting")
SMALLEST_STEP = 256  # characters; finer hashes of a text stay in the process
_MOST_STEPS, _MOST_SENTENCES, _MOST_VOLATILES_AN_END, _MOST_VOLATILE_TOOLS = 12, 16, 2, 2
HASH_BYTES = 4
PICO = 10**12  # prices are whole numbers of this part of a dollar
REMEMBERED_HASHES = 4096  # a turn's hashes are mostly those of the turn before

_Keyed = Callable[[int], bytes]
_Value = TypeVar("_Value")


class Exported(NamedTuple):
    sketch: Sketch
    process: int  # a random number for the process that made it
    sequence: int  # counts that process's sketches, so that a reader can tell how many it did not get
    prices: InputPrices | None


@functools.lru_cache(maxsize=4)
def _keyed_with(key: bytes) -> _Keyed:
    start = hashlib.blake2s(key=hashlib.sha256(key).digest(), digest_size=HASH_BYTES)

    @functools.lru_cache(maxsize=REMEMBERED_HASHES)
    def keyed(value: int) -> bytes:
        state = start.copy()
        state.update(b"%x" % value)
        return state.digest()

    return keyed


def prefix_hash(sketch: Sketch, key: bytes) -> str | None:
    """Of the tools and the system prompt."""
    if not sketch.head:
        return None
    tools = sketch.chain[sketch.tool_count - 1] if sketch.tool_count else 0
    both = tools << 65 | sketch.chain[sketch.head - 1] << 1
    return b"".join(map(_keyed_with(key), (both, both + 1))).hex()


def encode(exported: Exported, key: bytes) -> str | None:
    for allowance in ALLOWANCES:
        text = f"{VERSION}:{msgspec.json.encode(_fields(exported, allowance, _keyed_with(key))).decode()}"
        if len(text) <= LONGEST:
            return text
    return None


def _fields(exported: Exported, allowance: Allowance, keyed: _Keyed) -> list[Any]:
    sketch = exported.sketch
    texts = choose_texts(sketch, allowance)
    blocks = choose_blocks(sketch, allowance, texts)
    positions = [0, *[block + 1 for block in blocks]]
    place = {position: n for n, position in enumerate(positions)}
    tool_count, head = place[sketch.tool_count], place[sketch.head]
    volatile_tools = [n for n in sketch.volatile_tools if n + 1 in place][:_MOST_VOLATILE_TOOLS]
    hashes = [
        *(sketch.host, sketch.account, sketch.model, sketch.tool_names, sketch.tool_contents),
        *[param.value for param in sketch.params],
        *[value for block in volatile_tools for value in sketch.volatile_tools[block]],
        *_picked(sketch.chain, blocks),
        *_picked(sketch.contents, blocks),
    ]
    return [
        (exported.process, exported.sequence),
        exported.prices and [round(price * PICO) for price in exported.prices],
        sketch.rules[:RULES_EXPORTED],
        [param[:2] for param in sketch.params],
        [(place[at], lifetime, is_implicit) for at, lifetime, is_implicit in sketch.markers if at in place],
        (sketch.lifetime, sketch.history_on_server, sketch.cleared_tokens),
        (tool_count, head, bisect_left(positions, sketch.last_opaque), place[sketch.first_image]),
        bytes(_picked(sketch.kinds, blocks)).decode(),
        _increments(_picked(sketch.ends, positions)),
        _increments(_picked(sketch.steps, positions)),
        sum([1 << n for n, block in enumerate(blocks) if block not in place])
        .to_bytes(len(blocks) // 8 + 1)
        .hex(),
        _group_paths(tuple(_picked(sketch.head_paths, blocks[:head]))),
        sketch.messages_path,
        _increments([0, *map(sketch.message_at, blocks[head:])]),
        [place[block + 1] - 1 for block in volatile_tools],
        _pack(hashes, keyed),
        [(place[block + 1] - 1, *_text_fields(sketch.texts[block], keyed)) for block in texts],
    ]


def _picked(values: Sequence[_Value], places: list[int]) -> list[_Value]:
    return [values[place] for place in places]


def _increments(values: list[int]) -> list[int]:
    return list(map(sub, values[1:], values))


def _pack(hashes: Iterable[int], keyed: _Keyed) -> str:
    return base64.b64encode(b"".join(map(keyed, hashes))).decode()


@functools.lru_cache(maxsize=64)
def _group_paths(paths: tuple[str, ...]) -> list[list[Any]]:
    """["tools[0]", "tools[4]", "system"] becomes [["tools", 0, 4], ["system"]]."""
    groups: list[list[Any]] = []
    for stem, members in groupby(paths, lambda path: path.rpartition("[")[0] if path[-1] == "]" else None):
        if stem is None:
            groups += [[path] for path in members]
        else:
            groups.append([stem, *[int(path[len(stem) + 1 : -1]) for path in members]])
    return groups


def _text_fields(text: TextDigest, keyed: _Keyed) -> tuple[Any, ...]:
    step = max(SMALLEST_STEP, 1 << (text.length // _MOST_STEPS).bit_length())
    forward, backward = (thinned(hashes, step // text.step) for hashes in (text.forward, text.backward))
    sentences = list(text.sentences)[:_MOST_SENTENCES]
    volatiles = [
        *text.volatiles[:_MOST_VOLATILES_AN_END],
        *text.volatiles[_MOST_VOLATILES_AN_END:][-_MOST_VOLATILES_AN_END:],
    ]
    hashes = [
        text.masked,
        *forward,
        *backward,
        *sentences,
        *[found.value for found in volatiles],
        *text.edges,
    ]
    lengths = [text.sentences[sentence] for sentence in sentences]
    return text.length, step, lengths, [found[:3] for found in volatiles], _pack(hashes, keyed)
