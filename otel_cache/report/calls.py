"""A call as a report knows it, and the row that it belongs to."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_cache.records.record import CONVERSATION_ID, CallRecord, LabelValue
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.sketch.export import Exported

LONGEST_TEXT = 200  # characters of a label or a model's name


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
    """An agent's calls to one model, with one set of labels. None stands for all that came after a limit."""

    provider: str | None
    model: str | None
    labels: tuple[tuple[str, LabelValue], ...] | None
    agent: str | None = None


def short_labels(labels: Mapping[str, LabelValue]) -> dict[str, LabelValue]:
    return {
        name[:LONGEST_TEXT]: value[:LONGEST_TEXT] if isinstance(value, str) else value
        for name, value in labels.items()
    }


def series_of(record: CallRecord, agent: str | None) -> Series:
    model = (record.request_model or record.response_model or "")[:LONGEST_TEXT] or None
    return Series(record.provider, model, tuple(sorted(short_labels(record.labels).items())), agent)


def conversation_id_of(record: CallRecord) -> str | None:
    """The application's, or else the provider's."""
    found = record.span_labels.get(CONVERSATION_ID, record.conversation_id)
    return None if found is None else str(found)[:LONGEST_TEXT]


class Split(NamedTuple):
    """Input tokens by what became of them. Each token is in one part."""

    read: int = 0
    written: int = 0  # for the first time
    new: int = 0  # and not written
    lost: int = 0  # sent before and billed again
    unmeasured: int = 0

    def plus(self, other: "Split") -> "Split":
        return Split(*map(int.__add__, self, other))


def split_of(record: CallRecord) -> Split:
    usage = record.usage
    if record.outcome not in CACHE_OUTCOMES:
        return Split(unmeasured=usage.input_tokens or 0)
    written, uncached = usage.cache_write or 0, usage.uncached or 0
    lost = min((record.miss and record.miss.lost_tokens) or 0, written + uncached)
    rewritten = min(lost, written)
    return Split(usage.cache_read or 0, written - rewritten, uncached - (lost - rewritten), lost)


class JudgedCall(NamedTuple):
    """A record, with what the analysis has found out about it."""

    record: CallRecord  # its `miss` is the verdict across processes
    series: Series
    service: Service = NO_SERVICE
    input_cost: float | None = None
    conversation: int | None = None
    excerpt: str | None = None
    is_uncompared: bool = False  # it was measured but has no sketch, so it may have lost more than it says
