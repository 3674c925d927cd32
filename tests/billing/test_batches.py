import json

import pytest

import otel_cache
from otel_cache.billing import batches
from testbed import answers, clients
from testbed.answers import CLAUDE, as_json
from testbed.server import Answer, Server
from tests.billing.calls import GEMINI_HOST, bill, gemini_answer, google_at, listed, openai_at

BATCH = {"processing": "batch"}
FLASH, MISTRAL = "gemini-3.8-flash", "mistral-large-2512"
FAILED = {"custom_id": "bad", "response": {"status_code": 400, "body": {"error": {"code": "bad"}}}}


def as_lines(lines):
    return Answer(
        [f"{json.dumps(line)}\n".encode() for line in lines], {"content-type": "application/binary"}
    )


def result(number, body=None):
    body = body or answers.chat(model="gpt-5", id=f"answer-{number}")
    return {"custom_id": f"row-{number}", "response": {"status_code": 200, "body": body}, "error": None}


def downloaded(*files, host="api.openai.com", name="file-out"):
    client = openai_at(host, *files)
    with otel_cache.capture() as records:
        for _ in files:
            client.files.content(name).read()
    return list(records)


def test_openais_results_have_the_submissions_labels_and_no_latency(otel):
    job = {"id": "batch_1", "object": "batch", "usage": answers.response()["usage"]}
    lines = as_lines([FAILED, result(1), result(2, answers.response(model="gpt-5"))]).split(100)
    client = openai_at("api.openai.com", as_json(job), as_json(job | {"output_file_id": "file-out"}), lines)
    with otel_cache.labels(feature="nightly"):
        client.batches.create(input_file_id="file-in", endpoint="/v1/responses", completion_window="24h")
    with otel_cache.labels(feature="poller"):
        client.batches.retrieve("batch_1")
        for _ in range(2):
            assert client.files.content("file-out").read() == b"".join(lines)
    assert otel.values("otel_cache.cost") == [listed("gpt-5", "openai", BATCH)] * 2
    assert otel.values("feature") == ["nightly"] * 2
    assert otel.total("otel_cache.calls") == 2
    assert not [name for name in otel.metrics() if "duration" in name]


def test_anthropics_results(otel):
    url = "https://api.anthropic.com/v1/messages/batches/msgbatch_1/results"
    job = as_json({"id": "msgbatch_1", "type": "message_batch", "results_url": url})
    lines = [
        {"custom_id": "a", "result": {"type": "expired"}},
        {"custom_id": "b", "result": {"type": "succeeded", "message": answers.message()}},
    ]
    client = clients.anthropic(Server(job, job, as_lines(lines), job, as_lines(lines[::-1])))
    with otel_cache.labels(feature="nightly"):
        client.messages.batches.create(requests=[])
    with otel_cache.capture() as records:
        for _ in range(2):
            assert len(list(client.messages.batches.results("msgbatch_1"))) == 2
    (record,) = records
    assert bill(record) == (listed(CLAUDE, "anthropic", times=0.5), ())
    assert (record.labels, record.outcome, record.is_timed) == ({"feature": "nightly"}, "hit", False)


def test_geminis_inline_results_count_once_though_every_poll_has_them_twice(otel):
    inlined = [{"response": gemini_answer(FLASH)}, {"error": {"code": 3}}, {"response": gemini_answer(FLASH)}]
    output = {"inlinedResponses": {"inlinedResponses": inlined}}
    client = google_at(
        GEMINI_HOST, as_json({"name": "batches/1", "metadata": {"output": output}, "response": output})
    )
    with otel_cache.capture() as records:
        client.batches.get(name="batches/1"), client.batches.get(name="batches/1")
    assert [record.cost for record in records] == [listed(FLASH, "google", BATCH)] * 2


