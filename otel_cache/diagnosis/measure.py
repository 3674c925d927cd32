"""Measures, in tokens, how much of a request was sent before and how much of that went unread."""

from typing import NamedTuple

from otel_cache.cache.model import Lookup, PastRequest
from otel_cache.cache.stored import Stored, readable_part
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.diagnosis.changes import Change
from otel_cache.records.miss import Miss
from otel_cache.records.usage import Usage
from otel_cache.sketch.options import seconds_in
from otel_cache.sketch.sketch import (
    ANSWER,
    CALL,
    NO_TOKENS,
    REASONING,
    RESULT,
    Tokens,
    least_share,
    previous_turn_end,
)

SMALLEST_FAULT = 256  # tokens
# A shortfall under this share of what could be read is within the error of our estimate.
_SMALLEST_SHARE_WITH_CAUSE, _SMALLEST_SHARE_WITHOUT = 0.02, 0.1
_ANCHOR_TOLERANCE = SMALLEST_FAULT // 2
_LONGEST_STOCK_ANSWER = 64  # characters, as in an "Understood." that the application wrote itself


class Cause(NamedTuple):
    miss: Miss
    reusable: Tokens  # what the call would read but for this cause and those before it
    earlier: PastRequest | None = None
    spans_turns: bool = True  # turns that went through other processes were lost to it as well


