"""In each API, does `all` match what a simulated provider bills less once the fault is fixed?"""

from otel_cache.fleet.analysis import Analysis
from otel_cache.report.calls import IncomingCall
from testbed.diagnosis.fleets import play
from testbed.diagnosis.workloads import WORKLOADS

MOST_ERROR = 0.05  # as a share of the billed input
_WORKERS = 4
# Their fixes are to call sooner and to leave the gateway, which no what-if stands for.
_NO_WHAT_IF = ("expired", "unsupported")


def error_of(workload, api):
    """The predicted saving less the real one, as a share of the billed input."""
    faulty, fixed = (play(workload, api, _WORKERS, fixed=fixed) for fixed in (False, True))
    analysis = Analysis(is_exported=True)
    analysis.add(list(map(IncomingCall, faulty)))
    forecast = analysis.result.report().forecast
    saving = sum(call.cost for call in faulty) - sum(call.cost for call in fixed)
    return (forecast.avoidable - saving) / forecast.billed


def measure():
    for name, workload in WORKLOADS.items():
        if workload.reason not in _NO_WHAT_IF:
            errors = {api: error_of(workload, api) for api in workload.apis}
            api = max(errors, key=lambda api: abs(errors[api]))
            line = f"{name:33} {len(errors)} APIs, the worst {errors[api]:+.1%} ({api})"
            yield line, abs(errors[api]) <= MOST_ERROR
