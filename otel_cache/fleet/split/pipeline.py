"""From the texts of any inputs to one result."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from otel_cache.fleet import database
from otel_cache.fleet.analysis import Analysis, Result
from otel_cache.fleet.inputs.documents import Text
from otel_cache.fleet.inputs.reader import Reader
from otel_cache.fleet.inputs.selection import Selection
from otel_cache.fleet.roster import Identity
from otel_cache.fleet.sampling import Sampling
from otel_cache.fleet.split import index, pieces
from otel_cache.fleet.split.engines import Engine
from otel_cache.fleet.split.pieces import Address
from otel_cache.fleet.split.plan import Plan, Shard
from otel_cache.report.summary import MOST_TURNS, Summary

_PIECES_WORTH_PROCESSES = 12
_MOST_THREADS = 4  # of DuckDB's, each of which takes memory


class Progress(Protocol):
    def begin(self, name: str, total: float) -> None: ...
    def reach(self, done: float) -> None: ...


class Whole(NamedTuple):
    """What a shard must know of all the calls."""

    began: float
    sampling: Sampling
    by: Sequence[str]
    calls: int


class Pipeline(NamedTuple):
    engine: Engine
    folder: Path  # an empty one, which the engine's workers share
    progress: Progress
    threads: int = 1

    def analyse(
        self, texts: Iterable[Text], selection: Selection, by: Sequence[str] = ()
    ) -> tuple[Result, Sampling]:
        """`by` has the keys of the chargeback."""
        result, index_path = Result(Summary(by)), self.folder / "index.jsonl"
        result.notes.merge(self._read(texts, selection, by, index_path).all_notes())
        with database.connect(self.folder / "spill", min(self.threads, _MOST_THREADS)) as connection:
            self.progress.begin("Sorting calls", 0)
            index.load(connection, index_path, selection)
            plan = Plan(connection, self.folder, selection)
            self.progress.begin("Finding conversations", plan.calls)
            plan.make(self.progress.reach)
            self.progress.begin("Analysing calls", plan.shard_count)
            sampling = plan.seen.sampling()
            work = functools.partial(
                analyse_shard, self.folder, Whole(plan.began, sampling, by, plan.counted)
            )
            for number, part in enumerate(self.engine.map(work, plan.shards()), 1):
                result.merge(part)
                self.progress.reach(number)
        return result, sampling

    def _read(
        self, texts: Iterable[Text], selection: Selection, by: Sequence[str], index_path: Path
    ) -> Reader:
        whole, work = Reader(selection), functools.partial(pieces.store_calls, self.folder, selection, by)
        written = pieces.write_texts(texts, self.folder)
        with index_path.open("wb") as file:
            for piece, entries, reader in self.engine.map(work, written, _PIECES_WORTH_PROCESSES):
                pieces.texts_path(self.folder, piece).unlink()
                file.write(entries)
                whole.merge(reader)
        return whole


def analyse_shard(folder: Path, whole: Whole, shard: Shard) -> Result:
    """A worker's task."""
    addresses = [Address(*row[1:4]) for row in shard.calls]
    loaded, calls, identities = pieces.load_calls(folder, addresses), [], []
    for address, (*_, is_counted, family, agent, stays_in_use) in zip(addresses, shard.calls, strict=True):
        calls.append(loaded[address] if is_counted else loaded[address]._replace(is_counted=False))
        identities.append(Identity(family, shard.agents[agent], stays_in_use))
    analysis = Analysis(is_exported=True, began=whole.began, by=whole.by)
    if whole.calls > MOST_TURNS:  # merging would drop them
        analysis.result.summary.turns = None
    analysis.add(calls, identities, whole.sampling)
    return analysis.result