class Measure:
    """Of one call whose input count is known."""

    def __init__(
        self,
        lookup: Lookup,
        request: PastRequest,
        usage: Usage,
        change: Change | None,
        *,
        has_real_turns: bool,
        sees_all: bool,
    ) -> None:
        """With `sees_all`, no request has gone through another process."""
        self.lookup, self.request, self.sketch = lookup, request, lookup.sketch
        self.read, self.total = usage.cache_read or 0, usage.input_tokens or 0
        self.write = usage.cache_write
        self.has_real_turns = has_real_turns or CALL in self.sketch.kinds or REASONING in self.sketch.kinds
        # Otherwise the count covers more than the request holds, and tokens are estimated from sizes.
        self._count = None if usage.multi_turn or self.sketch.history_on_server else self.total
        # A read that stopped at a stored prefix gives that part's count, which leaves less to estimate.
        stored = lookup.held.readable
        self.is_anchored = stored is not None and 0 < self.read <= stored.tokens.likely + _ANCHOR_TOLERANCE
        self._size_read = self.sketch.ends[stored.position] if stored and self.is_anchored else 0
        if change and self.read and lookup.storage.reads_inside_blocks:  # or one that stopped at the change
            intact = change.size - change.behind
            if self.read * (1 - _SMALLEST_SHARE_WITHOUT) <= self.likely(intact, self.sketch.length):
                self._size_read = max(self._size_read, intact)
        self._repeated: Tokens | None = None
        # The previous turn's request, if that went through another process.
        is_unseen = self.has_real_turns and not sees_all and self._is_unseen(change)
        self.unseen = self.up_to(self.sketch.last_answer) if is_unseen else NO_TOKENS

    def _is_unseen(self, change: Change | None) -> bool:
        sketch, end = self.sketch, self.sketch.last_answer
        seen = max(
            sketch.head, self.lookup.shared, change.end if change and change.relation != "version" else 0
        )
        if previous_turn_end(sketch.kinds[:end]) > sketch.head:
            return seen < end - 1  # the last input may have come back in another form
        is_stock_answer = sketch.size_between(end, sketch.length - 1) <= _LONGEST_STOCK_ANSWER
        return seen < end and not (sketch.kinds[end] == ANSWER and is_stock_answer)

    def up_to(self, position: int) -> Tokens:
        return self._of_size(self.sketch.ends[position], position)

    def _of_size(self, size: int, position: int) -> Tokens:
        sketch, known = self.sketch, self._size_read
        if self._count is None:
            return sketch.tokens_in(size, position, None)
        tokens = sketch.tokens_in(size, position, self.total)
        if not 0 < known < size or sketch.last_opaque > position:
            return tokens
        at_least = self.read + least_share(size - known, sketch.ends[-1] - known) * (self.total - self.read)
        return Tokens(max(tokens.at_least, at_least), max(tokens.likely, at_least))

    def likely(self, size: int, position: int) -> float:
        """The tokens in so much text that is no prefix, and lies before `position`."""
        return self.sketch.tokens_in(size, position, self._count).likely

    def stored(self, prefix: Stored | None) -> Tokens:
        sharer = self.lookup.sharer
        return self._after_clearing(prefix.tokens, sharer) if prefix and sharer else NO_TOKENS

    def shared_prefix(self, position: int) -> Tokens:
        sharer = self.lookup.sharer
        return self._by_both(sharer, self.sketch.ends[position], position) if sharer else NO_TOKENS

    def repeated(self, change: Change) -> Tokens:
        if self._repeated is None:
            earlier, old = change.earlier, change.earlier.sketch
            if change.size > old.ends[-1]:  # another request sent a part of it
                tokens = self._of_size(change.size, change.end)
            else:
                tokens = self._by_both(earlier, change.size, change.end, change.old_end)
            # A write counts the prefix exactly, and the few tokens after the last marker are never read.
            if (stored := earlier.stored_tokens) and change.size <= old.ends[-1]:
                is_just_that = (
                    change.size == old.ends[earlier.stored_up_to] and not self.sketch.cleared_tokens
                )
                if is_just_that or 0 < tokens.likely - stored < SMALLEST_FAULT:
                    tokens = Tokens(stored if is_just_that else min(stored, tokens.at_least), stored).capped(
                        self.total
                    )
            self._repeated = tokens
        return self._repeated

    def at_stake(self, change: Change) -> Tokens:
        """What the change kept from being read. An edited tool result may not have been sent again."""
        old, repeated = change.earlier.sketch, self.repeated(change)
        if not (change.continues and old.kinds[change.old_start : change.old_start + 1] == bytes([RESULT])):
            return repeated
        return max(
            repeated, change.earlier.tokens_in(old.ends[change.old_end], change.old_end).capped(self.total)
        )

    def _by_both(self, earlier: PastRequest, size: int, end: int, old_end: int | None = None) -> Tokens:
        """For content that an earlier request had too, whose count then narrows the estimate."""
        ours, theirs = self._of_size(size, end), earlier.tokens_in(size, old_end)
        if size >= earlier.sketch.ends[-1] and earlier.tokens is not None:
            return self._after_clearing(theirs, earlier)
        at_least = max(ours.at_least, theirs.at_least)
        tokens = Tokens(at_least, max(at_least, min(ours.likely, theirs.likely)))
        return tokens.capped(min(self.total, earlier.tokens or self.total))

    def _after_clearing(self, tokens: Tokens, earlier: PastRequest) -> Tokens:
        """Less what the server has edited out of the history since."""
        cleared = max(0, self.sketch.cleared_tokens - earlier.sketch.cleared_tokens)
        return tokens.capped(min(self.total, max(0, tokens.likely - cleared)))

    def falls_short(self, reusable: Tokens, beyond: float = 0, *, has_cause: bool = False) -> bool:
        """With no cause in the request, a shortfall may be the provider's rounding or our estimate."""
        rules, covered = self.sketch.rules, max(self.read, beyond)
        if reusable.at_least - covered < SMALLEST_FAULT:
            return False
        gap = readable_part(self.sketch, reusable.at_least, self.total, self.read) - covered
        share = _SMALLEST_SHARE_WITH_CAUSE if has_cause else _SMALLEST_SHARE_WITHOUT
        slack = rules.slack if self.read and not has_cause else 0
        size = reusable.likely if has_cause else (reusable.at_least + reusable.likely) / 2
        is_short = gap >= max(SMALLEST_FAULT, share * reusable.at_least, slack)
        return is_short and readable_part(self.sketch, size, self.total, self.read) >= rules.minimum

    def lost(self, reusable: Tokens) -> int:
        return max(0, round(readable_part(self.sketch, reusable.likely, self.total, self.read)) - self.read)

    def idle_too_long(self, earlier: PastRequest) -> float | None:
        """The seconds since an earlier request, if its prefix does not live so long."""
        idle, lifetime = self.lookup.started - earlier.started, earlier.lifetime
        return idle if lifetime and idle > lifetime else None

    def outlived_every_lifetime(self, earlier: PastRequest) -> bool:
        idle, offered = self.idle_too_long(earlier), DIALECTS[self.sketch.rules.dialect].lifetimes
        return idle is not None and all(idle > (seconds_in(name) or 0) for name in offered)
