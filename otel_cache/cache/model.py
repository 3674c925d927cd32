"""The one model of a provider's cache: what a request would read and write, at a time that is passed in."""

import math
import sys
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

from otel_cache.cache.storage import STORAGES, Storage
from otel_cache.cache.stored import NOTHING_HELD, Held, MarkedPrefixes, Stored
from otel_cache.sketch.sketch import Sketch, Tokens
from otel_cache.sketch.texts import TextDigest

# What each thing takes in memory, measured with tracemalloc.
_KEY_BYTES, _MARKED_BYTES, _REQUEST_BYTES = 150, 450, 2200
_BLOCK_BYTES, _DETAIL_BYTES = 45, 130
_BUDGET_A_MARKED_PREFIX = 2000  # bytes; this keeps a few of them for each request


class Growth(NamedTuple):
    """How a request went beyond an earlier one, most of whose messages it has."""

    sentences: Sequence[int]  # those of its sample that are new
    parted_at: int  # the size of the prefix that the two share
    carries_on: bool  # it also has what that one had added
    is_turn: bool  # and that is no chance


@dataclass(slots=True, eq=False)
class PastRequest:
    """A request that the provider processed."""

    sketch: Sketch
    started: float
    tokens: int | None = None  # its input, if the count measured this prompt
    stored_tokens: int | None = None  # what it read and wrote, where the provider reports writes
    stored_up_to: int = 0  # the position of the longest prefix that it stored
    conversation_id: str | None = None  # the application's own
    caller_name: object = None
    family: int = 0  # the number of its prompt's
    clues: Sequence[int] = ()  # the keys under which a request with another prefix can find it
    sources: Sequence[str] = ()  # its text, only under `show_text`
    forked_at: int = 0  # where it parted from an earlier request, rather than extending it
    growth: Growth | None = None
    was_ever_cached: bool = False  # it read or wrote, or one did whose prefix it repeats
    was_unmarked: bool = False  # it lost tokens for want of a marker
    is_remembered: bool = False
    was_taken_over: bool = False  # its conversation came to it from another prompt

    @property
    def lifetime(self) -> float | None:
        """Of the longest prefix that it stored."""
        return self.sketch.markers[-1].lifetime if self.sketch.markers else self.sketch.lifetime

    def tokens_in(self, size: int, end: int | None = None) -> Tokens:
        """For so much of what lies before the position `end`, or else for a prefix of that size."""
        sketch = self.sketch
        return sketch.tokens_in(size, bisect_left(sketch.ends, size) if end is None else end, self.tokens)


@dataclass(slots=True, eq=False)
class Lookup:
    """What the cache held for a request when it started."""

    sketch: Sketch
    started: float
    keys: list[int]
    shared: int = 0  # the longest prefix that was sent before
    sharer: PastRequest | None = None  # the latest request that sent it
    held: Held = NOTHING_HELD
    extends: bool = False  # it holds the whole of that request

    @property
    def storage(self) -> Storage:
        return STORAGES[self.sketch.rules.storage]

    @property
    def is_next_turn(self) -> bool:
        """Whether it is an earlier request again, or that with one answer and its reply: nothing changed."""
        return self.shared == self.sketch.length or (
            self.extends and 0 < self.sketch.last_answer <= self.shared
        )


