"""The progress bar. It has no thread of its own, since workers may be forked while it shows."""

import time

from rich.console import Console
from rich.progress import Progress

_SECONDS_A_FRAME = 0.1


class Stages:
    """Shows nothing unless stderr is a terminal."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._is_shown, self._next_frame = console.is_terminal, 0.0
        self._progress = Progress(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._task = self._progress.add_task("", total=None)

    def __enter__(self) -> "Stages":
        if self._is_shown:
            self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_shown:
            self._progress.stop()

    def begin(self, name: str, total: float) -> None:
        """A `total` of 0 is unknown."""
        if self._is_shown:
            self._progress.remove_task(self._task)
            self._task = self._progress.add_task(name, total=total or None)

    def is_due(self) -> bool:
        return self._is_shown and time.monotonic() >= self._next_frame

    def reach(self, done: float) -> None:
        if self.is_due():
            self._next_frame = time.monotonic() + _SECONDS_A_FRAME
            self._progress.update(self._task, completed=done, refresh=True)
