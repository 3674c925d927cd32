"""uv run --isolated --group tracers python -m benchmarks.overhead

The set-ups take turns on one core, in a new order each round. A figure is the median, over the rounds,
of a set-up's CPU time less the bare SDK's.
"""

import argparse
import multiprocessing
import os
import platform
import random
import statistics
import subprocess
import sys
from importlib import metadata

from benchmarks.overhead.calls import APIS, SHAPES
from benchmarks.overhead.worker import OURS, work
from testbed.tracers import FAMILIES

WARM_UP_ROUNDS = 3
TARGETS = {"agent's turn": ("cheapest", 0.5), "short turn": ("official", 0.5), "small": ("official", 1.5)}
# No tracer records content, and the anthropic SDK does not trace itself.
ENVIRONMENT = {
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "NO_CONTENT",
    "TRACELOOP_TRACE_CONTENT": "false",
    "OPENINFERENCE_HIDE_INPUTS": "true",
    "OPENINFERENCE_HIDE_OUTPUTS": "true",
}


def start_worker(setup):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    context.Process(target=work, args=(setup, theirs), daemon=True).start()
    theirs.close()
    return ours


def measure(workers, case, rounds):
    """Microseconds by set-up: in all, before the request, and after the last byte."""
    times, order = {setup: [] for setup in workers}, random.Random(0)
    for number in range(WARM_UP_ROUNDS + rounds):
        for setup in order.sample(list(workers), len(workers)):
            workers[setup].send((*case, number))
            spans, seconds = workers[setup].recv()
            assert (spans >= 1) == (setup != "bare"), f"{setup} made {spans} spans a call on {case}"
            times[setup].append(seconds)
    return [
        _added({setup: [each[part] for each in own] for setup, own in times.items()}) for part in range(3)
    ]


def _added(times):
    bare = times.pop("bare")[WARM_UP_ROUNDS:]
    added = {
        setup: [a - b for a, b in zip(own[WARM_UP_ROUNDS:], bare, strict=True)]
        for setup, own in times.items()
    }
    return {setup: statistics.median(values) * 1e6 for setup, values in {"bare": bare, **added}.items()}


def against_peers(shape, row):
    peers = {name: row[name] for name in FAMILIES if name in row}
    if not peers or min(peers.values()) <= 0:
        return ""
    ratios = {"cheapest": min(peers.values())} | (
        {"official": peers["official"]} if "official" in peers else {}
    )
    peer, target = TARGETS.get(shape, (None, None))
    return ", ".join(
        f"{row['otel_cache'] / theirs:.2f} x {name}" + f" ({target})" * (name == peer)
        for name, theirs in ratios.items()
    )


def import_times(rounds):
    codes = (
        "import opentelemetry.instrumentation.instrumentor",
        "import otel_cache; otel_cache.instrument()",
    )
    timed = "import time; start = time.process_time(); {}; print(time.process_time() - start)"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    runs = [
        [
            float(subprocess.check_output([sys.executable, "-c", timed.format(code)], env=environment))
            for code in codes
        ]
        for _ in range(rounds)
    ]
    return [statistics.median(column) * 1000 for column in zip(*runs, strict=True)]


def print_row(name, row, remark=""):
    print(f"| {name} |", " | ".join(f"{value:,.0f}" for value in row.values()), f"| {remark} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=123, help="an agent's conversation has 41")
    parser.add_argument("--api", nargs="+", choices=list(APIS), default=list(APIS))
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--peers", nargs="*", choices=list(FAMILIES), default=list(FAMILIES))
    arguments = parser.parse_args()

    os.environ.update(ENVIRONMENT)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    workers = {setup: start_worker(setup) for setup in ("bare", *OURS, *arguments.peers)}
    print("| µs |", " | ".join(workers), "| otel_cache (target) |\n|---|" + "--:|" * len(workers) + "---|")
    for shape in arguments.shape:
        for api in arguments.api:
            row, before, after = measure(workers, (api, shape), arguments.rounds)
            print_row(f"{api}, {shape}", row, against_peers(shape, row))
            if shape == "short turn":
                print_row("  before the request", before)
                print_row("  after the last byte", after)

    base, ours = import_times(15)
    print(f"\nStart-up: {ours:.0f} ms, of which OpenTelemetry's instrumentor takes {base:.0f}")
    packages = ("openai", "anthropic", "google-genai", "opentelemetry-sdk")
    print(
        f"Python {platform.python_version()},",
        ", ".join(f"{name} {metadata.version(name)}" for name in packages),
    )


if __name__ == "__main__":
    main()
