"""Sums over misses that are alike in all that tells causes apart."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from otel_cache.records.miss import Hint, Miss, Reason
from otel_cache.records.record import CodeLocation
from otel_cache.records.totals import to_units, to_usd
from otel_cache.report.calls import JudgedCall, Series, Service
from otel_cache.report.timeline import CallTimes

_Key = TypeVar("_Key")


class MissKind(NamedTuple):
    service: Service
    agent: str | None
    provider: str | None
    reason: Reason
    hint: Hint | None
    place: str | None  # without its index, since one fault moves along a prompt as that grows

    @classmethod
    def of(cls, miss: Miss, call: JudgedCall) -> "MissKind":
        place = miss.location and miss.location.partition("[")[0]
        return cls(call.service, call.series.agent, call.series.provider, miss.reason, miss.hint, place)


@dataclass(eq=False, slots=True)
class Loss:
    calls: int = 0
    _tokens: int = 0
    _cost: int = 0
    _with_tokens: int = 0
    _with_cost: int = 0

    @classmethod
    def of(cls, miss: Miss) -> "Loss":
        tokens, cost = miss.lost_tokens, miss.lost_cost
        return cls(1, tokens or 0, to_units(cost or 0), tokens is not None, cost is not None)

    @classmethod
    def sum_of(cls, losses: Iterable["Loss"]) -> "Loss":
        total = cls()
        for loss in losses:
            total.merge(loss)
        return total

    def merge(self, other: "Loss") -> None:
        self.calls += other.calls
        self._tokens += other._tokens
        self._cost += other._cost
        self._with_tokens += other._with_tokens
        self._with_cost += other._with_cost

    @property
    def tokens(self) -> int | None:
        return self._tokens if self._with_tokens else None

    @property
    def cost(self) -> float | None:
        return to_usd(self._cost) if self._with_cost else None

    @property
    def is_partly_unpriced(self) -> bool:
        return 0 < self._with_cost < self._with_tokens

    @property
    def size(self) -> tuple[int, int, int]:
        """By which losses are ranked: those without a price follow the others, by tokens."""
        return self._cost, self._tokens, self.calls


def costliest_first(losses: dict[_Key, Loss]) -> list[_Key]:
    return sorted(sorted(losses, key=repr), key=lambda key: losses[key].size, reverse=True)


class Example(NamedTuple):
    time: float
    miss: Miss
    framework: str | None


@dataclass(eq=False, slots=True)
class Misses:
    loss: Loss = field(default_factory=Loss)
    times: CallTimes = field(default_factory=CallTimes)
    by_series: defaultdict[Series, Loss] = field(default_factory=lambda: defaultdict(Loss))
    by_code: defaultdict[CodeLocation, Loss] = field(default_factory=lambda: defaultdict(Loss))
    first: Example = field(default=Example(math.inf, Miss("unexplained"), None))
    first_excerpt: tuple[float, str] | None = None
    has_other_places: bool = False  # than that of `first`
    also: set[Reason] = field(default_factory=set)
    idle_seconds: tuple[float, ...] = ()  # the shortest and the longest, if any is known

    def add(self, miss: Miss, call: JudgedCall) -> None:
        record, loss = call.record, Loss.of(miss)
        if record.start_time <= self.first.time or miss.location != self.first.miss.location:
            self._offer_first(Example(record.start_time, miss, record.framework))
        self.loss.merge(loss)
        self.times.add(record.start_time, 1)
        self.by_series[call.series].merge(loss)
        if record.code:
            self.by_code[record.code].merge(loss)
        if call.excerpt:
            self._offer_excerpt((record.start_time, call.excerpt))
        if miss.also:
            self.also.update(miss.also)
        if miss.idle_seconds is not None:
            self._widen_idle(miss.idle_seconds)

    def merge(self, other: "Misses") -> None:
        self._offer_first(other.first)
        self.loss.merge(other.loss)
        self.times.merge(other.times)
        for series, loss in other.by_series.items():
            self.by_series[series].merge(loss)
        for code, loss in other.by_code.items():
            self.by_code[code].merge(loss)
        if other.first_excerpt:
            self._offer_excerpt(other.first_excerpt)
        if other.idle_seconds:
            self._widen_idle(*other.idle_seconds)
        self.has_other_places |= other.has_other_places
        self.also |= other.also

    def keep_examples(self, most: int) -> None:
        """Forgets all but the costliest rows and lines. `loss` stays whole."""
        for series in costliest_first(self.by_series)[most:]:
            del self.by_series[series]
        for code in costliest_first(self.by_code)[most:]:
            del self.by_code[code]

    def _offer_first(self, example: Example) -> None:
        first = self.first
        self.has_other_places |= self.loss.calls > 0 and example.miss.location != first.miss.location
        if example.time < first.time or (example.time == first.time and repr(example) < repr(first)):
            self.first = example

    def _offer_excerpt(self, excerpt: tuple[float, str]) -> None:
        self.first_excerpt = min(excerpt, self.first_excerpt or excerpt)

    def _widen_idle(self, *seconds: float) -> None:
        seconds += self.idle_seconds
        self.idle_seconds = min(seconds), max(seconds)
