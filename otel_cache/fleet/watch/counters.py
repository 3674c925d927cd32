"""The `otel_cache.fleet.*` counters, and their export."""

import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry.sdk.resources import Resource

from otel_cache.bounded import BoundedMap
from otel_cache.records.miss import Miss
from otel_cache.records.record import CACHE_STORAGE
from otel_cache.report.calls import JudgedCall
from otel_cache.settings import Settings
from otel_cache.telemetry import attributes as names
from otel_cache.telemetry.export import Pace, Pair
from otel_cache.telemetry.metrics import SumCounter
from otel_cache.telemetry.series import LONGEST_VALUE, Origin
from otel_cache.version import __version__

_OWN_NAME = "otel-cache-watch"
_MOST_PLACES = 4  # of one cause. A fault that shows at more moves along the prompt, and loses its index.
_SHORTEST_LIFE = 3600  # seconds


class Counters:
    """Every deploy brings new series, and the SDK never lets go of one.

    So counters that are full begin again from zero, under a new instance's id, as after a restart.
    """

    def __init__(self, exporter: Callable[[], Any], pace: Pace, settings: Settings) -> None:
        self._exporter, self._pace, self._settings = exporter, pace, settings
        self._resource = Resource.create()
        if str(self._resource.attributes["service.name"]).startswith("unknown_service"):
            self._resource = self._resource.merge(Resource({"service.name": _OWN_NAME}))
        self._instance = self._new_instance()

    def add(self, calls: Iterable[JudgedCall]) -> None:
        if self._instance.is_full and time.monotonic() - self._instance.began > _SHORTEST_LIFE:
            self._instance.providers.shut_down(wait=False)
            self._instance = self._new_instance()
        for call in calls:
            if call.record.operation != CACHE_STORAGE:
                self._instance.add(call)
        self._instance.providers.last_call = time.monotonic()

    def close(self) -> None:
        """Exports the last counts."""
        self._instance.providers.shut_down(wait=True)

    def _new_instance(self) -> "_Instance":
        resource = self._resource.merge(Resource({"service.instance.id": str(uuid.uuid4())}))
        providers = Pair(resource, {"METRICS": self._exporter}, self._pace, self._settings)
        return _Instance(providers, self._settings.max_series)


class _Instance:
    def __init__(self, providers: Pair, limit: int) -> None:
        self.providers, self.began, self._limit = providers, time.monotonic(), limit
        meter = providers.meter_provider.get_meter(names.SCOPE, __version__, names.SCHEMA_URL)

        def counter(name: str, unit: str, description: str) -> SumCounter:
            return SumCounter(meter, f"otel_cache.fleet.{name}", unit, description)

        self._calls = counter("calls", "{call}", "The calls whose spans have been analysed")
        self._input_cost = counter("input_cost", "{USD}", "What their input cost")
        self._lost_tokens = counter(
            "lost_tokens", "{token}", "Input sent before, by any process, and billed again"
        )
        self._lost_cost = counter("lost_cost", "{USD}", "What those tokens cost extra")
        self._places: BoundedMap[object, set[str]] = BoundedMap(self._limit)  # by cause

    @property
    def is_full(self) -> bool:
        return max(len(self._calls), len(self._lost_tokens)) >= self._limit

    def add(self, call: JudgedCall) -> None:
        (service, version), miss, limit = call.service, call.record.miss, self._limit
        caller = _origin(
            ("service.name", service), ("service.version", version), (names.AGENT, call.series.agent)
        )
        self._calls.add(1, (caller, ()), limit)
        if call.input_cost is not None:
            self._input_cost.add(call.input_cost, (caller, ()), limit)
        if miss and miss.lost_tokens:
            place = _origin(("otel_cache.miss.location", self._place_of(caller, miss)))
            series = caller | place, ((names.MISS_REASON, miss.reason),)
            self._lost_tokens.add(float(miss.lost_tokens), series, limit)
            if miss.lost_cost is not None:
                self._lost_cost.add(miss.lost_cost, series, limit)

    def _place_of(self, caller: Origin, miss: Miss) -> str | None:
        if miss.location is None:
            return None
        known = self._places.keep_first((caller, miss.reason), set())
        if len(known) < _MOST_PLACES:
            known.add(miss.location)
        return miss.location if miss.location in known else miss.location.partition("[")[0]


def _origin(*pairs: tuple[str, str | None]) -> Origin:
    return frozenset([(name, value[:LONGEST_VALUE]) for name, value in pairs if value is not None])
