"""The entry point. It works far enough without the `cli` extra to say that it is missing."""

import importlib.util
import sys
from collections.abc import Sequence

from otel_cache.cli.arguments import parse
from otel_cache.cli.errors import Failure
from otel_cache.settings import load_settings

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    if not all(map(importlib.util.find_spec, ("rich", "jinja2"))):
        print("otel-cache: the command line needs an extra: pip install 'otel-cache[cli]'", file=sys.stderr)
        return 2
    options = parse(arguments)

    if options.name == "analyze" and not importlib.util.find_spec("duckdb"):
        print("otel-cache: analyze needs an extra: pip install 'otel-cache[cli]'", file=sys.stderr)
        return 2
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


def _check_settings() -> None:
    try:
        load_settings({})
    except ValueError as error:
        raise Failure(str(error)) from None
