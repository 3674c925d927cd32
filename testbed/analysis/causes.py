"""Are a fleet's planted faults named, and their losses measured?"""

import functools

from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from testbed.analysis import fleet
from testbed.analysis.command import analyze
from testbed.analysis.workers import FileExporter

LEAST_NAMED, MOST_COST_ERROR = 0.9, 0.2


def accused(row):
    return sum(calls for reason, calls in row["reasons"].items() if reason != "first_seen")


def judge(report, turns):
    """For each feature, a line of figures and whether they are good enough."""
    truth = fleet.truth_of(turns)
    for row in report["series"]:
        feature = row["labels"]["feature"]
        faulty, lost_cost = truth[feature]
        if not faulty:
            yield f"{feature:11} {accused(row)} of {row['calls']} healthy calls accused", not accused(row)
            continue
        named, error = row["reasons"].get(fleet.FEATURES[feature], 0), row["lost_cost"] / lost_cost - 1
        line = f"{feature:11} {named} named, {accused(row)} accused, {faulty} faulty; lost_cost {error:+.1%}"
        yield line, named >= LEAST_NAMED * max(faulty, accused(row)) and abs(error) <= MOST_COST_ERROR


def measure(folder):
    for workers in (1, 4, 16, None):
        path, turns = folder / f"{workers}.jsonl", fleet.plan(workers)
        fleet.run(turns, functools.partial(FileExporter, path))
        for line, is_good in sorted(judge(analyze(path).report, turns)):
            yield f"{f'{workers} workers' if workers else 'one call a process':19} {line}", is_good
    for share in (0.5, 0.1):
        path, turns = folder / f"{share}.jsonl", fleet.plan(4, 100, 10, ["healthy"], seconds=7200)
        fleet.run(turns, functools.partial(FileExporter, path), sampler=TraceIdRatioBased(share))
        total = analyze(path).report["total"]
        line = f"{accused(total)} of {total['calls']} healthy calls accused; saw {total['seen']:.1%}"
        yield f"{f'{share:.0%} sampled':19} {line}", not accused(total)
