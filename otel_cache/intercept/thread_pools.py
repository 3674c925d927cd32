"""Carries labels, captures and the calling line into thread pools, where frameworks send calls unasked.

`run_in_executor` copies no context on any event loop, and each of them ends in `submit`. Only what is ours
is carried: the rest of the context is the application's to decide.
"""

import sys
from collections.abc import Callable
from typing import Any

from otel_cache.intercept.patching import Seam
from otel_cache.labelling import CarriedLabels, current_labels
from otel_cache.runtime.caller import current_captures, own_captures, pool_job
from otel_cache.runtime.code_location import run_pool_job
from otel_cache.runtime.process import PROCESS

# As on a free-threaded Python. A pool's thread would keep the labels and captures of the job that started it.
_THREADS_INHERIT = getattr(sys.flags, "thread_inherit_context", False)


def _submit(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A subclass may run the job in another interpreter, where a closure cannot go.
    if args and (runtime := PROCESS.runtime) and "Interpreter" not in type(pool).__name__:
        if not runtime.locator.is_applications(args[0]) and any(source := runtime.locator.locate()):
            args = (run_pool_job, source, *args)
        if _THREADS_INHERIT or PROCESS.captures or any(current_labels()):
            args = (_with_labels_and_captures(args[0]), *args[1:])
    return wrapped(*args, **kwargs)


def _with_labels_and_captures(job: Callable[..., Any]) -> Callable[..., Any]:
    carried, captures = CarriedLabels(), current_captures() if PROCESS.captures else None

    def run(*job_args: Any, **job_kwargs: Any) -> Any:
        pool_job.captures = captures
        if _THREADS_INHERIT:
            own_captures.set(())
        try:
            with carried:
                return job(*job_args, **job_kwargs)
        finally:
            pool_job.captures = None

    return run


SEAMS = (Seam("Python", ("concurrent.futures.thread",), {"ThreadPoolExecutor": {"submit": _submit}}),)
