"""One call of an official SDK, which may send several requests. A request and its retries are one call."""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from otel_cache.faults import Guard
from otel_cache.intercept.failures import may_be_billed
from otel_cache.intercept.patching import Wrapper
from otel_cache.records.exchange import Request
from otel_cache.runtime.call import Call
from otel_cache.runtime.caller import Caller, current_caller
from otel_cache.runtime.process import PROCESS
from otel_cache.wire.fields import Json

_ENTERING = Guard("reading a request")
_current: ContextVar["Scope | None"] = ContextVar("otel_cache.scope", default=None)


class Scope:
    body: Json | None = None  # of the next request, before it was serialised, which saves parsing it
    is_open = False
    _latest: Call | None = None

    def __init__(self, caller: Caller, sdk: str, vendor: str) -> None:
        self.caller, self.sdk, self.vendor = caller, sdk, vendor
        self._failed: list[tuple[Call, BaseException | str]] = []  # at most one, which may yet be retried

    def __enter__(self) -> None:
        self.is_open, self._token = True, _current.set(self)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # A task that began inside may keep this scope in its context.
        self.is_open, self.body, self._latest = False, None, None
        if not isinstance(error, GeneratorExit):  # a dropped coroutine is in another context
            _current.reset(self._token)
        while self._failed:
            call, failure = self._failed.pop()
            # Once we are switched off, a retry can succeed unseen.
            call.end(error or (failure if PROCESS.runtime else None))

    def fail(self, call: Call, failure: BaseException | str) -> None:
        if self.is_open:
            self._failed.append((call, failure))
        else:
            call.end(failure)

    def call_for(self, request: Request, goes_to_app: bool) -> Call:
        """A request for the model that has just failed is a retry. One for another model is a fallback."""
        while self._failed:
            call, failure = self._failed.pop()
            if call.exchange.request.model == request.model:
                call.has_lost_attempt |= may_be_billed(failure)
                call.is_asked = False
                return call
            call.end(failure)
        earlier, self._latest = self._latest, Call(self.caller, request, goes_to_app)
        # An attempt whose body broke off has ended already.
        self._latest.has_lost_attempt = bool(earlier and earlier.has_broken_off)
        return self._latest


def current_scope() -> Scope | None:
    scope = _current.get()
    return scope if scope is not None and scope.is_open else None


NewScope = Callable[[Any, tuple[Any, ...], dict[str, Any]], Scope | None]


def scope_of(sdk: str, vendor: str) -> Scope | None:
    return Scope(caller, sdk, vendor) if (caller := current_caller()) else None


def _enter(new_scope: NewScope, *arguments: Any) -> contextlib.AbstractContextManager[None]:
    with _ENTERING:
        if scope := new_scope(*arguments):
            return scope
    return contextlib.nullcontext()


def scoped(new_scope: NewScope) -> Wrapper:
    def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with _enter(new_scope, instance, args, kwargs):
            return wrapped(*args, **kwargs)

    return wrapper


def scoped_async(new_scope: NewScope) -> Wrapper:
    async def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with _enter(new_scope, instance, args, kwargs):
            return await wrapped(*args, **kwargs)

    return wrapper
