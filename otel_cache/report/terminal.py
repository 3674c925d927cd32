"""Shows pages with rich, which decides whether a stream gets colour."""

from rich.console import Console
from rich.text import Text

from otel_cache.report.page import Page

_WIDEST = 120


class Terminal:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)

    def new_page(self) -> Page:
        width = min(self.console.width, _WIDEST) if self.console.is_terminal else 80
        return Page(width, self.console.encoding)

    def show(self, page: Page) -> None:
        lines = [Text.assemble(*line) for line in page.lines]
        for line in lines:
            line.rstrip()
        self.console.print(Text("\n").join(lines), soft_wrap=True)

    def say(self, text: str, style: str = "") -> None:
        """One line, however long, so that a log can be searched for it."""
        page = Page(10 * len(text), self.console.encoding)
        page.paragraph(text, style)
        self.show(page)
