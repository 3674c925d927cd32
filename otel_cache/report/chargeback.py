"""`--by` and `--csv`: one exact row for each combination of keys."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from datetime import date, timedelta

from otel_cache.report.calls import JudgedCall, label_text
from otel_cache.report.tally import Tally

BUILT_IN_KEYS = ("service", "version", "provider", "model", "agent", "day")  # any other is a label
_COUNTS = ("input_tokens", "cache_read", "cache_write", "uncached", "output_tokens")
_MONEY = ("cost", "savings", "lost_cost")
FIGURES = ("calls", *_COUNTS, *_MONEY, "cost_is_lower_bound")
# A spreadsheet would run it. One that has apostrophes already gets one more, so that two labels stay two.
_FORMULA = re.compile(r"'*([\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])")
_EPOCH = date(1970, 1, 1)

Values = tuple[str, ...]  # one for each key


def keys_in(text: str) -> tuple[str, ...]:
    """Raises ValueError, with the reason."""
    keys = tuple(filter(None, map(str.strip, text.split(","))))
    if not keys:
        raise ValueError(f"name a label, or one of {', '.join(BUILT_IN_KEYS)}")
    if taken := [key for key in keys if key in FIGURES]:
        raise ValueError(f"{taken[0]} is a column of figures, and cannot be a key")
    return keys


def value_of(key: str, call: JudgedCall) -> str:
    """Empty where the call has none."""
    record = call.record
    if key not in BUILT_IN_KEYS:
        return label_text(record.labels.get(key, record.span_labels.get(key, "")))
    match key:
        case "day":
            return (_EPOCH + timedelta(record.start_time // 86_400)).isoformat()
        case "service":
            return call.service.name or ""
        case "version":
            return call.service.version or ""
    return getattr(call.series, key) or ""


def as_csv(keys: Sequence[str], parts: Iterable[tuple[Values, Tally]], partial: Container[Values]) -> str:
    """The rows in `partial` may lack calls."""
    rows = defaultdict[Values, Tally](Tally)
    for values, tally in parts:
        rows[values].merge(tally)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*map(_as_text, keys), *FIGURES])
    for values in sorted(rows):
        tally, known = rows[values], rows[values].known()
        counts, money = [known[name] for name in _COUNTS], [_decimal(known[name]) for name in _MONEY]
        is_lower_bound = tally.is_cost_lower_bound or values in partial
        writer.writerow([*map(_as_text, values), tally.calls, *counts, *money, label_text(is_lower_bound)])
    return text.getvalue()


def _as_text(value: str) -> str:
    return f"'{value}" if _FORMULA.match(value) else value


def _decimal(usd: float | None) -> str | None:
    """With no exponent, which some loaders refuse."""
    return None if usd is None else f"{usd:z.9f}".rstrip("0").rstrip(".")
