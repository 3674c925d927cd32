"""uv run python -m benchmarks.diagnosis {accuracy,fleets,speed,memory}"""

import argparse

from benchmarks.diagnosis import speed
from testbed.diagnosis import fleets, memory, score
from testbed.diagnosis.workloads import WORKLOADS


def accuracy(arguments):
    result = score.run(arguments.rounds, arguments.seed)
    for line in result.mistakes + result.false_alarms:
        print(line)
    print(f"\n{'simulated fault':40}{'reason':>12}{'place':>12}{'hint':>12}")
    pairs = (("reason", "injected"), ("place", "placed"), ("hint", "hinted"))
    rows = {**result.faults, "all": {key: result.total(key) for pair in pairs for key in pair}}
    for name, counts in rows.items():
        cells = (f"{counts[right]}/{counts[all_]}" if counts[all_] else "" for right, all_ in pairs)
        print(f"{name:40}" + "".join(f"{cell:>12}" for cell in cells))
    print(f"\n{len(result.false_alarms)} false alarms in {result.healthy_calls} healthy calls")


def in_fleets(arguments):
    print("lost_cost as a share of what the advice saves, lowest to highest over the APIs\n")
    print(f"{'workload':34}{'workers':>8}{'live':>12}{'sketches':>12}{'named':>12}{'accused':>9}")
    for name, workload in WORKLOADS.items():
        for workers in (1, 4, 16, fleets.ONE_CALL_A_PROCESS):
            results = [fleets.compare(workload, api, workers, arguments.seed) for api in workload.apis]
            paying = [result for result in results if result.saving > 0]
            live = _span([result.live_cost / result.saving for result in paying])
            fleet = _span([result.fleet_cost / result.saving for result in paying])
            _, _, _, faulty, named, accused = map(sum, zip(*results, strict=True))
            print(
                f"{name:34}{workers or 'per call':>8}{live:>12}{fleet:>12}{named:>8}/{faulty:<3}{accused:>9}"
            )


def _span(shares):
    return f"{min(shares):.2f}-{max(shares):.2f}" if shares else ""


parser = argparse.ArgumentParser(description="Scores miss diagnosis on a simulated provider.")
parser.add_argument("part", nargs="?", choices=("accuracy", "fleets", "speed", "memory"), default="accuracy")
parser.add_argument("--rounds", type=int, default=10, help="of each scenario on each API, for accuracy")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
{
    "accuracy": accuracy,
    "fleets": in_fleets,
    "speed": lambda _: speed.main(),
    "memory": lambda _: memory.main(),
}[options.part](options)
