"""Puts our attributes on another tracer's span for the same call, in place of a second span."""

from typing import Any, Protocol

from otel_cache.faults import Guard
from otel_cache.telemetry.attributes import ERROR_TYPE, OPERATION, REQUEST_MODEL, RESPONSE_MODEL, Attributes

_WRITING = Guard("writing to another tracer's span")
_OWNERS_TO_SAY = (OPERATION, REQUEST_MODEL, RESPONSE_MODEL, ERROR_TYPE)
_INPUT_COUNTS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")


class Guest(Protocol):
    def last_word(self) -> Attributes | None:
        """The span is ending. The call's attributes, or None if the call goes on."""

    def move_out(self, *, with_usage: bool) -> None:
        """The call needs a span of its own after all."""


class Host:
    """Runs just before the span's `end`, so that our counts are written after the owner's. It never waits.

    The span stands for the latest request under it, as its owner's attributes do. There is no lock, because
    owners also end spans from finalizers.
    """

    def __init__(self, span: Any, most_attributes: int) -> None:
        """Past `most_attributes`, the span would drop its owner's oldest."""
        self.span, self._end, self._most_attributes = span, span.end, most_attributes
        self._guests: list[Guest] = []  # at most one; taking it out is atomic
        self.is_open = True
        span.end = self

    @classmethod
    def of(cls, span: Any, most_attributes: int) -> "Host":
        end = span.end
        return end if isinstance(end, Host) else cls(span, most_attributes)

    def admit(self, guest: Guest) -> None:
        self._guests.append(guest)
        while len(self._guests) > 1:
            self._guests.pop(0).move_out(with_usage=True)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        try:
            with _WRITING:
                if self.is_open:
                    self.is_open = False
                    del self.span.end
                while self._guests:
                    self._write(self._guests.pop())
        finally:
            self._end(*args, **kwargs)

    def _write(self, guest: Guest) -> None:
        ours = guest.last_word()
        theirs = dict(getattr(self.span, "attributes", None) or {})
        if ours is None or len(theirs.keys() | ours.keys()) > self._most_attributes:
            guest.move_out(with_usage=not any(name in theirs for name in _INPUT_COUNTS))
        else:
            self.span.set_attributes(
                {key: value for key, value in ours.items() if key not in _OWNERS_TO_SAY or key not in theirs}
            )
