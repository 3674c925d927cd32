"""Reads switches, lists and pairs as people type them into a shell, an env file or a manifest.

An error never repeats the text, which may hold a key or a URL with a password. It counts entries instead.
"""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

_ON = ("true", "1", "yes", "y", "on", "enable", "enabled")
_OFF = ("false", "0", "no", "n", "off", "disable", "disabled", "none", "null")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_QUOTED = re.compile(rf"[{_QUOTES}](.*)[{_QUOTES}]", re.DOTALL)
_COMMENT = re.compile(r"(^|\s)#.*")
_JSON = re.compile(r"\{|\[(?![\da-fA-F:]*:[\da-fA-F:]*\])")  # a bracket may also open an IPv6 address


def unquoted(text: str) -> str:
    """Docker's env files and Windows' `set` keep the quotes around a value."""
    quoted = _QUOTED.fullmatch(text.strip())
    return (quoted[1] if quoted else text).strip()


def has_comment(text: str) -> bool:
    return _COMMENT.search(text) is not None


def bare(text: str) -> str:
    """Without its quotes and comments, which Docker's and systemd's env files keep too."""
    return _COMMENT.sub("", text).strip().strip(_QUOTES).strip()


def switch(value: object) -> bool | None:
    """None for what is neither on nor off."""
    word = str(value).strip().lower() if isinstance(value, str | int) else None
    return True if word in _ON else False if word in _OFF else None


def from_json(value: object, setting: str) -> Any:
    """Text that holds a JSON list or object, parsed. Any other value is returned as it is."""
    if not (isinstance(value, str) and _JSON.match(value)):
        return value

    def without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
        return one_value_each(members, setting)

    try:
        return json.loads(value, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"{setting} opens like JSON, but is not valid JSON: {error}") from None


def entries(value: object, setting: str) -> list[str]:
    """Of a collection, a JSON list, or text with commas, semicolons or spaces between them."""
    value = from_json(value, setting)
    if isinstance(value, str):
        value = [entry.strip(_QUOTES) for entry in re.split(r"[,;\s]+", value)]
    is_list = isinstance(value, Collection) and not isinstance(value, Mapping)
    if not (is_list and all(isinstance(entry, str) for entry in value)):
        raise ValueError(f"{setting} must be a list of strings, or one string with commas between them")
    return [entry.strip() for entry in value if entry.strip()]


def pairs(value: object, setting: str, example: str) -> list[tuple[str, Any]]:
    """Of a mapping, a JSON object, or text such as `a=b,c=d`. A word for "off" gives none."""
    if switch(value) is False:
        return []
    value = from_json(value, setting)
    if isinstance(value, str):
        parts = (entry.rpartition("=") for entry in entries(re.sub(r"\s*=\s*", "=", value), setting))
        found = [(key.strip(_QUOTES), text.strip(_QUOTES)) for key, _, text in parts]
    elif isinstance(value, Mapping):
        found = list(value.items())
    else:
        raise ValueError(f"{setting} must be a mapping, or text such as {example}")
    for number, (key, _) in enumerate(found, 1):
        if not isinstance(key, str) or not key.strip() or "=" in key:
            raise ValueError(f"{setting}, entry {number}: expected a pair such as {example}")
    return [(key.strip(), item) for key, item in found]


def one_value_each(found: list[tuple[str, Any]], setting: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for number, (key, value) in enumerate(found, 1):
        if mapping.setdefault(key, value) != value:
            raise ValueError(f"{setting}, entry {number}: an earlier entry gives the same name another value")
    return mapping
