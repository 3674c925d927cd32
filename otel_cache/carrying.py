"""Generators and coroutines run later, in their consumer's context. This takes a variable's value along."""

import contextlib
import sys
from collections.abc import AsyncGenerator, Generator
from contextvars import ContextVar
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any


def carry(variable: ContextVar[Any], result: Any) -> Any:
    """One of the same type and name, in which `variable` keeps its value. Anything else is given back."""
    carrier: Any
    if type(result) is GeneratorType:
        carrier = _drive(result, variable, variable.get())
    elif type(result) is AsyncGeneratorType:
        carrier = _drive_async(result, variable, variable.get())
    elif type(result) is CoroutineType:
        carrier = _await(_Unstarted(result), variable, variable.get())
    else:
        return result
    carrier.__name__, carrier.__qualname__ = result.__name__, result.__qualname__
    return carrier


# These two run for each chunk of a stream, so they swap the value without a call of their own.
def _drive(generator: Any, variable: ContextVar[Any], own: object) -> Generator[Any, Any, Any]:
    resume, value = generator.send, None
    while True:
        if (outer := variable.get()) is not own:
            variable.set(own)
        try:
            item = resume(value)
        except StopIteration as stop:
            return stop.value
        finally:
            # An exception kept here would hold this frame, and so the generator's connection, in a cycle.
            value = None
            if (own := variable.get()) is not outer:
                variable.set(outer)
        try:
            resume, value = generator.send, (yield item)
        except BaseException as error:
            resume, value = generator.throw, error


async def _drive_async(generator: Any, variable: ContextVar[Any], own: object) -> AsyncGenerator[Any, Any]:
    # The loop must close only this generator. Closing both at once would find the inner one running.
    hooks = sys.get_asyncgen_hooks()
    try:
        sys.set_asyncgen_hooks(None, lambda _generator: None)
        step = generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
    while True:
        if (outer := variable.get()) is not own:
            variable.set(own)
        try:
            item = await step
        except StopAsyncIteration:
            return
        finally:
            step = None
            if (own := variable.get()) is not outer:
                variable.set(outer)
        try:
            step = generator.asend((yield item))
        except BaseException as error:
            step = generator.athrow(error)


class _Unstarted:
    """If a task is cancelled before its first step, its inner coroutine must not warn of never running."""

    def __init__(self, coroutine: Any) -> None:
        self.coroutine = coroutine

    def __del__(self) -> None:
        self.coroutine.close()


async def _await(inner: _Unstarted, variable: ContextVar[Any], own: object) -> Any:
    token = variable.set(own)
    try:
        return await inner.coroutine
    finally:
        with contextlib.suppress(ValueError):  # a dropped coroutine is closed in another context
            variable.reset(token)
