"""Version 1 of the stored sketch, which release 0.2 wrote: one JSON array, whose fields go by position."""

from typing import Annotated, Any, NamedTuple

import msgspec

from otel_cache.sketch.export import HASH_BYTES
from otel_cache.sketch.stored_form import (
    RULES,
    SMALLEST_STEP,
    Count,
    Head,
    Messages,
    Part,
    StoredSketch,
    Text,
)


class _Text(NamedTuple):
    block: Count
    length: Count
    step: Annotated[int, msgspec.Meta(ge=SMALLEST_STEP)]
    sentence_lengths: list[int]
    volatiles: list[tuple[Count, Count, bool]]
    hashes: bytes  # as in version 2, with those of the sentences after those of the endings


class _Sketch(NamedTuple):
    origin: tuple[int, int]  # the process and the sequence
    prices: tuple[int, int, int, int] | None
    rules: list[Any]
    params: list[tuple[str, Annotated[int, msgspec.Meta(ge=0, le=2)]]]
    markers: list[tuple[Count, float | None, bool]]
    options: tuple[float | None, bool, Count]  # the lifetime, history on the server, cleared tokens
    places: tuple[Count, Count, Count, Count]  # the tools' end, the head's, the last opaque, the first image
    kinds: str
    sizes: list[Count]
    steps: list[Count]
    gaps: str  # a bit for each block, in hexadecimal
    paths: list[list[str | Count]]
    messages_path: str
    owners: list[Count]
    volatile_tools: list[Count]
    hashes: bytes  # host, account, model, two sets of tools, params, volatile tools, chain, contents
    texts: list[_Text]


_decode = msgspec.json.Decoder(_Sketch).decode


def upgraded(payload: str) -> StoredSketch:
    old = _decode(payload)
    (tools, head_end, last_opaque, first_image), (lifetime, on_server, cleared) = old.places, old.options
    params_end = (5 + len(old.params)) * HASH_BYTES
    pair = 2 * HASH_BYTES
    volatile_tools = [
        (block, old.hashes[params_end + n * pair :][:pair]) for n, block in enumerate(old.volatile_tools)
    ]
    tool_sets = old.hashes[3 * HASH_BYTES : 5 * HASH_BYTES]
    head = Head(tools=tools, paths=old.paths, tool_sets=tool_sets, volatile_tools=volatile_tools)
    messages = Messages(path=old.messages_path, owners=old.owners)
    _fill(head, old, range(head_end))
    _fill(messages, old, range(head_end, len(old.kinds)))
    return StoredSketch(
        *old.origin,
        dict(zip(RULES, old.rules, strict=True)),
        old.hashes[: 3 * HASH_BYTES] + old.hashes[5 * HASH_BYTES : params_end],
        msgspec.Raw(msgspec.json.encode(head)),
        messages,
        old.prices,
        old.params,
        old.markers,
        lifetime,
        last_opaque,
        first_image,
        history_on_server=on_server,
        cleared_tokens=cleared,
    )


def _fill(part: Part, old: _Sketch, blocks: range) -> None:
    start, stop, all_bytes, gaps = blocks.start, blocks.stop, len(old.kinds) * HASH_BYTES, int(old.gaps, 16)
    own_bytes = slice(start * HASH_BYTES, stop * HASH_BYTES)
    part.kinds, part.sizes, part.steps = old.kinds[start:stop], old.sizes[start:stop], old.steps[start:stop]
    part.chain = old.hashes[-2 * all_bytes : -all_bytes][own_bytes]
    part.contents = old.hashes[-all_bytes:][own_bytes]
    part.gaps = [block - start for block in blocks if gaps >> block & 1] if gaps else []
    for block, length, step, sentence_lengths, volatiles, hashes in old.texts:
        if block in blocks:
            first = (1 + 2 * (length // step)) * HASH_BYTES
            last = first + len(sentence_lengths) * HASH_BYTES
            part.texts.append(Text(block - start, length, step, hashes[:first] + hashes[last:], volatiles))
            if 2 * length >= sum(part.sizes):  # a text's sample stands for a part that it is most of
                part.sentences = hashes[first:last]
