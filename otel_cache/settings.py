"""Checks the settings, and fills in from the environment those that were not given.

An error never repeats a value, which may hold a key or a URL with a password.
"""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from otel_cache import setting_text as typed_text
from otel_cache.billing.overrides import load_overrides
from otel_cache.billing.rates import Rates
from otel_cache.catalog.providers import PROVIDERS, STREAM_USAGE_HOSTS, canonical_name
from otel_cache.faults import warn_once
from otel_cache.labelling import is_reserved

# The SDK keeps 2,000 series of a metric and drops every attribute of the rest, the outcome and the
# miss reason included. We merge earlier, and leave room for the merged series.
DEFAULT_MAX_SERIES = 1600
_Entry = TypeVar("_Entry")

_PREFIX = "OTEL_CACHE_"
# 128 bits. Whoever guesses the key can test guesses of a prompt against the exported hashes.
_SHORTEST_KEY = 16
# Above the 0.8 of PORT and EXPORT: Kubernetes sets OTEL_CACHE_PORT for a service named otel-cache.
_MISSPELLING_LIKENESS = 0.82
_HOST = re.compile(r"([\w*.-]+|[\da-f:]+)(:\d{1,5})?")
_PATH_OF_A_WHOLE_HOST = re.compile(r"(/api)?(/v\d\w*)?(/chat/completions)?/?")
_UNEXPANDED = re.compile(r"\$\{.*\}|\$\(.*\)|\{\{.*\}\}|\$[A-Z_]+|%[A-Z_]+%")
_CATALOG_NAMES = frozenset(provider.name for provider in PROVIDERS)
# Names for `providers=` that the catalog lacks, and that could be mistaken for a host.
_SERVER_NAMES = ("vllm", "sglang", "ollama", "llama.cpp", "azure.ai.inference", "ibm.watsonx.ai")


@dataclass(frozen=True)
class Settings:
    tracer_provider: TracerProvider | None = None
    meter_provider: MeterProvider | None = None
    export: str | None = None
    providers: tuple[tuple[str, str], ...] = ()
    stream_usage: tuple[str, ...] = STREAM_USAGE_HOSTS  # empty for "never change a request"
    prices: Mapping[str, Rates] = field(default_factory=dict)
    baggage_labels: tuple[str, ...] = ()
    diagnose: bool = True
    http: bool = True
    hash_key: bytes | None = field(default=None, repr=False)
    discount: Mapping[str, float] = field(default_factory=dict)  # by canonical provider name
    models: Mapping[str, str] = field(default_factory=dict)  # by lower-cased deployment, alias or ARN
    max_series: int = DEFAULT_MAX_SERIES
    histograms: bool = True
    every_call: bool = False


def load_settings(given: Mapping[str, Any]) -> Settings:
    """Raises ValueError, naming the setting, for any that is wrong."""
    if unknown := given.keys() - _PARSERS.keys():
        raise ValueError(f"otel_cache has no setting {min(unknown)!r}. It has {', '.join(_PARSERS)}.")
    _warn_of_misspelt_variables()
    values, sources = {}, {}
    for name, parse in _PARSERS.items():
        value, sources[name] = given.get(name), name
        if value is None and not name.endswith("_provider"):
            value, sources[name] = _variable(name) or None, f"{_PREFIX}{name.upper()} ({name})"
        if value is not None:
            values[name] = parse(value, sources[name])
    settings = Settings(**values)
    _check_discounted_providers(settings, sources["discount"])
    return settings


def _variable(name: str) -> str:
    text = os.environ.get(_PREFIX + name.upper(), "")
    whole = typed_text.unquoted(text)
    # In a key or a file's name, what looks like a comment may be part of the value.
    if name == "hash_key" or (name == "prices" and os.path.isfile(os.path.expanduser(whole))):
        return whole
    return typed_text.bare(text)


def _warn_of_misspelt_variables() -> None:
    names = [name.upper() for name in _PARSERS]
    for variable in list(os.environ):
        name = variable.removeprefix(_PREFIX)
        if name != variable and name not in names:
            for near in difflib.get_close_matches(name.upper(), names, 1, _MISSPELLING_LIKENESS):
                warn_once(variable, "otel_cache: %s is not read. Did you mean %s?", variable, _PREFIX + near)


def _numbered(entries: Iterable[_Entry], setting: str) -> Iterator[tuple[str, _Entry]]:
    """Each entry, after the words that point to it in an error."""
    return ((f"{setting}, entry {number}", entry) for number, entry in enumerate(entries, 1))


def _provider(method: str) -> Callable[[Any, str], Any]:
    def check(value: Any, setting: str) -> Any:
        if isinstance(value, type) or not hasattr(value, method):
            raise ValueError(
                f"{setting} must be an OpenTelemetry provider, with {method}(), not a {type(value).__name__}"
            )
        return value

    return check


def _export(value: Any, setting: str) -> str | None:
    if typed_text.switch(value) is False:
        return None
    if (name := str(value).strip().lower()) not in ("otlp", "console"):
        raise ValueError(f"{setting} must be otlp, console or none")
    return name


def _switch(value: Any, setting: str) -> bool:
    if (switch := typed_text.switch(value)) is None:
        raise ValueError(f"{setting} must be true or false")
    return switch


def _count(value: Any, setting: str) -> int:
    if not re.fullmatch(r"[1-9]\d*(_\d{3})*", str(value).strip()):
        raise ValueError(f"{setting} must be a whole number from 1 up, such as 5000")
    return int(value)


