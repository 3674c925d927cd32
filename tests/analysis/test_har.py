import base64
import codecs
import gzip
import io
import json
import random
import sys

import pytest

from otel_cache.fleet.analysis import analyse
from otel_cache.fleet.inputs import json_stream
from otel_cache.report.calls import IncomingCall
from otel_cache.report.document import as_document
from otel_cache.sketch.export import writer_with
from otel_cache.sketch.thinning import FOR_THIS_MACHINE
from testbed.analysis.logs import har, har_entry
from testbed.answers import CLAUDE, GPT, as_json
from testbed.diagnosis.apis import body_of, url_of
from testbed.diagnosis.faults import FAULTS
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import Process
from testbed.diagnosis.world import World
from testbed.server import Answer
from tests.analysis.logged import (
    ANTHROPIC,
    ON_BEDROCK,
    READ,
    WRITE,
    assert_is_the_conversation,
    entries,
    entry,
    request,
    save,
)

TEXT = json.dumps(har(entries()))


@pytest.fixture
def analyze_har(analyze, tmp_path):
    return lambda listed, *options: analyze(save(tmp_path / "a.har", har(listed)), *options)


@pytest.mark.parametrize("api", ["chat", "gemini", "messages", "converse"])
def test_every_fault_gets_the_verdict_and_the_price_of_the_live_call(api, analyze_har):
    provider, process, live, logged = Provider(api), Process(show_text=True), [], []

    def send(ask, is_seen):
        url, body, start = url_of(api, ask), body_of(api, ask), provider.now
        finish = (process if is_seen else Process()).start(url, body, start, ask.key)
        answer = provider.answer(url, ask.key, body)
        record, diagnosis = finish(answer)
        if is_seen:
            duration = provider.now - start + 0.01
            # As `run` passes a call on.
            sketch = diagnosis.exported and writer_with(b"key").write(diagnosis.exported, FOR_THIS_MACHINE)
            live.append(IncomingCall(record._replace(duration=duration, sketch=sketch)))
            received = as_json(answer or {}, 200 if answer else 400)
            logged.append(har_entry(start, url, body, received, headers={"Api-Key": ask.key}, wait=duration))

    for name, (scenario, apis) in FAULTS.items():
        if api in apis:
            scenario(World(random.Random(name), provider, send))
    random.Random(0).shuffle(logged)

    def verdicts(report):
        causes = [
            (c["reason"], c["location"], c["hint"], c["calls"], c["lost_tokens"]) for c in report["causes"]
        ]
        return sorted(causes, key=str), [report["total"][key] for key in ("calls", "cost", "reasons")]

    expected = as_document(analyse(live).report())
    assert len(expected["total"]["reasons"]) > 5
    assert verdicts(analyze_har(logged).report) == verdicts(expected)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        json.dumps(har(entries(encode=True)[::-1])),
        json.dumps(har(entries()), indent=2, ensure_ascii=False).replace("\n", "\r\n"),
        json.dumps(har(entries()), sort_keys=True, indent="\t"),
        codecs.BOM_UTF8 + TEXT.encode(),
        gzip.compress(codecs.BOM_UTF8 + TEXT.encode()),
        json.dumps(har(entries()[:2])) + json.dumps(har(entries()[1:])),
    ],
    ids=["plain", "base64", "windows", "sorted", "bom", "gzip", "joined"],
)
@pytest.mark.parametrize("step", [7, 2**20])
def test_a_file_as_people_save_it(content, step, analyze, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_STEP", step)
    result = analyze(save(tmp_path / "capture", content))
    assert_is_the_conversation(result)
    assert result.report["notes"] == []


def test_standard_input(analyze, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(TEXT.encode()))))
    assert_is_the_conversation(analyze("-"))


def test_a_call_in_several_files_counts_once_beside_spans(analyze, tmp_path, deployed):
    first, second = save(tmp_path / "a.har", TEXT), save(tmp_path / "b.har", har(entries(encode=True)[1:]))
    assert_is_the_conversation(analyze(first, first, second, tmp_path))
    assert analyze(first, deployed).calls == 3 + 36


