"""Says what it will spend, probes, and shows the result."""

import argparse
import contextlib
import functools
import logging
import warnings
from collections.abc import Iterator

from rich.text import Text

from otel_cache.cli.errors import Failure
from otel_cache.cli.output_file import STDOUT, OutputFile
from otel_cache.cli.probe import output, target
from otel_cache.cli.probe.prompt import OUTPUT_TOKENS
from otel_cache.cli.probe.redaction import Redactor
from otel_cache.cli.probe.rounds import FEWEST_REQUESTS, MOST_REQUESTS, Trial, try_out
from otel_cache.cli.probe.senders import require_sdk
from otel_cache.cli.probe.verdict import CACHES
from otel_cache.report.terminal import Terminal


def probe(options: argparse.Namespace) -> int:
    targets = target.resolve(options)
    for each in targets:
        require_sdk(each.api)
    json_file = OutputFile(options.json) if options.json else None
    tokens = round(options.prefix_tokens or target.prefix_tokens(targets))
    trials, redactor = [Trial(each, tokens) for each in targets], Redactor(targets)

    status = Terminal(stderr=True)
    _announce(status, tokens, len(trials))
    with _quiet_libraries():
        for trial in trials:
            if trials[0].error:
                trial.error = "not probed, because the gateway failed"
            else:
                try_out(trial, options.wait, redactor, functools.partial(_progress, status))

    document = output.as_document(trials, redactor)
    if trials[0].rounds and options.json != STDOUT:
        terminal = Terminal()
        terminal.show(output.render(document, terminal.new_page()))
    if json_file:
        json_file.store_json(document)
    if error := next((trial.error for trial in trials if trial.error), None):
        raise Failure(error)
    return 0 if document["verdict"] == CACHES.name else 1


def _announce(terminal: Terminal, tokens: int, endpoints: int) -> None:
    fewest, most = FEWEST_REQUESTS * endpoints, MOST_REQUESTS * endpoints
    least_spent, most_spent = (round(count * (tokens + OUTPUT_TOKENS), -2) for count in (fewest, most))
    terminal.say(
        f"Sending {fewest} to {most} requests: about {least_spent:,} to {most_spent:,} tokens in all."
    )


def _progress(terminal: Terminal, step: str) -> contextlib.AbstractContextManager[object]:
    if terminal.console.is_interactive:
        page = terminal.new_page()
        page.paragraph(step)
        return terminal.console.status(Text(str(page)), spinner="line")
    terminal.say(step)
    return contextlib.nullcontext()


@contextlib.contextmanager
def _quiet_libraries() -> Iterator[None]:
    """The SDKs' debug logs hold URLs and headers, and their advice, like ours, is for applications."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
        root.removeHandler(handler)
