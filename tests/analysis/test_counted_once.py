"""A result that several processes recorded counts once, and calls that only share an id do not."""

import json
import time
from datetime import UTC, datetime

import pytest

import otel_cache
from testbed import answers, clients
from testbed.analysis.workers import FileExporter
from testbed.answers import as_json
from testbed.server import Answer, Server
from testbed.ways import CHAT

JOB = {"id": "batch_1", "object": "batch", "output_file_id": "file-out"}
RESULTS = [
    {"custom_id": f"row-{n}", "response": {"status_code": 200, "body": answers.chat(id=f"answer-{n}")}}
    for n in range(3)
]


@pytest.fixture
def analysed(otel, analyze, tmp_path):
    def run(*options):
        FileExporter(tmp_path / "spans").export(otel.spans)
        return analyze(tmp_path / "spans", *options).report

    return run


def fetch_results(client):
    client.batches.retrieve("batch_1")
    client.files.content("file-out").read()


def batch_server(polls):
    lines = Answer(
        [f"{json.dumps(line)}\n".encode() for line in RESULTS], {"content-type": "application/binary"}
    )
    return Server(*[as_json(JOB)] * polls, lines)


def test_a_batchs_results_keep_the_labels_of_their_submission(otel, analysed):
    fetch_results(clients.openai(batch_server(1)))
    otel.instrument()  # it forgets what it has counted, as another process would not know
    between, submitter = datetime.now(UTC).isoformat(), clients.openai(batch_server(2))
    with otel_cache.labels(tenant="acme"):
        submitter.batches.create(input_file_id="in", endpoint="/v1/chat/completions", completion_window="24h")
    fetch_results(submitter)
    assert len(otel.spans) == 6
    assert [(row["labels"], row["calls"]) for row in analysed()["series"]] == [({"tenant": "acme"}, 3)]
    assert [analysed(option, between)["total"]["calls"] for option in ("--until", "--since")] == [3, 0]


def test_a_background_response_keeps_the_labels_of_its_request(otel, analysed):
    queued = as_json(answers.response(background=True, status="queued", usage=None))
    finished = as_json(answers.response(background=True, completed_at=int(time.time())))
    for _ in range(2):
        clients.openai(Server(finished)).responses.retrieve("resp_1")
        otel.instrument()
    creator = clients.openai(Server(queued, finished))
    with otel_cache.labels(tenant="acme"):
        creator.responses.create(model="gpt-5", input="Hello", background=True)
    creator.responses.retrieve("resp_1")
    costs = list(filter(None, otel.values("otel_cache.cost")))
    (row,) = analysed()["series"]
    assert len(costs) == 3 and (row["labels"], row["cost"]) == ({"tenant": "acme"}, pytest.approx(costs[0]))


def test_a_server_that_repeats_its_ids_loses_no_call(otel, analysed):
    otel.instrument(diagnose=False)
    client = clients.openai(Server(as_json(answers.chat(id="chatcmpl-7"))))
    for _ in range(3):
        client.chat.completions.create(**CHAT)
    assert analysed()["total"]["calls"] == 3
