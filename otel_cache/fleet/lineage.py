"""Numbers conversations, by following each turn back to the one before it."""

import itertools

from otel_cache.bounded import BoundedMap
from otel_cache.fleet.judging import Finding

_MOST_TURNS = 50_000  # more than the fleet's model remembers


class Lineage:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._by_turn: BoundedMap[tuple[float, int], int] = BoundedMap(_MOST_TURNS)

    def conversation_of(self, finding: Finding) -> int:
        """It holds through a changed system prompt or a trimmed history, where a miss names that change."""
        lookup, sketch = finding.lookup, finding.lookup.sketch
        earlier = None
        if lookup.extends and lookup.shared < sketch.length:
            earlier = lookup.sharer
        elif sketch.last_answer:
            earlier = finding.relative or (lookup.sharer if lookup.shared > sketch.head else None)
        number = self._by_turn.get((earlier.started, earlier.sketch.chain[-1])) if earlier else None
        if number is None:
            number = next(self._numbers)
        self._by_turn.put((lookup.started, sketch.chain[-1]), number)
        return number
