"""What a report must say beside its figures."""

MOST_NOTES = 10
_LONGEST_NOTE = 500  # characters


class Notes(list[str]):
    """Sentences on calls that a report lacks, each said once."""

    def add(self, sentence: str) -> None:
        sentence = sentence[:_LONGEST_NOTE]
        if sentence not in self and len(self) <= MOST_NOTES:
            self.append(sentence if len(self) < MOST_NOTES else "There are more notes than are shown.")
