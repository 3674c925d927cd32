"""Runs tasks on a Dask scheduler, which repeats those of a worker that dies. It needs the extra `cluster`."""

import functools
import importlib.metadata
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import distributed

from otel_cache.fleet.split.engines import Engine, EngineError, Outcome, Task, in_order

WAIT_FOR_A_WORKER = 60  # seconds


class Cluster(Engine):
    def __init__(self, address: str, folder: Path) -> None:
        """Fails unless every worker has this release, and can write to `folder`."""
        self._address = address
        dask: Any = distributed
        try:
            self._client = dask.Client(address, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise EngineError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            self._check_workers(folder)
        except BaseException:
            self.close()
            raise

    def map(
        self, work: Callable[[Task], Outcome], tasks: Iterable[Task], worth: int = 2
    ) -> Iterator[Outcome]:
        try:
            workers = max(1, sum(self._client.nthreads().values()))
            # The futures of the client's `get_executor` would wait for ever once the scheduler has gone.
            yield from in_order(functools.partial(self._client.submit, pure=False), workers, work, tasks)
        except distributed.KilledWorker:
            raise EngineError("several workers died on one task, perhaps for lack of memory.") from None
        except (CancelledError, distributed.comm.core.CommClosedError):
            raise EngineError(f"the Dask scheduler at {self._address} has gone.") from None

    def close(self) -> None:
        self._client.close()

    def _check_workers(self, folder: Path) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WAIT_FOR_A_WORKER)
        except TimeoutError:
            raise EngineError(f"the Dask scheduler at {self._address} has no worker.") from None
        release = importlib.metadata.version("otel-cache")
        for worker, found in self._ask(importlib.metadata.version, "otel-cache").items():
            if found != release:
                raise EngineError(f"the worker {worker} needs release {release} of otel-cache[cluster].")
        for worker, found in self._ask(os.access, str(folder), os.W_OK).items():
            if found is not True:
                raise EngineError(
                    f"the worker {worker} cannot write to {folder}. Give a --work-dir that all workers share."
                )

    def _ask(self, function: Callable[..., object], *arguments: object) -> dict[str, object]:
        """By worker, but for those that died meanwhile."""
        answers = self._client.run(function, *arguments, on_error="return")
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}
