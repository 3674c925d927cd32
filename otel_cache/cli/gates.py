"""`--min-hit-rate` and `--max-lost`. A gate that lacks the evidence to pass fails."""

from typing import NamedTuple

from otel_cache.report.acceptance import Acceptance
from otel_cache.report.causes import is_accepted
from otel_cache.report.checks import Gate
from otel_cache.report.figures import percent
from otel_cache.report.misses import Loss
from otel_cache.report.summary import Summary
from otel_cache.report.tally import Tally

# With more calls than this unmeasured, a rate says too little about the program.
LEAST_MEASURED = 0.9


class Gates(NamedTuple):
    min_hit_rate: float | None
    max_lost: float | None
    acceptance: Acceptance

    def judge(self, summary: Summary) -> list[Gate]:
        """Those that are set."""
        if self.min_hit_rate is None and self.max_lost is None:
            return []
        total = Tally.sum_of(summary.rows.values())
        accepted = Loss.sum_of(
            misses.loss for kind, misses in summary.misses.items() if is_accepted(kind, self.acceptance)
        )
        gates = (
            ("--min-hit-rate", self.min_hit_rate, _too_few_hits),
            ("--max-lost", self.max_lost, _too_much_lost),
        )
        return [
            Gate(option, limit, _missing_evidence(total) or check(total, accepted, limit))
            for option, limit, check in gates
            if limit is not None
        ]

    def failures(self, summary: Summary) -> list[str]:
        return [str(gate) for gate in self.judge(summary) if gate.why_unmet]


def _missing_evidence(total: Tally) -> str | None:
    if total.hit_rate is None or total.measured is None:
        return "no call reported on its cache" if total.calls else "no call was seen"
    if total.measured < LEAST_MEASURED:
        return f"{percent(1 - total.measured)} of the successful calls were not measured"
    return None


def _too_few_hits(total: Tally, accepted: Loss, least: float) -> str | None:
    hit_rate = (total.hit_rate or 0) + (accepted.tokens or 0) / total.rated_input
    return f"the token hit rate is {hit_rate:.4g}" if hit_rate < least else None


def _too_much_lost(total: Tally, accepted: Loss, most: float) -> str | None:
    shares = {}
    if total.input_cost:
        shares["input cost"] = round((total.lost_cost or 0) - (accepted.cost or 0), 9) / total.input_cost
    if total.unpriced or not total.input_cost:  # money alone would overlook what these calls lost
        shares["input tokens"] = (total.lost_tokens - (accepted.tokens or 0)) / total.input_tokens
    for whole, share in shares.items():
        if share > most:
            return f"{share:.4g} of {whole} was lost"
    if (total.calls - total.uncompared) / total.calls < LEAST_MEASURED:
        return f"{percent(total.uncompared / total.calls)} of the calls have no sketch to measure a loss by"
    return None