def _host(text: str, where: str) -> str:
    """A host, with or without a port and wildcards, from that or from its URL."""
    try:
        url = urlsplit(text if "//" in text else f"//{text}")
    except ValueError:
        url = urlsplit("")
    host = re.sub(r"[\[\]]|\.(?=:|$)", "", url.netloc.rpartition("@")[2].lower())
    if not _HOST.fullmatch(host):
        raise ValueError(f"{where}: expected a host such as llm.example.com or localhost:8000")
    if url.query or not _PATH_OF_A_WHOLE_HOST.fullmatch(url.path):
        raise ValueError(
            f"{where}: the setting applies to a whole host, so give the host with no path or query"
        )
    return host


def _is_surely_a_host(text: str) -> bool:
    return re.search(r"[:*]|\w\.\w|^localhost$", text) is not None


def _is_provider_name(text: str) -> bool:
    return text in _SERVER_NAMES or canonical_name(text) in _CATALOG_NAMES


def _providers(value: Any, setting: str) -> tuple[tuple[str, str], ...]:
    example, found = "llm.example.com=deepseek", []
    for where, (address, name) in _numbered(typed_text.pairs(value, setting, example), setting):
        name = name.strip().lower() if isinstance(name, str) else ""
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"{where}: expected a host and then a provider's name, as in {example}")
        if not _is_provider_name(name) and (
            _is_provider_name(address.lower()) or (_is_surely_a_host(name) and not _is_surely_a_host(address))
        ):
            raise ValueError(
                f"{where}: the host comes first, as in {example}. If it does, write it with http:// before it"
            )
        found.append((_host(address, where), name))
    names = typed_text.one_value_each(found, setting)
    return tuple(sorted(names.items(), key=lambda pair: ("*" in pair[0], -len(pair[0]))))  # specific first


def _stream_usage(value: Any, setting: str) -> tuple[str, ...]:
    if (switch := typed_text.switch(value)) is not None:
        return STREAM_USAGE_HOSTS if switch else ()
    addresses = typed_text.entries(value, setting)
    # A misspelt "false" is a valid host name, and would leave on what was meant to be off.
    is_only_words = isinstance(value, str) and addresses and not any(map(_is_surely_a_host, addresses))
    if is_only_words or any(typed_text.switch(address) is not None for address in addresses):
        raise ValueError(
            f"{setting} must be true, false or a list of hosts. Write a host that has no dot as http://name"
        )
    return (*STREAM_USAGE_HOSTS, *(_host(text, where) for where, text in _numbered(addresses, setting)))


def _prices(value: Any, setting: str) -> Mapping[str, Rates]:
    if typed_text.switch(value) is False:
        return {}
    if isinstance(value, str) and "://" in value:
        raise ValueError(f"{setting} takes the path of a file, not a URL")
    return load_overrides(typed_text.from_json(value, setting), setting)


def _baggage_labels(value: Any, setting: str) -> tuple[str, ...]:
    if typed_text.switch(value) is False:
        return ()
    keys = typed_text.entries(value, setting)
    for where, key in _numbered(keys, setting):
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", key) or typed_text.switch(key) or key.lower() == "all":
            raise ValueError(f"{where}: expected the name of a baggage key, as in tenant,team")
        if is_reserved(key):
            raise ValueError(f"{where}: {key!r} cannot be a label, because the telemetry uses that name")
    return tuple(dict.fromkeys(keys))


def _hash_key(value: Any, setting: str) -> bytes:
    if isinstance(value, str):
        if typed_text.has_comment(value):
            raise ValueError(f"{setting} has a # that may start a comment. Give the key alone, without it")
        if _UNEXPANDED.fullmatch(value.strip()):
            raise ValueError(f"{setting} holds the name of a variable that was not expanded, not a key")
        value = value.strip().encode(errors="surrogateescape")
    if not isinstance(value, bytes) or len(value) < _SHORTEST_KEY:
        raise ValueError(
            f"{setting} must be a secret of at least {_SHORTEST_KEY} characters or bytes."
            " Make one with: openssl rand -hex 32"
        )
    return value


def _share(value: object, where: str) -> float:
    text = str(value).strip()
    if re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%?", text):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if share < 1:
            return share
    raise ValueError(f"{where}: the share taken off must be at least 0 and below 1. Write 0.15 or 15%")


def _discount(value: Any, setting: str) -> dict[str, float]:
    pairs = _numbered(typed_text.pairs(value, setting, "anthropic=0.15"), setting)
    shares = [(canonical_name(name.lower()), _share(share, where)) for where, (name, share) in pairs]
    return typed_text.one_value_each(shares, setting)


def _check_discounted_providers(settings: Settings, setting: str) -> None:
    """A misspelt name would leave list prices in force, unnoticed."""
    known = _CATALOG_NAMES | {canonical_name(name) for _, name in settings.providers}
    for where, name in _numbered(settings.discount, setting):
        if name not in known:
            raise ValueError(f"{where}: no provider has that name. The names are {', '.join(sorted(known))}")


def _models(value: Any, setting: str) -> dict[str, str]:
    example, found = "my-deployment=gpt-4o", []
    for where, (alias, model) in _numbered(typed_text.pairs(value, setting, example), setting):
        is_name = isinstance(model, str) and re.fullmatch(r"[\w.:/@+\[\]-]+", model.strip())
        if not is_name or "application-inference-profile/" in model:
            raise ValueError(f"{where}: expected your own name and then the model's, as in {example}")
        found.append((alias.lower(), model.strip()))
    return typed_text.one_value_each(found, setting)


_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "tracer_provider": _provider("get_tracer"),
    "meter_provider": _provider("get_meter"),
    "export": _export,
    "providers": _providers,
    "stream_usage": _stream_usage,
    "prices": _prices,
    "baggage_labels": _baggage_labels,
    "diagnose": _switch,
    "http": _switch,
    "hash_key": _hash_key,
    "discount": _discount,
    "models": _models,
    "max_series": _count,
    "histograms": _switch,
    "every_call": _switch,
}
