"""What decides a call's rates, and the names under which they may be listed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from otel_cache.billing.table import PriceTable
from otel_cache.catalog.providers import PROVIDERS, Endpoint, canonical_name

_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")
_AZURE_FINE_TUNE = re.compile(r"^(.+)\.ft-.*")
_FINE_TUNE_OWNER = re.compile(r"^(ft:[^:]+):.*")
# These ARNs end in an id of the account's own, which says nothing of the model or of its region.
_OPAQUE_ARN = re.compile(r"^arn:.*:(application-inference-profile|provisioned-model|prompt)/")
# Holds the maker's name for the model, as in `us.anthropic.claude-sonnet-4-5-20250929-v1:0`.
_BEDROCK_ID = re.compile(r"^(?:[a-z-]+\.)?[a-z]+\.([a-z].*?)(-v\d+|-\d+(?=:))?(:\d+)?$")
# A gateway's route to a cloud, which then sells the model instead of its maker.
_CLOUD_ROUTE = re.compile(r"(vertex|azure)(_ai)?/")
# Bedrock comes first, because its ids contain the names that the other makers use.
_MAKERS = [
    (re.compile(row.closed_models), row)
    for row in sorted(PROVIDERS, key=lambda row: row.prices != "aws")
    if row.closed_models
]
_MAKER_NAMES = {row.name for _, row in _MAKERS}


class Purchase(NamedTuple):
    endpoint: Endpoint
    host: str | None
    path: str
    request_model: str | None
    response_model: str | None
    minute: int  # since the epoch. Prices change by date and by time of day, but never within a minute.
    model_behind: str | None = None  # what `models=` says that the name stands for
    service_tier: str | None = None
    is_us_only: bool = False

    @property
    def models(self) -> tuple[str | None, str | None]:
        """The model asked for and the one that answered, in lower case and with an alias resolved."""
        asked, answered = self.request_model, self.response_model
        if self.model_behind:
            asked, answered = self.model_behind, None if answered == asked else answered
        return asked and asked.lower(), answered and answered.lower()


class Candidate(NamedTuple):
    provider_id: str  # in genai-prices
    model: str
    sellers: tuple[str, ...]  # the providers whose discount may apply, the nearest first
    missing: tuple[str, ...] = ()


def override_names(purchase: Purchase, table: PriceTable) -> Iterator[str]:
    """The names to look for in `prices=`, the best first."""
    (asked, answered), provider_id = purchase.models, purchase.endpoint.provider.prices
    if answered:
        yield from (answered, _DATE.sub("", answered))
    if not (provider_id and asked and answered and table.are_different(provider_id, asked, answered)):
        yield from filter(None, ((purchase.request_model or "").lower(), asked))
    if base := _fine_tune_base(answered or asked or ""):
        yield from (base, _DATE.sub("", base))
    else:
        bare = _BEDROCK_ID.sub(r"\1", (answered or asked or "").rpartition("/")[2])
        yield from (bare, _DATE.sub("", bare))


def hidden_fees(purchase: Purchase) -> Iterator[str]:
    """What the name in the request shows to be billed, beside or instead of the model's tokens."""
    asked = (purchase.request_model or "").lower()
    if "prompt-router/" in asked or "model-router" in (asked, purchase.model_behind):  # Bedrock's; Azure's
        yield "prompt_router"
    if ":provisioned-model/" in asked:
        yield "service_tier"


def candidates(purchase: Purchase, table: PriceTable) -> Iterator[Candidate]:
    """The entries to look for in the table, the best first."""
    (asked, answered), endpoint = purchase.models, purchase.endpoint
    provider_id, sellers = endpoint.provider.prices, (canonical_name(endpoint.provider.name),)
    if provider_id == "aws" and endpoint.known:
        yield from _on_bedrock(purchase, sellers)
        return
    names = [name for name in (answered, asked) if name]
    if provider_id == "aws":
        names.reverse()  # a proxy for Bedrock is still asked for Bedrock's id
    elif (provider_id == "azure" or not endpoint.known) and not purchase.model_behind:
        names = names[:1]  # a deployment or an alias can be called anything
    if asked and purchase.model_behind:
        names.append(re.sub(r"^(?!ft:)[\w-]+[/:]", "", asked))  # as frameworks write it: `azure/gpt-5`
    if endpoint.may_be_proxy:
        provider_id = table.provider_at(f"https://{purchase.host}{purchase.path}")
        if provider_id is None:
            for name in names:
                yield from _behind_a_proxy(name, sellers, purchase.path)
            return
        sellers = (provider_id,)
    if provider_id:
        for name in names:
            yield from _spellings(provider_id, name, sellers, purchase.path)


def _on_bedrock(purchase: Purchase, sellers: tuple[str, ...]) -> Iterator[Candidate]:
    """Only the id in the request tells a global profile from a regional one, which can be dearer."""
    is_opaque = _OPAQUE_ARN.match(purchase.request_model or "")
    for name in filter(None, purchase.models):
        # A maker's own name for the model, in the response or in `models=`, tells of no profile.
        if is_opaque and name.startswith(("claude", "gpt")):
            for maker in ("anthropic", "openai"):
                yield Candidate("aws", f"global.{maker}.{name}", sellers, ("region",))
        if "prompt-router/" not in name:
            yield Candidate("aws", name, sellers)


def _behind_a_proxy(name: str, sellers: tuple[str, ...], path: str) -> Iterator[Candidate]:
    """A closed model at an unknown host is being proxied. An open one may be self-hosted."""
    model = name.rpartition("/")[2]  # gateways put their route first, as in `anthropic/claude-opus-5`
    gateway = tuple(set(sellers) - _MAKER_NAMES)  # a maker's name here is only that of the SDK
    cloud = _CLOUD_ROUTE.match(name)
    for closed_models, maker in _MAKERS:
        if maker.prices and closed_models.search(model):
            seller = canonical_name(cloud[1]) if cloud else maker.name
            yield from _spellings(maker.prices, model, (*gateway, seller), path)


def _spellings(provider_id: str, name: str, sellers: tuple[str, ...], path: str) -> Iterator[Candidate]:
    if provider_id == "openai" and path.endswith("/decisions"):
        provider_id = "openai-decisions"  # the same models, with free output
    yield Candidate(provider_id, name, sellers)
    if base := _fine_tune_base(name):
        yield Candidate(provider_id, base, sellers)


def _fine_tune_base(name: str) -> str | None:
    """`ft:` and the base model, from OpenAI's and Mistral's spelling or from Azure's."""
    if found := _FINE_TUNE_OWNER.match(name):
        return found[1]
    found = _AZURE_FINE_TUNE.match(name)
    return f"ft:{found[1]}" if found else None
