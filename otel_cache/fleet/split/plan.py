"""Decides which calls are analysed together.

A call follows its previous turn, so a conversation stays whole. Conversations are packed by agent, prompt and
time, so a shard has all of a small agent or a stretch of a busy one. It also gets uncounted copies of the
calls elsewhere that warmed a prefix which its own calls had not.
"""

import csv
import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from otel_cache.bounded import BoundedMap
from otel_cache.diagnosis.families import Outline
from otel_cache.fleet import database
from otel_cache.fleet.analysis import CALLS_A_BATCH, decoded, outline_of
from otel_cache.fleet.inputs.selection import Selection
from otel_cache.fleet.roster import Identity, Roster
from otel_cache.fleet.sampling import ShareSeen
from otel_cache.fleet.split.pieces import Address, load_calls
from otel_cache.records.notes import Notes

CALLS_A_SHARD = 2500  # and the rest of its last conversation; larger shards are slower, and share out worse
_FEWEST_SHARDS = 4  # a smaller input stays whole
LONGEST_CONVERSATION = 20_000  # calls; a longer one is cut
_MOST_SHARERS = 200  # what more calls have than this is a template, and no sign of one conversation
_FEWEST_SENTENCES = 2
_STILL_WARM = 240  # seconds; under every lifetime and before any ping, so a later use changes nothing
_MOST_OUTLINES = 50_000

_TOTALS = "SELECT count(*), count(*) FILTER (is_counted), min(started) FILTER (prompt IS NOT NULL) FROM calls"

_PARENTS = f"""
CREATE TABLE parents AS
WITH uses AS (
    SELECT id, unnest(turns) AS key, generate_subscripts(turns, 1) AS doubt FROM calls
    UNION ALL SELECT id, unnest(sentences), NULL FROM calls
), links AS (
    SELECT id, doubt, lag(id) OVER (PARTITION BY key ORDER BY id) AS earlier FROM uses
    WHERE key IN (SELECT key FROM uses GROUP BY key HAVING count(*) BETWEEN 2 AND {_MOST_SHARERS})
), pairs AS (
    SELECT id, earlier, coalesce(min(doubt), 1000 - count(*)) AS doubt FROM links WHERE earlier < id
    GROUP BY id, earlier HAVING min(doubt) IS NOT NULL OR count(*) >= {_FEWEST_SENTENCES}
)
SELECT id, arg_max(earlier, earlier - (doubt << 32)) AS parent FROM pairs GROUP BY id
"""

_IN_ORDER = """
SELECT id, parent, started, ended, service, agent, process, sequence, prompt, conversation,
    piece, position, size
FROM calls LEFT JOIN parents USING (id) ORDER BY id
"""

_NAMED = """
CREATE TABLE named AS FROM read_csv({path}, auto_detect = false, header = false, hive_partitioning = false,
    columns = {{id: INTEGER, root: INTEGER, family: INTEGER, agent: INTEGER, stays_in_use: BOOLEAN}})
"""

_ONE_SHARD = "CREATE TABLE members AS SELECT 0 AS shard, id, is_counted FROM calls"

# A conversation that lies wholly before the period gets no shard, and is there only to be copied from.
_MANY_SHARDS = """
CREATE TABLE placed AS
WITH conversations AS (
    SELECT root AS id, count(*) AS size FROM named JOIN calls USING (id)
    GROUP BY root HAVING bool_or(is_counted)
), lined_up AS (
    SELECT id, agent, family, size, (sum(size) OVER line - size)::BIGINT // {size} AS shard
    FROM conversations JOIN named USING (id)
    WINDOW line AS (ORDER BY agent, family, id ROWS UNBOUNDED PRECEDING)
), packed AS (
    -- An agent or a prompt with few calls is not cut, since each of them may be needed as evidence.
    SELECT id AS root, CASE
        WHEN 2 * sum(size) OVER of_agent <= {size} THEN min(shard) OVER of_agent
        WHEN 2 * sum(size) OVER of_family <= {size} THEN min(shard) OVER of_family
        ELSE shard END AS shard
    FROM lined_up WINDOW of_agent AS (PARTITION BY agent), of_family AS (PARTITION BY agent, family)
)
SELECT id, family, coalesce(shard, -1)::INTEGER AS shard FROM named LEFT JOIN packed USING (root);

CREATE TABLE shared_uses AS
WITH uses AS (
    SELECT id, shard, started, answered, prefixes[1] AS longest,
        -- The judge also compares a call with the latest of its family.
        unnest(list_append(prefixes, (hash(family, cache) >> 1)::BIGINT)) AS key
    FROM calls JOIN placed USING (id) WHERE prompt IS NOT NULL
)
SELECT id, shard, started, answered, key, key = longest AS is_pinged
FROM uses WHERE key IN (SELECT key FROM uses GROUP BY key HAVING min(shard) < max(shard));

CREATE TABLE edges AS
SELECT key, id, shard, started, lag(id) OVER anywhere AS earlier, lead(id) OVER anywhere AS later,
    coalesce(started - lag(started) OVER here > {warm}, true) AS was_cold,
    coalesce(lead(started) OVER here - started > {warm}, true) AND is_pinged AS goes_cold
FROM shared_uses
WINDOW anywhere AS (PARTITION BY key ORDER BY id), here AS (PARTITION BY key, shard ORDER BY id)
QUALIFY shard >= 0 AND (was_cold OR goes_cold);

CREATE TABLE members AS
WITH answers AS (SELECT key, answered, max(id) AS id FROM shared_uses GROUP BY key, answered)
SELECT shard, id, bool_or(is_counted) AS is_counted FROM (
    SELECT shard, id, is_counted FROM placed JOIN calls USING (id)
    -- The previous turn of a conversation that had to be cut.
    UNION ALL SELECT shard, parent, false FROM placed JOIN parents USING (id)
    -- The latest call to have the prefix, which may still be writing it, and the latest that had written it.
    UNION ALL SELECT shard, earlier, false FROM edges WHERE was_cold
    UNION ALL SELECT cold.shard, answers.id, false FROM (FROM edges WHERE was_cold) AS cold
        ASOF JOIN answers ON cold.key = answers.key AND cold.started > answers.answered
    -- The next call to have it, at which pings would stop.
    UNION ALL SELECT shard, later, false FROM edges WHERE goes_cold
) WHERE shard >= 0 AND id IS NOT NULL GROUP BY shard, id;

DROP TABLE placed; DROP TABLE shared_uses; DROP TABLE edges;
"""

