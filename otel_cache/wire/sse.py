"""Finds server-sent events in bytes, whichever line ends they use."""

import json

import msgspec

# Far above real events and bodies, which can hold several images.
BUFFER_LIMIT = 64 * 2**20
BYTE_ORDER_MARK = b"\xef\xbb\xbf"

# One line's end and the start of an empty line's, in each style of line end.
_BREAKS = (b"\n\n", b"\n\r", b"\r\r")


def event_start(data: bytes | bytearray, position: int, since: int = 0) -> int:
    """Just after the last empty line that ends by `position`, or `since` if there is none."""
    found = since - 1
    for pair in _BREAKS:
        found = max(found, data.rfind(pair, max(found, since), position))
    if found < since:
        return since
    return found + (3 if data[found + 1 : found + 3] == b"\r\n" else 2)


def event_end(data: bytes, position: int) -> int:
    """Just after the first empty line from `position` on, or the end of `data` if there is none."""
    found = len(data)
    for pair in _BREAKS:
        if (index := data.find(pair, position, found + 1)) >= 0:
            found = index
    return min(len(data), found + (3 if data[found + 1 : found + 3] == b"\r\n" else 2))


def event_data(event: bytes) -> object:
    """Gemini sends an error in the middle of a stream as bare JSON."""
    lines = [
        line[5:] for line in event.removeprefix(BYTE_ORDER_MARK).splitlines() if line.startswith(b"data:")
    ]
    return parse_json(b"\n".join(lines) or event)


class EventSplitter:
    """Gives back every byte that it gets, in order, holding only an unfinished event."""

    def __init__(self) -> None:
        self.held = bytearray()

    def feed(self, data: bytes) -> bytes:
        """The events that `data` completes."""
        if not self.held and data.endswith((b"\n\n", b"\r\n\r\n")):
            return data
        searched = max(0, len(self.held) - 1)
        self.held += data
        end = event_start(self.held, len(self.held), searched)
        if end == searched:
            return b""
        events = bytes(self.held[:end])
        del self.held[:end]
        return events

    def take_rest(self) -> bytes:
        rest, self.held = bytes(self.held), bytearray()
        return rest


def parse_json(data: bytes | bytearray | str) -> object:
    """None if it is not JSON."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    try:  # half an emoji, NaN or a stray byte is not JSON to msgspec, yet SDKs send and accept them
        return json.loads(data if isinstance(data, str) else data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
