"""Reads a request into a sketch. It keeps nothing of the request, and changes nothing in it."""

import functools
import weakref
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from otel_cache.catalog.cache_rules import MESSAGES, SYSTEM, TOOLS, CacheRules
from otel_cache.sketch import blocks as parsing
from otel_cache.sketch.blocks import BARE_MARKER, Block, Parsed, serialise
from otel_cache.sketch.sketch import INPUT, Sketch, previous_turn_end
from otel_cache.sketch.texts import TextDigest, digest_text
from otel_cache.wire.prompts import Prompt

MOST_BLOCKS = 20_000  # a larger request would push all others out of memory
MOST_REMEMBERED_BLOCKS = 12_000  # about 4 MB
_SHORTEST_DIGESTED_INPUT = 1024  # characters; a shorter message cannot hold a loss worth naming
# These bound the work on a prompt of very many blocks.
_MOST_LONG_SYSTEM_TEXTS, _MOST_SHORT_SYSTEM_TEXTS = 8, 4
_MOST_INPUT_TEXTS_AN_END, _OPENING_BLOCKS = 3, 8
_MULTIPLIER, _MASK = 0x9E3779B97F4A7C15, 2**64 - 1  # of a polynomial hash over the blocks' hashes
_NO_RULES = CacheRules()


class Reading(NamedTuple):
    """A prompt before any provider's rules were applied to it."""

    sketch: Sketch
    markers: list[tuple[int, str, Any]]  # each with its position, key and `ttl`
    sources: Sequence[str]  # the text of each block, if that was asked for


class PromptReader:
    """A turn repeats nearly all of the one before, so each distinct tool and message is parsed only once."""

    def __init__(self) -> None:
        self._parsed: dict[int, tuple[Block, ...]] = {}
        self._parsed_blocks = 0
        self._digests: weakref.WeakValueDictionary[int, TextDigest] = weakref.WeakValueDictionary()

    def read(self, prompt: Prompt, *, keeps_text: bool) -> Reading | None:
        messages = () if prompt.history_on_server else prompt.messages[prompt.first_message :]
        parsers = (
            parsing.parse_tool,
            parsing.parse_system,
            functools.partial(parsing.parse_message, content_key=prompt.content_key),
        )
        values = ([tool for _, tool in prompt.tools], [block for _, block in prompt.system], messages)
        groups: list[tuple[Block, ...]] = []
        for part in (TOOLS, SYSTEM, MESSAGES):
            if values[part]:
                groups += self._parse_all(values[part], parsers[part], part)
        blocks = list(chain.from_iterable(groups))
        if not 0 < len(blocks) <= MOST_BLOCKS:
            return None
        origins = [index for index, group in enumerate(groups) for _ in group]
        markers = _take_markers(blocks, origins)
        if not blocks:
            return None

        def texts_of(origin: int) -> Iterator[tuple[Block, str]]:
            for part in (TOOLS, SYSTEM, MESSAGES):
                if 0 <= origin < len(values[part]):
                    yield from parsers[part](serialise(values[part][origin]))
                origin -= len(values[part])

        sketch = _assemble(prompt, blocks, origins)
        texts = {
            block: self._digest(blocks[block].exact, texts_of(origins[block]))
            for block in _worth_digesting(sketch, blocks)
        }
        everything = chain.from_iterable(map(texts_of, range(len(groups) if keeps_text else 0)))
        sources = [text for block, text in everything if block.kind != BARE_MARKER]
        return Reading(sketch._replace(texts=texts) if texts else sketch, markers, sources)

    def _parse_all(
        self, values: Sequence[Any], parse: Callable[[bytes], Parsed], part: int
    ) -> list[tuple[Block, ...]]:
        groups, known = [], self._parsed
        for data in map(serialise, values):
            key = xxh3_64_intdigest(data, part)
            group = known.get(key)
            if group is None:
                if self._parsed_blocks >= MOST_REMEMBERED_BLOCKS:
                    known.clear()
                    self._parsed_blocks = 0
                group = known[key] = tuple([block for block, _ in parse(data)])
                self._parsed_blocks += len(group) or 1
            groups.append(group)
        return groups

    def _digest(self, exact: int, candidates: Iterator[tuple[Block, str]]) -> TextDigest:
        digest = self._digests.get(exact)
        if digest is None:
            text = next(text for block, text in candidates if block.exact == exact)
            digest = self._digests[exact] = digest_text(text)
        return digest


