"""Finds the application's line that made a call."""

import inspect
import os
import sys
import sysconfig
from types import FrameType

from otel_cache.faults import Guard
from otel_cache.records.record import CodeLocation
from otel_cache.runtime.awaiters import awaiting_frames, current_task, package_of, running_frames
from otel_cache.wire.fields import name

_INSTALLED = tuple(f"{os.sep}{folder}{os.sep}" for folder in ("site-packages", "dist-packages"))
_PYTHONS_OWN = ("<frozen ", *(sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "scripts")))
_US = os.path.dirname(os.path.dirname(__file__)) + os.sep
# A blocking line that calls one of these only starts the loop or the server in which the call was made.
_RUNNERS = frozenset(
    {"asyncio", "uvloop", "anyio", "trio", "multiprocessing", "runpy", "click"}
    | {"uvicorn", "gunicorn", "hypercorn", "granian", "celery"}
)
# A launcher's names, where one switches us on for an application.
_LAUNCHERS = ("__main__", "sitecustomize", "importlib")
_MOST_FILES = 10_000
_AWAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LOCATING = Guard("looking for the line that made a call")


class CodeLocator:
    def __init__(self, application: str | None) -> None:
        """The package `application` counts as the application even where it is installed like a library."""
        self._application = None if application in _LAUNCHERS else application
        self._is_own_file: dict[str, bool] = {}

    def locate(self) -> CodeLocation | None:
        with _LOCATING:
            frame = self._nearest()
            return frame and _location_of(frame)
        return None

    def _nearest(self) -> FrameType | None:
        frame = self._on_the_stack()
        if (frame and frame.f_code.co_flags & _AWAITS) or (task := current_task()) is None:
            return frame
        if frame in (running := running_frames(task)):
            return frame
        return next(filter(self._is_own, awaiting_frames(task, running, beyond=frame)), None)

    def _on_the_stack(self) -> FrameType | None:
        inner: FrameType = sys._getframe()
        while (frame := inner.f_back) is not None:
            # Most frames are of libraries that are known, and are passed without a call.
            if self._is_own_file.get(frame.f_code.co_filename, True) and self._is_own(frame):
                return frame if frame.f_code.co_flags & _AWAITS or package_of(inner) not in _RUNNERS else None
            inner = frame
        return None

    def _is_own(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        if file in self._is_own_file:
            return self._is_own_file[file]
        is_library = file.startswith((_US, *_PYTHONS_OWN)) or any(folder in file for folder in _INSTALLED)
        is_own = not is_library or package_of(frame) == self._application
        if len(self._is_own_file) < _MOST_FILES:
            self._is_own_file[file] = is_own
        return is_own


def _location_of(frame: FrameType) -> CodeLocation:
    function = f"{frame.f_globals.get('__name__', '')}.{frame.f_code.co_qualname}"
    return CodeLocation(name(function) or "", name(frame.f_code.co_filename) or "", frame.f_lineno or 0)
