"""The fields of the table of providers."""

import re
from dataclasses import dataclass
from typing import Literal

from otel_cache.catalog.cache_rules import Rules


@dataclass(frozen=True, eq=False, kw_only=True)
class Provider:
    name: str
    """The value of `gen_ai.provider.name`."""

    short_name: str | None = None
    """What people call it, which the settings and `otel-cache probe` accept too."""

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
