"""Writes a sketch in its stored form, in which every hash is keyed."""

import functools
import hashlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import sub
from typing import Any, NamedTuple

import msgspec

from otel_cache.billing.input_prices import InputPrices
from otel_cache.bounded import BoundedMap
from otel_cache.catalog.cache_rules import CacheRules
from otel_cache.sketch import thinning
from otel_cache.sketch.samples import Sample
from otel_cache.sketch.sketch import Sketch
from otel_cache.sketch.stored_form import (
    PICO,
    RULES,
    SMALLEST_STEP,
    VERSION,
    Head,
    Messages,
    Part,
    StoredSketch,
    Text,
)
from otel_cache.sketch.texts import TextDigest, thinned
from otel_cache.sketch.thinning import FOR_A_SPAN, Allowance

HASH_BYTES = 4
REMEMBERED_HASHES = 4096  # a turn's hashes are mostly those of the turn before
_REMEMBERED_HEADS = 64
_MOST_VOLATILES_AN_END = _MOST_VOLATILE_TOOLS = 2


class Exported(NamedTuple):
    sketch: Sketch
    process: int  # a random number for the process that made it
    sequence: int  # counts that process's sketches, so that a reader can tell how many it did not get
    prices: InputPrices | None


@functools.lru_cache(maxsize=4)
def writer_with(key: bytes) -> "SketchWriter":
    return SketchWriter(key)


