"""`labels()` and `span_labels()`: names for the calls made inside a block or a function."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum
from typing import Any, NamedTuple, TypeVar, cast

import wrapt

from otel_cache.carrying import carry
from otel_cache.faults import Guard, warn_once
from otel_cache.records.record import CONVERSATION_ID, Labels, LabelValue

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Prometheus turns dots into underscores, so both spellings would collide.
_RESERVED = re.compile(
    r"(gen_ai|otel_cache|otel_scope|otel_metric)(_.*)?|server_(address|port)|error_type|le|__.*|"
)
_READING = Guard("reading a label")


class _Level(NamedTuple):
    labels: Labels
    span_labels: Labels
    owner: object
    outer: "_Level | None"


_NO_LEVEL = _Level({}, {}, None, None)
_level: ContextVar[_Level] = ContextVar("otel_cache.labels", default=_NO_LEVEL)


def current_labels() -> tuple[Labels, Labels]:
    """Those for spans and metrics, and those for spans alone."""
    return _level.get()[:2]


@functools.lru_cache(maxsize=256)
def is_reserved(name: str) -> bool:
    return _RESERVED.fullmatch(re.sub(r"\W", "_", name)) is not None


def label_value(value: object) -> LabelValue:
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, int | float) and abs(value) < 2**63 and math.isfinite(value):
        return value
    return str(value).encode(errors="replace").decode()  # exporters reject lone surrogates


class _Block:
    _is_for_metrics: bool
    _allowed: tuple[str, ...] = ()  # although they are reserved

    def __init__(self, /, **values: object) -> None:
        self._values: dict[str, LabelValue | None] = {}
        for name, value in values.items():
            if is_reserved(name) and name not in self._allowed:
                warn_once(
                    ("label", name),
                    "otel_cache: the label %r is ignored: the telemetry uses that name.",
                    name,
                )
                continue
            with _READING:
                self._values[name] = None if value is None else label_value(value)

    # The stack is in the context, not on the object, so that tasks and threads can share one object.
    def __enter__(self) -> None:
        outer = _level.get()
        shared, span_only = (
            {name: value for name, value in kind.items() if name not in self._values} for kind in outer[:2]
        )
        own = shared if self._is_for_metrics else span_only
        own.update({name: value for name, value in self._values.items() if value is not None})
        _level.set(_Level(shared, span_only, self, outer))

    def __exit__(self, *_error: object) -> None:
        level: _Level | None = _level.get()
        while level is not None and level.owner is not self:
            level = level.outer  # a suspended generator may have left its own on top
        if level is not None:
            _level.set(level.outer or _NO_LEVEL)

    def __call__(self, function: _Function) -> _Function:
        def run(*args: Any, **kwargs: Any) -> Any:
            with self:
                return with_current_labels(function(*args, **kwargs))

        async def run_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            # Frameworks look at a function's kind, which only a proxy keeps for these two.
            def start(wrapped: Any, _instance: Any, args: Any, kwargs: Any) -> Any:
                with self:
                    return with_current_labels(wrapped(*args, **kwargs))

            return cast(_Function, wrapt.FunctionWrapper(function, start))
        return cast(
            _Function, functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)
        )


class labels(_Block):
    """Adds attributes to the spans and metrics of calls that start inside it.

    Use it as a context manager, or as a decorator of any function. Inner labels override outer ones,
    and None removes one.
    """

    _is_for_metrics = True


class span_labels(_Block):
    """Like `labels()`, but for spans only. Use it for ids, each of which would make new metric series."""

    _is_for_metrics = False
    _allowed = (CONVERSATION_ID,)


def with_current_labels(result: Any) -> Any:
    """Generators and coroutines run later, in their consumer's context. This takes the labels along."""
    return carry(_level, result)


class CarriedLabels:
    """The labels of where it was made, in force wherever it is entered."""

    def __init__(self) -> None:
        self._own = _level.get()

    def __enter__(self) -> None:
        self._outer = _level.get()
        _level.set(self._own)

    def __exit__(self, *_error: object) -> None:
        _level.set(self._outer)
