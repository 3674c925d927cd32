"""Runs one part of the benchmark, and exits with 1 if a target is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.analysis import scale, split, watch
from testbed.advice import closed_loop
from testbed.analysis import causes, fixes, what_ifs
from testbed.analysis.traces import read_trace


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.analysis")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the spans in this new folder")
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("causes", help=causes.__doc__)
    parts.add_parser("fixes", help=fixes.__doc__)
    parts.add_parser("advice", help=closed_loop.__doc__).add_argument(
        "programs", nargs="?", type=int, default=100
    )
    add = parts.add_parser("what-ifs", help=what_ifs.__doc__).add_argument
    add("traces", nargs="+", type=Path)
    add("--ids", action="store_true", help="give each call its session as gen_ai.conversation.id")
    add("--every", type=int, default=1, metavar="N", help="of a trace with many scopes, replay every Nth")
    parts.add_parser("split", help=split.__doc__)
    add = parts.add_parser("scale", help=scale.__doc__).add_argument
    add("--beside", metavar="PYTHON", help="one that has release 0.2.0, with its dev group")
    add("--calls", type=int, default=120_000, help="of the fleet that is timed")
    add("--rounds", type=int, default=3)
    add("--most-calls", type=int, default=1_000_000, help="of the largest fleet; 0 for none")
    add = parts.add_parser("watch", help=watch.__doc__).add_argument
    add("--calls", type=int, default=600_000)
    add("--hours", type=float, default=24, help="over which their own times are spread")
    add("--memory", type=int, default=512, help="as for watch")
    return parser.parse_args()


def measure(options, folder):
    if options.part == "causes":
        return causes.measure(folder)
    if options.part == "fixes":
        return fixes.measure()
    if options.part == "advice":
        return closed_loop.measure(options.programs)
    if options.part == "scale":
        return scale.measure(folder, options.beside, options.calls, options.most_calls, options.rounds)
    if options.part == "watch":
        return watch.measure(folder, options.calls, options.hours, options.memory)
    if options.part == "split":
        return split.measure(folder)
    traces = {path.name.partition(".")[0]: read_trace(path, options.every) for path in options.traces}
    return what_ifs.measure(folder, traces, with_ids=options.ids)


def main():
    options, misses = parse(), 0
    if options.keep:
        options.keep.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        for line, is_good in measure(options, options.keep or Path(folder)):
            print(line + ("" if is_good else "  MISSED"), flush=True)
            misses += not is_good
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
