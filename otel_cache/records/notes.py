"""What a report must say beside its figures."""

from collections.abc import Iterable

MOST_NOTES = 20
_LONGEST_NOTE = 500  # characters
_MORE = "There are more notes than are shown."


class Notes(list[str]):
    """Sentences on calls that a report lacks, each said once, and sorted so that their order never shows."""

    def add(self, sentence: str) -> None:
        sentence = sentence[:_LONGEST_NOTE]
        if sentence not in self:
            sentences = sorted({*self, sentence} - {_MORE})
            has_more = len(sentences) > MOST_NOTES or _MORE in (*self, sentence)
            self[:] = sentences[:MOST_NOTES] + [_MORE] * has_more

    def merge(self, other: Iterable[str]) -> None:
        for sentence in other:
            self.add(sentence)
