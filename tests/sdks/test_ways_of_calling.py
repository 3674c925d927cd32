import pytest

import otel_cache
from testbed.programs import HANG
from testbed.telemetry import INPUT, INPUT_COUNTER, OUTPUT, READ, Telemetry
from testbed.ways import WAYS


@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.name)
def test_each_billed_request_is_counted_once_and_the_application_sees_the_same(way):
    if not way.is_available:
        pytest.skip(f"needs {way.sdk} {way.since}")
    bare, bare_server = way.run()
    otel = Telemetry().instrument()
    result, server = way.run()
    otel_cache.flush(HANG)  # middleware drops the stream of a request that it gives up on

    assert result == bare
    if not any(word in way.name for word in ("unasked", "chat-stream-helper")):
        assert [sent.content for sent in server.requests] == [sent.content for sent in bare_server.requests]
    assert [sorted(sent.headers) for sent in server.requests] == [
        sorted(sent.headers) for sent in bare_server.requests
    ]
    counts = [(span.attributes[INPUT], span.attributes[READ], span.attributes[OUTPUT]) for span in otel.spans]
    assert counts == [(2000, 1024, 50)] * way.billed
    assert otel.values("error.type") == [None] * way.billed
    assert otel.total(INPUT_COUNTER) == 2000 * way.billed
    assert otel.total("otel_cache.calls") == way.billed
