"""Finds where a call comes from: the application's line, the framework, and the framework's agent."""

import importlib.metadata
import os
import sys
import sysconfig
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from otel_cache.faults import Guard
from otel_cache.records.record import CodeLocation
from otel_cache.runtime.frameworks import CARRIERS, agent_in, framework_of, is_handler
from otel_cache.runtime.tasks import AWAITS
from otel_cache.wire.fields import name

_INSTALLED = tuple(f"{os.sep}{folder}{os.sep}" for folder in ("site-packages", "dist-packages"))
_PYTHONS_OWN = ("<frozen ", *(sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "scripts")))
# A line that calls one of these only starts the server or the worker in which the call was made.
_RUNNERS = frozenset(
    {"trio", "multiprocessing", "runpy", "click", "uvicorn", "gunicorn", "hypercorn", "granian", "celery"}
)
# A launcher's names, where one switches us on for an application.
_LAUNCHERS = ("__main__", "sitecustomize", "importlib", "litellm")
# Whose a file is, if not a framework's.
_LIBRARY, _APPLICATION, _RUNNER, _LOOP, _POOL = "a library", "the application", "a runner", "a loop", "a pool"
_MOST_KEPT = 10_000
_LOCATING = Guard("looking for the line that made a call")


class Source(NamedTuple):
    code: CodeLocation | None = None
    framework: str | None = None
    agent: str | None = None  # the framework's name for it; see `agent_in`


_UNKNOWN = Source()
# Of the place where a framework handed work to the task or thread that we are in.
handed_over: ContextVar[Source] = ContextVar("otel_cache.source", default=_UNKNOWN)


def run_pool_job(source: Source, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`source` is read from this frame. A variable of the context would be hidden by a job's own context."""
    return job(*args, **kwargs)


class CodeLocator:
    def __init__(self, application: str | None) -> None:
        """The package `application` counts as the application even where it is installed like a library."""
        self._application = None if application in _LAUNCHERS else application
        self._libraries = _PYTHONS_OWN
        with _LOCATING:
            self._libraries += _installed_beside_us()
        self._owners = {run_pool_job.__code__.co_filename: _POOL}  # by file
        # Hashing code is slow, and holding it keeps its id from being used again.
        self._lines: dict[tuple[int, int], tuple[Source, CodeType]] = {}

    def locate(self) -> Source:
        with _LOCATING:
            # Most calls come straight from the application, through an SDK alone.
            frame: FrameType | None = sys._getframe(1)
            owners, passed_flags = self._owners, 0
            while frame:
                code = frame.f_code
                owner = owners.get(code.co_filename) or self._owner_of(frame)
                if owner is not _LIBRARY:
                    # Beyond a coroutine, a blocking line may only be running the loop.
                    if owner is _APPLICATION and (code.co_flags & AWAITS or not passed_flags & AWAITS):
                        return self._source_at(frame)
                    break
                passed_flags |= code.co_flags
                frame = frame.f_back
            return self._search(sys._getframe(1))
        return _UNKNOWN

    def is_applications(self, job: object) -> bool:
        return type(job) is FunctionType and self._owners.get(job.__code__.co_filename) is _APPLICATION

    def _search(self, start: FrameType) -> Source:
        from otel_cache.runtime.awaiters import waiting_frames  # many programs never need it

        framework = agent = None
        called = start  # the nearest frame of a framework's
        for frame in waiting_frames(start):
            owner = self._owners.get(frame.f_code.co_filename) or self._owner_of(frame)
            if owner is _LIBRARY or owner is _LOOP:
                continue
            if owner is _APPLICATION:
                if is_handler(called):  # this is a middleware, which many agents may share
                    continue
                return Source(self._source_at(frame).code, framework, agent)
            if owner is _POOL:
                return _continued(frame.f_locals["source"], framework, agent)
            if owner is _RUNNER:
                break
            called = frame
            if framework in CARRIERS:
                framework = owner
            if agent is None and owner == framework:
                agent = agent_in(frame, owner)
        # Any task inherits the context, so only the same framework's frames show whose work this is.
        source = handed_over.get()
        return _continued(source if source.framework == framework else _UNKNOWN, framework, agent)

    def _owner_of(self, frame: FrameType) -> str:
        file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if getattr(sys, "frozen", False):  # a bundle's paths are all alike
            is_library = package != "__main__"
        else:
            is_library = file.startswith(self._libraries) or any(folder in file for folder in _INSTALLED)
        if package == self._application or not (is_library or package == "otel_cache"):
            owner = _APPLICATION
        elif module == "asyncio.events":
            owner = _LOOP
        else:
            owner = _RUNNER if package in _RUNNERS else framework_of(module) or _LIBRARY
        if len(self._owners) < _MOST_KEPT:
            self._owners[file] = owner
        return owner

    def _source_at(self, frame: FrameType) -> Source:
        code = frame.f_code
        if known := self._lines.get(key := (id(code), frame.f_lasti)):
            return known[0]
        function = f"{frame.f_globals.get('__name__', '')}.{code.co_qualname}"
        source = Source(CodeLocation(name(function) or "", name(code.co_filename) or "", frame.f_lineno or 0))
        if len(self._lines) < _MOST_KEPT:
            self._lines[key] = source, code
        return source


def _installed_beside_us() -> tuple[str, ...]:
    """`pip install --target`, as for AWS Lambda, puts libraries in the application's own folder."""
    home = Path(__file__).parents[2]
    if any(folder in __file__ for folder in _INSTALLED):
        return ()
    records = [each.read_text("RECORD") or "" for each in importlib.metadata.distributions(path=[str(home)])]
    packages = {line.partition("/")[0] for record in records for line in record.splitlines() if "/" in line}
    return tuple(f"{home / package}{os.sep}" for package in packages)


def _continued(earlier: Source, framework: str | None, agent: str | None) -> Source:
    """Joins what was found before work was handed over to what has been found since."""
    if framework in CARRIERS:
        framework = earlier.framework or framework
    is_same_agent = agent is None and framework == earlier.framework
    return Source(earlier.code, framework, earlier.agent if is_same_agent else agent)
