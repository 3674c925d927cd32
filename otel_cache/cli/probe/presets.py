"""The probe's APIs, and its look-ups in the table of providers."""

import re
from collections.abc import Mapping

from otel_cache.catalog import providers
from otel_cache.catalog.cache_rules import CacheRules, rules_for
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.cli.probe.preset_table import ANY_SERVER, PRESETS, Preset

# By API: the module that speaks it, and the extra that installs that.
SDKS = {
    "chat": ("openai", "openai"),
    "responses": ("openai", "openai"),
    "messages": ("anthropic", "anthropic"),
    "gemini": ("google.genai", "google-genai"),
    "converse": ("boto3", "boto3"),
}
# Ask for nothing; mark the end of the prefix; or store the prefix first and refer to it.
CACHE_MODES = ("automatic", "marker", "explicit")
MODES_BY_API = {
    "chat": ("automatic", "marker"),
    "responses": CACHE_MODES,
    "messages": ("marker", "automatic"),
    "gemini": ("automatic", "explicit"),
    "converse": ("marker", "automatic"),
}  # the first is the default
CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_MARKER_BY_KEY = {
    "cache_control": CACHE_CONTROL,
    "prompt_cache_breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit"}},
}
_BY_NAME = {preset.name: preset for preset in PRESETS}


def named(name: str) -> Preset | None:
    row = providers.named(name.lower())
    return _BY_NAME.get(row.short_name or row.name) if row else None


def at_host(host: str) -> Preset | None:
    row = providers.at_host(host)
    return named(row.name) if row else None


def maker_of(model: str) -> Preset:
    makers = (preset for preset in PRESETS if preset.makes and re.search(preset.makes, model.lower()))
    return next(makers, ANY_SERVER)


def marker_for(preset: Preset, api: str, model: str) -> Mapping[str, object] | None:
    """For a model that stores a prefix only up to a marker: that marker, on a text part."""
    keys = (
        DIALECTS[rules.dialect].marker for rules in _rules(preset, api, model) if rules.storage == "markers"
    )
    return next((_MARKER_BY_KEY[key] for key in keys if key in _MARKER_BY_KEY), None)


def minimum_tokens(preset: Preset, api: str, model: str) -> int:
    return max(rules.minimum for rules in _rules(preset, api, model))


def _rules(preset: Preset, api: str, model: str) -> list[CacheRules]:
    """The provider's rules, and then those of the model's maker, since `--base-url` may be a gateway."""
    row = providers.named(preset.name)
    return [rules_for(row.rules if row else (), model, is_known_host=own, api=api) for own in (True, False)]
