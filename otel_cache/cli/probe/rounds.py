"""Sends the requests to one endpoint, and keeps the record of each."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from otel_cache.capturing import capture
from otel_cache.cli.errors import Failure
from otel_cache.cli.probe import prompt
from otel_cache.cli.probe.failures import explain, wrong_api
from otel_cache.cli.probe.redaction import Redactor
from otel_cache.cli.probe.senders import SENDERS
from otel_cache.cli.probe.senders.base import STORED_SECONDS, Sender
from otel_cache.cli.probe.target import Target
from otel_cache.records.record import CallRecord

Kind = Literal["first", "store", "repeat", "stream"]
# A kind that has not read gets a second try: DeepSeek stores a prefix only once two requests have parted
# there, and other caches need a moment.
_PLAN: tuple[Kind, ...] = ("repeat", "stream", "repeat", "stream")
FEWEST_REQUESTS, MOST_REQUESTS = 3, 1 + len(_PLAN)

Progress = Callable[[str], contextlib.AbstractContextManager[object]]


@dataclass(frozen=True)
class Round:
    kind: Kind
    record: CallRecord


@dataclass
class Trial:
    """All that one endpoint did."""

    target: Target
    prefix_tokens: int
    rounds: list[Round] = field(default_factory=list)
    error: str | None = None
    notes: list[str] = field(default_factory=list)

    def has_read(self, round_: Round) -> bool:
        """Whether it read our prefix. What the first request read was a template, or a gateway's prompt."""
        first = self.rounds[0]
        before = first.record.usage.cache_read or 0 if first.kind == "first" else 0
        return (round_.record.usage.cache_read or 0) - before >= self.prefix_tokens / 4

    def reads(self, kind: Kind) -> bool:
        return any(self.has_read(round_) for round_ in self.rounds if round_.kind == kind)


def try_out(trial: Trial, wait: float, redactor: Redactor, progress: Progress) -> None:
    """Fills in the trial. A failure ends it early, with `error` set."""
    target = trial.target
    try:
        sender = SENDERS[target.api](target, prompt.fresh_prefix(trial.prefix_tokens))
        with _cleaning_up(sender, trial):
            for kind in ("store" if target.cache == "explicit" else "first", *_PLAN):
                if trial.reads(kind):
                    continue
                number = len(trial.rounds) + 1
                with progress(f"{redactor.name(target.host)}: request {number} ({kind})"):
                    if trial.rounds and not trial.has_read(trial.rounds[-1]):
                        time.sleep(wait)
                    trial.rounds.append(Round(kind, _send(sender, kind, number)))
    except Failure as failure:
        trial.error = redactor.message(str(failure))
    except Exception as error:  # each SDK has its own, and lets others through
        trial.error = explain(error, target, redactor)
        if target.cache == "explicit" and not trial.rounds and " (HTTP " in trial.error:
            trial.error += ". If it has no explicit caches, try --cache automatic"


def _send(sender: Sender, kind: Kind, number: int) -> CallRecord:
    with capture() as calls:
        if kind == "store":
            sender.store()
        else:
            sender.ask(prompt.ending(number), stream=kind == "stream")
    if not calls:
        raise Failure("the call was not recorded: this version of the SDK is not supported")
    record, target = calls[-1], sender.target
    if record.error_type:
        raise Failure(f"{target.host} answered with the error {record.error_type}")
    if kind == "store" and not sender.stored:
        raise Failure(f"{target.host} made no explicit cache. Try --cache automatic")
    is_empty = record.outcome == "no_usage" and not (record.response_id or record.finish_reasons)
    if kind == "first" and is_empty:
        raise Failure(wrong_api(target, target.host))
    return record


@contextlib.contextmanager
def _cleaning_up(sender: Sender, trial: Trial) -> Iterator[None]:
    try:
        yield
    finally:
        if sender.stored:
            try:
                sender.remove()
            except Exception:
                minutes = STORED_SECONDS // 60
                trial.notes.append(
                    f"The explicit cache could not be removed. It expires in {minutes} minutes."
                )
        sender.close()
