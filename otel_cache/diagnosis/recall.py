"""Finds the earlier requests that are worth comparing with a request, although their prefixes differ.

Each request leaves *clues* in the model: hashes that a later turn or version of it would have too.
"""

from otel_cache.cache.model import CacheModel, Lookup, PastRequest

_LAST_BLOCKS_SEARCHED = 64  # for the end of an earlier request: two turns for each of 16 workers
_SENTENCES_LEFT = 6
_MOST_OF_A_SORT = 3


def clues_left_by(request: PastRequest) -> list[int]:
    """Those with its family's number outlast another agent's call on the same messages."""
    sketch, family = request.sketch, request.family
    ending = [sketch.chain[-1], *sketch.contents[max(sketch.head, sketch.length - 2) :]]
    sentences = sketch.messages_sample.sentences[:_SENTENCES_LEFT]
    return [*ending, *[family ^ clue for clue in ending], *sentences, *_about(request)]


def recall(model: CacheModel, lookup: Lookup, request: PastRequest) -> list[PastRequest]:
    """The previous turn, if there is one, is most likely the first."""
    sketch, family = lookup.sketch, request.family
    start = max(sketch.head, sketch.length - _LAST_BLOCKS_SEARCHED)
    prefixes, blocks = sketch.chain[sketch.head :][::-1], sketch.contents[start:][::-1]
    sorts = (
        [family ^ clue for clue in prefixes[:_LAST_BLOCKS_SEARCHED]],
        prefixes,
        [family ^ clue for clue in blocks],
        blocks,
        sketch.messages_sample.sentences,
        _about(request),
    )
    found = [earlier for clues in sorts for earlier in model.find(clues)[:_MOST_OF_A_SORT]]
    return list(dict.fromkeys([*found, lookup.sharer] if lookup.sharer else found))


def _about(request: PastRequest) -> list[int]:
    """Its conversation, by id and by first message, and its agent."""
    sketch, family = request.sketch, request.family
    by_id = [hash((family, request.conversation_id))] if request.conversation_id else []
    return [*by_id, hash((family, sketch.conversation)), hash((family, sketch.account, sketch.model))]
