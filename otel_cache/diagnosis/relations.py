"""The rules by which a request is a later turn or another version of an earlier one."""

from typing import Literal, NamedTuple

from otel_cache.cache.model import Growth, PastRequest
from otel_cache.catalog.cache_rules import ROUTING_PARAMS, SALT
from otel_cache.diagnosis.families import MOST, SMALLEST_CONSTANT, are_alike
from otel_cache.diagnosis.habits import NEIGHBOURS, Caller
from otel_cache.diagnosis.overlap import Overlap, constant_size
from otel_cache.sketch.sketch import Sketch
from otel_cache.sketch.texts import NEARLY_ALL, PIECE

Relation = Literal[
    "turn",  # it goes on with the earlier request's conversation
    "handoff",  # and so does another agent
    "side_call",  # another agent is shown that conversation, for a title, a verdict or a summary
    "version",  # the same agent fills the same template for another conversation
]

_GREETING = 16  # characters; conversations that share no more are not one
_FEWEST_NEIGHBOURS = 2  # two calls share text by chance, so a template shows from its third


class Comparison(NamedTuple):
    earlier: PastRequest
    tools: Overlap
    system: Overlap
    messages: Overlap


def relation_of(request: PastRequest, caller: Caller, comparison: Comparison) -> Relation | None:
    earlier, tools, system, messages = comparison
    old, new, is_same_agent = earlier.sketch, request.sketch, earlier.family == request.family
    if _continues(request, comparison):
        if is_same_agent or (system.is_alike and (old.system_size or (tools.is_alike and old.head))):
            return "turn"
        if not _takes_over(new, caller, comparison):
            return "side_call"
        is_another = (
            earlier.caller_name != caller.name or old.tool_names != new.tool_names or caller.stays_in_use
        )
        return "handoff" if is_another else "turn"
    if is_same_agent:
        return "version" if (old.account, old.model) == (new.account, new.model) else None
    is_pasted = old.last_answer and messages.size >= max(SMALLEST_CONSTANT, new.messages_sample.size / 2)
    return "side_call" if is_pasted and new.tool_count <= 1 else None


def _continues(request: PastRequest, comparison: Comparison) -> bool:
    earlier, messages = comparison.earlier, comparison.messages
    old, new, ids = earlier.sketch, request.sketch, (earlier.conversation_id, request.conversation_id)
    if (ids[0] != ids[1]) if all(ids) else messages.size < _GREETING:
        return False
    if messages.old_start == old.length > old.head:  # it has all of the earlier messages
        return new.last_answer >= messages.start or old.last_answer > 0
    # The earlier request's last input comes back with an answer to it.
    last_inputs = old.contents[old.last_input :]
    if any(n < new.last_answer and new.contents[n] in last_inputs for n in messages.same):
        return True
    # Or it has more turns, and the rest of the earlier ones came back, edited at most.
    is_only_last_edited = messages.old_start >= max(old.last_answer, old.head + 1)
    if new.last_answer >= messages.start and new.owners[-1] > old.owners[-1]:
        # Worked examples recur by chance, but they recur whole.
        is_edited = 2 * (messages.ahead + new.size_of(messages.same)) < messages.size
        least = MOST if is_edited else NEARLY_ALL
        return is_only_last_edited or messages.size >= least * old.messages_sample.size
    return False


def _takes_over(new: Sketch, caller: Caller, comparison: Comparison) -> bool:
    """A side call has no tools but the one that gives its answer a form, and nobody goes on from it."""
    earlier, tools, system, messages = comparison
    has_tools = new.tool_count > 1 or (
        new.tool_count and (tools.is_alike or caller.habit.holds_conversations)
    )
    keeps_changing = earlier.was_taken_over and new.last_answer >= messages.start
    return bool(has_tools or keeps_changing or 2 * system.size > new.system_size)


def growth_of(request: PastRequest, comparison: Comparison) -> Growth | None:
    """A transcript in one text has no turns to go by. It carries on if it has what the last call added."""
    earlier, _, system, text = comparison
    old, new, before = earlier.sketch.messages_sample, request.sketch.messages_sample, earlier.growth
    if text.difference is None and not request.sketch.last_answer:  # it may be in the system prompt
        text, old, new = system, earlier.sketch.system_sample, request.sketch.system_sample
    if text.difference is None or text.size < max(SMALLEST_CONSTANT, MOST * old.size):
        return None
    is_only_longer = text.ahead >= old.size - PIECE and new.size > old.size
    if before is None:
        carries_on = is_only_longer
    elif added := [sentence for sentence in before.sentences if sentence in old.sentences]:
        kept = sum(sentence in new.sentences for sentence in added)
        carries_on = is_only_longer or kept >= MOST * len(added)
    else:  # too little to be in the sample
        carries_on = before.carries_on or text.ahead > before.parted_at + PIECE
    # Retrieved passages do that by chance, but not twice in a row, and not in the same place.
    is_turn = is_only_longer or (
        carries_on and bool((before and before.carries_on) or text.ahead >= MOST * old.size)
    )
    known = set(old.sentences)
    last_known = max([n for n, sentence in enumerate(new.sentences) if sentence in known], default=0)
    added = [each for each in new.sentences[:last_known] if each not in known]
    return Growth(added, text.ahead, carries_on, is_turn)


def constant_part(request: PastRequest, caller: Caller, comparison: Comparison) -> tuple[int, int] | None:
    """Of a version: how much of its system prompt and of its messages the agent sends every time.

    None where the two requests may share text by chance.
    """
    earlier, tools, system, messages = comparison
    old, new, neighbours = earlier.sketch, request.sketch, caller.neighbours
    if old.params != new.params and not _is_passing_option(old, new, caller):
        return None
    is_alike = are_alike(tools.size + system.size, max(old.ends[old.head], new.ends[new.head]))
    is_edited = (old.params != new.params or tools.difference or system.difference) and (
        is_alike or (tools.is_alike and system.is_alike)
    )
    is_repeated = messages.is_alike and (earlier.growth or (messages.difference and messages.difference.hint))
    has_neighbours = len(neighbours) >= _FEWEST_NEIGHBOURS
    in_system, in_messages = system.size, messages.size
    if not system.is_alike:
        in_system = constant_size(new, system, neighbours) if has_neighbours else 0
    if not is_repeated and messages.difference:
        in_messages = constant_size(new, messages, neighbours) if has_neighbours else 0
        in_messages = max(in_messages, new.size_between(new.head, messages.start))
    # The fewer calls have shown it, the longer a text has to be.
    constant = in_messages + (in_system if system.difference or tools.difference else 0)
    is_template = has_neighbours and constant * len(neighbours) >= SMALLEST_CONSTANT * NEIGHBOURS
    return (in_system, in_messages) if is_edited or is_repeated or is_template else None


def _is_passing_option(old: Sketch, new: Sketch, caller: Caller) -> bool:
    """An option that stays in use is one of several ways to call. Each conversation may have its own key."""
    if any(other.params == new.params for other in caller.neighbours):
        return False
    names = {param.name for param in set(old.params) ^ set(new.params)}
    if not names <= ROUTING_PARAMS | {SALT}:
        return True
    is_never_reused = len({other.params for other in caller.neighbours}) == NEIGHBOURS
    return is_never_reused and SALT not in names and not caller.habit.holds_conversations
