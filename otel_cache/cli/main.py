"""The entry point. It works far enough without the `cli` extra to say that it is missing."""

import importlib.util
import sys
from collections.abc import Sequence

from otel_cache.cli.arguments import parse
from otel_cache.cli.errors import Failure
from otel_cache.settings import load_settings

_INTERRUPTED = 130
# The extra of each command that needs more than the others, and the modules by which to tell.
_NEEDS = {
    "analyze": ("cli", ("duckdb",)),
    "watch": ("watch", ("aiohttp", "opentelemetry.proto", "google.rpc")),
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    name = arguments[0] if arguments and arguments[0] in _NEEDS else "the command line"
    extra, modules = _NEEDS.get(name, ("cli", ()))
    if not all(map(_is_installed, ("rich", "jinja2", *modules))):
        print(f"otel-cache: {name} needs an extra: pip install 'otel-cache[{extra}]'", file=sys.stderr)
        return 2
    options = parse(arguments)
    command = getattr(importlib.import_module(f"otel_cache.cli.{options.name}.command"), options.name)
    from otel_cache.report.terminal import Terminal

    try:
        _check_settings()
        return int(command(options))
    except Failure as failure:
        Terminal(stderr=True).say(f"otel-cache: {failure}", "red")
        return failure.status
    except KeyboardInterrupt:
        return _INTERRUPTED


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent is missing
        return False


def _check_settings() -> None:
    try:
        load_settings({})
    except ValueError as error:
        raise Failure(str(error)) from None
