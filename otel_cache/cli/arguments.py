"""The options of the commands."""

import argparse
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from otel_cache.cli.probe.preset_table import PRESETS
from otel_cache.cli.probe.presets import CACHE_MODES, SDKS
from otel_cache.report.chargeback import BUILT_IN_KEYS, keys_in
from otel_cache.version import __version__


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="otel-cache", description="See how an LLM prompt cache is doing.")
    parser.add_argument("--version", action="version", version=f"otel-cache {__version__}")
    commands = parser.add_subparsers(dest="name", required=True)
    run = commands.add_parser(
        "run",
        usage="%(prog)s [options] -- COMMAND ...",
        help="run a Python program and report on its prompt cache",
        description="Runs a Python program unchanged, and prints a report to stderr when it ends.",
        allow_abbrev=False,
    )
    analyze = commands.add_parser(
        "analyze",
        usage="%(prog)s PATH... [options]",
        help="find the causes of a fleet's misses in its exported spans, and what each change would save",
        description="Reads spans from files, Jaeger, Tempo or ClickHouse, or calls from HAR files and"
        " Bedrock's invocation logs, and prints a report."
        " Exits with 1 if a gate is not met, and 2 if an input cannot be read.",
        allow_abbrev=False,
    )
    watch = commands.add_parser(
        "watch",
        help="analyse the spans that a Collector sends, as they come",
        description="Takes OTLP over HTTP at /v1/traces, and serves the report at / and /report.json."
        " Exports the otel_cache.fleet.* counters as the OTEL_* variables say.",
        allow_abbrev=False,
    )
    probe = commands.add_parser(
        "probe",
        usage="%(prog)s (--provider NAME | --base-url URL) [--model MODEL] [options]",
        help="find out whether an endpoint caches, and says so",
        description="Sends one fresh prefix with several endings, and reads the cache counts that come back."
        " Exits with 0 if the endpoint caches and reports it, 1 if not, and 2 if it could not be asked.",
        allow_abbrev=False,
    )
    _add_run_options(run)
    _add_analyze_options(analyze)
    _add_watch_options(watch)
    _add_probe_options(probe)
    options = parser.parse_args(arguments)
    if options.name == "run":
        options.command = options.command[options.command[:1] == ["--"] :]
        if not options.command:
            run.error("name a program, as in: otel-cache run -- python app.py")
    elif options.name == "probe":
        if not (options.provider or options.base_url):
            probe.error("give --provider or --base-url")
        if not options.against and (options.against_api or options.against_model or options.against_key_env):
            probe.error("the --against-* options need --against")
    return options


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", metavar="FILE", help="also write the report to this file, as JSON; - is stdout")
    add("--html", metavar="FILE", help="also write the report to this file, as a page that needs no network")
    add(
        "--by",
        metavar="KEY,...",
        type=_keys,
        action="extend",
        default=[],
        help=f"the rows of --csv: labels, or {', '.join(BUILT_IN_KEYS)}",
    )
    add("--csv", metavar="FILE", help="also write what each combination of --by cost to this file")
    add("--baseline", metavar="REPORT.json", help="show before and after, against what --json wrote earlier")
    add(
        "--min-hit-rate",
        metavar="RATE",
        type=_number(0, 1),
        help="exit with 1 unless this share (0 to 1) of input tokens was read from the cache",
    )
    add(
        "--max-lost",
        metavar="SHARE",
        type=_number(0, 1),
        help="exit with 1 if more than this share (0 to 1) of input cost was lost to misses",
    )
    add(
        "--accept",
        metavar="NAME[@AGENT]",
        action="append",
        default=[],
        help="a reason or a hint whose loss is still shown, but fails no gate; may be repeated",
    )


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    _add_report_options(parser)
    add = parser.add_argument
    add(
        "--show-text",
        action="store_true",
        help="show the prompt's text around each change, in the terminal only",
    )
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments")


