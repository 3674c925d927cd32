"""Shares out the memory. The figures are from the benchmark."""

from typing import NamedTuple

_MEBIBYTE = 2**20
_FIXED = 170 * _MEBIBYTE  # Python, the look ahead, the request that is being read, and a usual window
# What one core can judge needs no more than this: for each second of the delay, and for five minutes of ids.
_WAITING_A_SECOND, _MOST_FOR_REPEATS = 5 * _MEBIBYTE, 32 * _MEBIBYTE
_SHORTEST_BACKLOG = 30  # seconds
_WITH_ITS_TABLES = 1.6  # what the analysis takes, for each byte of its model


class Budget(NamedTuple):
    """In bytes."""

    waiting: int
    repeats: int
    analysis: int
    rows: int  # how many, in each slice of the window

    @classmethod
    def of(cls, mebibytes: float, delay: float) -> "Budget":
        free = mebibytes * _MEBIBYTE - _FIXED
        waiting = min(0.4 * free, _WAITING_A_SECOND * max(delay, _SHORTEST_BACKLOG))
        repeats = min(0.07 * free, _MOST_FOR_REPEATS)
        analysis = (free - waiting - repeats) / _WITH_ITS_TABLES
        return cls(int(waiting), int(repeats), int(analysis), int(mebibytes))
