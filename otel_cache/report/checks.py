"""What a command knows beside its report: how the program ended, the gates and the baseline."""

from collections.abc import Sequence
from typing import NamedTuple

from otel_cache.report.comparison import Comparison


class Gate(NamedTuple):
    option: str
    limit: float
    why_unmet: str | None

    def __str__(self) -> str:
        verdict = f"is not met: {self.why_unmet}" if self.why_unmet else "is met"
        return f"{self.option} {self.limit:g} {verdict}"


class Checks(NamedTuple):
    exit_status: int | None = None  # of the program under `run`, once it has ended
    is_running: bool = False
    gates: Sequence[Gate] = ()
    comparison: Comparison | None = None


NO_CHECKS = Checks()
