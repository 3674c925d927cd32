"""All that is kept of a request: hashes and sizes of its blocks, its markers and its cache key."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from operator import sub
from typing import NamedTuple

import msgspec

from otel_cache.catalog.cache_rules import MESSAGES, SYSTEM, TOOLS, CacheRules
from otel_cache.sketch.samples import Sample
from otel_cache.sketch.texts import TextDigest
from otel_cache.sketch.volatile import Masked

# The kinds of block. The model wrote the last three.
TOOL, INSTRUCTION, INPUT, RESULT, ANSWER, CALL, REASONING = b"TSIRACK"
_WHO_WROTE = bytes.maketrans(b"RCK", b"IAA")
_TURN_END = bytes([INPUT, ANSWER])
_TURN_ENDS = re.compile(_TURN_END)
_RUN_GOES_ON = re.compile(b"(?<=C)C|(?<=R)R")
# Characters a token: at most, and usually.
_SPARSEST, _USUAL_DENSITY = 6, 4
# How much denser in tokens the rest of a prompt may be than a part of it: JSON after prose.
DENSITY_SPREAD = 2


class Tokens(NamedTuple):
    """Providers count only whole prompts. Faults are found with `at_least` and reported with `likely`."""

    at_least: float
    likely: float

    def capped(self, most: float) -> "Tokens":
        return self if self.likely <= most else Tokens(min(self.at_least, most), most)


NO_TOKENS = Tokens(0, 0)


class Marker(NamedTuple):
    position: int
    lifetime: float | None  # seconds
    is_implicit: bool = False  # the provider put it there


class Param(NamedTuple):
    """A member or header that is part of the cache key."""

    name: str
    part: int  # the first part of the prompt that a change loses
    value: int  # its hash


class Sketch(msgspec.Struct, eq=False, gc=False):
    """A prompt is a row of blocks: tools, then system blocks, then the blocks of its messages.

    The tools and system blocks are its *head*. A *position* is a number of blocks, and so names a prefix.
    A sketch that was exported has only some of the blocks, each of which stands for those left out before
    it as well.
    """

    rules: CacheRules = CacheRules()
    host: int = 0  # a hash
    account: int = 0  # a hash of the host, the API and the credential
    model: int = 0
    params: tuple[Param, ...] = ()
    markers: tuple[Marker, ...] = ()  # in order
    lifetime: float | None = None  # of what is stored without a marker

    length: int = 0  # in blocks
    last_answer: int = 0  # the position at which the previous turn's request ended, or 0 on a first turn
    kinds: bytes = b""
    chain: Sequence[int] = ()  # for each block, a hash of its part of the prompt up to and including it
    contents: Sequence[int] = ()  # for each block, a hash of it alone, blind to call ids and a schema's order
    ends: Sequence[int] = (0,)  # the size at each position
    texts: Mapping[int, TextDigest] = {}  # by block, for those in which constant and varying text may meet
    volatile_tools: Mapping[int, Masked] = {}  # by block, the tools that hold a time or an id
    tool_count: int = 0
    head: int = 0  # the position after the system prompt
    tool_names: int = 0  # a hash of the set of names
    tool_contents: int = 0  # and of the set of tools
    system_sample: Sample = Sample()
    messages_sample: Sample = Sample()

    head_paths: Sequence[str] = ()
    messages_path: str = "messages"
    owners: Sequence[int] = ()  # for each block after the head, the index of its message
    last_opaque: int = 0  # the position after the last block whose size says nothing of its tokens
    first_image: int = 0  # the position after it
    history_on_server: bool = False
    needs_output: bool = False  # the provider would refuse it with no room for an answer
    cleared_tokens: int = 0  # what the server said that it edited out
    upstream: int = 0  # a hash of the seller that a router said it chose

    gaps: frozenset[int] = frozenset()  # the blocks before which others were left out
    steps: Sequence[int] = ()  # of an exported one: at each position, the count that a look-back goes by

    @property
    def conversation(self) -> int:
        """Equal for the turns of a conversation, for as long as it keeps its first message."""
        return self.contents[self.head] if self.length > self.head else 0

    @property
    def last_input(self) -> int:
        """The position at which the input begins that it wants an answer to."""
        return max(self.head, len(self.kinds.translate(_WHO_WROTE).rstrip(b"A").rstrip(b"I")))

    @property
    def last_marker(self) -> int:
        return self.markers[-1].position if self.markers else 0

    @property
    def last_own_marker(self) -> int:
        """Of those that the application set."""
        return max([marker.position for marker in self.markers if not marker.is_implicit], default=0)

    @property
    def longest_lifetime(self) -> float | None:
        """That it asks for, or else the provider's own."""
        return max([marker.lifetime or 0 for marker in self.markers], default=0) or self.lifetime

    @property
    def system_size(self) -> int:
        return self.ends[self.head] - self.ends[self.tool_count]

    def turn_ends(self) -> list[int]:
        """The positions at which an answer begins."""
        return [match.end() - 1 for match in _TURN_ENDS.finditer(self.kinds.translate(_WHO_WROTE))]

    def input_end_before(self, position: int) -> int:
        """`position`, less the model's own blocks that lead up to it."""
        return len(self.kinds[:position].translate(_WHO_WROTE).rstrip(bytes([ANSWER])))

    def steps_along(self, positions: Sequence[int]) -> list[int]:
        """How far the provider has to look back from each of these positions to the one before."""
        kinds, stretches = self.kinds, pairwise(positions)
        if self.steps:
            return [self.steps[end] - self.steps[start] for start, end in stretches]
        if self.rules.counting == "inputs":
            return [kinds.count(INPUT, *stretch) + kinds.count(RESULT, *stretch) for stretch in stretches]
        if self.rules.counting == "runs" and (b"CC" in kinds or b"RR" in kinds):
            return [end - start - len(_RUN_GOES_ON.findall(kinds, start, end)) for start, end in stretches]
        return list(map(sub, positions[1:], positions))

    def part_start(self, part: int) -> int:
        return (0, self.tool_count, self.head)[part]

    def prefix_keys(self) -> list[int]:
        """A key for each prefix, as the provider's cache tells them apart. Key n covers n + 1 blocks."""
        keys: list[int] = []
        salt = hash((self.account, self.model))
        for part, end in ((TOOLS, self.tool_count), (SYSTEM, self.head), (MESSAGES, self.length)):
            for param in self.params:
                salt = hash((salt, param)) if param.part == part else salt
            if end > len(keys):
                keys += [salt ^ link for link in self.chain[len(keys) : end]]
                salt = hash((keys[-1], part))
        return keys

    def size_between(self, start: int, end: int) -> int:
        return self.ends[end] - self.ends[start]

    def size_of(self, blocks: Iterable[int]) -> int:
        return sum([self.ends[block + 1] - self.ends[block] for block in blocks])

    def message_at(self, block: int) -> int:
        return self.owners[block - self.head]

    def messages_between(self, start: int, end: int) -> int:
        """How many messages have a block in that range."""
        return self.message_at(end - 1) - self.message_at(start) + 1 if end > start else 0

    def path(self, block: int) -> str:
        if block < self.head:
            return self.head_paths[block]
        return f"{self.messages_path}[{self.message_at(block)}]"

    def path_of_difference(self, block: int) -> str:
        """Where blocks were left out, any of them may be the one that differs."""
        return self.path(block).rpartition("[")[0] if block in self.gaps else self.path(block)

    def tokens_at(self, position: int, total: int | None) -> Tokens:
        """`total` is the count for all of the blocks, if there is one."""
        return self.tokens_in(self.ends[position], position, total)

    def tokens_in(self, size: int, position: int, total: int | None) -> Tokens:
        """For so much of what lies before `position`."""
        if total is None or not size:
            return Tokens(size / _SPARSEST, size / _USUAL_DENSITY)
        whole = size if size > self.ends[-1] else self.ends[-1]
        tokens = Tokens(total * least_share(size, whole), total * size / whole)
        if self.last_opaque > position:  # an image or a document may hold any share of the total
            return Tokens(min(tokens.at_least, size / _SPARSEST), min(tokens.likely, size / _USUAL_DENSITY))
        return tokens


def least_share(size: int, whole: int) -> float:
    """The smallest share of a text's tokens that a part of this size can hold."""
    return size / (size + DENSITY_SPREAD * (whole - size if whole > size else 0))


def previous_turn_end(kinds: bytes) -> int:
    """Where the last answer begins that has input after it, or 0."""
    writers = kinds.translate(_WHO_WROTE)
    return writers.rfind(_TURN_END, 0, max(0, writers.rfind(INPUT))) + 1
