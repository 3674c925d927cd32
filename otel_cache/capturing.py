"""`capture()`: the calls made inside a block, for tests and notebooks."""

import contextlib
import threading
from collections.abc import Iterator

from otel_cache import activation
from otel_cache.calls import Calls
from otel_cache.runtime.caller import own_captures
from otel_cache.runtime.listener import Capture


@contextlib.contextmanager
def capture(*, show_text: bool = False) -> Iterator[Calls]:
    """Collects the calls that start inside the block. It needs no provider and no `instrument()`.

    Args:
        show_text: Let the report show the text on both sides of a change. It stays in this process.
    """
    calls = Calls(show_text=show_text)
    opened = Capture(calls, threading.get_ident())
    activation.add_capture(opened)
    own_captures.set((*own_captures.get(), opened))
    try:
        yield calls
    finally:
        activation.remove_capture(opened)
        # Not `reset`: a fixture may leave the block in another context than it entered it.
        own_captures.set(tuple(other for other in own_captures.get() if other is not opened))
