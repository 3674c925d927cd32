"""All the state of the process, and what a fork does to it."""

import os
import threading
from typing import Protocol

from otel_cache.billing.ledger import Ledger
from otel_cache.billing.pricer import Pricer
from otel_cache.diagnosis.live import Diagnoser
from otel_cache.runtime.code_location import CodeLocator
from otel_cache.runtime.finalizers import FinalizerQueue
from otel_cache.runtime.fork_gate import ForkGate
from otel_cache.runtime.listener import Capture, Listener
from otel_cache.runtime.stream_usage import StreamUsage
from otel_cache.settings import Settings
from otel_cache.telemetry.sinks import Instruments, Sinks


class OpenCall(Protocol):
    def end(self) -> None: ...


class Runtime:
    """The state of one `instrument()`, or of `capture()` without one. A call keeps the one it began in."""

    def __init__(self, settings: Settings, sinks: Sinks | None, application: str | None = None) -> None:
        """`application` is the package that switched us on."""
        self.settings, self.sinks = settings, sinks
        self.ledger = Ledger(Pricer(settings.prices, settings.discount, settings.models))
        self.diagnoser = Diagnoser(settings.hash_key, names_causes=settings.diagnose)
        self.stream_usage = StreamUsage(settings.stream_usage)
        self.locator = CodeLocator(application)
        self.has_seen_sampling = False
        self.has_seen_a_call = False

    def after_fork(self) -> None:
        self.ledger.after_fork()
        self.diagnoser = Diagnoser(self.settings.hash_key, names_causes=self.settings.diagnose)
        self.has_seen_a_call = False


class Process:
    def __init__(self) -> None:
        self.runtime: Runtime | None = None
        self.captures: tuple[Capture, ...] = ()  # open in any thread or task
        self.observers: tuple[Listener, ...] = ()  # these hear every call
        self.blind_spots: list[str] = []  # a sentence on each client whose calls cannot be seen
        self.instruments = Instruments()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.lock = threading.RLock()  # for switching on and off
        self.open_calls: dict[OpenCall, None] = {}  # taking one out is atomic, and so decides who ends it
        self.finalizers = FinalizerQueue()
        self.fork_gate = ForkGate()

    def after_fork(self) -> None:
        """In the child. Its parent counts the calls in flight, and may have held any lock."""
        self._start_afresh()
        self.instruments.after_fork()
        if self.runtime:
            self.runtime.after_fork()


PROCESS = Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: PROCESS.fork_gate.close(),
        after_in_parent=lambda: PROCESS.fork_gate.open(),
        after_in_child=PROCESS.after_fork,
    )
