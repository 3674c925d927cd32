"""A response's token counts, and what they say of the cache."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Outcome = Literal["hit", "write", "miss", "unreported", "no_usage", "replay"]

# Only these outcomes say how the cache did, so only they enter a hit rate.
CACHE_OUTCOMES = frozenset({"hit", "write", "miss"})
LIFETIMES = ("5m", "30m", "1h", "12h")  # of a cache write, as providers spell them
# Servers reuse a few template tokens even on a miss.
_FEWEST_TOKENS_IN_A_HIT = 64
NO_CATEGORY, UNSEEN_CATEGORY = "none", "unseen"  # of a refusal
_NO_SPLIT: Mapping[str, int] = {}


class Usage(NamedTuple):
    """A response's token counts, with one meaning for every provider. None is "not reported"."""

    input_tokens: int | None = None  # cache reads and writes included
    output_tokens: int | None = None  # reasoning included
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning_tokens: int | None = None
    read_field: str | None = None
    write_by_lifetime: Mapping[str, int] = _NO_SPLIT
    input_by_modality: Mapping[str, int] = _NO_SPLIT
    output_by_modality: Mapping[str, int] = _NO_SPLIT
    read_by_modality: Mapping[str, int] = _NO_SPLIT
    web_searches: int | None = None
    charge: float | None = None  # USD, as the provider reported it
    # The server ran several model turns, so the counts no longer measure the request's prompt.
    multi_turn: bool = False
    # What to price instead, when those turns are listed, each with its model. None is the response's own.
    turns: tuple[tuple[str | None, "Usage"], ...] = ()
    file_searches: int | None = None
    other_fees: tuple[str, ...] = ()  # built-in tools that ran, and whose bill the response does not show
    refusal: str | None = None  # the category of a refusal that came before any output

    @property
    def uncached(self) -> int | None:
        """Input that was neither read from the cache nor written to it."""
        if self.input_tokens is None:
            return None
        return max(0, self.input_tokens - (self.cache_read or 0) - (self.cache_write or 0))


NO_USAGE = Usage()


def outcome_of(usage: Usage, *, zero_is_omitted: bool = False) -> Outcome:
    read, total = usage.cache_read, usage.input_tokens
    if read and (read >= _FEWEST_TOKENS_IN_A_HIT or (total is not None and 2 * read >= total)):
        return "hit"
    if usage.cache_write:
        return "write"
    if read is not None or usage.cache_write is not None or (zero_is_omitted and total is not None):
        return "miss"
    return "no_usage" if total is None and usage.output_tokens is None else "unreported"
