"""Listens for spans until it is told to stop, and then exports its last counts."""

import argparse
import asyncio
import gc
import logging
import os
import signal

from aiohttp import web

from otel_cache import setting_text
from otel_cache.cli.errors import Failure
from otel_cache.cli.watch.server import Routes
from otel_cache.cli.watch.worker import Worker
from otel_cache.faults import logger
from otel_cache.fleet.watch.budget import Budget
from otel_cache.fleet.watch.counters import Counters
from otel_cache.fleet.watch.watcher import Watcher
from otel_cache.settings import load_settings
from otel_cache.telemetry.export import exporter_class, metric_pace

_SECONDS_TO_FINISH_REQUESTS = 3
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # the analysis makes few cycles, and a search of its model is slow


def watch(options: argparse.Namespace) -> int:
    logging.basicConfig(format="%(asctime)s otel-cache: %(message)s")
    logger.setLevel(logging.INFO)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    counters = _counters()
    count = counters.add if counters else lambda _: None
    budget = Budget.of(options.memory, options.delay)
    worker = Worker(Watcher(count, delay=options.delay, hours=options.hours, budget=budget))
    try:
        asyncio.run(_serve(worker, *options.listen))
    finally:
        if counters:
            counters.close()
    return 0


def _counters() -> Counters | None:
    export = setting_text.bare(os.environ.get("OTEL_METRICS_EXPORTER", "")).lower() or "otlp"
    if export == "none":
        return None
    if export not in ("otlp", "console"):
        raise Failure("OTEL_METRICS_EXPORTER must be otlp, console or none.")
    try:
        return Counters(exporter_class(export, "METRICS"), metric_pace(export), load_settings({}))
    except ValueError as error:
        raise Failure(str(error)) from None


async def _serve(worker: Worker, host: str, port: int) -> None:
    loop, is_stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(is_stopping.set))
    runner = web.AppRunner(
        Routes(worker).application(), access_log=None, shutdown_timeout=_SECONDS_TO_FINISH_REQUESTS
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        raise Failure(
            f"cannot listen on {_address(host, port)}: {error.strerror}. Give another --listen."
        ) from None
    logger.info("Listening on http://%s/", _address(*runner.addresses[0][:2]))
    judging = asyncio.create_task(worker.keep_judging())
    await is_stopping.wait()
    await runner.cleanup()
    judging.cancel()
    worker.finish()


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
