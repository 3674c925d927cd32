"""What a wire format provides."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from otel_cache.records.usage import Usage
from otel_cache.wire.fields import Json
from otel_cache.wire.prompts import Prompt
from otel_cache.wire.reply import Reply


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    absorb: Callable[[Reply, Json], None]  # a whole body, or one event of a stream
    usage: Callable[[Reply, bool], Usage]  # the flag: the host is a provider that we know
    prompt: Callable[[Json], Prompt] | None = None
    omits_zero: bool = False  # a cache read of 0 is left out
    json_lines: bool = False  # the body is one JSON object a line, and `absorb` gets each of them
    # Past a stream's opening, only an event that matches one of these patterns is parsed.
    clues: tuple[bytes, ...] = (rb'usage"\s*:\s*\{', rb'_reason"\s*:\s*"[^"]', rb'"error"')
    # Where usage comes after the finish reason: a pattern for that reason, since a reader may stop there.
    finish: bytes | None = None
    running_total: bytes | None = None  # text that may be on every event or on one: the latest is parsed


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str  # a pattern for the end of the path, in which the group `model` may name the model
    format: Format
    operation: str
    vendor: str  # the provider to name at an unknown host, outside the official SDKs
    # Outside those SDKs, a body with one of these members shows that the request is a model call.
    # A route without any is followed there only at a provider's own host.
    prompt_keys: tuple[str, ...] = ()
    # It deals with work that was ordered before, so it has no span of its own and its failure is no call.
    retrieval: bool = False
    streams_by_default: bool = False  # unless the body has `stream: false`

    def for_body(self, body: Json) -> "Route":
        """InvokeModel has one path for chats and for plain prompts."""
        is_plain = self.format.name == "invoke" and ("prompt" in body or "inputText" in body)
        return replace(self, operation="text_completion") if is_plain else self
