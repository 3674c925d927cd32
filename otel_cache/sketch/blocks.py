"""Splits one tool, system block or message into the blocks that a cache matches, and hashes each."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from otel_cache.sketch.samples import sample_sentences
from otel_cache.sketch.sketch import ANSWER, CALL, INPUT, INSTRUCTION, REASONING, RESULT, TOOL
from otel_cache.sketch.volatile import Masked, mask
from otel_cache.wire import prompts
from otel_cache.wire.fields import items, mapping

BARE_MARKER = ord("M")  # the kind of a block that only marks the one before it
# Media and encrypted reasoning cost tokens that have nothing to do with their length.
_OPAQUE_SIZE = 3000
_SEALED = re.compile(rb'"(?:%s)":"[^"]*"' % "|".join(prompts.SEALED_KEYS).encode())
_BLOCK_OVERHEAD = 4  # a role and separators
_NESTING_KEYS = frozenset(prompts.NESTING_KEYS)


class Block(NamedTuple):
    exact: int
    content: int  # a hash that ignores call ids and files' names, and in a tool the order of keys and lists
    size: int  # roughly in characters of English
    kind: int
    marker: tuple[str, Any] | None = None  # its key and its `ttl`
    is_opaque: bool = False
    has_image: bool = False
    name: int = 0  # a hash of a tool's name
    masked: Masked | None = None  # of a tool that holds a time or an id
    is_cited: bool = False
    sentences: Sequence[int] = ()  # a sample


Parsed = list[tuple[Block, str]]  # each block with its text, or its JSON


def serialise(value: object) -> bytes:
    """As MessagePack, which copies text where JSON has to escape it."""
    try:
        return _ENCODER.encode(value)
    except (ValueError, OverflowError):  # a lone surrogate, or a huge integer
        text = json.dumps(value, default=_plain_value, skipkeys=True, ensure_ascii=False)
        return _ENCODER.encode(json.loads(text.encode(errors="replace"), parse_int=float))


def serialise_each(values: Sequence[object]) -> list[bytes]:
    try:
        return list(map(_ENCODER.encode, values))
    except (ValueError, OverflowError):
        return list(map(serialise, values))


def _plain_value(value: object) -> object:
    if dump := getattr(value, "model_dump", None):
        return dump(exclude_unset=True, warnings=False)
    if isinstance(value, str):  # a subclass
        return value.encode(errors="replace").decode()
    return type(value).__name__  # never iterated: the SDK may still need it


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_plain_value)


def parse_tool(data: bytes) -> Parsed:
    tool = msgspec.msgpack.decode(data)
    if mapping(tool).get("defer_loading") or mapping(mapping(tool).get("function")).get("defer_loading"):
        return []  # it is in the request, but not in the prompt
    marker = _take_marker(_nested(tool))
    if not tool:
        return _bare(marker)
    data = msgspec.json.encode(tool)
    words = data.translate(None, b"{}[],:").split(b'"')
    unordered, name = sum(map(xxh32_intdigest, words)), xxh32_intdigest(tool_name(tool).encode())
    exact, text = xxh3_64_intdigest(data), data.decode()
    return [(Block(exact, unordered, len(data), TOOL, marker, name=name, masked=mask(text)), text)]


def tool_name(tool: object) -> str:
    fields = mapping(tool)
    inner = mapping(fields.get("function") or fields.get("custom") or fields.get("toolSpec")) or fields
    return str(inner.get("name") or inner.get("type") or ", ".join(sorted(inner)))


def parse_system(data: bytes) -> Parsed:
    return _parse_block(msgspec.msgpack.decode(data), INSTRUCTION)


def parse_message(data: bytes, content_key: str) -> Parsed:
    message = msgspec.msgpack.decode(data)
    if not isinstance(message, dict):
        return _parse_block(message, INPUT)
    kind = _kind_of_message(message.pop("role", None), str(message.get("type", "message")))
    content = message.pop(content_key, None)
    if message.get("type") == "message":
        message = {key: value for key, value in message.items() if key not in prompts.ITEM_KEYS}
    if kind == RESULT and content is not None:  # one block, so that its call id is part of it
        return _parse_block({**message, "content": content}, kind)
    blocks = items(content) or ([content] if content else [])
    if message:
        reasoning = [{key: message.pop(key)} for key in prompts.REASONING_MEMBERS if message.get(key)]
        blocks = [*reasoning, *blocks, message]
    return [parsed for block in blocks for parsed in _parse_block(block, kind)]


def _kind_of_message(role: object, item_type: str) -> int:
    if role in ("assistant", "model"):
        return ANSWER
    if role in ("tool", "function") or item_type.endswith("_output"):
        return RESULT
    return CALL if item_type.endswith("_call") else INPUT


def _parse_block(block: Any, kind: int) -> Parsed:
    """It takes the block apart, so that must be our own copy."""
    parts = _nested(block)
    marker = _take_marker(parts)
    if (text := _text_of(block)) is not None:
        encoded = text.encode()
        exact = xxh3_64_intdigest(encoded, kind)
        size, sentences = _BLOCK_OVERHEAD + len(encoded), sample_sentences(encoded)
        return [(Block(exact, exact, size, kind, marker, sentences=sentences), text)]
    if not block:
        return _bare(marker)
    names, inner_names = _names(block), set()
    for part in parts:
        inner_names |= _names(part)
        inner = items(part.get("content"))
        if len(inner) == 1 and (text := _text_of(inner[0])) is not None:
            part["content"] = text
    kind, data = _kind_of_block(names, kind), msgspec.json.encode(block)
    exact = content = xxh3_64_intdigest(data, kind)
    size, is_opaque = len(data), not prompts.MEDIA_NAMES.isdisjoint(inner_names)
    labels = [part.pop(key) for part in parts for key in prompts.ID_KEYS if key in part]
    if is_opaque:
        files = [block, *[inner for inner in block.values() if isinstance(inner, dict)]]
        labels += [file.pop(key) for file in files for key in prompts.FILE_NAME_KEYS if key in file]
    if labels:
        content = xxh3_64_intdigest(msgspec.json.encode(block), kind)
    if is_opaque:
        size = _OPAQUE_SIZE
    elif kind != RESULT and (sealed := size - len(_SEALED.sub(b"", data))) > _OPAQUE_SIZE:
        size, is_opaque = size - sealed + _OPAQUE_SIZE, True
    has_image = not prompts.IMAGE_NAMES.isdisjoint(inner_names)
    is_cited = not prompts.CITABLE_NAMES.isdisjoint(inner_names) and any(
        map(prompts.asks_for_citations, parts)
    )
    sentences = () if is_opaque else sample_sentences(data)
    parsed = Block(exact, content, size, kind, marker, is_opaque, has_image, 0, None, is_cited, sentences)
    return [(parsed, data.decode())]


def _names(block: Any) -> set[str]:
    return {*mapping(block), str(mapping(block).get("type"))}


def _kind_of_block(names: set[str], kind_of_message: int) -> int:
    if not prompts.REASONING_NAMES.isdisjoint(names):
        return REASONING
    if not prompts.CALL_NAMES.isdisjoint(names):
        return CALL
    return kind_of_message if prompts.RESULT_NAMES.isdisjoint(names) else RESULT


def _nested(block: object) -> list[dict[str, Any]]:
    """The block and the blocks inside it, such as those of a tool's result."""
    if not isinstance(block, dict):
        return []
    found = [block]
    for key in _NESTING_KEYS.intersection(block):
        for inner in items(block[key]) or [block[key]]:
            found += _nested(inner)
    return found


def _take_marker(parts: list[dict[str, Any]]) -> tuple[str, Any] | None:
    """Removes markers, nulls and empty lists, which are no part of the prompt."""
    marker = None
    for part in parts:
        for key, value in list(part.items()):
            if value is None or value == []:
                del part[key]
            elif key in prompts.MARKER_KEYS:
                marker = (key, mapping(part.pop(key)).get("ttl"))
    return marker


def _bare(marker: tuple[str, Any] | None) -> Parsed:
    return [(Block(0, 0, 0, BARE_MARKER, marker), "")] if marker else []


def _text_of(block: Any) -> str | None:
    """A string and a text block are the same content."""
    if isinstance(block, dict) and len(block) == 1 + ("type" in block):
        block = block.get("text")
    return block if isinstance(block, str) else None
