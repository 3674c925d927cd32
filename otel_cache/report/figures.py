"""Numbers in few characters. Unknown never looks like zero, and nor does a little."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

UNKNOWN = "-"
_NOISE = 1e-12  # USD: what is left when two equal sums are subtracted
_MOST_LISTED = 5


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def exact(count: float | None) -> str:
    return UNKNOWN if count is None else f"{count:,.0f}"


def compact(count: float | None) -> str:
    if count is None or count < 10_000:
        return exact(count)
    for unit in "kMG":
        count /= 1000
        if count < 999.5:
            return f"{count:.{1 if count < 99.95 else 0}f}{unit}"
    return f"{count / 1000:,.0f}T"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    size, sign = abs(amount), "-" if amount < 0 else ""
    if size < _NOISE:
        return "$0"
    if size < 0.0001:
        return f"{sign}${size:.0e}" if size < 0.000001 else f"{sign}${size:.6f}"
    return f"{sign}${size:,.{4 if size < 0.1 else 2 if size < 1000 else 0}f}"


@dataclass(frozen=True)
class Money:
    """One format for amounts that stand together, so that they can be compared and added up."""

    decimals: int

    @classmethod
    def for_all(cls, amounts: Iterable[float | None]) -> "Money":
        sizes = [abs(amount) for amount in amounts if amount and abs(amount) >= _NOISE] or [1]
        if max(sizes) >= 100_000:
            return cls(0)
        if max(sizes) < 1:
            return cls(4 if max(sizes) >= 0.001 else 6)
        return cls(4 if min(sizes) < 0.005 and max(sizes) < 100 else 2)

    @property
    def smallest(self) -> float:
        """Anything less would be rounded to nothing."""
        return 0.5 * 10.0**-self.decimals

    def in_words(self, amount: float) -> str:
        """For a sentence, where a small amount can have the digits that it needs."""
        return self(amount) if abs(amount) >= 20 * self.smallest else dollars(amount)

    def __call__(self, amount: float | None) -> str:
        if amount is None:
            return UNKNOWN
        sign = "-" if amount <= -_NOISE else ""
        if _NOISE <= abs(amount) < self.smallest:
            return f"{sign}<${2 * self.smallest:.{self.decimals}f}"
        return f"{sign}${abs(amount):,.{self.decimals}f}"


def listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_LISTED:
        names[_MOST_LISTED - 1 :] = [f"{len(names) - _MOST_LISTED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * length or (seconds == length and unit != "days"):
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds * 1000:,.0f} ms"


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def clock(time: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment:%b} {moment.day} {moment:%H:%M} UTC"
