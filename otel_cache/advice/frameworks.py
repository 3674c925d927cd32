"""Puts a framework's own switch into words, for the provider and the lifetime at hand."""

import re
from collections.abc import Mapping
from string import Template

from otel_cache.advice.framework_table import FRAMEWORKS, Switches

_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
_USUAL_LIFETIMES = ("5m", "30m")  # what a marker gets without asking
_OPTIONAL = re.compile(r"<(.*?)>")


def switch_for(
    framework: str | None, topic: str, *, marker: str | None, ttl: str | None = None
) -> str | None:
    """A sentence or two on the framework's own switch, or None if it has none for this topic and lifetime.

    `topic` is a field of `Switches`. `marker` is the provider's spelling.
    """
    if (switches := FRAMEWORKS.get(framework or "")) is None:
        return None
    words = words_for(switches, topic, marker, ttl)
    return words and f"In {switches.title}, {words}".replace("`", "")


def words_for(switches: Switches, topic: str, marker: str | None, ttl: str | None) -> str | None:
    """The words of a topic, with the lifetime filled in and the backticks still there."""
    entry: Mapping[str, str] | str | None = getattr(switches, topic, None)
    if not isinstance(entry, Mapping):
        return entry
    words = entry.get(marker or "")
    if words is None or ((ttl or topic == "lifetime") and ttl not in _SECONDS):
        return None
    is_long = ttl is not None and ttl not in _USUAL_LIFETIMES
    if is_long and "$" not in words:
        return None  # following them would buy another lifetime than the one that was priced
    return Template(_OPTIONAL.sub(r"\1" if ttl else "", words)).substitute(
        ttl=ttl,
        ttl_or_true=f'"{ttl}"' if ttl else True,
        seconds=_SECONDS.get(ttl or ""),
        is_long=is_long,
        retention="long" if is_long else "short",
    )
