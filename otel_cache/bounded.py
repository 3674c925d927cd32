"""The one map that forgets, for all state whose keys the application chooses."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedMap(OrderedDict[Key, Value]):
    """Holds the latest `most` entries. Each step is one atomic operation on a dict, so there is no lock."""

    def __init__(self, most: int = sys.maxsize, *, weigh: Callable[[Value], int] | None = None) -> None:
        """With `weigh`, `most` is the weight of all values. Only `put` may then change it, under a lock."""
        super().__init__()
        self.most, self._weigh, self._weight = most, weigh, 0

    def put(self, key: Key, value: Value) -> Value | None:
        """Makes it the newest entry. Returns the last value that was forgotten to make room."""
        replaced = self.pop(key, None)
        self[key] = value
        if self._weigh is None:
            return self._trim() if len(self) > self.most else None
        self._weight += self._weigh(value) - (0 if replaced is None else self._weigh(replaced))
        forgotten = None
        while self._weight > self.most:
            forgotten = self.popitem(last=False)[1]
            self._weight -= self._weigh(forgotten)
        return forgotten

    def keep_first(self, key: Key, value: Value) -> Value:
        """Returns the value that is kept, which is the first that was given for the key."""
        kept = self.setdefault(key, value)
        self._trim()
        return kept

    def claim(self, key: Key) -> bool:
        """True for the first to ask."""
        token: Any = object()
        return self.keep_first(key, token) is token

    def _trim(self) -> Value | None:
        try:
            return self.popitem(last=False)[1] if len(self) > self.most else None
        except KeyError:  # other threads have made the room since we looked
            return None
