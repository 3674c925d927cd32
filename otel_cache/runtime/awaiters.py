"""The frames that wait for a call. A stack ends where its asyncio task began, and its awaiters go on."""

import asyncio
import contextlib
import gc
import inspect
from collections.abc import Generator, Iterable, Iterator
from types import FrameType
from typing import Any

from otel_cache.runtime.tasks import AWAITS, current_task

_MOST_FUTURES = 32  # between a call and the application; a graph of chains has about ten
_STEP_TYPES = ("async_generator_asend", "anext_awaitable", "coroutine_wrapper")
_SCHEDULERS = ("asyncio", "anyio")


def waiting_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The nearest first. What runs the event loop is among them only if the loop runs for this call."""
    while frame and not frame.f_code.co_flags & AWAITS:
        yield frame
        frame = frame.f_back
    is_waiting = True
    if frame and (task := current_task()):
        first = next(_suspended_frames(task.get_coro()), None)
        frames: list[FrameType] = []
        while frame and first not in frames[-1:]:
            yield frame
            frames.append(frame)
            frame = frame.f_back
        is_waiting = yield from _awaiting_frames(task, frames)
    # An eager task's first step runs above the coroutine that started it, and others above the loop's `_run`.
    while frame and (is_waiting or frame.f_code.co_name != "_run"):
        if is_waiting or frame.f_code.co_flags & AWAITS:
            yield frame
        frame = frame.f_back


def _awaiting_frames(future: Any, frames: list[FrameType]) -> Generator[FrameType, None, bool]:
    """From a task with these frames. Returns whether the loop runs until the last of them is done."""
    for _ in range(_MOST_FUTURES):
        callbacks = [callback for callback, _context in future._callbacks or ()]
        future = next(filter(None, (_completed_by(callback, frames) for callback in callbacks)), None)
        if future is None:
            return any("run_until_complete" in getattr(one, "__qualname__", "") for one in callbacks)
        if isinstance(future, asyncio.Task):
            yield from (frames := _frames_of(future))
    return False


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _completed_by(callback: Any, frames: list[FrameType]) -> Any:
    """The task that it wakes, or the future of a `gather` or the like. Others' callbacks prove no waiting."""
    if isinstance(owner := getattr(callback, "__self__", None), asyncio.Task):
        return owner
    if str(getattr(getattr(callback, "func", callback), "__module__", "")).partition(".")[0] in _SCHEDULERS:
        for value in (owner, *_held_by(callback)):
            if isinstance(value, asyncio.Future) and not isinstance(value, asyncio.Task):
                return value
            if type(value).__name__ == "TaskGroup":
                return getattr(value, "_on_completed_fut", None) or _listening_host(value, frames)
    return None


def _listening_host(group: Any, frames: list[FrameType]) -> Any:
    """The host of anyio's group may be doing anything. It listens if it waits in the task's own file."""
    if host := getattr(getattr(group, "cancel_scope", None), "_host_task", None):
        began, waits = _first_file(reversed(frames)), _first_file(_frames_of(host))
        return host if began and began == waits else None
    return None


def _first_file(frames: Iterable[FrameType]) -> str | None:
    return next((frame.f_code.co_filename for frame in frames if _package_of(frame) not in _SCHEDULERS), None)


def _held_by(callback: Any) -> Iterator[Any]:
    """Of a partial or a closure."""
    yield from getattr(callback, "args", ())
    for cell in getattr(callback, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # it is empty
            yield cell.cell_contents


def _frames_of(task: asyncio.Task[Any]) -> list[FrameType]:
    """The innermost first."""
    return [*_suspended_frames(task.get_coro())][::-1]


def _suspended_frames(awaited: Any) -> Iterator[FrameType]:
    """The outermost first."""
    while awaited is not None:
        if inspect.iscoroutine(awaited):
            frame, awaited = awaited.cr_frame, awaited.cr_await
        elif inspect.isasyncgen(awaited):
            frame, awaited = awaited.ag_frame, awaited.ag_await
        else:
            frame, awaited = None, _behind(awaited)
        if frame:
            yield frame


def _behind(awaitable: object) -> object:
    """`async for` awaits a built-in object that has no attribute for its generator."""
    held = gc.get_referents(awaitable) if type(awaitable).__name__ in _STEP_TYPES else ()
    return held[0] if held else None