class SketchWriter:
    def __init__(self, key: bytes) -> None:
        start = hashlib.blake2s(key=hashlib.sha256(key).digest(), digest_size=HASH_BYTES)

        def keyed(value: int) -> bytes:
            state = start.copy()
            state.update(b"%x" % value)
            return state.digest()

        self._keyed: Callable[[int], bytes] = functools.lru_cache(REMEMBERED_HASHES)(keyed)
        self._heads: BoundedMap[object, tuple[msgspec.Raw, list[int]]] = BoundedMap(_REMEMBERED_HEADS)

    def prefix_hash(self, sketch: Sketch) -> str | None:
        """Of the tools and the system prompt."""
        both = _head_hash(sketch) << 1
        return (self._keyed(both) + self._keyed(both + 1)).hex() if sketch.head else None

    def write(self, exported: Exported, allowances: Sequence[Allowance] = FOR_A_SPAN) -> str | None:
        for allowance in allowances:
            text = f"{VERSION}:{msgspec.json.encode(self._stored(exported, allowance)).decode()}"
            if len(text) <= allowance.longest:
                return text
        return None

    def _stored(self, exported: Exported, allowance: Allowance) -> StoredSketch:
        sketch = exported.sketch
        head, head_blocks = self._head(sketch, allowance)
        messages, message_blocks = self._messages(sketch, allowance)
        blocks = head_blocks + message_blocks
        return StoredSketch(
            exported.process,
            exported.sequence,
            _named(sketch.rules),
            self._pack(
                [sketch.host, sketch.account, sketch.model, *[param.value for param in sketch.params]]
            ),
            head,
            messages,
            exported.prices and _in_picodollars(exported.prices),
            [param[:2] for param in sketch.params],
            [(blocks.index(at - 1) + 1, ttl, own) for at, ttl, own in sketch.markers if at - 1 in blocks],
            sketch.lifetime,
            sketch.last_opaque and bisect_left(blocks, sketch.last_opaque - 1) + 1,
            sketch.first_image and bisect_left(blocks, sketch.first_image - 1) + 1,
            sketch.history_on_server,
            sketch.needs_output,
            sketch.cleared_tokens,
            self._keyed(sketch.upstream) if sketch.upstream else b"",
        )

    def _head(self, sketch: Sketch, allowance: Allowance) -> tuple[msgspec.Raw, list[int]]:
        marked = [marker.position for marker in sketch.markers if marker.position <= sketch.head]
        key = (_head_hash(sketch), *sketch.head_paths[-1:], sketch.rules.counting, allowance, *marked)
        if known := self._heads.get(key):
            return known
        texts = thinning.choose_texts(sketch, range(sketch.head), allowance)
        blocks = thinning.choose_in_head(sketch, allowance, texts)
        head = Head(
            tools=bisect_left(blocks, sketch.tool_count),
            paths=_group_paths([sketch.head_paths[block] for block in blocks]),
            tool_sets=self._pack((sketch.tool_names, sketch.tool_contents)) if sketch.tool_count else b"",
            volatile_tools=[
                (blocks.index(block), self._pack(masked))
                for block, masked in sketch.volatile_tools.items()
                if block in blocks
            ][:_MOST_VOLATILE_TOOLS],
        )
        self._fill(head, sketch, 0, blocks, texts, sketch.system_sample, allowance)
        return self._heads.keep_first(key, (msgspec.Raw(msgspec.json.encode(head)), blocks))

    def _messages(self, sketch: Sketch, allowance: Allowance) -> tuple[Messages, list[int]]:
        head = sketch.head
        texts = thinning.choose_texts(sketch, range(head, sketch.length), allowance)
        blocks = thinning.choose_in_messages(sketch, allowance, texts)
        owners = [sketch.owners[block - head] for block in blocks]
        messages = Messages(path=sketch.messages_path, owners=list(map(sub, owners, [0, *owners])))
        self._fill(messages, sketch, head, blocks, texts, sketch.messages_sample, allowance)
        return messages, blocks

    def _fill(
        self,
        part: Part,
        sketch: Sketch,
        start: int,
        blocks: list[int],
        texts: list[int],
        sample: Sample,
        allowance: Allowance,
    ) -> None:
        positions = [start, *[block + 1 for block in blocks]]
        ends = list(map(sketch.ends.__getitem__, positions))
        part.kinds = bytes(map(sketch.kinds.__getitem__, blocks)).decode()
        part.sizes = list(map(sub, ends[1:], ends))
        part.chain = self._pack(map(sketch.chain.__getitem__, blocks))
        part.contents = self._pack(map(sketch.contents.__getitem__, blocks))
        part.gaps = [n for n, block in enumerate(blocks) if block != positions[n]]
        if sketch.rules.look_back and (part.gaps or sketch.rules.counting != "blocks"):
            part.steps = sketch.steps_along(positions)
        part.sentences = self._pack(sample.sentences[: allowance.sentences])
        part.texts = [self._text(blocks.index(block), sketch.texts[block], allowance) for block in texts]

    def _text(self, block: int, text: TextDigest, allowance: Allowance) -> Text:
        step = max(SMALLEST_STEP, 1 << (text.length // allowance.text_steps).bit_length())
        forward, backward = (
            thinned(text.forward, step // text.step),
            thinned(text.backward, step // text.step),
        )
        first, later = text.volatiles[:_MOST_VOLATILES_AN_END], text.volatiles[_MOST_VOLATILES_AN_END:]
        volatiles = [*first, *later[-_MOST_VOLATILES_AN_END:]]
        hashes = [text.masked, *forward, *backward, *[found.value for found in volatiles], *text.edges]
        return Text(block, text.length, step, self._pack(hashes), [found[:3] for found in volatiles])

    def _pack(self, hashes: Iterable[int]) -> bytes:
        return b"".join(map(self._keyed, hashes))


def _head_hash(sketch: Sketch) -> int:
    tools = sketch.chain[sketch.tool_count - 1] if sketch.tool_count else 0
    return tools << 64 | sketch.chain[sketch.head - 1] if sketch.head else 0


@functools.lru_cache(maxsize=64)
def _named(rules: CacheRules) -> dict[str, Any]:
    defaults = CacheRules()
    return {name: getattr(rules, name) for name in RULES if getattr(rules, name) != getattr(defaults, name)}


@functools.lru_cache(maxsize=64)
def _in_picodollars(prices: InputPrices) -> tuple[int, int, int, int]:
    plain, read, write, long_write = (round(price * PICO) for price in prices)
    return plain, read, write, long_write


def _group_paths(paths: list[str]) -> list[list[Any]]:
    groups: list[list[Any]] = []
    for stem, members in groupby(paths, lambda path: path.rpartition("[")[0] if path[-1] == "]" else None):
        if stem is None:
            groups += [[path] for path in members]
        else:
            groups.append([stem, *[int(path[len(stem) + 1 : -1]) for path in members]])
    return groups
