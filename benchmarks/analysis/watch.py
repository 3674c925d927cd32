"""Does `watch` keep up on one core, in flat memory, and count what `analyze` does?"""

import functools
import gzip
import itertools
import sys
import time

import msgspec
import psutil
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks.analysis import clones
from benchmarks.analysis.scale import FAULTY, TURNS
from testbed.analysis.command import analyze
from testbed.analysis.watching import counters, watching
from testbed.server import Answer, Server

CALLS_A_SECOND, MOST_GROWTH, MOST_ERROR = 2000, 1.05, 0.02
_CALLS_A_REQUEST, _REQUESTS_BETWEEN_PAGES = 500, 40


@functools.lru_cache(10_000)
def _pair(text):
    return ParseDict(msgspec.json.decode(text), KeyValue())


def _requests(path):
    """Gzipped protobuf, as the Collector sends."""
    with path.open("rb") as file:
        while lines := list(itertools.islice(file, _CALLS_A_REQUEST)):
            batches = [msgspec.json.decode(line)["resourceSpans"][0] for line in lines]
            request = TracesData()
            shared = ParseDict({"resource": batches[0]["resource"]}, request.resource_spans.add())
            spans = shared.scope_spans.add().spans
            for span in (batch["scopeSpans"][0]["spans"][0] for batch in batches):
                spans.add(
                    trace_id=bytes.fromhex(span["traceId"]),
                    span_id=bytes.fromhex(span["spanId"]),
                    start_time_unix_nano=int(span["startTimeUnixNano"]),
                    end_time_unix_nano=int(span["endTimeUnixNano"]),
                    attributes=[_pair(msgspec.json.encode(pair)) for pair in span["attributes"]],
                )
            yield gzip.compress(request.SerializeToString(), 1)


def _send(watch, requests):
    """At the target's pace. Returns the mebibytes in use after each request, and how many were put off."""
    process, memory, put_off, began = psutil.Process(watch.process.pid), [], 0, time.monotonic()
    for number, request in enumerate(requests):
        time.sleep(max(0, began + number * _CALLS_A_REQUEST / CALLS_A_SECOND - time.monotonic()))
        while (reply := watch.post(request, encoding="gzip")).status == 503:
            put_off += 1
            time.sleep(int(reply.headers["Retry-After"]))
        if number % _REQUESTS_BETWEEN_PAGES == 0:
            watch.report()
        memory.append(process.memory_info().rss / 2**20)
    return memory, put_off


def measure(folder, calls, hours, mebibytes):
    """The calls' own times are spread over `hours`."""
    templates = clones.templates(sys.executable, folder / "templates.jsonl", TURNS)
    conversations = [each for feature in FAULTY for each in templates[feature]]
    planned = clones.in_order(clones.cloned(conversations, calls // TURNS, hours * 3600))
    path, backend = clones.write(planned, folder / "spans.jsonl"), Server(Answer([]))
    requests = list(_requests(path))
    with backend.on_loopback() as url, watching(f"--memory={mebibytes}", export_to=url) as watch:
        began = time.monotonic()
        memory, put_off = _send(watch, requests)
        pace = len(planned) / (time.monotonic() - began)
        watch.process.terminate()
        cpu_before = sum(psutil.Process().cpu_times()[2:4])
        watch.process.wait()
        cpu_seconds = sum(psutil.Process().cpu_times()[2:4]) - cpu_before
    speed = len(planned) / cpu_seconds
    yield (
        f"{len(planned):,} calls in {cpu_seconds:.0f} s of CPU, {speed:,.0f} a second",
        speed >= CALLS_A_SECOND,
    )
    yield f"sent at {pace:,.0f} a second; {put_off} requests were put off", not put_off
    peaks = [max(memory[len(memory) * n // 6 : len(memory) * (n + 1) // 6]) for n in range(6)]
    is_flat = peaks[-1] <= MOST_GROWTH * peaks[2] and max(peaks) <= mebibytes
    yield f"peak MiB in each sixth of the run: {' '.join(f'{peak:.0f}' for peak in peaks)}", is_flat
    expected = analyze(path).report["total"]
    for name, series in counters(backend).items():
        share = sum(value for _, value in series) / expected[name]
        yield f"{name} is {share:.4f} of analyze's", abs(share - 1) <= MOST_ERROR
