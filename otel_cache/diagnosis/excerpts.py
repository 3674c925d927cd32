"""The text on both sides of a change, for `show_text`. It stays on the machine."""

import os

import msgspec

from otel_cache.cache.model import PastRequest
from otel_cache.diagnosis.changes import Change
from otel_cache.sketch.blocks import tool_name
from otel_cache.sketch.sketch import TOOL

_BEFORE, _AFTER = 32, 48  # characters shown around the first one that differs
_LONGEST_NAME = 64
_CHANGES_OF_TEXT = ("tools_changed", "system_changed", "messages_changed", "history_trimmed")


def excerpt_of(change: Change, request: PastRequest) -> str | None:
    """None unless the text of both requests was kept."""
    if (
        not (change.earlier.sources and request.sources)
        or change.differences[0].reason not in _CHANGES_OF_TEXT
    ):
        return None
    is_tool = change.differences[0].reason == "tools_changed"
    old, new = _text(change.earlier, change.old_start, is_tool), _text(request, change.start, is_tool)
    if old == new:
        return None
    offset = len(os.path.commonprefix([old, new]))
    lines = [f"was: {_around(old, offset)}", f"now: {_around(new, offset)}"]
    if is_tool:
        names = dict.fromkeys(
            tool_name(msgspec.json.decode(text))[:_LONGEST_NAME] for text in (old, new) if text
        )
        lines.insert(0, f"tool: {', now '.join(map(_printable, names))}")
    return "\n".join(lines)


def _text(request: PastRequest, block: int, is_tool: bool) -> str:
    kinds = request.sketch.kinds
    return request.sources[block] if block < len(kinds) and (kinds[block] == TOOL) == is_tool else ""


def _around(text: str, offset: int) -> str:
    start, end = max(0, offset - _BEFORE), offset + _AFTER
    return "…" * (start > 0) + _printable(text[start:end]) + "…" * (end < len(text)) if text else "(nothing)"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
