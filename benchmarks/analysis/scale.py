"""How do time and memory grow with the number of calls?"""

import functools

from testbed.analysis import fleet
from testbed.analysis.command import analyze
from testbed.analysis.workers import FileExporter

FEWEST_CALLS_A_SECOND, MOST_MEGABYTES = 3000, 1000
_FEATURES = ["healthy", "clock", "tool-order", "unmarked", "slow"]
_TURNS, _CALLS_A_SECOND, _SECONDS_A_VERSION = 10, 3, 6 * 3600


def export(path, calls, features=_FEATURES):
    """Every call is really made, by 4 workers, and no conversation comes twice."""
    turns = fleet.plan(4, calls // _TURNS // len(features), _TURNS, features, seconds=calls / _CALLS_A_SECOND)
    turns = [turn._replace(version=f"1.{turn.time // _SECONDS_A_VERSION:.0f}") for turn in turns]
    fleet.run(turns, functools.partial(FileExporter, path))


def measure(folder, sizes):
    fleets = [("healthy", ["healthy"], sizes[0]), *(("faulty", _FEATURES, calls) for calls in sizes)]
    for name, features, calls in fleets:
        path = folder / f"{name}-{calls}.jsonl"
        export(path, calls, features)
        report, seconds, megabytes = analyze(path, "--html", path.with_suffix(".html"))
        speed = report["total"]["calls"] / seconds
        line = f"{name:8}{calls:9,} calls {seconds:6.1f} s of CPU, {speed:,.0f} a second, {megabytes:.0f} MB"
        yield line, speed >= FEWEST_CALLS_A_SECOND and megabytes < MOST_MEGABYTES