def test_bodies_that_are_still_packed(analyze_har):
    listed = entries()
    for body in [part for e in listed for part in (e["request"]["postData"], e["response"]["content"])]:
        body.update(text=base64.b64encode(gzip.compress(body["text"].encode())).decode(), encoding="base64")
    assert_is_the_conversation(analyze_har(listed))


@pytest.mark.parametrize("encode", [False, True])
def test_aws_event_streams(encode, analyze_har):
    url = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{ON_BEDROCK}/invoke-with-response-stream"
    assert_is_the_conversation(analyze_har(entries(url=url, encode=encode)))


def test_other_traffic_is_left_out(analyze_har):
    others = [
        har_entry(1, "https://example.com/logo.png", None, Answer([b"\x89PNG\xff"]), method="GET"),
        har_entry(2, ANTHROPIC, None, Answer([b""], status=204), method="OPTIONS"),
        har_entry(3, ANTHROPIC + "/count_tokens", request(), as_json({"input_tokens": 9})),
        har_entry(4, "https://chat.example/rooms/1/messages", {"text": "Hello"}, as_json({})),
        har_entry(5, ANTHROPIC, request(), as_json({}, 307)),
        har_entry(6, "data:text/plain,[]", None, Answer([b"]}"]), method="GET"),
    ]
    result = analyze_har(others + entries() + others)
    assert_is_the_conversation(result)
    assert result.report["notes"] == []
    assert analyze_har(others).report["notes"] == ["The logs hold no call to a model."]


def test_half_an_emoji_is_read_wherever_it_stands(analyze_har):
    listed = [entry(0, request(model="a\ud83d", system="\udc80"), url="https://a\ud83d/v1/messages")]
    assert analyze_har(listed).report["total"]["cache_write"] == 4000


def test_failed_calls_are_errors_and_warm_nothing(analyze_har):
    body = request()
    failed = [
        har_entry(n, ANTHROPIC, body, Answer([b""], status=status)) for n, status in enumerate((529, 0))
    ]
    total = analyze_har([*failed, entry(5, body)]).report["total"]
    assert (total["calls"], total["errors"], total["reasons"]) == (3, 2, {"first_seen": 1})


def test_missing_bodies_are_said_to_be_missing(analyze_har):
    no_answer, no_request = entry(200, request(3)), entry(300, request(4))
    elsewhere = entry(400, request(5), url="https://gateway.example/v1/messages")
    del no_answer["response"]["content"]["text"], no_request["request"]["postData"]
    del elsewhere["request"]["postData"]
    websocket = har_entry(1, "wss://api.openai.com/v1/responses", None, Answer([], status=101), method="GET")
    report = analyze_har([*entries(), no_answer, no_request, elsewhere, websocket]).report
    assert (report["total"]["calls"], report["total"]["cache_write"]) == (5, 16_000)
    assert report["total"]["cost_is_lower_bound"]
    notes = " ".join(report["notes"])
    for words in ("request's body for 1 call", "no usage for 1 call", "OTEL_CACHE_PROVIDERS", "websocket"):
        assert words in notes
    assert "hash_key" not in notes


def test_a_stream_that_was_left_early_has_an_incomplete_cost(analyze_har):
    left = entry(0, request(stream=True))
    left["response"]["content"]["text"] = left["response"]["content"]["text"].partition("\n\n")[0]
    assert analyze_har([left]).report["total"]["cost_missing"] == ["output_tokens"]


@pytest.mark.parametrize(("later", "reason"), [(2, "concurrent"), (10, "unexplained"), (400, "expired")])
def test_the_logs_own_times_are_judged(later, reason, analyze_har):
    body = request(stream=True)
    listed = [entry(later, body), entry(0, body, wait=3, duration=30)]
    assert analyze_har(listed).report["total"]["reasons"] == {"first_seen": 1, reason: 1}