def _add_analyze_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths", nargs="+", metavar="PATH", help="a file, a folder, - for standard input, or Jaeger's address"
    )
    add(
        "--service",
        metavar="NAME",
        action="append",
        default=[],
        help="only the calls of this service.name; may be repeated; needed for Jaeger's address",
    )
    start = parser.add_mutually_exclusive_group().add_argument
    start(
        "--hours",
        type=_number(0.001, 100_000),
        help="only the calls of the last so many hours; default: all of a file, and 24 of Jaeger",
    )
    start(
        "--since",
        metavar="TIME",
        type=_time,
        help="only the calls that began at or after this time, in ISO 8601; UTC unless it has a zone",
    )
    add("--until", metavar="TIME", type=_time, help="only the calls that began before this time")
    engine = parser.add_mutually_exclusive_group().add_argument
    engine(
        "--jobs",
        metavar="N",
        type=_count,
        help="how many processes to use; default: one for each core, if the input is large",
    )
    engine("--cluster", metavar="ADDRESS", help="work on this Dask scheduler; needs the extra cluster")
    add(
        "--work-dir",
        metavar="FOLDER",
        help="where to keep temporary files, which a cluster's workers must share; default: TMPDIR",
    )
    add(
        "--show-text",
        action="store_true",
        help="for HAR files and Bedrock's logs: show the text around each change, in the terminal only",
    )
    _add_report_options(parser)


def _add_watch_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--listen",
        metavar="HOST:PORT",
        type=_address,
        default="127.0.0.1:4319",
        help="it has no authentication or TLS; default: %(default)s",
    )
    add(
        "--delay",
        metavar="SECONDS",
        type=_number(0, 86_400),
        default=30,
        help="how long a call waits for late spans before it is judged; default: %(default)s",
    )
    add(
        "--hours",
        type=_number(0.0001, 100_000),
        default=24,
        help="what the report covers; default: %(default)s",
    )
    add(
        "--memory",
        metavar="MB",
        type=_number(256, 1_000_000),
        default=512,
        help="about how much to use; with more, it remembers requests for longer; default: %(default)s",
    )


def _add_probe_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--provider", metavar="NAME", help=", ".join(preset.name for preset in PRESETS))
    add("--base-url", metavar="URL", help="a gateway, your own server, or another host of the provider")
    add("--api", choices=list(SDKS), help="default: the provider's usual one, or chat")
    add("--model", help="default: a cheap model of the provider")
    add("--key-env", metavar="VARIABLE", help="the variable that holds the key; default: the provider's")
    add("--cache", choices=CACHE_MODES, help="how to ask for caching; default: as the model needs")
    add(
        "--prefix-tokens",
        metavar="N",
        type=_number(256, 1_000_000),
        help="the prefix's length; default: above the model's minimum",
    )
    add(
        "--wait",
        metavar="SECONDS",
        type=_number(0, 3600),
        default=2,
        help="the pause after a request that read nothing; default: 2",
    )
    add("--timeout", metavar="SECONDS", type=_number(0.1, 3600), default=60, help="per request; default: 60")
    add("--json", metavar="FILE", nargs="?", const="-", help="the result as JSON, to stdout or to a file")
    add = parser.add_argument_group("comparing a gateway with its upstream").add_argument
    add("--against", metavar="URL", help="probe this too, and show where the usage differs")
    add("--against-api", choices=list(SDKS), help="default: the same, if the upstream speaks it")
    add("--against-model", metavar="MODEL", help="default: the same")
    add("--against-key-env", metavar="VARIABLE", help="default: that of the provider at the URL")


def _address(text: str) -> tuple[str, int]:
    """Only a host that is spelt out is another than loopback."""
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise argparse.ArgumentTypeError("must be a host and a port, as 127.0.0.1:4319 or [::1]:4319")
    return host.strip("[]") or "127.0.0.1", int(port)


def _keys(text: str) -> tuple[str, ...]:
    try:
        return keys_in(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _time(text: str) -> float:
    """In seconds since the epoch."""
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))  # as a report prints it
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        raise argparse.ArgumentTypeError("must be in ISO 8601, as 2027-01-04 or 2027-01-04T09:30Z") from None


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= 1024:
        raise argparse.ArgumentTypeError("must be a whole number from 1 to 1,024")
    return int(text)


def _number(least: float, most: float) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"must be a number from {least:,} to {most:,}")
        return value

    return convert
