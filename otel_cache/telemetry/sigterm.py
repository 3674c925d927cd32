"""The SIGTERM handler of `export=`. It saves the telemetry, and then takes the default action."""

import _thread
import contextlib
import ctypes
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

from otel_cache.faults import Guard
from otel_cache.telemetry import at_exit

# `signal.getsignal` does not know of a handler that was set from C, and only the main thread may call
# `signal.signal`. These two, of Python's C API, have neither limit. Their None is SIG_DFL.
_get_action = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_action = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)
# Code that may hold a lock which saving needs.
_LOCK_HOLDERS = ("otel_cache", "opentelemetry")
# How long the signal is put off for such code to move on, and how often it is tried meanwhile.
_PATIENCE_SECONDS, _RETRY_SECONDS = 0.5, 0.001
_SAVING = Guard("saving the telemetry on SIGTERM")


class _Sigterm:
    def __init__(self) -> None:
        self._action: int | None = None  # the function in C that runs Python's handlers
        self._first_signal: float | None = None
        self._is_dying = False
        self._forking = threading.local()
        os.register_at_fork(
            before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._in_child
        )

    def install(self) -> None:
        """Takes the place of the default action, and of nothing else."""
        if _get_action(signal.SIGTERM) is not None:
            return
        handler = signal.getsignal(signal.SIGTERM)
        if handler == self._handle:
            _set_action(signal.SIGTERM, self._action)
        elif handler is signal.SIG_DFL:
            with contextlib.suppress(ValueError):  # this is not the main thread
                signal.signal(signal.SIGTERM, self._handle)
                self._action = _get_action(signal.SIGTERM)

    def remove(self) -> None:
        self._suspend()
        if _get_action(signal.SIGTERM) is None and self._is_the_handler():
            with contextlib.suppress(ValueError):
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _is_the_handler(self) -> bool:
        return signal.getsignal(signal.SIGTERM) == self._handle

    def _suspend(self) -> None:
        if self._is_the_handler() and _get_action(signal.SIGTERM) == self._action:
            _set_action(signal.SIGTERM, None)

    def _handle(self, _signal: int, frame: FrameType | None) -> None:
        if self._is_dying:
            return
        package = _running_package(frame)
        may_wait = package not in (*_LOCK_HOLDERS, "gevent")  # whose event loop may not
        # A handler that replaced this one and calls it would not have called SIG_DFL, and the first
        # process of a container ignores SIG_DFL. Both processes go on.
        if not self._is_the_handler() or os.getpid() == 1:
            _run(at_exit.export, here=may_wait)
            return
        self._first_signal = self._first_signal or time.monotonic()
        if package in _LOCK_HOLDERS and time.monotonic() < self._first_signal + _PATIENCE_SECONDS:
            _run(_signal_again, here=False)
        else:
            self._is_dying = True
            _run(_save_and_die, here=package != "gevent")

    # Python forgets a handled signal that reaches a new child, so `terminate()` straight after `start()`
    # would leave the child running. Blocked, the signal waits until the child has the default action.
    def _before_fork(self) -> None:
        self._forking.mask = None
        if self._is_the_handler():
            self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _after_fork(self) -> None:
        if (mask := getattr(self._forking, "mask", None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _in_child(self) -> None:
        """A child has nothing to lose before its first call, and SIG_DFL can stop it even inside C code."""
        self._first_signal, self._is_dying = None, False
        self._suspend()
        self._after_fork()


def _run(job: Callable[[], object], *, here: bool) -> None:
    with _SAVING:
        if not here:
            with contextlib.suppress(RuntimeError):  # no thread is to be had
                _thread.start_new_thread(job, ())  # Thread.start() takes locks, and waits
                return
        job()


def _signal_again() -> None:
    time.sleep(_RETRY_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)


def _save_and_die() -> None:
    try:
        at_exit.save()
    finally:
        _set_action(signal.SIGTERM, None)
        os.kill(os.getpid(), signal.SIGTERM)


def _running_package(frame: FrameType | None) -> str | None:
    """That of the innermost frame outside the standard library and this module."""
    for outer, _ in traceback.walk_stack(frame) if isinstance(frame, FrameType) else ():
        module = str(outer.f_globals.get("__name__"))
        if module != __name__ and (package := module.partition(".")[0]) not in sys.stdlib_module_names:
            return package
    return None


SIGTERM = _Sigterm()
