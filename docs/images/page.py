"""Remakes page.png from a simulated day of four agents. It needs chromium: uv run docs/images/page.py"""

import functools
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from testbed.analysis import fleet, workers

HOUR = 3600
# Each feature of the simulated fleet, with its name in the picture and its conversations in a day.
AGENTS = {
    "clock": ("chat", 420),
    "healthy": ("search", 330),
    "slow": ("email", 90),
    "unmarked": ("triage", 70),
}
DEPLOYED = 13 * HOUR  # version 1.8 then puts the time into the chat agent's system prompt


def day():
    dice, turns = random.Random(1), []
    for feature, (_, conversations) in AGENTS.items():
        for number in range(conversations):
            start = dice.triangular(0, 23 * HOUR, 11 * HOUR) if number % 3 else dice.uniform(0, 23 * HOUR)
            turns += fleet.plan(4, 1, dice.randint(3, 14), [feature], math.floor(start), seconds=0)
    for turn in sorted(turns):
        is_new = turn.time > DEPLOYED
        yield turn._replace(version="1.8" if is_new else "1.7", has_fault=is_new or turn.feature != "clock")


def as_an_application(line):
    """Gives a span the names that it would have in an application, in place of the simulation's."""
    feature, name = next((feature, name) for feature, (name, _) in AGENTS.items() if f'"{feature}"' in line)
    line = line.replace(f'"{feature}"', f'"{name}"').replace(workers.__file__, f"/app/agents/{name}.py")
    return line.replace(f"{workers.__name__}._send_all", f"agents.{name}.reply")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        spans, page = Path(folder, "spans.jsonl"), Path(folder, "page.html")
        fleet.run(list(day()), functools.partial(workers.FileExporter, spans))
        spans.write_text("\n".join(map(as_an_application, spans.read_text().splitlines())))
        subprocess.run([sys.executable, "-m", "otel_cache", "analyze", spans, "--html", page], check=True)
        options = (
            f"--headless --no-sandbox --hide-scrollbars --window-size=1120,1164 --user-data-dir={folder}"
        )
        picture = f"--screenshot={Path(__file__).with_suffix('.png')}"
        subprocess.run(
            ["chromium", *options.split(), "--disable-background-networking", picture, page],
            check=True,
            capture_output=True,
        )
