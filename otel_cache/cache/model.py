"""The one model of a provider's cache: what a request would read and write, at a time that is passed in."""

import math
import sys
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

from otel_cache.cache.stored import NOTHING_HELD, Held, MarkedPrefixes, Stored, sort_out
from otel_cache.sketch.sketch import Marker, Sketch, Tokens
from otel_cache.sketch.texts import TextDigest

# What each thing takes in memory, measured with tracemalloc.
_KEY_BYTES, _MARKED_BYTES, _REQUEST_BYTES = 150, 450, 1600
_BLOCK_BYTES, _DETAIL_BYTES, _HASH_BYTES = 45, 130, 8
_BUDGET_A_MARKED_PREFIX = 2000  # bytes; this keeps a few of them for each request
_CALLS_THAT_SHOW_EXAMPLES = 5  # fewer conversations may have the same length by chance


@dataclass(slots=True, eq=False)
class PastRequest:
    """A request that the provider processed."""

    sketch: Sketch
    started: float
    tokens: int | None  # its input, if the count measured this prompt
    stored_tokens: int | None = None  # what it read and wrote, where the provider reports writes
    clues: Sequence[int] = ()  # the keys under which a request with another prefix can find it
    sources: Sequence[str] = ()  # its text, only under `show_text`
    forked_at: int = 0  # where it parted from an earlier request, rather than extending it
    versions: int = 1  # how many versions of its prompt have come in a row, none of them used again
    constant_hashes: Sequence[int] = ()  # of the text that those versions have in common
    grown_from: int = 0  # where the first addition began, if each of them has added to the one before
    conversations: int = 1  # how many have had its tools and system prompt, its own included
    is_only_length: bool = True  # every request with them has had as many messages as this one
    is_head_reused: bool = False  # another conversation has had its tools and system prompt
    has_turns: bool = False  # its conversation has more than one
    was_ever_cached: bool = False  # it read or wrote, or one did whose prefix it repeats
    was_unmarked: bool = False  # it lost tokens for want of a marker

    @property
    def has_examples(self) -> bool:
        """Whether the application wrote its turns. Real conversations come in different lengths."""
        return self.is_only_length and self.conversations >= _CALLS_THAT_SHOW_EXAMPLES

    @property
    def stored_up_to(self) -> int:
        return 0 if self.stored_tokens == 0 and self.sketch.rules.storage == "markers" else self.sketch.reach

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
    same_head: PastRequest | None = None  # the latest request with the same tools and system prompt

    @property
    def is_next_turn(self) -> bool:
        """Whether it is an earlier request again, or that with one answer and its reply: nothing changed."""
        return self.shared == self.sketch.length or (
            self.extends and 0 < self.sketch.last_answer <= self.shared
        )


class CacheModel:
    """A tree of prefixes that all conversations share. It forgets its oldest requests to stay in budget."""

    def __init__(self, budget: int) -> None:
        self._marked = MarkedPrefixes(budget // _BUDGET_A_MARKED_PREFIX)
        self.budget = budget - budget // _BUDGET_A_MARKED_PREFIX * _MARKED_BYTES
        self._requests: OrderedDict[PastRequest, int] = OrderedDict()  # oldest first, each with its bytes
        self._senders: dict[int, PastRequest] = {}  # each prefix, with the latest request that had it
        self._clues: dict[int, PastRequest] = {}
        self._digest_users: dict[TextDigest, int] = {}
        self._request_bytes = 0

    @property
    def nbytes(self) -> int:
        keys = len(self._senders) + len(self._clues)
        return self._request_bytes + _KEY_BYTES * keys

    def look_up(self, sketch: Sketch, now: float) -> Lookup:
        keys = sketch.prefix_keys()
        for shared in range(len(keys), 0, -1):
            if sharer := self._senders.get(keys[shared - 1]):
                break
        else:
            return Lookup(sketch, now, keys)
        if sketch.rules.storage == "prefixes":
            held = sort_out(sketch, self._sent_prefixes(sketch, keys, shared), now)
        else:
            held = self._marked.look_up(sketch, keys, shared, now)
        extends = sharer.sketch.ends[-1] == sketch.ends[shared]
        same_head = self._senders.get(keys[sketch.head - 1]) if sketch.head else sharer
        return Lookup(sketch, now, keys, shared, sharer, held, extends, same_head)

    def _sent_prefixes(self, sketch: Sketch, keys: list[int], shared: int) -> Iterator[Stored]:
        """Longest first, and one for each request."""
        previous = None
        for position in range(shared, 0, -1):
            if (sender := self._senders.get(keys[position - 1])) and sender is not previous:
                previous = sender
                tokens = sender.tokens_in(sketch.ends[position]).capped(sender.stored_tokens or math.inf)
                yield Stored(position, tokens, sender.started, sender.lifetime)

    def find(self, clues: Sequence[int]) -> list[PastRequest]:
        """The latest request to have left each of these clues."""
        return list(dict.fromkeys(filter(None, map(self._clues.get, clues))))

    def store(self, lookup: Lookup, request: PastRequest, read: int) -> None:
        sketch, keys, sharer = lookup.sketch, lookup.keys, lookup.sharer
        twin = self._senders.get(keys[-1])  # it may have finished since this one started
        self._remember(request, keys)
        if sketch.rules.storage in ("markers", "units"):
            self._marked.keep(sketch, keys, _renewed_or_written(lookup, request, read))
        if sharer and lookup.extends:
            self._supersede(sharer, sketch)
        elif sharer and lookup.shared >= sketch.head:
            sharer.is_head_reused = request.is_head_reused = True
        if twin:
            self._supersede(twin, sketch)
        while self._requests and self.nbytes > self.budget:
            self._evict(next(iter(self._requests)))

    def _remember(self, request: PastRequest, keys: list[int]) -> None:
        self._requests[request] = size = _weigh(request)
        self._senders.update(zip(keys, repeat(request)))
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
        self._forget(request)
        _remove(self._senders, request.sketch.prefix_keys(), request)
        self._senders, self._clues = _compact(self._senders), _compact(self._clues)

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
    return own + _HASH_BYTES * len(request.constant_hashes) + sum(map(sys.getsizeof, request.sources))


def _renewed_or_written(lookup: Lookup, request: PastRequest, read: int) -> list[Stored]:
    sketch, now, readable = request.sketch, lookup.started, lookup.held.readable
    prefixes = [readable.renewed(now)] if readable and 2 * read >= readable.tokens.at_least else []
    markers = sketch.markers
    if sketch.rules.storage == "units":
        markers = (Marker(lookup.shared, sketch.lifetime), Marker(sketch.length, sketch.lifetime))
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
