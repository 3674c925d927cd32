"""Whether code runs in an asyncio task."""

import asyncio
import inspect
from typing import Any

AWAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR  # flags of a frame's code


def current_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no loop is running
        return None
