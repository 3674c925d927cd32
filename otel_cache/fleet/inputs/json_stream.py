"""Takes the objects out of JSON of any size, one at a time.

It uses Python's own parser, since logs hold half emoji and stray surrogates that the faster ones refuse.
"""

import codecs
import io
import json
import re
from typing import Any

from otel_cache.fleet.inputs.errors import InputError

LARGEST_VALUE = 128 * 2**20  # characters
_STEP = 2**20  # bytes
_LOOKAHEAD = 256  # characters; no pattern or token but a string is longer
_LINE_END = re.compile("\n")
_decode = json.JSONDecoder().raw_decode


class Damaged(Exception):
    """What stands here is not JSON."""


class JsonStream:
    is_cut_short = False

    def __init__(self, stream: io.BufferedIOBase, name: str) -> None:
        self._stream, self._name = stream, name
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._text, self._position, self._has_ended = "", 0, False

    def go_to(self, pattern: re.Pattern[str]) -> str | None:
        """Stops before the next match, and returns it."""
        while True:
            found = pattern.search(self._text, self._position)
            if found and (self._has_ended or found.start() + _LOOKAHEAD < len(self._text)):
                self._position = found.start()
                return found[0]
            if self._has_ended:
                return None
            self._position = max(self._position, len(self._text) - _LOOKAHEAD)
            self._read(_STEP)

    def go_past(self, pattern: re.Pattern[str]) -> bool:
        found = self.go_to(pattern)
        self._position = len(self._text) if found is None else self._position + len(found)
        return found is not None

    def take_object(self) -> Any:
        """None where the input ends inside it. After `Damaged`, the stream is at the next line."""
        while True:
            try:
                value, self._position = _decode(self._text, self._position)
                return value
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or not self._has_line_after(error.pos)
            except (RecursionError, ValueError):  # too deep, or a number of too many digits
                may_go_on = False
            if not may_go_on:
                self.go_past(_LINE_END)
                raise Damaged
            if self._has_ended:
                self._position, self.is_cut_short = len(self._text), True
                return None
            if (size := len(self._text) - self._position) >= LARGEST_VALUE:
                limit = LARGEST_VALUE // 2**20
                raise InputError(f"{self._name} has an entry larger than the limit of {limit} MiB.")
            self._read(min(max(size, _STEP), LARGEST_VALUE - size))  # doubling, so few parses are wasted

    def _has_line_after(self, position: int) -> bool:
        """Whether the parser stopped short of the end of what has been read."""
        return len(self._text) - position > _LOOKAHEAD or "\n" in self._text[position:]

    def _read(self, size: int) -> None:
        data = bytearray()
        try:
            while len(data) < size and not self._has_ended:
                data += (piece := self._stream.read1(_STEP))
                self._has_ended = not piece
        except EOFError:  # gzip's
            self._has_ended = self.is_cut_short = True
        try:
            self._text, self._position = self._text[self._position :] + self._decoder.decode(data), 0
        except UnicodeDecodeError:
            raise InputError(f"{self._name} is not in UTF-8. Save it as UTF-8.") from None
