"""What a report must say beside its figures."""

from collections.abc import Iterable

MOST_NOTES = 20
_LONGEST_NOTE = 500  # characters
_MORE = "There are more notes than are shown."


class Notes(list[str]):
    """Each sentence is said once, and they are sorted so that their order never shows."""

    lacks_calls = False

    def add(self, sentence: str) -> None:
        sentence = sentence[:_LONGEST_NOTE]
        if sentence not in self:
            sentences = sorted({*self, sentence} - {_MORE})
            has_more = len(sentences) > MOST_NOTES or _MORE in (*self, sentence)
            self[:] = sentences[:MOST_NOTES] + [_MORE] * has_more

    def add_gap(self, sentence: str) -> None:
        """A note on calls that may be in no sum."""
        self.lacks_calls = True
        self.add(sentence)

    def merge(self, other: Iterable[str]) -> None:
        self.lacks_calls |= isinstance(other, Notes) and other.lacks_calls
        for sentence in other:
            self.add(sentence)
