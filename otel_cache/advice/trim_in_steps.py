"""`trim_in_steps`: a history that is cut on every turn is cut once in several, and grows in between.

A turn without a cut reads all of the last one. It pays for that by reading what would have been cut, as do
the turns after it, until the next cut.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.advice.fixes import Setting
from otel_cache.advice.results import Edit
from otel_cache.advice.step import Step
from otel_cache.sketch.sketch import RESULT

INTERVALS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)  # in turns that are cut now


class Trim(NamedTuple):
    turns: int


@dataclass(slots=True)
class Leftovers:
    """What a conversation has dropped, and would still hold under another policy."""

    cuts: int = 0
    since_cut: dict[Trim, float] = field(default_factory=dict)  # tokens
    edited_out: float = 0  # tokens that `fix_prefix` would keep

    def cut(self, tokens: float) -> list[Trim]:
        """Returns the intervals under which this turn is not cut."""
        self.cuts += 1
        kept = [Trim(turns) for turns in INTERVALS if self.cuts % turns]
        self.since_cut = {trim: self.since_cut.get(trim, 0) + tokens for trim in kept}
        return kept


def is_cut(step: Step) -> bool:
    """Whether it lost to dropping old turns, or to clearing old tool results."""
    change = step.change
    if "history_trimmed" in step.reasons:
        return True
    if not (change and "messages_changed" in step.reasons and step.dropped):
        return False
    return change.earlier.sketch.kinds[change.old_start : change.old_start + 1] == bytes([RESULT])


def trim_in_steps(trim: Trim, setting: Setting, *, drops_turns: bool) -> Edit:
    what = "Cut the history back to its present size" if drops_turns else "Clear old tool results"
    how = f"{what} only once in every {trim.turns} turns that do so now, and let it grow in between."
    topic = "trim_in_steps" if drops_turns else "clear_in_steps"
    return Edit("trim_in_steps", setting.worded(topic, how), turns=trim.turns)
