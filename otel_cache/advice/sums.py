"""Sums of money by key, which add up across the parts of a split analysis."""

from collections.abc import Mapping
from typing import TypeVar

Key = TypeVar("Key")


class Sums(dict[Key, float]):
    def __missing__(self, key: Key) -> float:
        return 0.0

    def merge(self, other: Mapping[Key, float]) -> None:
        for key, amount in other.items():
            self[key] += amount

    def largest_first(self) -> list[Key]:
        return sorted(self, key=lambda key: -self[key])
