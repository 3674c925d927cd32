"""How much does splitting the calls into shards change?"""

import sys

from benchmarks.analysis import clones, scale
from testbed.analysis import splitting
from testbed.diagnosis.apis import APIS

MOST_CHANGED, MOST_SAVING_ERROR = 0.01, 0.01
_SMALL_SHARD, _LARGE_FLEET = 15, 60_000  # calls


def _compared(name, path, *size):
    whole, split = splitting.unsplit([path]), splitting.in_shards([path], *size)
    found, calls = splitting.difference(whole, split), whole.analysed
    line = (
        f"{name:22} {calls:6,} calls in {split.batches:3} shards, {split.analysed / calls - 1:5.1%} copies;"
        f" {len(found.reasons)} reasons, {found.details} details and {len(found.advice)} changes differ;"
        f" loss {found.lost_cost:+.3%} and savings up to {found.saving:.3%} of the bill"
    )
    return line, len(found.reasons) <= MOST_CHANGED * calls and found.saving <= MOST_SAVING_ERROR


def measure(folder):
    for api in APIS:
        for records in (splitting.scenarios, splitting.workloads):
            path = folder / f"{records.__name__}-{api}.jsonl"
            path.write_bytes(b"".join(splitting.lines_of(records(api))))
            yield _compared(f"{records.__name__} {api}", path, _SMALL_SHARD)
    templates = clones.templates(sys.executable, folder / "templates.jsonl", scale.TURNS)
    conversations = [each for feature in templates.values() for each in feature]
    for rate in (1, scale.CALLS_A_SECOND, 10 * scale.CALLS_A_SECOND):
        cloned = clones.cloned(conversations, _LARGE_FLEET // scale.TURNS, _LARGE_FLEET / rate)
        yield _compared(
            f"{rate} calls a second", clones.write(clones.in_order(cloned), folder / f"{rate}.jsonl")
        )
