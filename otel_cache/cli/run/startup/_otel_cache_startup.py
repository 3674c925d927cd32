"""Starts the observer when the program has first imported an SDK, or made an HTTP client.

Until then nothing of otel_cache or OpenTelemetry is imported, so the program can still load its .env file
or let gevent patch, and a Python that calls no model pays nothing. This runs on Python 3.7 and later, with
or without otel_cache installed.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_SPOOLS = [path for path in os.environ.get("OTEL_CACHE_RUN_SPOOLS", "").split(os.pathsep) if path]
# Whatever we patch or warn of. `google` and `mistralai` can be namespaces, which run no code.
_SDKS = (
    *("openai", "anthropic", "google.genai", "botocore", "aiobotocore", "dspy"),
    *("mistralai", "mistralai.client", "mistralai.azure.client", "mistralai.gcp.client"),
    *("xai_sdk", "google.cloud.aiplatform", "google.generativeai", "claude_agent_sdk", "claude_code_sdk"),
)
# Much imports these long before the program has read its settings, so they count only once they are used.
_HTTP_CLIENTS = {
    "httpx": {"Client": "send", "AsyncClient": "send"},
    "httpx2": {"Client": "send", "AsyncClient": "send"},
    "requests": {"Session": "send"},
    "aiohttp": {"ClientSession": "_request"},
}
_COROUTINE = 0x80  # inspect.CO_COROUTINE, without the cost of importing it
_importing: list[str] = []


def stay_first_on_path() -> None:
    """Python runs only the first sitecustomize, and opentelemetry-instrument puts its own in front."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if _HERE in entries:
        os.environ["PYTHONPATH"] = os.pathsep.join([_HERE, *(entry for entry in entries if entry != _HERE)])


def _follow_launcher(launcher: Any) -> None:
    def execl(*arguments: str) -> None:
        stay_first_on_path()
        os.execl(*arguments)

    launcher.execl = execl


def _observe_when_used(module: ModuleType) -> None:
    for name, method in _HTTP_CLIENTS[module.__name__].items():
        client = getattr(module, name, None)
        if client is not None:
            client.__init__ = _observing_first(client.__init__)
            _outlast_mocks(client, method)


def _outlast_mocks(client: type, name: str) -> None:
    """If a test's mock is in the method's place when we patch, its end puts this back without our patch."""
    original = vars(client).get(name)
    if original is None or not hasattr(original, "__code__"):
        return

    def current() -> Any:
        patcher = getattr(sys.modules.get("otel_cache.intercept.registry"), "PATCHER", None)
        if patcher and vars(client)[name] is stand_in:
            patcher.patch_again(client, name)
            if vars(client)[name] is not stand_in:
                return getattr(client, name)
        return original

    def method(*args: Any, **kwargs: Any) -> Any:
        return current()(*args, **kwargs)

    async def async_method(*args: Any, **kwargs: Any) -> Any:
        return await current()(*args, **kwargs)

    is_async = original.__code__.co_flags & _COROUTINE
    stand_in = functools.wraps(original)(async_method if is_async else method)
    setattr(client, name, stand_in)


def _observing_first(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        _observe()
        initialise(*args, **kwargs)

    return wrapper


def _observe(_sdk: ModuleType | None = None) -> None:
    if set(_importing).intersection(_SDKS):
        return  # a half-made SDK cannot be patched, and its own hook comes when it is whole
    if sys.version_info < (3, 11):  # noqa: UP036
        _leave_note("otel-cache needs Python 3.11 or later")
        return
    try:
        from otel_cache.cli.run.observer import observe

        observe(_SPOOLS)
    except Exception as error:
        is_missing = isinstance(error, ImportError) and error.name == "otel_cache"
        _leave_note("otel-cache is not installed there" if is_missing else f"{type(error).__name__}: {error}")


def _leave_note(why: str) -> None:
    for spool in _SPOOLS:
        draft = os.path.join(spool, f"{os.getpid()}.draft")
        try:
            with open(draft, "w", encoding="utf-8", errors="replace") as file:
                file.write(f"Calls from {sys.executable} were not seen: {why}.")
            os.replace(draft, os.path.join(spool, f"{os.getpid()}.note"))
        except OSError:
            pass  # the run is over


class _Loader:
    def __init__(self, loader: Any, hook: Callable[[ModuleType], None]) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        if module.__spec__.loader is self:
            module.__spec__.loader = module.__loader__ = self._loader
        _importing.append(module.__name__)
        try:
            self._loader.exec_module(module)
        finally:
            _importing.remove(module.__name__)
        self._hook(module)


class _Finder:
    """Hooks run from the loader: importing inside a finder, which holds the import lock, can deadlock."""

    def __init__(self, hooks: dict[str, Callable[[ModuleType], None]]) -> None:
        self._hooks = hooks
        self._searching: set[str] = set()

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in self._hooks or name in self._searching or name in sys.modules:
            return None
        self._searching.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._hooks[name])
        return spec  # type: ignore[no-any-return]


if _SPOOLS:
    _hooks: dict[str, Callable[[ModuleType], None]] = {
        **dict.fromkeys(_SDKS, _observe),
        **dict.fromkeys(_HTTP_CLIENTS, _observe_when_used),
    }
    _launcher = {"opentelemetry.instrumentation.auto_instrumentation": _follow_launcher}
    sys.meta_path.insert(0, _Finder({**_hooks, **_launcher}))
    for _name in sys.modules.keys() & _hooks.keys():  # a .pth file came before us
        _hooks[_name](sys.modules[_name])
