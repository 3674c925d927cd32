"""The fields of the table of providers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from otel_cache.catalog.cache_rules import Rules


@dataclass(frozen=True, eq=False, kw_only=True)
class Preset:
    """How `otel-cache probe` reaches a provider and asks it to cache."""

    name: str
    """The short name that `--provider` takes. The settings accept it too."""

    paths: Mapping[str, str]
    """The base path of each API that it speaks. The first API is the default."""

    origin: str | None = None
    """The default scheme and host. None when every account has its own."""

    origin_variable: str | None = None
    """The environment variable that holds an account's own origin."""

    key_variables: tuple[str, ...] = ()
    """The environment variables that may hold its key, in the order in which they are tried."""

    cloud_login: bool = False
    """Without a key, its SDK finds the cloud's credentials."""

    model: str | None = None
    """A cheap model that caches. None when the user must name one."""

    makes: str | None = None
    """A regular expression for the models that it makes, to know them behind a gateway."""

    follows_maker: bool = False
    """It serves many makers' models, and each must be asked for caching in its maker's way."""

    cache: Literal["marker", "explicit"] | None = None
    """How to ask for caching, where the default for the API and the model will not do."""

    routing_key: bool = False
    """It takes `prompt_cache_key`."""

    routing_header: str | None = None
    """A header that steers requests to the same cache."""

    limit_field: str = "max_tokens"
    """The member of a Chat request that limits the output."""

    refuses_stream_options: bool = False
    """It answers `stream_options` with an error."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Provider:
    name: str
    """The value of `gen_ai.provider.name`."""

    hosts: tuple[str, ...] = ()
    """Shell patterns for its hosts. Software that runs anywhere has none."""

    kind: Literal["seller", "router", "gateway"] = "seller"
    """A seller has its own prices and cache. The other two pass a call on, to a seller that we cannot see.

    A router's calls carry its name. A gateway's carry the name of the SDK's vendor, unless the `providers`
    setting names the gateway.
    """

    prices: str | None = None
    """Its id in genai-prices."""

    rules: Rules = ()
    """The documented rules of its cache, by model."""

    closed_models: re.Pattern[str] | None = None
    """Its models that nobody can host themselves. An unknown host that serves one is a proxy for it."""

    models_omitting_zero: re.Pattern[str] | None = None
    """Its models whose usage leaves out a cache read of 0, so that no count means a miss."""

    needs_stream_options: bool = False
    """A Chat stream has usage only with `stream_options.include_usage`, and it always accepts that."""

    streams_usage_unasked: bool = False
    """Its Chat streams always have usage, which is therefore the application's to keep."""

    probe: Preset | None = None
    """None when the probe treats it like any server."""