def _take_markers(blocks: list[Block], origins: list[int]) -> list[tuple[int, str, Any]]:
    """Also removes the blocks that are nothing but a marker."""
    markers, removed = [], 0
    for index, marker in [(index, block.marker) for index, block in enumerate(blocks) if block.marker]:
        if blocks[index - removed].kind == BARE_MARKER:
            del blocks[index - removed], origins[index - removed]
            removed += 1
        markers.append((index + 1 - removed, *marker))
    return markers


def _assemble(prompt: Prompt, blocks: list[Block], origins: list[int]) -> Sketch:
    exact, contents, sizes, kinds, _, opaque, images, names, masked, cited = zip(*blocks, strict=True)
    head_items = [*prompt.tools, *prompt.system]
    tool_count, head = bisect_left(origins, len(prompt.tools)), bisect_left(origins, len(head_items))
    shift = prompt.first_message - len(head_items)
    return Sketch(
        _NO_RULES,
        host=0,
        account=0,
        model=0,
        params=(),
        markers=(),
        lifetime=None,
        length=len(blocks),
        last_answer=previous_turn_end(bytes(kinds)),
        kinds=bytes(kinds),
        chain=array("Q", _links(exact[:tool_count]) + _links(exact[tool_count:head]) + _links(exact[head:])),
        contents=array("Q", contents),
        ends=array("Q", accumulate(sizes, initial=0)),
        steps=range(len(blocks) + 1),
        texts={},
        volatile_tools={block: found for block, found in enumerate(masked[:tool_count]) if found},
        tool_count=tool_count,
        head=head,
        tool_names=sum(names[:tool_count]),
        tool_contents=sum(contents[:tool_count]),
        head_paths=[head_items[origin][0] for origin in origins[:head]],
        messages_path=prompt.messages_path,
        owners=array("I", [origin + shift for origin in origins[head:]]),
        last_opaque=len(blocks) - opaque[::-1].index(True) if True in opaque else 0,
        first_image=images.index(True) + 1 if True in images else 0,
        has_citations=True in cited,
        history_on_server=prompt.history_on_server,
    )


def _links(hashes: Sequence[int]) -> list[int]:
    link = 0
    return [link := (link * _MULTIPLIER + value) & _MASK for value in hashes]


def _worth_digesting(sketch: Sketch, blocks: list[Block]) -> list[int]:
    """The longest and shortest system blocks, the first input, and long input at both ends."""
    chosen = sorted(range(sketch.tool_count, sketch.head), key=lambda n: -blocks[n].size)
    del chosen[_MOST_LONG_SYSTEM_TEXTS:-_MOST_SHORT_SYSTEM_TEXTS]  # a time or an id may be a block of its own
    if sketch.ends[-1] < _SHORTEST_DIGESTED_INPUT:
        return chosen
    opening = range(sketch.head, min(sketch.head + _OPENING_BLOCKS, sketch.length))
    last_turn = range(sketch.length - 1, max(sketch.head, sketch.last_answer) - 1, -1)
    for end in (opening, last_turn):
        inputs = (n for n in end if blocks[n].kind == INPUT and not blocks[n].is_opaque)
        long = (n for n in inputs if blocks[n].size >= _SHORTEST_DIGESTED_INPUT or n == sketch.head)
        chosen += islice(long, _MOST_INPUT_TEXTS_AN_END)
    return chosen
