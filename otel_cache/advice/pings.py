"""Follows the idle gaps in which a keep-alive would send its pings."""

import math
from collections import OrderedDict
from typing import NamedTuple

from otel_cache.advice.savings import PingBill

MOST_GAPS = 100_000  # beyond these, the oldest is paid for as if its conversation had ended


class Gap(NamedTuple):
    began: float
    lifetime: float
    price: float  # of one ping
    bill: PingBill
    conversation: int


class Gaps:
    """A request's longest prefix is pinged until another reads it, or its conversation moves on."""

    def __init__(self) -> None:
        self._by_prefix: OrderedDict[int, Gap] = OrderedDict()
        self._latest: dict[int, int] = {}  # each conversation's prefix

    def close(self, prefix: int | None, conversation: int | None, now: float) -> float:
        """Returns the longest that an entry can have been idle and still have been pinged."""
        if prefix not in self._by_prefix:
            prefix = None if conversation is None else self._latest.get(conversation)
        if prefix is None:
            return math.inf
        gap = self._remove(prefix)
        gap.bill.close_gap(gap.price, now - gap.began, gap.lifetime)
        return now - gap.began

    def open(self, prefix: int, gap: Gap) -> None:
        self.close(prefix, None, gap.began)
        self._by_prefix[prefix], self._latest[gap.conversation] = gap, prefix
        gap.bill.open_gap(gap.price)
        if len(self._by_prefix) > MOST_GAPS:
            self._remove(next(iter(self._by_prefix)))

    def _remove(self, prefix: int) -> Gap:
        gap = self._by_prefix.pop(prefix)
        if self._latest.get(gap.conversation) == prefix:
            del self._latest[gap.conversation]
        return gap
