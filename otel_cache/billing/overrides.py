"""Reads the `prices` setting: a mapping or a TOML file of USD per million tokens."""

import difflib
import math
import os
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from otel_cache.billing.rates import Rates, Tier

_KEYS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "cache_write_12h", "cache_storage")
_REQUIRED = ("input", "output")
_LOWEST_PRICE = 0.001  # above any model's price for one token, and below any for a million
_MISSPELLING_LIKENESS = 0.8  # any lower, and `cached_input` is taken for `cache_write`


def load_overrides(value: object, setting: str) -> dict[str, Rates]:
    """Rates by lower-cased model name. Raises ValueError naming `setting`, the file and the key."""
    if isinstance(value, str | os.PathLike):
        setting = f"{setting} file {os.fspath(value)!r}"
        value = _read_file(Path(value).expanduser(), setting)
    if not isinstance(value, Mapping):
        raise ValueError(f"{setting} must be a mapping of model names to prices, or the path of a TOML file")
    overrides: dict[str, Rates] = {}
    spellings: set[str] = set()
    for model, prices in _models(value, ""):
        where = f"{setting}, model {model!r}"
        if "*" in model:
            raise ValueError(f"{where}: a name has no wildcards, so give each model an entry")
        if plain_spelling(model) in spellings:
            raise ValueError(f"{where}: it is priced twice")
        spellings.add(plain_spelling(model))
        overrides[model.strip().lower()] = _rates(prices, where)
    return overrides


def plain_spelling(model: str) -> str:
    """A price list's `Claude Sonnet 4.6` is an API's `claude-sonnet-4-6`."""
    return model.strip().lower().replace(".", "-").replace(" ", "-")


def _read_file(path: Path, setting: str) -> dict[str, Any]:
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ValueError(f"{setting} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{setting} is not UTF-8: save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"{setting} is not valid TOML: {error}."
            ' Write ["model-name"] in quotes, then lines like input = 1.25'
        ) from None
    if not table:
        raise ValueError(f"{setting} has no prices in it")
    return table


def _models(table: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, object]]:
    """TOML reads an unquoted [gpt-4.1] as the table "1" inside "gpt-4": put such names back together."""
    for name, prices in table.items():
        nested = prices.items() if isinstance(prices, Mapping) else ()
        if inner := {key: value for key, value in nested if isinstance(value, Mapping) and key not in _KEYS}:
            yield from _models(inner, f"{prefix}{name}.")
            prices = {key: value for key, value in nested if key not in inner}
        if prices or not inner:
            yield f"{prefix}{name}", prices


def _rates(prices: object, where: str) -> Rates:
    if not isinstance(prices, Mapping):
        raise ValueError(f"{where}: expected a table of prices with the keys {', '.join(_KEYS)}")
    for key, price in prices.items():
        if key not in _KEYS:
            near = difflib.get_close_matches(str(key), _KEYS, 1, _MISSPELLING_LIKENESS)
            guess = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"{where}: unknown key {key!r}. The keys are {', '.join(_KEYS)}.{guess}")
        is_number = isinstance(price, int | float | Decimal) and not isinstance(price, bool)
        if not (is_number and math.isfinite(price) and price >= 0):
            raise ValueError(
                f"{where}: {key!r} must be a number from 0 up, in USD per million tokens, not {price!r}"
            )
    if missing := [key for key in _REQUIRED if key not in prices]:
        raise ValueError(f"{where}: {missing[0]!r} is missing. Write 0 if those tokens are free.")
    if 0 < max(prices.values()) < _LOWEST_PRICE:
        raise ValueError(f"{where}: these look like prices for one token. Give USD per million tokens.")
    return Rates((Tier({f"{key}_mtok": float(price) for key, price in prices.items()}),))
