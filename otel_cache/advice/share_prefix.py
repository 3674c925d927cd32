"""`share_prefix`: a summary or a fork goes on from the warm conversation, in place of pasting it anew."""

from otel_cache.advice.fixes import Setting
from otel_cache.advice.results import Edit, Subject
from otel_cache.advice.step import UNDOCUMENTED_LIFETIME, Step
from otel_cache.cache.stored import readable_part
from otel_cache.diagnosis.changes import Change


def source_of(step: Step) -> Subject | None:
    """The agent whose conversation it repeats."""
    change = _side_call(step)
    return step.subject._replace(agent=str(change.earlier.caller_name)) if change else None


def _side_call(step: Step) -> Change | None:
    change = step.change and (step.change.side_call or step.change)
    return change if change and change.relation == "side_call" else None


def cost_as_continuation(step: Step) -> float | None:
    """Of its input. None unless it repeats a conversation whose last request it could have read."""
    change, sketch = _side_call(step), step.lookup.sketch
    if change is None:
        return None
    earlier, old = change.earlier, change.earlier.sketch
    is_warm = step.lookup.started - earlier.started <= (earlier.lifetime or UNDOCUMENTED_LIFETIME)
    stored = earlier.stored_tokens or (earlier.tokens if earlier.stored_up_to == old.length else None)
    if not (
        is_warm and stored and earlier.tokens and (old.account, old.model) == (sketch.account, sketch.model)
    ):
        return None
    own = step.total - sketch.tokens_in(change.size, sketch.length, step.total).likely
    read = readable_part(old, stored, round(earlier.tokens + own))
    if read < old.rules.minimum:
        return None
    return read * step.prices.read + (earlier.tokens - read + own) * max(step.prices.input, step.prices.write)


def share_prefix(setting: Setting) -> Edit:
    how = (
        "Send this call as the conversation's next turn: its last request again, with the same tools, system"
        " prompt, options and messages, and this call's instruction as one more user message."
    )
    return Edit("share_prefix", setting.worded("share_prefix", how))
