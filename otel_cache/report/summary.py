"""The sums behind a report. They can be merged, and are the same for any split and order of the calls."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from otel_cache.records.record import CACHE_STORAGE
from otel_cache.report.activity import Activity
from otel_cache.report.calls import (
    NO_SERVICE,
    OTHER_AGENTS,
    OTHER_SERIES,
    JudgedCall,
    Series,
    Service,
    Split,
    split_of,
)
from otel_cache.report.chargeback import value_of
from otel_cache.report.conversations import Turn
from otel_cache.report.misses import Misses, MissKind
from otel_cache.report.tally import Tally
from otel_cache.report.timeline import Timeline

LATEST_CALLS = 24
MOST_TURNS = 10_000  # a report of more calls shows no single conversation
_MOST_EXAMPLES = 10  # of the rows and the lines of a kind of miss, after folding

_Key = TypeVar("_Key")
_Sums = TypeVar("_Sums", Tally, Misses, Activity)


class Row(NamedTuple):
    service: str | None
    series: Series
    charged_to: tuple[str, ...]  # a value for each of `Summary.by`


class Summary:
    """It grows with the rows and the causes, and not with the calls. `Report` derives all totals."""

    def __init__(self, by: Sequence[str] = ()) -> None:
        """`by` has the keys of the chargeback."""
        self.by = tuple(by)
        self.rows: defaultdict[Row, Tally] = defaultdict(Tally)
        self.misses: defaultdict[MissKind, Misses] = defaultdict(Misses)
        self.activity: defaultdict[tuple[Service, str | None], Activity] = defaultdict(Activity)  # by agent
        self.input = Timeline[Split]()
        self.turns: list[Turn] | None = []  # every call, or None once there are too many
        self._latest: list[JudgedCall] = []

    def add(self, call: JudgedCall) -> None:
        record, series = call.record, call.series
        charged_to = tuple([value_of(key, call) for key in self.by]) if self.by else ()
        self.rows[Row(call.service.name, series, charged_to)].count(call)
        if record.operation == CACHE_STORAGE:
            return
        split, miss = split_of(call), record.miss
        self.input.add(record.start_time, split)
        self.activity[call.service, series.agent].add(call)
        if miss and miss.reason != "first_seen":
            self.misses[MissKind.of(miss, call)].add(miss, call)
        if self.turns is not None:
            self._keep_turns([Turn.of(call, split)])
        self._latest.append(call)
        if len(self._latest) >= 8 * LATEST_CALLS:
            self._latest = self.latest()

    def merge(self, other: "Summary") -> None:
        """`other` stays as it is. An empty summary takes on the other's keys."""
        if not self.rows:
            self.by = other.by or self.by
        if other.rows and self.by != other.by:
            raise ValueError(f"one summary is by {self.by}, and the other by {other.by}")
        for row, tally in other.rows.items():
            self.rows[row].merge(tally)
        for kind, misses in other.misses.items():
            self.misses[kind].merge(misses)
        for agent, activity in other.activity.items():
            self.activity[agent].merge(activity)
        self.input.merge(other.input)
        self._keep_turns(other.turns)
        self._latest += other._latest
        self._latest = self.latest()

    def fold(self, most: int) -> None:
        """Keeps the `most` costliest rows, kinds of miss and agents, and folds the rest together.

        It bounds the memory of a process that runs for long. Every total stays, and so does the chargeback.
        """
        _fold(self.rows, most, lambda tally: tally.size, _without_labels)
        _fold(
            self.rows, 2 * most, lambda tally: tally.size, lambda row: Row(None, OTHER_SERIES, row.charged_to)
        )
        _fold(self.misses, most, lambda misses: misses.loss.size, _without_agent)
        for misses in self.misses.values():
            misses.keep_examples(_MOST_EXAMPLES)
        faulty = {self.activity.get((kind.service, kind.agent)) for kind in self.misses}
        _fold(
            self.activity,
            most,
            lambda activity: (activity in faulty, activity.judged.calls),
            lambda _: (NO_SERVICE, OTHER_AGENTS),
        )
        if len(self.turns or ()) > most:
            self.turns = None
        self._latest = self.latest()

    def latest(self) -> list[JudgedCall]:
        """In the order that they began."""
        cutoff = sorted([call.record.start_time for call in self._latest])[-LATEST_CALLS:]
        calls = [call for call in self._latest if call.record.start_time >= cutoff[0]]
        has_ties = len({call.record.start_time for call in calls}) < len(calls)
        calls.sort(key=lambda call: (call.record.start_time, _shown_of(call) if has_ties else ""))
        return calls[-LATEST_CALLS:]

    def _keep_turns(self, turns: list[Turn] | None) -> None:
        if turns is None or self.turns is None or len(self.turns) + len(turns) > MOST_TURNS:
            self.turns = None
        else:
            self.turns += turns


def _shown_of(call: JudgedCall) -> str:
    record = call.record
    return repr((call.series, record.usage[:4], record.code, record.outcome, record.error_type, record.miss))


def _without_labels(row: Row) -> Row:
    return row._replace(series=row.series._replace(labels=None))


def _without_agent(kind: MissKind) -> MissKind:
    return MissKind(NO_SERVICE, OTHER_AGENTS, None, kind.reason, kind.hint, None)


def _fold(
    table: defaultdict[_Key, _Sums], most: int, size: Callable[[_Sums], Any], coarser: Callable[[_Key], _Key]
) -> None:
    if len(table) > most:
        largest_first = sorted(sorted(table, key=repr), key=lambda key: size(table[key]), reverse=True)
        for key, sums in [(key, table.pop(key)) for key in largest_first[most:]]:
            table[coarser(key)].merge(sums)
