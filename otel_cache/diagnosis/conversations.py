"""Tells a later turn of a conversation from another call that happens to hold the same messages."""

from otel_cache.diagnosis.overlap import SMALLEST_CONSTANT, MessageOverlap, Overlap
from otel_cache.diagnosis.rewrites import PARAGRAPH, PHRASE, SENTENCE
from otel_cache.sketch.sketch import Sketch

_MESSAGES_OF_A_CONVERSATION = 3  # a question, its answer and a reply
_MOST_TOOLS_OF_A_SIDE_CALL = 1  # the one that gives its answer a form
_LONGEST_SHARED_PREAMBLE = 1024  # characters that a side call's prompt may have from the main one


def is_same_conversation(
    old: Sketch, new: Sketch, tools: Overlap, system: Overlap, messages: MessageOverlap
) -> bool:
    """The less the two prompts have in common, the more of the messages it takes."""
    size, goes_on = messages.overlap.size, messages.new_end < new.length
    repeats_all_messages = messages.overlap.old_start == old.length > old.head
    if not (messages.is_rewrite or repeats_all_messages):
        return False
    if system.is_alike and messages.is_rewrite and tools.is_alike:
        return True
    if system.is_alike and not messages.is_rewrite:
        if old.account != new.account:  # two customers may open with the same words
            return size >= PHRASE and (goes_on or old.last_answer > 0)
        return size >= (PHRASE if goes_on or new.system_size else PARAGRAPH)
    keeps_prompt = 2 * system.size >= max(SMALLEST_CONSTANT, new.system_size)
    if (old.model != new.model and not keeps_prompt) or _is_side_call(old, new, system):
        return False
    if not goes_on and _is_side_call(new, old, system):  # a guard's call comes first
        return False
    # Two features can be asked the same question.
    if old.messages_between(old.head, old.length) >= _MESSAGES_OF_A_CONVERSATION and size >= SENTENCE:
        return goes_on or tools.is_alike
    return goes_on and tools.is_alike and size >= (PHRASE if new.tool_count else PARAGRAPH)


def _is_side_call(main: Sketch, aside: Sketch, system: Overlap) -> bool:
    """A call for a title or a verdict repeats a conversation under a short prompt of its own."""
    has_own_tools = aside.tool_count > _MOST_TOOLS_OF_A_SIDE_CALL and aside.tool_names != main.tool_names
    if has_own_tools and aside.ends[aside.head] >= SMALLEST_CONSTANT:
        return False  # another agent has taken over
    own_size = aside.system_size
    is_short = 2 * own_size < main.system_size or 2 * aside.ends[aside.head] < main.ends[main.head]
    is_own = 2 * system.size < own_size and system.size < _LONGEST_SHARED_PREAMBLE
    return is_short and (is_own or own_size < SMALLEST_CONSTANT)
