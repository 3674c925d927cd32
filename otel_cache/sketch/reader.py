"""Reads a request into a sketch. It keeps nothing of the request, and changes nothing in it.

A turn repeats nearly all of the one before, so the reader goes on from where it was in that conversation.
"""

import functools
import weakref
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from otel_cache.bounded import BoundedMap
from otel_cache.sketch.blocks import (
    BARE_MARKER,
    Block,
    Parsed,
    parse_message,
    parse_system,
    parse_tool,
    serialise,
    serialise_each,
)
from otel_cache.sketch.samples import Sample, merged
from otel_cache.sketch.sketch import INPUT, Sketch, previous_turn_end
from otel_cache.sketch.texts import TextDigest, digest_text
from otel_cache.wire.prompts import Prompt

MOST_BLOCKS = 20_000  # a larger request would push all others out of memory
MOST_REMEMBERED_BLOCKS = 6000  # about 4 MB as they were parsed, and far less in a reading
_BLOCKS_A_READING = 50  # what one weighs beside its blocks
_UNSETTLED_MESSAGES = 3  # at the end, where markers and reminders come and go
_SHORTEST_DIGESTED_INPUT = 1024  # characters; a shorter message cannot hold a loss worth naming
# These bound the work on a prompt of very many blocks.
_MOST_LONG_SYSTEM_TEXTS, _MOST_SHORT_SYSTEM_TEXTS = 8, 4
_MOST_INPUT_TEXTS_AN_END, _OPENING_BLOCKS = 3, 8
_MULTIPLIER, _MASK = 0x9E3779B97F4A7C15, 2**64 - 1  # of a polynomial hash over the blocks' hashes

_Parser = Callable[[bytes], Parsed]


class Reading(NamedTuple):
    """A prompt, or the beginning of one, before any provider's rules were applied to it."""

    sketch: Sketch = Sketch()
    markers: tuple[tuple[int, str, Any], ...] = ()  # each with its position, key and `ttl`
    has_citations: bool = False
    message_keys: Sequence[int] = []


class Serialised(NamedTuple):
    """Our own copy of a prompt, which lasts only until it has been read."""

    prompt: Prompt
    head: bytes
    messages: list[bytes]
    texts: dict[int, str]  # of the blocks that had to be parsed, by their content's hash

    @classmethod
    def of(cls, prompt: Prompt) -> "Serialised":
        messages = () if prompt.history_on_server else prompt.messages[prompt.first_message :]
        layout = (prompt.tools, prompt.system, prompt.messages_path, prompt.first_message)
        return cls(prompt, serialise(layout), serialise_each(messages), {})

    def has_under(self, tokens: int) -> bool:
        """A token takes a byte at least, but a link or a file's id can stand for any number."""
        if len(self.head) + sum(map(len, self.messages)) >= tokens or self.prompt.history_on_server:
            return False
        return not any(b"://" in message or b"file" in message for message in self.messages)

    def sources(self) -> list[str]:
        """The text of each block."""
        parsed = chain(
            *[parse_tool(serialise(tool)) for _, tool in self.prompt.tools],
            *[parse_system(serialise(block)) for _, block in self.prompt.system],
            *map(_message_parser(self.prompt.content_key), self.messages),
        )
        return [text for block, text in parsed if block.kind != BARE_MARKER]


@functools.cache
def _message_parser(content_key: str) -> _Parser:
    return functools.partial(parse_message, content_key=content_key)


