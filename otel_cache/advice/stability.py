"""Finds prefix changes from the requests alone, whatever the provider or a mock reported."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from otel_cache.advice import fixes as advice
from otel_cache.cache.model import CacheModel, Lookup
from otel_cache.catalog.cache_rules import ROUTING_PARAMS
from otel_cache.diagnosis.accountant import past_request
from otel_cache.diagnosis.change_causes import describe_change
from otel_cache.diagnosis.changes import Change, find_changes
from otel_cache.diagnosis.live import Diagnosis
from otel_cache.diagnosis.overlap import SMALLEST_CONSTANT
from otel_cache.diagnosis.relatives import find_relatives
from otel_cache.records.miss import SERVER_EDITS, Miss
from otel_cache.records.usage import NO_USAGE
from otel_cache.sketch.sketch import Sketch

_MOST_EXAMPLES = 5
_COSTLY_SIZE, _COSTLY_SHARE = 1024, 0.1  # characters, or a share of what was sent before


def instability(diagnoses: Sequence[Diagnosis]) -> str | None:
    """The failure message of `assert_stable_prefix()`, given one diagnosis for each call, in order."""
    requests = [diagnosis.request for diagnosis in diagnoses]
    if not any(requests):
        return "No request with a prompt succeeded inside capture(), so there is no prefix to check."
    found: dict[tuple[object, ...], list[tuple[int, int, Miss]]] = {}
    for index, earlier, miss in _unstable_prefixes(requests):
        found.setdefault((miss.reason, miss.location, miss.hint), []).append((index, earlier, miss))
    if not found:
        return None
    lines = [f"The prompt prefix changed in {sum(map(len, found.values()))} of {len(requests)} calls."]
    for (index, earlier, miss), *others in list(found.values())[:_MOST_EXAMPLES]:
        more = f" (and {len(others)} more like it)" if others else ""
        lines.append(f"  Call {index + 1}, against call {earlier + 1}: {advice.describe(miss)}{more}.")
        lines += [f"    {line}" for line in (diagnoses[index].excerpt or "").splitlines()]
        lines.append(f"    Fix: {advice.usual_fix(miss)}")
    return "\n".join(lines)


@dataclass(slots=True)
class _Use:
    conversations: set[int] = field(default_factory=set)
    has_turns: bool = False


def _prompt_of(sketch: Sketch) -> tuple[int, ...]:
    return tuple(sketch.contents[: sketch.head])


def _uses_of_prompts(requests: Sequence[Sketch | None]) -> dict[tuple[int, ...], _Use]:
    uses: dict[tuple[int, ...], _Use] = {}
    for sketch in filter(None, requests):
        use = uses.setdefault(_prompt_of(sketch), _Use())
        use.conversations.add(sketch.conversation)
        use.has_turns |= sketch.last_answer > 0
    return uses


def _unstable_prefixes(requests: Sequence[Sketch | None]) -> Iterator[tuple[int, int, Miss]]:
    """For each request that breaks an earlier one's prefix: its index, the earlier index, and how."""
    model, uses = CacheModel(sys.maxsize), _uses_of_prompts(requests)
    for index, sketch in enumerate(requests):
        if sketch is None:
            continue
        lookup = model.look_up(sketch, index)
        request, sharer = past_request(lookup, NO_USAGE), lookup.sharer
        # Unlike a live diagnosis, this knows which prompts will be used again, and so are features.
        use = uses[_prompt_of(sketch)]
        request.is_head_reused, request.has_turns = len(use.conversations) > 1, use.has_turns
        changes = find_changes(lookup, request, find_relatives(model, lookup, request.clues))
        if breaking := [change for change in changes if _breaks_cache(change, lookup)]:
            change = max(breaking, key=lambda change: change.closeness)
            miss = describe_change(change, sketch)._replace(dialect=sketch.rules.dialect)
            yield index, int(change.earlier.started), miss
        elif sharer and lookup.extends and sketch.cleared_tokens > sharer.sketch.cleared_tokens:
            yield index, int(sharer.started), Miss("messages_changed", SERVER_EDITS)
        model.store(lookup, request, 0)


def _breaks_cache(change: Change, lookup: Lookup) -> bool:
    sketch, old, reason = lookup.sketch, change.earlier.sketch, change.differences[0].reason
    # Whether two credentials share a cache, only the usage can tell.
    if not change.is_certain or reason == "account_changed":
        return False
    is_conversation = change.continues and (change.end < sketch.length or change.start >= sketch.head)
    if not is_conversation and reason in ("model_changed", "params_changed"):
        # Two uses of one prompt, unless they are about one long document or the option keeps changing.
        shares_document = sketch.size_between(sketch.head, change.end) >= SMALLEST_CONSTANT
        is_meant_to_differ = reason == "model_changed" or change.differences[0].location in ROUTING_PARAMS
        if is_meant_to_differ or not (shares_document or change.version.is_template):
            return False
    if change.old_start < old.last_own_marker:
        return True
    if old.last_own_marker and not (is_conversation and old.last_marker > old.last_own_marker):
        return change.behind_in_part >= SMALLEST_CONSTANT
    # Without markers, a cache matches up to the very character. What follows it is what is lost.
    lost = change.behind + (change.inside if old.markers else 0)
    is_passing_context = change.old_start >= max(old.head + 1, old.last_answer) and not change.is_rewrite
    return (is_conversation and not is_passing_context) or lost >= min(
        _COSTLY_SIZE, _COSTLY_SHARE * change.size
    )
