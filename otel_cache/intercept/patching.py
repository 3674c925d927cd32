"""Wraps methods as their modules are imported, and takes the wrappers off again."""

import copy
import functools
import importlib.metadata
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MethodType, ModuleType
from typing import Any

import wrapt

from otel_cache.faults import Guard
from otel_cache.intercept.blind_spots import UNWATCHED, note_blind_spot
from otel_cache.runtime.process import PROCESS

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]

_PEERS_MARK = "opentelemetry_instrumentation_"
_PATCHING = Guard("patching a client")


@dataclass(frozen=True, eq=False)
class Seam:
    """Methods that are patched together or not at all."""

    distribution: str
    modules: tuple[str, ...]  # it is in each of these that a release has
    classes: Mapping[str, Mapping[str, Wrapper]]  # "New|Old" where a class was renamed
    # A package that must have the seam. Without one, this is a feature that older releases lack.
    required_in: str | None = None
    is_recent: bool = False  # older releases have the classes without the methods


def argument(args: tuple[Any, ...], kwargs: Mapping[str, Any], position: int, name: str) -> Any:
    return args[position] if len(args) > position else kwargs.get(name)


class _Method(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    """It pickles and copies as the method does, as when `Pool.map` is given `session.send`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 2:  # `weakref.WeakMethod` remakes a method from its type, its function and its owner
            return MethodType(getattr(type(args[1]), args[0].__name__), args[1])
        return super().__new__(cls)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._self_instance is not None:
            return getattr, (self._self_instance, self.__name__)
        return pkgutil.resolve_name, (f"{self.__module__}:{self.__qualname__}",)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        instance = self._self_instance
        return self if instance is None else getattr(copy.deepcopy(instance, memo), self.__name__)


class _Function(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    __bound_function_wrapper__ = _Method


_WRAPPERS = (wrapt.FunctionWrapper, _Function)


class _Patch:
    """Goes beneath other tracers' wrappers. Their spans are then current when ours runs, and their
    `uninstrument()`, which takes off the outermost wrapper, takes off their own."""

    _in_front_of: tuple[Any, Any] | None = None  # our function, and another tracer's that it stands before

    def __init__(self, owner: type, name: str, wrapper: Wrapper) -> None:
        self._owner, self._name, self._is_live = owner, name, True
        self.target = owner, name, wrapper
        self._is_inherited = name not in vars(owner)
        outer, original = None, inspect.getattr_static(owner, name)
        while not self._is_inherited and type(original) in _WRAPPERS:
            outer, original = original, original.__wrapped__
        # Another tracer may keep a reference to this wrapper, so it can also be switched off.
        self._ours: Any = _Function(original, wrapper, enabled=lambda: self._is_live)
        self._link(outer, self._ours)
        if outer is None and any(key.startswith(_PEERS_MARK) for key in getattr(original, "__dict__", ())):
            self._stay_when_unwrapped(original, wrapper)

    def _stay_when_unwrapped(self, theirs: Any, wrapper: Wrapper) -> None:
        """There is no getting beneath a plain function, as the instrumentation of requests uses.

        Its `uninstrument()` puts the method's `__wrapped__` in place, so that must be ours without theirs.
        """
        ours = self._ours

        @functools.wraps(theirs)
        def method(instance: Any, *args: Any, **kwargs: Any) -> Any:
            return ours.__get__(instance, self._owner)(*args, **kwargs)

        self._ours = _Function(theirs.__wrapped__, wrapper, enabled=lambda: self._is_live)
        method.__wrapped__, self._in_front_of = self._ours, (method, theirs)
        self._link(None, method)

    def remove(self) -> None:
        self._is_live = False
        outer = None
        current: Any = vars(self._owner).get(self._name)
        if self._in_front_of and current is self._in_front_of[0]:
            self._link(None, self._in_front_of[1])
        while current is not self._ours and type(current) in _WRAPPERS:
            outer, current = current, current.__wrapped__
        if current is self._ours:
            if outer is None and self._is_inherited:
                delattr(self._owner, self._name)
            else:
                self._link(outer, self._ours.__wrapped__)

    def _link(self, outer: Any, inner: Any) -> None:
        if outer is None:
            setattr(self._owner, self._name, inner)
        else:
            outer.__wrapped__ = inner


class Patcher:
    def __init__(self, seams: Sequence[Seam]) -> None:
        self._seams = seams
        self._patches: dict[tuple[Seam, ModuleType], list[_Patch]] = {}
        self._awaited: set[str] = set()  # wrapt cannot take a hook back, so each is registered once
        self._is_on = False

    def install(self) -> None:
        self._is_on = True
        names = [name for seam in self._seams for name in (*seam.modules, seam.required_in) if name]
        for name in dict.fromkeys([*names, *UNWATCHED]):
            if name not in self._awaited:
                self._awaited.add(name)
                wrapt.register_post_import_hook(self._imported, name)  # runs at once if it is loaded

    def remove(self) -> None:
        with PROCESS.lock:
            self._is_on = False
            for patches in self._patches.values():
                for patch in patches:
                    patch.remove()
            self._patches.clear()

    def patch_again(self, owner: type, name: str) -> None:
        """A test's mock that stood there when we patched has taken our wrapper away with it."""
        with PROCESS.lock:
            for patches in self._patches.values():
                if lost := next((patch for patch in patches if patch.target[:2] == (owner, name)), None):
                    patches.remove(lost)
                    patches.append(_Patch(*lost.target))

    def _imported(self, module: ModuleType) -> None:
        self._awaited.discard(module.__name__)
        if not self._is_on:
            return
        if sentence := UNWATCHED.get(module.__name__):
            note_blind_spot(sentence)
        for seam in self._seams:
            with _PATCHING:
                if module.__name__ in seam.modules:
                    self._patch(seam, module)
                elif module.__name__ == seam.required_in and not any(map(_exists, seam.modules)):
                    _warn_missing(seam, seam.modules[0])

    def _patch(self, seam: Seam, module: ModuleType) -> None:
        targets = []
        for names, methods in seam.classes.items():
            owner = next((vars(module)[name] for name in names.split("|") if name in vars(module)), None)
            for name, wrapper in methods.items():
                if owner is None or not hasattr(owner, name):
                    if seam.required_in or (owner is not None and not seam.is_recent):
                        _warn_missing(seam, f"{module.__name__}.{names.partition('|')[0]}.{name}")
                    return
                targets += [
                    (target, name, wrapper) for target in (owner, *_bypassing_subclasses(owner, name))
                ]
        with PROCESS.lock:
            if self._is_on and (seam, module) not in self._patches:
                self._patches[seam, module] = [_Patch(*target) for target in targets]


def _bypassing_subclasses(owner: type, name: str) -> Iterator[type]:
    """OpenInference copies the base's method onto a subclass, where our patch of the base is not seen."""
    original = inspect.unwrap(inspect.getattr_static(owner, name))
    subclass: type
    for subclass in owner.__subclasses__():
        if name in vars(subclass) and inspect.unwrap(vars(subclass)[name]) is original:
            yield subclass


def _exists(module: str) -> bool:
    """Looks without importing: `find_spec` would import a dotted name's parents."""
    parent = module.rpartition(".")[0]
    if module in sys.modules:
        return True
    if parent in sys.modules:
        return hasattr(sys.modules[parent], "__path__") and importlib.util.find_spec(module) is not None
    return "." in parent and _exists(parent)


def _warn_missing(seam: Seam, what: str) -> None:
    try:
        version = importlib.metadata.version(seam.distribution)
    except importlib.metadata.PackageNotFoundError:
        version = "(version unknown)"
    note_blind_spot(f"{seam.distribution} {version} has no {what}, so some of its calls may not be recorded.")
