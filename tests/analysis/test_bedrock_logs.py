import gzip
import json
import tempfile

import pytest

from otel_cache.fleet.inputs import logs
from testbed.analysis.logs import ACCOUNT, BUCKET, as_lines, bedrock_record, har
from tests.analysis.logged import (
    ON_BEDROCK,
    READ,
    assert_is_the_conversation,
    entries,
    record,
    records,
    request,
    save,
)

OPERATIONS = ["Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream"]
RECORDS = records()
EVENTS = [{"timestamp": 1, "message": json.dumps(each)} for each in RECORDS]
GREETING = "Permissions are correctly set for Amazon Bedrock logs."
LAYOUTS = {
    "s3": gzip.compress(as_lines(RECORDS).encode()),
    "export": "".join(f"2027-01-04T09:00:00.000Z {text}\n" for text in [GREETING, *map(json.dumps, RECORDS)]),
    "filter-log-events": json.dumps({"events": [{"message": GREETING}, *EVENTS], "nextToken": "x"}, indent=4),
    "subscription": b"".join(
        gzip.compress(json.dumps({"messageType": "DATA_MESSAGE", "logEvents": [event]}).encode())
        for event in EVENTS
    ),
    "insights": json.dumps([{"@timestamp": "", "@message": each} for each in RECORDS[::-1]], indent=4),
    "get-query-results": {"results": [[{"field": "@message", "value": e["message"]}] for e in EVENTS]},
    "array": RECORDS,
    "jq": "\ufeff" + "\r\n".join(json.dumps(each, indent=2, sort_keys=True) for each in RECORDS),
}


@pytest.fixture
def analyze_log(analyze, tmp_path):
    return lambda listed, *options: analyze(save(tmp_path / "log.json", as_lines(listed)), *options)


def offloaded(logged, side):
    """Takes a body out of a record, and gives its file's name and content."""
    name = f"{logged['requestId']}_{side}.json.gz"
    logged[side][f"{side}BodyS3Path"] = f"{BUCKET}/data/{name}"
    return name, gzip.compress(json.dumps(logged[side].pop(f"{side}BodyJson")).encode())


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation(operation, analyze_log):
    result = analyze_log(records(operation=operation))
    assert_is_the_conversation(result)
    assert [(each["provider"], each["agent"]) for each in result.report["series"]] == [
        ("aws.bedrock", "support")
    ]
    assert result.report["notes"] == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_and_the_same_calls_from_s3_too(layout, analyze, tmp_path):
    path = save(tmp_path / "log", LAYOUTS[layout])
    assert_is_the_conversation(result := analyze(path))
    assert result.report["notes"] == []
    assert_is_the_conversation(analyze(path, save(tmp_path / "s3.json.gz", LAYOUTS["s3"])))


@pytest.mark.parametrize("folder", ["logs/data", "logs", "elsewhere/data"])
def test_large_bodies_are_read_where_they_are_at_hand(folder, analyze, tmp_path):
    listed = records()
    for name, content in [offloaded(each, side) for each in listed for side in ("input", "output")]:
        save(tmp_path / folder / name, content)
    save(tmp_path / "logs/amazon-bedrock-logs-permission-check", "")
    log = save(tmp_path / "logs/log.json", as_lines(listed))
    globbed = [path for path in tmp_path.rglob("*") if path.is_file()]
    for paths in ([tmp_path], globbed, [log, tmp_path / folder], *[[log]] * folder.startswith("logs")):
        assert_is_the_conversation(result := analyze(*paths))
        assert result.report["notes"] == []
    assert (alone := analyze(tmp_path / folder / name)).status == 2 and "bodies" in alone.err


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_call_whose_request_is_in_s3_counts_and_accuses_nobody(operation, analyze_log):
    listed = records(operation=operation)
    for each in listed:
        offloaded(each, "input")
    report = analyze_log(listed).report
    assert (report["total"]["cache_write"], report["total"]["judged_calls"], report["causes"]) == (
        12_000,
        0,
        [],
    )
    note = report["notes"][-1]
    assert "3 calls" in note and "S3" in note and "hash_key" not in str(report["notes"])


@pytest.mark.parametrize("operation", OPERATIONS)
def test_without_its_answer_a_record_gives_its_counts_only_if_they_are_whole(operation, analyze_log):
    listed = records(operation=operation)
    for each in listed:
        offloaded(each, "output")
    result = analyze_log(listed)
    if operation == "InvokeModel":
        assert result.report["total"]["outcomes"] == {"no_usage": 3} and "no usage" in result.out
    else:
        assert_is_the_conversation(result)
        assert not result.report["total"]["cost_is_lower_bound"]


def test_a_write_for_an_hour_has_that_price(analyze_log):
    logged = record(0, request(), operation="Converse")
    logged["input"]["inputBodyJson"]["system"][1]["cachePoint"]["ttl"] = "1h"
    assert analyze_log([logged]).report["total"]["cost"] == pytest.approx((3 * 3 + 4000 * 6 + 50 * 15) / 1e6)


