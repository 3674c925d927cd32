"""Runs one job before SIGTERM's default action ends the process, unseen by the application."""

import _thread
import functools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

# Code that may hold a lock which the job needs.
_LOCK_HOLDERS = ("otel_cache", "opentelemetry")
# How long the signal is put off for such code to move on, and how often it is tried meanwhile.
_PATIENCE_SECONDS, _RETRY_SECONDS = 0.5, 0.001


class Replacement:
    """Routes a module's function through `wrapper(original, ...)`, with a plain function, which pickles."""

    def __init__(self, module: ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
        self._module, self._name, self._wrapper = module, name, wrapper
        self._installed: Callable[..., Any] | None = None
        self.original: Callable[..., Any] = getattr(module, name)

    def install(self) -> None:
        if self._installed is None:
            original = self.original = getattr(self._module, self._name)

            @functools.wraps(original)
            def replacement(*args: Any, **kwargs: Any) -> Any:
                return self._wrapper(original, *args, **kwargs)

            replacement.__module__ = self._module.__name__
            self._installed = replacement
            setattr(self._module, self._name, replacement)

    def remove(self) -> None:
        """It stays where another package has since wrapped it in turn."""
        if getattr(self._module, self._name) is self._installed:
            setattr(self._module, self._name, self.original)
            self._installed = None


class DefaultSigterm:
    """Stands in for SIG_DFL, and only for it. A handler of the application's runs as it always did.

    `signal.signal` and `signal.getsignal` translate between the two. So an application that calls the
    handler which it replaced does not kill itself, and one that restores SIG_DFL to die gets the job run.
    """

    def __init__(self, job: Callable[[], None]) -> None:
        self._job = job
        self._handler = self._handle  # one bound method, so that `is` can recognise it
        self._set = Replacement(signal, "signal", self._set_handler)
        self._get = Replacement(signal, "getsignal", self._get_handler)
        self._owner: int | None = None  # the process in which we stand in
        self._first_signal: float | None = None
        self._has_begun = self._is_done = False
        self._forking = threading.local()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._in_child
            )

    def install(self) -> None:
        # Windows ends a process without a signal, and the first process of a container ignores SIG_DFL.
        if os.name == "posix" and os.getpid() != 1:
            self._owner = os.getpid()
            self._set.install()
            self._get.install()
            self._swap(signal.SIG_DFL, self._handler)

    def remove(self) -> None:
        self._owner = None
        self._swap(self._handler, signal.SIG_DFL)
        if not self._is_standing_in():
            self._set.remove()
            self._get.remove()

    def _is_standing_in(self) -> bool:
        return self._get.original(signal.SIGTERM) is self._handler

    def _swap(self, old: object, new: object) -> None:
        if self._get.original(signal.SIGTERM) is old:
            try:
                self._set.original(signal.SIGTERM, new)
            except ValueError:  # only the main thread may set a handler
                return

    def _set_handler(self, original: Callable[..., Any], signalnum: int, handler: object) -> Any:
        if signalnum == signal.SIGTERM and handler is signal.SIG_DFL and self._owner == os.getpid():
            handler = self._handler
        return self._disguised(original(signalnum, handler))

    def _get_handler(self, original: Callable[..., Any], signalnum: int) -> Any:
        return self._disguised(original(signalnum))

    def _disguised(self, handler: object) -> object:
        return signal.SIG_DFL if handler is self._handler else handler

    def _handle(self, _signal: int, frame: FrameType | None) -> None:
        if not self._is_standing_in():
            return  # called by the handler that replaced it, which would not have called SIG_DFL
        if self._is_done:
            self._die()
        elif not self._has_begun:
            self._first_signal = self._first_signal or time.monotonic()
            package = _running_package(frame)
            if package in _LOCK_HOLDERS and time.monotonic() < self._first_signal + _PATIENCE_SECONDS:
                self._signal_again_after(functools.partial(time.sleep, _RETRY_SECONDS))
            elif package == "gevent":  # its event loop may not wait
                self._signal_again_after(self._run_job)
            else:
                try:
                    self._run_job()
                finally:
                    self._die()

    def _run_job(self) -> None:
        self._has_begun = True
        try:
            self._job()
        finally:
            self._is_done = True

    def _signal_again_after(self, step: Callable[[], None]) -> None:
        def run() -> None:
            try:
                step()
            finally:
                os.kill(os.getpid(), signal.SIGTERM)

        try:
            _thread.start_new_thread(run, ())  # Thread.start() takes locks, and waits
        except RuntimeError:  # no thread is to be had
            self._die()

    def _die(self) -> None:
        self._set.original(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)

    # Python forgets a handled signal that reaches a new child, so `terminate()` straight after `start()`
    # would leave the child running. Blocked, the signal waits until the child has SIG_DFL back.
    def _before_fork(self) -> None:
        self._forking.mask = None
        if self._is_standing_in():
            self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _after_fork(self) -> None:
        if (mask := getattr(self._forking, "mask", None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _in_child(self) -> None:
        """A child has nothing to lose before its first call, and SIG_DFL can stop it even inside C code."""
        self._first_signal, self._has_begun, self._is_done = None, False, False
        self._swap(self._handler, signal.SIG_DFL)
        self._after_fork()


def _running_package(frame: FrameType | None) -> str | None:
    """That of the innermost frame outside the standard library and this module."""
    for outer, _ in traceback.walk_stack(frame) if frame else ():
        module = str(outer.f_globals.get("__name__"))
        if module != __name__ and (package := module.partition(".")[0]) not in sys.stdlib_module_names:
            return package
    return None
