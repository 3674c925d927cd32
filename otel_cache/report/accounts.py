"""What each agent, label and model cost, saved and could still avoid. Every table adds up to the total."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from otel_cache.advice.results import Forecast, Subject
from otel_cache.report.calls import OTHER_AGENTS
from otel_cache.report.summary import Row
from otel_cache.report.tally import Tally

_Key = TypeVar("_Key")


@dataclass(eq=False, slots=True)
class Account:
    tally: Tally = field(default_factory=Tally)
    _shares: list[float] = field(default_factory=list)  # of what is avoidable
    _may_have_more: bool = False

    @classmethod
    def sum_of(cls, accounts: Iterable["Account"]) -> "Account":
        total = cls()
        for account in accounts:
            total.tally.merge(account.tally)
            total._shares += account._shares
            total._may_have_more |= account._may_have_more
        return total

    @property
    def avoidable(self) -> float | None:
        """None if nothing is known to be, and some calls' advice is unknown."""
        amount = math.fsum(self._shares)
        return amount if amount or (self._shares and not self._may_have_more) else None


def accounts_of(rows: Mapping[Row, Tally], forecast: Forecast) -> dict[Row, Account]:
    """Advice is for an agent. Its rows share its saving by their loss, and any more by their input cost."""
    members = defaultdict[Subject, list[Row]](list)
    for row in rows:
        members[Subject(row.service, row.series.agent, row.series.provider, row.series.model)].append(row)
    savings = defaultdict[Subject, list[float]](list)
    for subject, saving in forecast.by_subject:
        if saving is not None and forecast.avoidable is not None:
            savings[subject if subject in members else Subject(agent=OTHER_AGENTS)].append(saving)
    accounts: dict[Row, Account] = {}
    for subject, own in members.items():
        tallies = [rows[row] for row in own]
        if subject in savings:
            shares = _shared(math.fsum(savings[subject]), tallies)
            accounts |= {row: Account(rows[row], [share]) for row, share in zip(own, shares, strict=True)}
        else:
            accounts |= {row: Account(rows[row], [], _may_have_a_saving(rows[row])) for row in own}
    return accounts


def _may_have_a_saving(tally: Tally) -> bool:
    return bool(tally.lost_tokens or tally.unmeasured or tally.uncompared)


def _shared(saving: float, tallies: Sequence[Tally]) -> list[float]:
    losses, costs = [each.lost_cost or 0 for each in tallies], [each.input_cost or 0 for each in tallies]
    lost, cost = math.fsum(losses), math.fsum(costs)
    by_loss = min(saving, lost)
    return [
        (by_loss * own_loss / lost if lost else 0)
        + (saving - by_loss) * (own_cost / cost if cost else 1 / len(tallies))
        for own_loss, own_cost in zip(losses, costs, strict=True)
    ]


def grouped(accounts: Iterable[tuple[_Key, Account]]) -> dict[_Key, Account]:
    """The costliest first."""
    members = defaultdict[_Key, list[Account]](list)
    for key, account in accounts:
        members[key].append(account)
    sums = {key: Account.sum_of(members[key]) for key in sorted(members, key=repr)}
    return dict(sorted(sums.items(), key=lambda pair: pair[1].tally.size, reverse=True))