def test_geminis_result_file(otel):
    done = {"name": "batches/1", "response": {"responsesFile": "files/batch-1"}}
    lines = as_lines([{"key": "a", "error": {"code": 3}}, {"key": "b", "response": gemini_answer(FLASH)}])
    client = google_at(GEMINI_HOST, as_json({"name": "batches/1"}), as_json(done), lines)
    with otel_cache.labels(feature="nightly"):
        client.batches.create(model=FLASH, src="files/input")
    with otel_cache.capture() as records:
        client.batches.get(name="batches/1")
        client.files.download(file="files/batch-1")
    (record,) = records
    assert (record.cost, record.labels) == (listed(FLASH, "google", BATCH), {"feature": "nightly"})
    assert record.operation == "generate_content"


def test_mistrals_results_count_once_inline_and_in_the_file(otel):
    lines = [result(number, answers.chat(model=MISTRAL, id=str(number))) for number in range(3)]
    counts = ("total", "completed", "succeeded", "failed")
    job = {f"{name}_requests": 0 for name in counts} | {"id": "job", "input_files": [], "errors": []}
    job |= {"endpoint": "/v1/chat/completions", "status": "SUCCESS", "created_at": 1, "output_file": "out"}
    file = Answer(as_lines(lines).chunks, {"content-type": "application/octet-stream"})
    client = clients.mistral(Server(as_json(job | {"outputs": lines[:2]}), file))
    with otel_cache.capture() as records:
        client.batch.jobs.get(job_id="job", inline=True)
        assert len(records) == 2
        client.files.download(file_id="out").read()
    assert [record.cost for record in records] == [listed(MISTRAL, "mistral", times=0.5)] * 3


def test_xais_pages_have_its_charge(otel):
    def page(number):
        answer = answers.chat(model="grok-4.3", usage=answers.chat_usage(cost_in_usd_ticks=10**9))
        entry = {
            "batch_request_id": str(number),
            "batch_result": {"response": {"chat_get_completion": answer}},
        }
        return as_json({"results": [entry]})

    client = openai_at("api.x.ai", page(1), page(2), page(1))
    with otel_cache.capture() as records:
        for _ in range(3):
            client.get("/batches/batch_1/results", cast_to=object)
    assert [record.cost for record in records] == [0.1, 0.1]


def test_a_download_that_broke_off_is_completed_by_the_next(otel):
    lines = as_lines(map(result, range(4)))
    client = openai_at("api.openai.com", Answer([*lines.chunks[2:], OSError("cut")], lines.headers), lines)
    with otel_cache.capture() as records:
        with pytest.raises(Exception, match=r"cut|Connection error"):
            client.files.content("file-out").read()
        client.files.content("file-out").read()
    assert sorted(record.response_id for record in records) == [f"answer-{number}" for number in range(4)]


def test_a_whole_file_stays_counted_when_its_results_are_forgotten(otel, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_RESULTS", 2)
    otel.instrument()
    lines = as_lines(map(result, range(5)))
    assert len(downloaded(lines, lines)) == 5
    assert len(downloaded(lines, name="file-of-another-batch")) == 5


@pytest.mark.parametrize(
    "first",
    [
        answers.chat(),
        {"custom_id": "row-0", "method": "POST", "url": "/v1/chat/completions", "body": {}},
        result(0, {"object": "list", "data": [], "usage": {"prompt_tokens": 9}}),
    ],
    ids=["a log", "the input", "embeddings"],
)
def test_another_file_is_left_at_its_first_line(first, otel):
    assert downloaded(as_lines([first, result(1)])) == []


def test_the_batch_price_where_the_table_has_none(otel):
    otel.instrument(prices={"own": {"input": 2, "output": 0}})
    (azure,) = downloaded(as_lines([result(1)]), host="demo.openai.azure.com", name="a")
    assert bill(azure) == (listed("gpt-5", "openai", BATCH), ())
    (own,) = downloaded(as_lines([result(1, answers.chat(model="own"))]), name="b")
    assert own.cost == pytest.approx(0.002)
    (other,) = downloaded(as_lines([result(1, answers.chat(model="grok-4"))]), host="api.x.ai", name="c")
    assert other.cost_missing == ("service_tier",)