def test_a_client_names_its_agent_and_its_conversation(analyze_har, tmp_path):
    headers = {"User-Agent": "claude-cli/2.1.90 (external, cli)", "X-Claude-Code-Session-Id": "abc-1"}
    csv = tmp_path / "by.csv"
    analyze_har(entries(headers=headers), "--by", "agent,gen_ai.conversation.id,day", "--csv", csv)
    assert csv.read_text().splitlines()[1].startswith("claude-code,abc-1,2027-01-04,3,")


def test_the_other_options_apply(analyze_har):
    later = analyze_har(entries(), "--since", "2027-01-04T09:01", "--until", "2027-01-04T09:02").report
    assert (later["total"]["reasons"], later["total"]["seen"]) == ({"system_changed": 1}, 1)
    assert analyze_har(entries(), "--jobs", 2).report == analyze_har(entries(), "--jobs", 1).report
    assert analyze_har(entries(), "--max-lost", 0.1).status == 1
    healthy = [entry(n, request(n, has_clock=False), READ if n else WRITE) for n in range(3)]
    assert analyze_har(healthy, "--max-lost", 0).status == 0


def test_the_settings_apply(analyze_har, monkeypatch, tmp_path):
    listed = [entry(0, request(model="ours"), url="https://llm.example/v1/messages")]
    assert analyze_har(listed).report["total"]["unpriced"] == 1
    monkeypatch.setenv("OTEL_CACHE_PROVIDERS", "llm.example=aws.bedrock")
    monkeypatch.setenv("OTEL_CACHE_MODELS", f"ours={CLAUDE}")
    (series,) = analyze_har(listed).report["series"]
    assert (series["provider"], series["unpriced"]) == ("aws.bedrock", 0)
    prices = save(tmp_path / "prices.toml", "[ours]\ninput = 1\noutput = 1\ncache_read = 1\ncache_write = 1")
    monkeypatch.setenv("OTEL_CACHE_PRICES", str(prices))
    assert analyze_har(listed).report["total"]["cost"] == pytest.approx(4053e-6)
    monkeypatch.setenv("OTEL_CACHE_MODELS", GPT)
    assert (result := analyze_har(listed)).status == 2 and "OTEL_CACHE_MODELS" in result.err


def test_a_file_that_is_cut_short_is_read_as_far_as_it_goes(analyze, tmp_path):
    for content in (TEXT[:-500], gzip.compress(TEXT.encode(), 0)[:-500]):
        result = analyze(save(tmp_path / "a.har", content))
        assert (result.calls, len(result.report["notes"])) == (2, 1) and "cut short" in result.out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:900], "cut short"),
        (TEXT.replace('"time":', "time:"), "not JSON"),
        (TEXT.replace('"time":', '"deep":' + "[" * 100_000), "not JSON"),
        (TEXT.replace("startedDateTime", "began"), "a time"),
        (TEXT.replace("2027-01-04T09", "9999-01-04T09"), "a time"),
        (TEXT.replace('"request"', '"asked"'), "a request"),
        (TEXT.replace('"entries"', '"rows"'), "`entries`"),
        (TEXT.replace("SECRET", "é").encode("cp1252"), "UTF-8"),
        (TEXT.encode("utf-16"), "UTF-16"),
        (TEXT.replace("SECRET", "x" * 3000), "larger than the limit"),
    ],
    ids=range(10),
)
def test_bad_input_is_named(content, cause, analyze, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "LARGEST_VALUE", 200_000)
    monkeypatch.setattr(json_stream, "_STEP", 50_000)
    result = analyze(save(tmp_path / "a.har", content))
    assert result.status == 2 and cause in " ".join(result.err.split())
    assert "SECRET" not in result.err


def test_a_report_does_not_overwrite_a_log(analyze, tmp_path):
    path = save(tmp_path / "a.har", TEXT)
    assert analyze(path, "--html", path).status == 2 and path.read_text() == TEXT
