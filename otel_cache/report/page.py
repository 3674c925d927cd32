"""Lines of styled text, laid out to a width. Whatever is put on a page stays plain text."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_NARROWEST = 40


class Span(NamedTuple):
    text: str
    style: str = ""  # as rich names them


def spelt_out(text: str) -> str:
    """With its control, bidi and other unseen characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _cells(text: str) -> int:
    return sum(
        0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
    )


def _head(text: str, cells: int) -> str:
    """As much of the text's start as fits."""
    for index, character in enumerate(text):
        cells -= _cells(character)
        if cells < 0:
            return text[:index]
    return text


class Page:
    def __init__(self, width: int = 80, encoding: str = "utf-8") -> None:
        self.width, self._encoding = max(width, _NARROWEST), encoding
        self.lines: list[list[Span]] = []

    def __str__(self) -> str:
        return "\n".join("".join(span.text for span in line).rstrip() for line in self.lines)

    def can_show(self, text: str) -> bool:
        return self._clean(text) == text

    def line(self, *spans: Span) -> None:
        """One line. What does not fit is cut."""
        line, room = [], self.width
        for span in spans:
            text = self._clean(span.text)
            if _cells(text) > room:
                line.append(Span(_head(_head(text, room - 2) + "..", room), span.style))
                break
            line.append(Span(text, span.style))
            room -= _cells(text)
        self.lines.append(line)

    def paragraph(self, text: str, style: str = "", lead: str = "") -> None:
        """Wrapped text. The lines after the first are indented as far as `lead` reaches."""
        text = self._clean(text)
        while text:
            part = _head(text, self.width - len(lead))
            if part != text and " " in (reach := text[: len(part) + 1]).strip():
                part = reach.rpartition(" ")[0]
            self.line(Span(lead), Span(part, style))
            text, lead = text[len(part) :].lstrip(), " " * len(lead)

    def table(self, rows: Sequence[Sequence[Span]]) -> None:
        """A name, then figures. A name that is too long gets a line to itself; a lone one is a heading."""
        full = [row for row in rows if len(row) > 1]
        names, *widths = [
            max(_cells(self._clean(cell.text)) for cell in column) for column in zip(*full, strict=True)
        ]
        gap = 2 if names + sum(widths) + 2 * len(widths) <= self.width else 1
        names = max(0, min(names, self.width - sum(widths) - gap * len(widths)))
        for name, *figures in rows:
            size = _cells(self._clean(name.text))
            if size > names or not figures:
                text = name.text.lstrip(" ")
                self.paragraph(text, name.style, name.text.removesuffix(text)[:4])
                name, size = Span(""), 0
            if figures:
                cells = zip(figures, widths, strict=True)
                self.line(
                    name,
                    Span(" " * (names - size)),
                    *(Span(cell.text.rjust(width + gap), cell.style) for cell, width in cells),
                )

    def _clean(self, text: str) -> str:
        """Spells out control characters, and those that the terminal's encoding lacks."""
        return spelt_out(text).encode(self._encoding, "backslashreplace").decode(self._encoding)
