"""What `capture()` and `otel-cache run` hear calls with."""

from dataclasses import dataclass
from typing import Protocol

from otel_cache.diagnosis.live import Diagnosis
from otel_cache.records.record import CallRecord


class Listener(Protocol):
    show_text: bool  # it wants `Diagnosis.excerpt`

    def hear(self, record: CallRecord, diagnosis: Diagnosis) -> None:
        """From any thread, as a call ends."""

    def note(self, sentence: str) -> None:
        """Something that the report must say, such as a client whose calls cannot be seen. It may repeat."""


@dataclass(frozen=True, eq=False)
class Capture:
    listener: Listener
    thread: int  # in which it was opened
