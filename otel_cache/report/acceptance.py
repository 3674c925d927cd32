"""Losses that the user has accepted. They are still shown, and fail no gate."""

from collections.abc import Iterable
from typing import NamedTuple, get_args

from otel_cache.records.miss import Hint, Miss, Reason

_NAMES = (*get_args(Reason), *get_args(Hint))


class Acceptance(NamedTuple):
    names: frozenset[tuple[str, str | None]] = frozenset()  # each with its agent, if it is for one

    @classmethod
    def of(cls, entries: Iterable[str]) -> "Acceptance":
        """Each is a reason or a hint, alone or as NAME@AGENT. Raises ValueError for any other name."""
        parts = [
            entry.strip().partition("@") for entry in ([entries] if isinstance(entries, str) else entries)
        ]
        for name, _, _ in parts:
            if name not in _NAMES:
                raise ValueError(f"{name!r} is no reason or hint. They are: {', '.join(_NAMES)}")
        return cls(frozenset((name, agent or None) for name, _, agent in parts))

    def covers(self, miss: Miss, agent: str | None) -> bool:
        """A function is also known without its module."""
        agents = (None, agent, agent and agent.rpartition(".")[2])
        return any(name in (miss.reason, miss.hint) and whose in agents for name, whose in self.names)
