"""Numbers in few characters. Unknown never looks like zero, and nor does a little."""

from datetime import UTC, datetime

UNKNOWN = "-"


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
    if size < 1e-12:  # what is left when two equal sums are subtracted
        return "$0"
    if size < 0.0001:
        return f"{sign}${size:.0e}" if size < 0.000001 else f"{sign}${size:.6f}"
    return f"{sign}${size:,.{4 if size < 1 else 2 if size < 1000 else 0}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * length or (seconds == length and unit != "days"):
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds * 1000:,.0f} ms"


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