def test_failures_embeddings_and_other_operations(analyze_log):
    throttled = record(5, request(), errorCode="ThrottlingException")
    del throttled["input"], throttled["output"]
    embedding = bedrock_record(6, "InvokeModel", "amazon.titan-embed-text-v2:0", {"inputText": "a"}, {})
    unknown = record(7, request()) | {"operation": "Novel"}
    report = analyze_log([throttled, embedding, unknown, *RECORDS]).report
    assert (report["total"]["calls"], report["total"]["errors"]) == (4, 1)
    assert "other than Converse" in report["notes"][0]


def test_calls_of_one_second_have_the_order_that_their_counts_show(analyze_log):
    body = request()
    assert analyze_log([record(0.9, body, READ), record(0, body)]).report["total"]["reasons"] == {
        "first_seen": 1
    }
    fan_out = analyze_log([record(0, body), record(0.1, body), record(400, body)])
    assert fan_out.report["total"]["reasons"] == {"first_seen": 1, "concurrent": 1, "expired": 1}


def test_accounts_and_regions_have_caches_of_their_own(analyze_log):
    body = request()
    listed = [record(0, body), record(9, body, accountId="1" * 12), record(19, body, region="eu-west-1")]
    assert "unexplained" not in analyze_log(listed).report["total"]["reasons"]


def test_metadata_gives_labels_but_ids_make_no_rows(analyze_log, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_MOST_VALUES_OF_A_LABEL", 2)
    listed = records()
    for number, each in enumerate(listed):
        each["requestMetadata"] = {"feature": "chat", "trace": f"t{number}", "sessionId": "s"}
    report = analyze_log(listed, "--by", "trace,gen_ai.conversation.id", "--csv", tmp_path / "by.csv").report
    assert [(each["agent"], each["labels"]) for each in report["series"]] == [("chat", {"feature": "chat"})]
    assert [row[:6] for row in (tmp_path / "by.csv").read_text().split()[1:]] == [
        "t0,s,1",
        "t1,s,1",
        "t2,s,1",
    ]


def test_damaged_records_are_skipped_with_a_note(analyze, tmp_path):
    first, second, third = map(json.dumps, RECORDS)
    lines = [
        first,
        second[:300],
        second[: second.index('"input":') + 8],
        second,
        '{"modelId":1,"operation":2}',
        third,
    ]
    result = analyze(save(tmp_path / "log", "\n".join(lines)))
    assert_is_the_conversation(result)
    assert "3 damaged records" in result.report["notes"][0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (as_lines(RECORDS)[:900], "cut short"),
        (as_lines(RECORDS).replace("timestamp", "when"), "damaged or incomplete"),
        ([{"modelId": ON_BEDROCK, "input.inputTokenCount": 3}], "no whole record"),
        (LAYOUTS["s3"][:-8] + bytes(8), "damaged gzip"),
    ],
    ids=range(4),
)
def test_bad_input_is_named(content, cause, analyze, tmp_path):
    result = analyze(save(tmp_path / "log", content))
    assert result.status == 2 and cause in " ".join(result.err.split())


def test_no_secret_of_either_log_reaches_a_file(analyze, tmp_path, monkeypatch):
    arn = f"arn:aws:bedrock:us-east-1:{ACCOUNT}:inference-profile/{ON_BEDROCK}"
    profile = f"arn:aws:bedrock:us-east-1:{ACCOUNT}:application-inference-profile/abc"
    listed = records(model=arn, requestMetadata={"queue": f"jobs-{ACCOUNT}"})
    listed += [record(500, request(), model=profile), record(600, request(), errorCode="SECRET was refused")]
    offloaded(listed[3], "input")
    headers = {"x-api-key": "sk-SECRET", "Cookie": "id=SECRET", "session-id": "SECRET", "x-title": "SECRET=1"}
    url = f"https://me:SECRET@bedrock-runtime.us-east-1.amazonaws.com/model/{arn}/invoke?key=SECRET"
    captured = entries(headers=headers) + entries(url=url)
    for each in captured:
        body = json.loads(each["request"]["postData"]["text"])
        each["request"]["postData"]["text"] = json.dumps(body | {"metadata": {"user_id": "SECRET"}})
    folder, out = tmp_path / "AWSLogs" / ACCOUNT, tmp_path / "out"
    save(folder / "log.json", as_lines(listed) + '{"cut')
    save(folder / "notes.txt", "SECRET")
    save(folder / "a.har", har(captured))
    out.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(out))
    keys = "provider,model,agent,service,queue,gen_ai.conversation.id"
    options = ("--html", out / "page.html", "--by", keys, "--csv", out / "by.csv")

    shown = analyze(folder, "--show-text", *options)
    assert shown.calls == 11 and "was: It is 2027-01-04T09:00:00Z" in shown.out
    assert sorted(path.name for path in out.rglob("*")) == ["by.csv", "page.html"]
    for text in (json.dumps(shown.report), *(path.read_text() for path in out.iterdir())):
        assert not [word for word in ("SECRET", ACCOUNT, "It is 2027") if word in text]
    hidden = analyze(folder, *options)
    assert "It is 2027" not in hidden.out and "SECRET" not in hidden.out + hidden.err