class PromptReader:
    def __init__(self) -> None:
        self._parsed: BoundedMap[tuple[_Parser, int], tuple[Block, ...]] = BoundedMap(
            MOST_REMEMBERED_BLOCKS, weigh=lambda blocks: len(blocks) or 1
        )
        self._readings: BoundedMap[object, Reading] = BoundedMap(  # of heads, and of conversations
            10 * MOST_REMEMBERED_BLOCKS, weigh=_weigh
        )
        self._digests: weakref.WeakValueDictionary[int, TextDigest] = weakref.WeakValueDictionary()

    def read_head(self, copy: Serialised) -> Reading:
        key = xxh3_64_intdigest(copy.head)
        if (head := self._readings.get(key)) is None:
            head = self._parse_head(copy)
            self._readings.put(key, head)
        return head

    def read(self, copy: Serialised) -> Reading | None:
        head, keys = self.read_head(copy), list(map(xxh3_64_intdigest, copy.messages))
        conversation = (head.sketch, *keys[:1])
        reading = self._readings.get(conversation, head)
        if keys[: len(reading.message_keys)] != reading.message_keys:
            reading = head
        if len(reading.message_keys) < len(keys) - _UNSETTLED_MESSAGES:
            reading = self._with_messages(reading, copy, keys[:-_UNSETTLED_MESSAGES])
            self._readings.put(conversation, reading)
        reading = self._with_messages(reading, copy, keys)
        sketch = reading.sketch
        if not 0 < sketch.length <= MOST_BLOCKS:
            return None
        sketch.last_answer = previous_turn_end(sketch.kinds)
        sketch.history_on_server = copy.prompt.history_on_server
        sketch.texts = {**sketch.texts, **self._input_texts(sketch, copy)}
        return reading

    def _parse_head(self, copy: Serialised) -> Reading:
        prompt = copy.prompt
        tools = [self._blocks(copy, parse_tool, serialise(tool)) for _, tool in prompt.tools]
        system_data = [serialise(block) for _, block in prompt.system]
        system = [self._blocks(copy, parse_system, data) for data in system_data]
        with_tools = _extended(Reading(), tools, link=0)
        reading, tool_count = _extended(with_tools, system, link=0), with_tools.sketch.length
        sketch, paths = reading.sketch, [path for path, _ in (*prompt.tools, *prompt.system)]
        origins = _origins([*tools, *system], 0)
        tool_blocks = [block for block in chain(*tools) if block.kind != BARE_MARKER]
        sketch.tool_count, sketch.head = tool_count, sketch.length
        sketch.head_paths, sketch.messages_path = [paths[origin] for origin in origins], prompt.messages_path
        sketch.tool_names = sum([block.name for block in tool_blocks])
        sketch.tool_contents = sum(sketch.contents[:tool_count])
        sketch.volatile_tools = {n: block.masked for n, block in enumerate(tool_blocks) if block.masked}
        sketch.system_sample = Sample(sketch.system_size, _sentences((), system))
        chosen = sorted(range(tool_count, sketch.head), key=lambda n: -sketch.size_between(n, n + 1))
        del chosen[_MOST_LONG_SYSTEM_TEXTS:-_MOST_SHORT_SYSTEM_TEXTS]  # a time may be a block of its own
        sketch.texts = {
            n: self._digest(copy, sketch.contents[n], parse_system, system_data[origins[n] - len(tools)])
            for n in chosen
        }
        return reading

    def _with_messages(self, reading: Reading, copy: Serialised, keys: list[int]) -> Reading:
        """`keys` are those of the reading's own messages, and of the ones to add."""
        before, parse = reading.sketch, _message_parser(copy.prompt.content_key)
        added = range(len(reading.message_keys), len(keys))
        groups = [self._blocks(copy, parse, copy.messages[n], keys[n]) for n in added]
        link = before.chain[-1] if before.length > before.head else 0
        sketch, markers, has_citations, _ = _extended(reading, groups, link)
        sketch.owners = array("I", before.owners)
        sketch.owners.extend(_origins(groups, copy.prompt.first_message + added.start))
        size = sketch.size_between(sketch.head, sketch.length)
        sketch.messages_sample = Sample(size, _sentences(before.messages_sample.sentences, groups))
        return Reading(sketch, markers, has_citations, keys)

    def _input_texts(self, sketch: Sketch, copy: Serialised) -> dict[int, TextDigest]:
        """Of the first input, and of long input at both ends."""
        texts, ends, kinds, head = {}, sketch.ends, sketch.kinds, sketch.head
        opening = range(head, min(head + _OPENING_BLOCKS, sketch.length))
        last_turn = range(sketch.length - 1, max(head, sketch.last_answer) - 1, -1)
        parse = _message_parser(copy.prompt.content_key)
        for blocks in (opening, last_turn) if ends[-1] >= _SHORTEST_DIGESTED_INPUT else ():
            inputs = [n for n in blocks if kinds[n] == INPUT]
            long = (n for n in inputs if ends[n + 1] - ends[n] >= _SHORTEST_DIGESTED_INPUT or n == head)
            for n in islice(long, _MOST_INPUT_TEXTS_AN_END):
                message = copy.messages[sketch.message_at(n) - copy.prompt.first_message]
                others = self._blocks(copy, parse, message) if n < sketch.last_opaque else ()
                if not any(block.is_opaque and block.content == sketch.contents[n] for block in others):
                    texts[n] = self._digest(copy, sketch.contents[n], parse, message)
        return texts

    def _blocks(
        self, copy: Serialised, parse: _Parser, data: bytes, data_hash: int | None = None
    ) -> tuple[Block, ...]:
        key = (parse, data_hash or xxh3_64_intdigest(data))
        if (blocks := self._parsed.get(key)) is None:
            parsed = parse(data)
            blocks = tuple([block for block, _ in parsed])
            for block, text in parsed:
                copy.texts[block.content] = text
            self._parsed.put(key, blocks)
        return blocks

    def _digest(self, copy: Serialised, content: int, parse: _Parser, data: bytes) -> TextDigest:
        if (digest := self._digests.get(content)) is None:
            text = copy.texts.get(content) or next(
                text for block, text in parse(data) if block.content == content
            )
            digest = self._digests[content] = digest_text(text)
        return digest


def _extended(reading: Reading, groups: Iterable[Sequence[Block]], link: int) -> Reading:
    """With a sketch of its own, which has these blocks too. `link` is the hash of their part so far."""
    sketch, markers, has_citations = replace(reading.sketch), reading.markers, reading.has_citations
    kinds, links = bytearray(sketch.kinds), array("Q", sketch.chain)
    contents, ends = array("Q", sketch.contents), array("Q", sketch.ends)
    for block in chain.from_iterable(groups):
        if block.kind != BARE_MARKER:
            kinds.append(block.kind)
            links.append(link := (link * _MULTIPLIER + block.exact) & _MASK)
            contents.append(block.content)
            ends.append(ends[-1] + block.size)
        if block.marker:
            markers += ((len(kinds), *block.marker),)
        if block.is_opaque:
            sketch.last_opaque = len(kinds)
            sketch.first_image = sketch.first_image or len(kinds) * block.has_image
        has_citations |= block.is_cited
    sketch.length, sketch.kinds = len(kinds), bytes(kinds)
    sketch.chain, sketch.contents, sketch.ends = links, contents, ends
    return Reading(sketch, markers, has_citations)


def _origins(groups: Iterable[Sequence[Block]], first: int) -> list[int]:
    """For each block, the number of the tool or message that it is in."""
    return [n for n, group in enumerate(groups, first) for block in group if block.kind != BARE_MARKER]


def _sentences(sentences: Sequence[int], groups: Iterable[Sequence[Block]]) -> Sequence[int]:
    return merged(sentences, [block.sentences for group in groups for block in group])


def _weigh(reading: Reading) -> int:
    digests = sum([digest.nbytes for digest in reading.sketch.texts.values()])
    return _BLOCKS_A_READING + reading.sketch.length + digests // 64
