"""A call as a report knows it, and the row that it belongs to."""

from collections.abc import Mapping
from typing import NamedTuple

import xxhash

from otel_cache.records.record import CONVERSATION_ID, CallRecord, LabelValue
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.sketch.export import Exported

LONGEST_TEXT = 200  # characters of a label or a model's name
NO_PROMPT = ""  # the sketch of a call from a log that lacks its prompt, which no setting would mend
NO_NAME = "one with no name"  # in a list of services
OTHER_AGENTS = "other agents"  # the agent of whatever was folded together


class Service(NamedTuple):
    """The `service.name` and `service.version` of a span's resource."""

    name: str | None = None
    version: str | None = None


NO_SERVICE = Service()


class IncomingCall(NamedTuple):
    """A call as it reaches the analysis."""

    record: CallRecord
    excerpt: str | None = None  # prompt text, for the terminal alone
    service: Service = NO_SERVICE
    exported: Exported | None = None  # its sketch, once that has been read
    is_counted: bool = True  # otherwise it only warms the cache for the calls that are


class Series(NamedTuple):
    """An agent's calls to one model, with one set of labels."""

    provider: str | None  # None for several models that were folded together
    model: str | None
    labels: tuple[tuple[str, LabelValue], ...] | None  # None for several sets that were folded together
    agent: str | None = None


OTHER_SERIES = Series(None, None, None, OTHER_AGENTS)


def shortened(text: str) -> str:
    """A long text ends in its hash, so that two texts stay two."""
    if len(text) <= LONGEST_TEXT:
        return text
    ending = f"...{xxhash.xxh3_64_hexdigest(text.encode(errors='backslashreplace'))}"
    return text[: LONGEST_TEXT - len(ending)] + ending


def short_labels(labels: Mapping[str, LabelValue]) -> dict[str, LabelValue]:
    return {
        shortened(name): shortened(value) if isinstance(value, str) else value
        for name, value in labels.items()
    }


def label_text(value: LabelValue) -> str:
    """The same whether a store kept the value's type or made text of it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def series_of(record: CallRecord, agent: str | None) -> Series:
    model = shortened(record.request_model or record.response_model or "") or None
    labels = tuple(sorted(short_labels(record.labels).items())) if record.labels else ()
    return Series(record.provider, model, labels, agent)


def conversation_id_of(record: CallRecord) -> str | None:
    """The application's, or else the provider's."""
    found = record.span_labels.get(CONVERSATION_ID, record.conversation_id)
    return None if found is None else shortened(str(found))


class JudgedCall(NamedTuple):
    """A record, with what the analysis has found out about it."""

    record: CallRecord  # its `miss` is the verdict across processes
    series: Series
    service: Service = NO_SERVICE
    input_cost: float | None = None
    conversation: int | None = None
    excerpt: str | None = None
    is_uncompared: bool = False  # it was measured but has no sketch, so it may have lost more than it says


class Split(NamedTuple):
    """Input tokens by what became of them. Each token is in one part."""

    read: int = 0
    new: int = 0
    lost: int = 0  # sent before and billed again
    unjudged: int = 0  # not read, and not known to be either new or lost
    unmeasured: int = 0

    def __add__(self, other: "Split") -> "Split":  # type: ignore[override]
        return Split._make(map(int.__add__, self, other))


def split_of(call: JudgedCall) -> Split:
    record, usage = call.record, call.record.usage
    lost = (record.miss and record.miss.lost_tokens) or 0
    if record.outcome not in CACHE_OUTCOMES:
        return Split(lost=lost, unmeasured=max(0, (usage.input_tokens or 0) - lost))
    read = usage.cache_read or 0
    rest = max(0, (usage.input_tokens or 0) - read - lost)
    return Split(read, 0, lost, rest) if call.is_uncompared else Split(read, rest, lost)
