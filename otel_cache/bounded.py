"""The one map that forgets, for all state whose keys the application chooses."""

import sys
from collections import OrderedDict
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedMap(OrderedDict[Key, Value]):
    """Holds the latest `most` entries. Each step is one atomic operation on a dict, so there is no lock."""

    def __init__(self, most: int = sys.maxsize) -> None:
        super().__init__()
        self.most = most

    def put(self, key: Key, value: Value) -> Value | None:
        """Makes it the newest entry. Returns the value that was forgotten to make room."""
        self.pop(key, None)
        self[key] = value
        return self._trim()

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
