"""Turns the options into the endpoints to probe, and decides which key may go to which."""

import argparse
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, urlsplit

from otel_cache.cli.errors import Failure
from otel_cache.cli.probe import presets
from otel_cache.cli.probe.preset_table import ANY_SERVER, PRESETS, Preset
from otel_cache.cli.probe.presets import MODES_BY_API

# People paste a whole request's URL, but an SDK adds this part itself.
_ADDED_BY_SDK = {
    "chat": r"/chat/completions$",
    "responses": r"/responses$",
    "messages": r"/v1(/messages)?$",
    "gemini": r"/models(/.*)?$",
    "converse": r"/model/.*$",
}
_SAFE_MINIMUM = 2048  # tokens; sources disagree on several minimums below this
_MARGIN = 1.25


@dataclass(frozen=True)
class Target:
    preset: Preset
    habits: Preset  # whose way of asking for caching applies: behind a gateway, the model's maker
    url: SplitResult = field(repr=False)
    api: str
    model: str
    cache: str
    key_variable: str | None
    key: str | None = field(repr=False)
    key_option: str
    timeout: float

    @property
    def base_url(self) -> str:
        return self.url._replace(query="", fragment="").geturl()

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.url.query))

    @property
    def host(self) -> str:
        return self.url.netloc.rpartition("@")[2]

    @property
    def uses_cloud_login(self) -> bool:
        return self.key is None and self.preset.cloud_login and self.api in self.preset.paths


def aws_region() -> str:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


def prefix_tokens(targets: list[Target]) -> int:
    minimums = (presets.minimum_tokens(target.preset, target.api, target.model) for target in targets)
    return round(max(_SAFE_MINIMUM, *minimums) * _MARGIN)


def resolve(options: argparse.Namespace) -> list[Target]:
    """The endpoint, and then its upstream if there is one."""
    target = _endpoint(options)
    if not options.against:
        return [target]
    upstream = _upstream(options, target)
    is_shared = (target.key and target.key == upstream.key) or (
        target.uses_cloud_login and upstream.uses_cloud_login
    )
    if is_shared and target.host != upstream.host and not (options.key_env and options.against_key_env):
        raise Failure(
            "both endpoints would get the same key. Name the variable of each with --key-env and"
            " --against-key-env"
        )
    return [target, upstream]


def _endpoint(options: argparse.Namespace) -> Target:
    preset = presets.named(options.provider) if options.provider else None
    if options.provider and preset is None:
        raise Failure(f"--provider must be one of {', '.join(row.name for row in PRESETS)}")
    url = _parse_url(options.base_url or _own_origin(preset or ANY_SERVER), "--base-url")
    preset = preset or presets.at_host(url.hostname or "") or ANY_SERVER
    api = options.api or next(iter(preset.paths))
    if api not in preset.paths and not options.base_url:
        raise Failure(
            f"for {preset.name}, --api must be {' or '.join(preset.paths)}, unless --base-url is given"
        )
    model = options.model or preset.model
    if not model:
        raise Failure("name the model, or the deployment, with --model")
    habits = presets.maker_of(model) if preset.follows_maker else preset
    cache = _cache_mode(options.cache, preset, api, model)
    variable, key = _key(preset, options.key_env, "--key-env")
    url = _complete(url, preset, api)
    return Target(preset, habits, url, api, model, cache, variable, key, "--key-env", options.timeout)


def _upstream(options: argparse.Namespace, gateway: Target) -> Target:
    url = _parse_url(options.against, "--against")
    preset = presets.at_host(url.hostname or "") or ANY_SERVER
    api = options.against_api or (gateway.api if gateway.api in preset.paths else next(iter(preset.paths)))
    model = options.against_model or gateway.model
    habits = gateway.habits if preset.follows_maker else preset
    cache = gateway.cache if api == gateway.api else _cache_mode(None, preset, api, model)
    variable, key = _key(preset, options.against_key_env, "--against-key-env")
    url = _complete(url, preset, api)
    return Target(preset, habits, url, api, model, cache, variable, key, "--against-key-env", options.timeout)


def _own_origin(preset: Preset) -> str:
    if preset.origin:
        return preset.origin.format(region=aws_region())
    if origin := os.environ.get(preset.origin_variable or ""):
        return origin
    variable = f" or {preset.origin_variable}" if preset.origin_variable else ""
    raise Failure(f"{preset.name} needs your account's URL, in --base-url{variable}")


def _parse_url(text: str, option: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise Failure(f"{option} must be a URL such as https://llm.example.com/v1")  # the text may hold a key


def _complete(url: SplitResult, preset: Preset, api: str) -> SplitResult:
    if url.query and api in ("gemini", "converse"):
        raise Failure(f"the {api} API takes a URL without a query. Put a key in a variable, for --key-env")
    path = url.path.rstrip("/")
    usual_path = preset.paths.get(api, ANY_SERVER.paths[api])
    return url._replace(path=re.sub(_ADDED_BY_SDK[api], "", path) if path else usual_path)


def _cache_mode(chosen: str | None, preset: Preset, api: str, model: str) -> str:
    modes = MODES_BY_API[api]
    if chosen and chosen not in modes:
        raise Failure(f"with the {api} API, --cache must be {' or '.join(modes)}")
    wishes = (chosen, preset.cache, "marker" if presets.marker_for(preset, api, model) else None)
    return next((mode for mode in wishes if mode and mode in modes), modes[0])


def _key(preset: Preset, chosen: str | None, option: str) -> tuple[str | None, str | None]:
    """A host that we do not know gets no key unless it is told which."""
    variables = (chosen,) if chosen else preset.key_variables
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise Failure(f"{variable} holds characters that no key has")
            return variable, key
    if chosen:  # not repeated, since it may be the key itself
        raise Failure(f"no key: {option} takes the name of a variable, and that one is not set")
    if variables and not preset.cloud_login:
        raise Failure(
            f"no key for {preset.name}: set {' or '.join(variables)}, or name a variable with {option}"
        )
    return None, None
