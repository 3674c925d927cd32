"""What every wire format reads a response into."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from otel_cache.wire.fields import Json, count, items, mapping, merge, name

MODALITIES = ("text", "image", "audio", "video")
OTHER_ERROR = "_OTHER"
_ERROR_CODE = re.compile(r"[a-z]+(_[a-z]+){0,5}|\d{3}")
_MOST_CHOICES = 128


class BatchJob(NamedTuple):
    id: str
    output_file: str | None


class StoredCache(NamedTuple):
    """An explicit cache. Its times are in seconds since the epoch."""

    id: str
    created: float | None
    expires: float


class Reply:
    """What is kept of a response while its events arrive: never any content."""

    id: str | None = None
    model: str | None = None
    service_tier: str | None = None
    error_type: str | None = None
    provider_reason: str | None = None
    software: str | None = None  # of a server that people host themselves, where its answer shows it
    upstream: str | None = None  # the seller that a router chose
    usage_path = "usage"
    multi_turn = False
    background = False
    running = False  # a background response that has not finished
    conversation_id: str | None = None
    cleared_tokens = 0  # input that the server says it edited out of the history
    is_replay = False  # a gateway answered from its response cache
    charge: float | None = None  # USD, from a header
    is_unreadable = False  # too large to look at, or not of this format: the reading stops
    has_finished = False  # a finish reason has come, if only in an event that is not yet whole
    is_exhausted = False  # the stream came to its end
    finished_at: float | None = None  # seconds since the epoch
    web_searches: int | None = None
    file_searches: int | None = None
    other_fees: tuple[str, ...] = ()
    cache: StoredCache | None = None
    refusal: str | None = None  # its category
    declined: tuple[str, ...] = ()  # the category of each refusal that a fallback followed

    # From the request.
    asked_tier: str | None = None
    asked_us_only: bool = False
    completion_window: str | None = None
    asked_lifetime: str | None = None  # of cache writes
    has_mixed_lifetimes = False

    # Of batches.
    jobs: tuple[BatchJob, ...] = ()
    results_source: str | None = None  # the file or job that holds the results, if not the one asked for
    results_seen = 0
    result_key: Hashable = None  # tells one result from the others of its batch

    def __init__(self) -> None:
        self.usage: dict[str, Any] = {}
        # Counts from outside the usage object: llama.cpp's timings, Bedrock's own metrics.
        self.side_counts: dict[str, Any] = {}
        self.finish_reasons: dict[int, str] = {}
        # Of a batch: results that have been read and not yet settled, each with the format that read it.
        self.results: list[tuple[Any, Reply]] = []

    def take(self, body: Json) -> None:
        """The members that most formats name alike."""
        self.id = name(body.get("id")) or self.id
        self.model = name(body.get("model")) or self.model
        if "provider" in body:  # OpenRouter
            self.upstream = name(body["provider"])
        if "service_tier" in body:
            self.take_tier(body["service_tier"])
        if usage := mapping(body.get("usage")):
            merge(self.usage, usage)
            if "service_tier" in usage:  # Anthropic and Mistral
                self.take_tier(usage["service_tier"])
            self.usage_path = "usage"
        if error := body.get("error"):
            self.fail(error)

    def take_tier(self, tier: object, latency: object = None) -> None:
        """Bedrock's latency-optimized inference has prices of its own, so it is a tier too."""
        self.service_tier = "optimized" if latency == "optimized" else name(tier) or self.service_tier

    def take_conversation(self, conversation: object) -> None:
        """An id, or an object that has one."""
        self.conversation_id = name(mapping(conversation).get("id") or conversation) or self.conversation_id

    def take_edits(self, context_management: object) -> None:
        """Claude's report of what it cleared from the history, which other APIs pass on."""
        if context_management and (edits := items(mapping(context_management).get("applied_edits"))):
            self.cleared_tokens = sum(count(mapping(edit).get("cleared_input_tokens")) or 0 for edit in edits)

    def add_fee(self, tool: str) -> None:
        if tool not in self.other_fees:
            self.other_fees += (tool,)

    def finish(self, reason: object, choice: object = 0) -> None:
        if (text := name(reason)) and len(self.finish_reasons) < _MOST_CHOICES:
            self.finish_reasons[choice if isinstance(choice, int) else 0] = text
            self.has_finished = True

    def fail(self, error: object) -> None:
        """Keeps only what is shaped like an error code, since free text can echo the prompt."""
        codes = (str(mapping(error).get(key) or "") for key in ("code", "type"))
        self.error_type = next((c for c in codes if len(c) <= 48 and _ERROR_CODE.fullmatch(c)), OTHER_ERROR)