class CacheModel:
    """A tree of prefixes that all conversations share. It forgets its oldest requests to stay in budget."""

    def __init__(self, budget: int) -> None:
        self.marked = MarkedPrefixes(budget // _BUDGET_A_MARKED_PREFIX)
        self.budget = budget - budget // _BUDGET_A_MARKED_PREFIX * _MARKED_BYTES
        self._requests: OrderedDict[PastRequest, int] = OrderedDict()  # oldest first, each with its bytes
        self.senders: dict[int, PastRequest] = {}  # each prefix, with the latest request that had it
        self._clues: dict[int, PastRequest] = {}
        self._digest_users: dict[TextDigest, int] = {}
        self._request_bytes = 0
        self.forgotten_until = -math.inf  # when the latest request began that it has had to forget

    @property
    def nbytes(self) -> int:
        keys = len(self.senders) + len(self._clues)
        return self._request_bytes + _KEY_BYTES * keys

    def look_up(self, sketch: Sketch, now: float) -> Lookup:
        keys = sketch.prefix_keys()
        for shared in range(len(keys), 0, -1):
            if sharer := self.senders.get(keys[shared - 1]):
                break
        else:
            return Lookup(sketch, now, keys)
        held = STORAGES[sketch.rules.storage].held(self, sketch, keys, shared, now)
        extends = sharer.sketch.ends[-1] == sketch.ends[shared]
        return Lookup(sketch, now, keys, shared, sharer, held, extends)

    def find(self, clues: Sequence[int]) -> list[PastRequest]:
        """The latest request to have left each of these clues."""
        return list(dict.fromkeys(filter(None, map(self._clues.get, clues))))

    def store(self, lookup: Lookup, request: PastRequest, read: int) -> None:
        """Once more for a request that was stored before its counts were known."""
        sketch, keys, sharer = lookup.sketch, lookup.keys, lookup.sharer
        self.marked.keep(sketch, keys, _renewed_or_written(lookup, request, read))
        if request.is_remembered:
            return
        twin, request.is_remembered = self.senders.get(keys[-1]), True
        self._remember(request, keys)
        if sharer and lookup.extends:
            self._supersede(sharer, sketch)
        if twin:
            self._supersede(twin, sketch)
        while self._requests and self.nbytes > self.budget:
            self._evict(next(iter(self._requests)))

    def forget_before(self, time: float) -> None:
        while self._requests and (oldest := next(iter(self._requests))).started < time:
            self._evict(oldest)

    def _remember(self, request: PastRequest, keys: list[int]) -> None:
        self._requests[request] = size = _weigh(request)
        self.senders.update(zip(keys, repeat(request)))
        self._clues.update(zip(request.clues, repeat(request)))
        for digest in request.sketch.texts.values():
            users = self._digest_users[digest] = self._digest_users.get(digest, 0) + 1
            if users == 1:
                size += digest.nbytes
        self._request_bytes += size

    def _supersede(self, older: PastRequest, newer: Sketch) -> None:
        """All of its prefixes now point at the newer request, unless blocks were left out of either."""
        if (
            older in self._requests
            and older.sketch.length <= newer.length
            and not (newer.gaps or older.sketch.gaps)
        ):
            self._forget(older)

    def _evict(self, request: PastRequest) -> None:
        self.forgotten_until = max(self.forgotten_until, request.started)
        self._forget(request)
        _remove(self.senders, request.sketch.prefix_keys(), request)
        self.senders, self._clues = _compact(self.senders), _compact(self._clues)

    def _forget(self, request: PastRequest) -> None:
        self._request_bytes -= self._requests.pop(request)
        _remove(self._clues, request.clues, request)
        for digest in request.sketch.texts.values():
            self._digest_users[digest] -= 1
            if not self._digest_users[digest]:
                del self._digest_users[digest]
                self._request_bytes -= digest.nbytes


def _weigh(request: PastRequest) -> int:
    """In bytes, without the digests of its texts, which requests share."""
    sketch = request.sketch
    details = len(sketch.markers) + len(sketch.params) + len(sketch.texts) + len(request.clues) // 3
    own = _REQUEST_BYTES + _BLOCK_BYTES * sketch.length + _DETAIL_BYTES * details
    return own + sum(map(sys.getsizeof, request.sources))


def _renewed_or_written(lookup: Lookup, request: PastRequest, read: int) -> list[Stored]:
    sketch, now, readable = request.sketch, lookup.started, lookup.held.readable
    prefixes = [readable.renewed(now)] if readable and 2 * read >= readable.tokens.at_least else []
    markers = lookup.storage.entries(sketch, lookup.shared)
    if not markers:
        return []
    end, exact = request.stored_up_to, request.stored_tokens
    for position, lifetime, _ in markers:
        if exact and position == end:
            prefixes.append(Stored(position, Tokens(exact, exact), now, lifetime))
        elif 0 < position <= end:
            tokens = sketch.tokens_at(position, request.tokens).capped(exact or math.inf)
            prefixes.append(Stored(position, tokens, now, lifetime))
    return prefixes


def _remove(table: dict[int, PastRequest], keys: Sequence[int], request: PastRequest) -> None:
    """Those of its keys that no later request has taken over."""
    for key in keys:
        if table.get(key) is request:
            del table[key]


def _compact(table: dict[int, PastRequest]) -> dict[int, PastRequest]:
    """A dict keeps its largest size, however many keys leave it."""
    return dict(table.items()) if sys.getsizeof(table) > _KEY_BYTES * len(table) + 2**16 else table
