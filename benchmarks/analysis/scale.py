"""How fast is `analyze` beside an earlier release, and does it stay right and small on a large fleet?"""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

import psutil

from benchmarks.analysis import clones
from testbed.analysis import fleet
from testbed.analysis.simulation import cost_of

LEAST_GAIN, MOST_TIME_OF_TWO_JOBS, MOST_SAVING_ERROR, MOST_GROWTH = 2, 0.7, 0.1, 1.2
MOST_MEGABYTES_WHEN_BUSY, MOST_MEGABYTES = 2000, 4000
FAULTY = ["healthy", "clock", "tool-order", "window", "rewrite"]
TURNS, CALLS_A_SECOND = 6, 58  # which is 5 million a day


class Run(NamedTuple):
    report: dict
    seconds: float
    cpu_seconds: float
    own_cpu_seconds: float  # of the command's process, which no job shares
    megabytes: float  # of all its processes, at the peak
    disk_megabytes: float


def run(python, path, *options):
    work, report = path.parent / "work", path.with_suffix(".report")
    work.mkdir(exist_ok=True)
    command = [python, "-I", "-m", "otel_cache", "analyze", path, "--json", report, *options]
    before, start, own, memory, disk = _children_cpu(), time.monotonic(), 0, 0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env={"TMPDIR": str(work)}) as process:
        watched = psutil.Process(process.pid)
        while not _has_ended(process):
            with contextlib.suppress(psutil.Error, OSError):
                own = sum(watched.cpu_times()[:2])
                memory = max(memory, sum(each.memory_info().rss for each in (watched, *watched.children())))
                disk = max(disk, sum(file.stat().st_size for file in work.rglob("*")))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.monotonic() - start
    return Run(
        json.loads(report.read_text()), seconds, _children_cpu() - before, own, memory / 1e6, disk / 1e6
    )


def _has_ended(process):
    try:
        process.wait(0.5)
    except subprocess.TimeoutExpired:
        return False
    return True


def _children_cpu():
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def faulty_fleet(templates, calls, path):
    conversations = [each for feature in FAULTY for each in templates[feature]]
    return clones.write(
        clones.in_order(clones.cloned(conversations, calls // TURNS, calls / CALLS_A_SECOND)), path
    )


def _line(name, runs):
    seconds, cpu, own, memory, disk = map(statistics.median, list(zip(*runs, strict=True))[1:])
    calls = runs[0].report["total"]["calls"]
    return (
        f"{name:9} {calls:9,} calls in {seconds:5.1f} s, {calls / seconds:6,.0f} a second; CPU {cpu:5.1f} s,"
        f" {own:5.1f} s of it in one process; {memory:5,.0f} MB, and {disk:5,.0f} MB of disk"
    )


def _speed(path, beside, rounds):
    """Returns the CPU time for a call."""
    setups = {"earlier": (beside, path)} if beside else {}
    setups |= {f"--jobs {jobs}": (sys.executable, path, "--jobs", str(jobs)) for jobs in (1, 2)}
    runs = {name: [] for name in setups}
    for _ in range(rounds):
        for name, setup in setups.items():
            runs[name].append(run(*setup))
    seconds = {name: statistics.median(each.seconds for each in runs[name]) for name in runs}
    yield from ((_line(name, runs[name]), True) for name in runs)
    if beside:
        gain = seconds["earlier"] / seconds["--jobs 2"]
        yield f"two jobs are {gain:.2f} times as fast as the earlier release", gain >= LEAST_GAIN
    share, is_same = (
        seconds["--jobs 2"] / seconds["--jobs 1"],
        runs["--jobs 1"][0][0] == runs["--jobs 2"][0][0],
    )
    yield f"two jobs take {share:.2f} of the time of one", share <= MOST_TIME_OF_TWO_JOBS
    yield f"their reports are {'the same' if is_same else 'different'}", is_same
    return statistics.median(each.cpu_seconds / each.report["total"]["calls"] for each in runs["--jobs 2"])


def _busy_service(templates, path, beside):
    """A thousand slow conversations among calls of another agent, which are never continued."""
    slow = clones.in_order(clones.cloned(templates["slow"], 1000, 120, turns=3))
    others = int(CALLS_A_SECOND * slow[-1].time) - len(slow)
    flood = clones.cloned(templates["healthy"], others, slow[-1].time, turns=1, seed=1)
    clones.write(clones.in_order([*slow, *flood]), path)
    now, then = (cost_of([clone.request(lifetime) for clone in slow]) for lifetime in (300, 3600))
    truth = fleet.PRICE * (now - then)
    for name, python in {"earlier": beside, "busy": sys.executable}.items():
        if python:
            result = run(python, path)
            items = [each for each in result.report["what_if"] if each["change"] == "ttl_1h"]
            (saving,) = [each["saving"] for each in items if each["labels"] == {"feature": "slow"}]
            is_good = (
                abs(saving / truth - 1) <= MOST_SAVING_ERROR and result.megabytes < MOST_MEGABYTES_WHEN_BUSY
            )
            line = f"{_line(name, [result])}; an hour saves {saving:+.2f} USD, and in truth {truth:+.2f}"
            yield line, is_good or name == "earlier"


def measure(folder, beside, calls, most_calls, rounds):
    """`beside` is the Python of an earlier release. That makes the spans too, so that both can read them."""
    templates = clones.templates(beside or sys.executable, folder / "templates.jsonl", TURNS)
    cpu_a_call = yield from _speed(faulty_fleet(templates, calls, folder / "faulty.jsonl"), beside, rounds)
    yield from _busy_service(templates, folder / "busy.jsonl", beside)
    if most_calls:
        result = run(
            sys.executable, faulty_fleet(templates, most_calls, folder / "large.jsonl"), "--jobs", "2"
        )
        growth = result.cpu_seconds / result.report["total"]["calls"] / cpu_a_call
        line = f"{_line('large', [result])}; {growth:.2f} times the CPU for a call"
        yield line, growth <= MOST_GROWTH and result.megabytes < MOST_MEGABYTES