_MEMBERS = """
SELECT shard, piece, position, size, members.is_counted, family, named.agent, stays_in_use
FROM members JOIN calls USING (id) JOIN named USING (id) ORDER BY shard, id
"""


class Shard(NamedTuple):
    """Its calls are in the order that they began. They are plain tuples, which are the quickest to send."""

    calls: list[tuple[int, int, int, int, bool, int, int, bool]]  # the rows of `_MEMBERS`
    agents: dict[int, str | None]


class Plan:
    """Of the table `calls`. Its memory grows by eight bytes a call."""

    def __init__(self, connection: DuckDBPyConnection, folder: Path, selection: Selection) -> None:
        self._connection, self._folder, self._selection = connection, folder, selection
        ((self.calls, self.counted, began),) = connection.execute(_TOTALS).fetchall()
        self.began: float = math.inf if began is None else began
        self.seen, self.shard_count = ShareSeen(), 0
        self._roster = Roster()
        self._outlines: BoundedMap[object, Outline] = BoundedMap(_MOST_OUTLINES)
        self._agents: dict[tuple[str | None, str | None], int] = {}  # by service and name
        self._roots, self._sizes = array("i"), array("i")  # for each call, of its conversation

    def make(self, reach: Callable[[int], object]) -> None:
        """`reach` is told how many calls are done."""
        execute, is_split = self._connection.execute, self.calls > _FEWEST_SHARDS * CALLS_A_SHARD
        execute(_PARENTS if is_split else "CREATE TABLE parents (id INTEGER, parent INTEGER)")
        rows, path = execute(_IN_ORDER), self._folder / "named.csv"
        with path.open("w", newline="") as file:
            while batch := rows.fetchmany(CALLS_A_BATCH):
                csv.writer(file).writerows(self._named(batch))
                reach(len(self._roots))
        execute(_NAMED.format(path=database.literal(path)))
        path.unlink()
        execute(_MANY_SHARDS.format(size=CALLS_A_SHARD, warm=_STILL_WARM) if is_split else _ONE_SHARD)
        ((self.shard_count,),) = execute("SELECT count(DISTINCT shard) FROM members").fetchall()

    def shards(self) -> Iterator[Shard]:
        sizes = self._connection.execute(
            "SELECT count(*) FROM members GROUP BY shard ORDER BY shard"
        ).fetchall()
        rows, names = self._connection.execute(_MEMBERS), [name for _, name in self._agents]
        for (size,) in sizes:
            calls = rows.fetchmany(size)
            yield Shard(calls, {agent: names[agent] for *_, agent, _ in calls})

    def _named(self, batch: Sequence[Any]) -> Iterator[tuple[int, int, int, int, int]]:
        """The rows of `named`, for those of `_IN_ORDER`."""
        identities, selection, agents = iter(self._identify(batch)), self._selection, self._agents
        for number, parent, _, ended, service, agent, process, sequence, *_ in batch:
            family = stays_in_use = 0
            if process is not None:
                family, agent, stays_in_use, _ = next(identities)
                # A sketch is numbered when its call ends, so the period's edges then look like no gap.
                if selection.since <= ended < selection.until:
                    self.seen.count(service, process, sequence)
            agent_number = agents.setdefault((service, agent), len(agents))
            yield number, self._root_of(number, parent), family, agent_number, int(stays_in_use)

    def _root_of(self, number: int, parent: int | None) -> int:
        root = number if parent is None else self._roots[parent]
        if root != number and self._sizes[root] >= LONGEST_CONVERSATION:
            root = number
        self._roots.append(root)
        self._sizes.append(0)
        self._sizes[root] += 1
        return root

    def _identify(self, batch: Sequence[Any]) -> list[Identity]:
        """Of the calls with a sketch. A sketch is read only for the first call of each prompt."""
        calls, unknown = [], {}
        for _, _, started, _, service, agent, _, _, prompt, conversation, *address in batch:
            if prompt is not None:
                calls.append((started, key := (service, agent, prompt), conversation))
                if key not in self._outlines and key not in unknown:
                    unknown[key] = Address(*address)
        known = {key: self._outlines[key] for _, key, _ in calls if key not in unknown}
        loaded = load_calls(self._folder, unknown.values())
        for key, address in unknown.items():
            if outline := outline_of(decoded(loaded[address], Notes())):
                self._outlines.put(key, known.setdefault(key, outline))
        return self._roster.identify(
            [(started, Outline(*known[key][:-1], conversation)) for started, key, conversation in calls]
        )
