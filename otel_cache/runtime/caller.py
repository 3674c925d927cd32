"""What a call inherits from the code that makes it."""

import threading
from collections.abc import Mapping
from contextvars import ContextVar

from opentelemetry import baggage, trace
from opentelemetry import context as otel_context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from otel_cache.labelling import current_labels, label_value
from otel_cache.records.record import NO_LABELS, Labels, agent_of
from otel_cache.runtime.frameworks import stable_name
from otel_cache.runtime.listener import Capture
from otel_cache.runtime.process import PROCESS, Runtime
from otel_cache.runtime.tasks import current_task
from otel_cache.telemetry.attributes import OPERATION
from otel_cache.telemetry.host import Host

_AGENT_NAMES = frozenset({"gen_ai.agent.name", "agent.name"})  # one pass is quicker than two failed look-ups


class _PoolJob(threading.local):
    captures: tuple[Capture, ...] | None = None  # those that heard whoever submitted it


class RemoteClient:
    """Whom a gateway in this process is serving. It is filled in late, so a request's tasks share one."""

    headers: Mapping[str, str] = {}  # by lower-cased name
    is_identified = False
    labels: Labels = NO_LABELS
    span_labels: Labels = NO_LABELS
    agent: str | None = None


remote_client: ContextVar[RemoteClient | None] = ContextVar("otel_cache.remote_client", default=None)
own_captures: ContextVar[tuple[Capture, ...]] = ContextVar("otel_cache.captures", default=())
pool_job = _PoolJob()


def current_captures() -> tuple[Capture, ...]:
    """Those that hear a call which starts here."""
    opened = PROCESS.captures
    if not opened:
        return ()
    if own := tuple(capture for capture in own_captures.get() if capture in opened):
        return own
    if pool_job.captures is not None:
        return tuple(capture for capture in pool_job.captures if capture in opened)
    # A plain thread inherits no context, so it may belong to any capture. A task does inherit one.
    thread = threading.get_ident() if current_task() else None
    return tuple(capture for capture in opened if capture.thread != thread)


class Caller:
    """Read when an SDK call starts, and shared by all the requests that it makes."""

    host: Host | None = None  # another tracer's span for that SDK call

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.context = otel_context.get_current()
        self.labels, self.span_labels = current_labels()
        if keys := runtime.settings.baggage_labels:
            entries = baggage.get_all(self.context)
            self.labels = {
                **{key: label_value(entries[key]) for key in keys if key in entries},
                **self.labels,
            }
        captures = current_captures()
        self.is_captured = bool(captures)
        self.listeners = PROCESS.observers
        if captures:
            self.listeners = (*[capture.listener for capture in captures], *self.listeners)
        if (client := remote_client.get()) is None:
            self.code, self.framework, named = runtime.locator.locate()
        else:  # its line and its framework are in another process
            self.code, self.framework, named = None, None, client.agent
            self.labels = {**client.labels, **self.labels}
            self.span_labels = {**client.span_labels, **self.span_labels}
        if named is None and self.context:
            named = _agent_of_span(trace.get_current_span(self.context), runtime)
        both = {**self.labels, **self.span_labels} if self.span_labels else self.labels
        self.agent = agent_of(both, named, self.code)


def _agent_of_span(span: trace.Span, runtime: Runtime) -> str | None:
    if span is trace.INVALID_SPAN or runtime.has_seen_sampling:
        return None
    if not span.is_recording():  # one that is left out has no attributes, so an agent would go by two names
        identity = span.get_span_context()
        runtime.has_seen_sampling |= identity.is_valid and not identity.trace_flags.sampled
    attributes = getattr(span, "attributes", None) or {}
    # A tool's own call is not its agent's.
    if _AGENT_NAMES.isdisjoint(attributes) or attributes.get(OPERATION) == "execute_tool":
        return None
    return stable_name(attributes.get("gen_ai.agent.name") or attributes.get("agent.name"))


def current_caller() -> Caller | None:
    runtime = PROCESS.runtime
    return Caller(runtime) if runtime is not None and is_instrumentation_enabled() else None
