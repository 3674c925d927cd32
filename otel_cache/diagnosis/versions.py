"""Tells a template, whose constant text stands beside a varying part, from prompts that share text by chance.

Two features may share much of their text, and two questions may retrieve the same document. A template
shows itself by a third version with the same constant text, when no version was used again. A transcript
that is kept in one text shows itself by parting from each version later than from the one before.
"""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from otel_cache.cache.model import PastRequest
from otel_cache.diagnosis.overlap import SMALLEST_CONSTANT, Overlap
from otel_cache.diagnosis.rewrites import PARAGRAPH
from otel_cache.sketch.sketch import Sketch
from otel_cache.sketch.texts import PIECE

_VERSIONS_OF_A_TEMPLATE = 3
# Features share their tools or a document, and users have routing keys of their own. Each of those is soon
# used again, so it takes more versions than an application is likely to have features at work on one input.
MORE_VERSIONS_THAN_FEATURES = 6
# Input of this many times the size of the prompts ahead of it is cheaper first, even if they are features.
_DOMINANT_INPUT = 2
# Of what two versions have in common, the next two must have this share. Retrieved passages overlap by less.
_STILL_CONSTANT = 0.75
# A passage or an example is constant only if it comes in one of every so many conversations of its feature.
_LONGEST_ABSENCE = 4


class Version(NamedTuple):
    number: int = 1  # in a row of versions of one prompt
    is_template: bool = False
    constant_hashes: Sequence[int] = ()  # of the text that it has in common with the version before
    is_aside: bool = False  # it takes up a conversation under a prompt of its own
    is_growing: bool = False  # each version holds the one before, and adds to it
    grown_from: int = 0  # the size at which the first of those additions began


FIRST_VERSION = Version()


def version_after(
    earlier: PastRequest, request: PastRequest, size: int, system: Overlap, messages: Overlap
) -> Version:
    """`size` is of all that the two requests share."""
    old, new = earlier.sketch, request.sketch
    if size < SMALLEST_CONSTANT or old.model != new.model:
        return FIRST_VERSION
    goes_on = old.last_answer and messages.old_start == old.length and messages.new_start < new.length
    if goes_on and system.difference and not system.size:
        return Version(is_aside=True)
    first = system if system.difference else messages
    in_both = _hashes_from(old, first.old_start) & _hashes_from(new, first.new_start)
    if system.difference:
        # Agents that hold conversations share boilerplate. A prompt made for each user is mostly constant.
        is_chance = earlier.is_head_reused or (earlier.has_turns and 2 * size < new.ends[new.head])
    else:
        is_minor = 2 * messages.size < new.size_between(new.head, new.length)
        is_rare = request.conversations - earlier.conversations > _LONGEST_ABSENCE
        is_chance = is_rare and (is_minor or request.has_examples)
    is_in_a_row = not is_chance and (first.is_extended or _is_same_constant(in_both, earlier.constant_hashes))
    number = 1 + (earlier.versions if is_in_a_row else 1)
    needed = _VERSIONS_OF_A_TEMPLATE
    if _may_be_features(earlier, new, system, messages):
        needed = MORE_VERSIONS_THAN_FEATURES
    version = Version(number, number >= needed, array("Q", in_both))
    if not first.is_extended:
        return version
    parting = new.ends[first.new_start] + first.inside
    grown_from = (is_in_a_row and earlier.grown_from) or parting
    # A template's question may be longer than the last one too, but it begins in the same place.
    is_growing = parting >= grown_from + PARAGRAPH if number > 2 else _adds_at_the_end(old, new, first)
    return version._replace(
        is_template=version.is_template or is_growing, is_growing=is_growing, grown_from=grown_from
    )


def _adds_at_the_end(old: Sketch, new: Sketch, first: Overlap) -> bool:
    """To a message. One feature's system prompt may well be another's with more."""
    if first.new_start < new.head or first.difference is None:
        return False
    before, after = old.texts[first.old_start].length, new.texts[first.new_start].length
    return before - (first.difference.offset or 0) < PIECE and after - before >= PARAGRAPH


def _is_same_constant(ours: set[int], theirs: Sequence[int]) -> bool:
    return len(ours.intersection(theirs)) >= _STILL_CONSTANT * min(len(ours), len(theirs))


def _may_be_features(earlier: PastRequest, new: Sketch, system: Overlap, messages: Overlap) -> bool:
    """Whether they share only what features do: their tools, or an input under unrelated prompts."""
    if system.size >= SMALLEST_CONSTANT:
        return False
    if messages.size < SMALLEST_CONSTANT:
        return True
    is_related = system.is_alike or system.size > 0
    return not (is_related or _shares_examples(earlier, messages) or _dominates(messages, new))


def _shares_examples(earlier: PastRequest, messages: Overlap) -> bool:
    """Both have the same questions and answers, and then a question of their own."""
    return earlier.sketch.last_answer < messages.old_start < earlier.sketch.length and earlier.has_turns


def _dominates(messages: Overlap, sketch: Sketch) -> bool:
    """A marker on the system prompt says that the application takes it for constant, as a feature's is."""
    is_marked = any(sketch.tool_count < marker.position <= sketch.head for marker in sketch.markers)
    return not is_marked and messages.size >= _DOMINANT_INPUT * sketch.system_size


def _hashes_from(sketch: Sketch, start: int) -> set[int]:
    texts = [text.sentences for block, text in sketch.texts.items() if block >= start]
    return set(sketch.contents[start:]).union(*texts)
