import random
import time

import pytest

from testbed import answers, clients
from testbed.diagnosis import faults
from testbed.diagnosis.apis import APIS
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import HASH_KEY, through_the_sdk
from testbed.diagnosis.world import World
from testbed.programs import run_python
from testbed.server import Server
from testbed.ways import MESSAGE

POLICY = " ".join(f"Rule {n} says to quote page {n * 7} of the handbook." for n in range(140))
MARKER = {"cache_control": {"type": "ephemeral"}}
REASON = "otel_cache.miss.reason"


def ask_claude(
    system=POLICY, read=0, write=1700, marker=MARKER, messages=clients.HI, members=None, **options
):
    answer = answers.message(usage=answers.message_usage(10, read, write)) | (members or {})
    client = clients.anthropic(Server(answers.as_json(answer)), **options)
    client.messages.create(
        **MESSAGE | {"messages": messages}, system=[{"type": "text", "text": system, **marker}]
    )


@pytest.fixture
def wait(monkeypatch):
    waited, clock = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(waited))
    return waited.append


@pytest.mark.parametrize("api", APIS)
def test_each_sdks_requests_are_diagnosed_as_they_are_sent(api):
    provider = Provider(api)
    with through_the_sdk(provider) as (send, records):
        for fault in (faults.time_in_a_conversation, faults.tool_edited, faults.moved_to_another_account):
            expected = fault(World(random.Random(fault.__name__), provider, send))
            miss = records[-1].miss
            assert (miss.reason, miss.location, miss.hint) == (
                expected.reason,
                expected.location,
                expected.hint,
            )


def test_a_timestamp_is_named_placed_and_priced(otel):
    otel.instrument(hash_key=HASH_KEY)
    for second in (10, 11):
        ask_claude(f"{POLICY} It is 2026-03-01T09:00:{second}Z.")
    first, second = (span.attributes for span in otel.spans)
    assert first[REASON] == "first_seen"
    found = {key.removeprefix("otel_cache.miss."): value for key, value in second.items() if ".miss." in key}
    assert 0 <= len(POLICY) + 25 - found.pop("offset") < 64
    lost_cost = pytest.approx(1700 * (3.75 - 0.3) / 1e6)
    assert found == {
        "reason": "system_changed",
        "location": "system[0]",
        "hint": "timestamp",
        "lost_tokens": 1700,
        "lost_cost": lost_cost,
    }
    assert otel.total("otel_cache.lost_tokens", {REASON: "system_changed"}) == 1700
    assert otel.total("otel_cache.lost_cost", {REASON: "system_changed"}) == lost_cost
    assert first["otel_cache.prefix.hash"] != second["otel_cache.prefix.hash"]


def test_a_constant_date_beside_an_edit_is_no_hint(otel):
    for word in ("brief", "thorough"):
        ask_claude(f"As of 2026-03-01 09:00, be {word}. {POLICY}")
    assert (otel.values(REASON)[1], otel.values("otel_cache.miss.hint")[1]) == ("system_changed", None)


@pytest.mark.parametrize(
    "text",
    ["x" * 7000, "".join(chr(0x4E00 + n * 37 % 5000) for n in range(2500)), POLICY.replace(".", "")],
    ids=["one letter", "chinese", "no full stops"],
)
def test_a_shifted_system_prompt_is_still_recognised(text, otel):
    for user in ("Al", "Bernadette"):
        ask_claude(f"The user is {user}; {text}")
    assert otel.values(REASON) == ["first_seen", "system_changed"]


def test_a_call_that_read_what_it_could_has_no_reason(otel):
    ask_claude(f"{POLICY} One.")
    ask_claude(f"{POLICY} Two.", read=1700, write=0)
    assert otel.values(REASON) == ["first_seen", None]


def test_the_lifetime_follows_the_request_and_runs_from_the_last_use(otel, wait):
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    for seconds, read in ((0, 0), (3000, 1700), (3000, 0), (3700, 0)):
        wait(seconds)
        ask_claude(read=read, write=1700 - read, marker=hour)
    assert otel.values(REASON) == ["first_seen", None, "unexplained", "expired"]


def test_a_providers_rules_do_not_apply_to_an_unknown_host_and_model(otel, wait):
    for _ in range(2):
        ask_claude(
            marker={},
            members={"model": "llama", "usage": answers.message_usage(1700, 0)},
            base_url="http://llama.example.com",
        )
        wait(10_000)
    assert otel.values(REASON) == ["first_seen", "unexplained"]


def test_the_same_opening_under_other_keys_and_hosts_is_no_fault(otel):
    ask_claude()
    ask_claude(api_key="another")
    ask_claude(base_url="https://claude.googleapis.com")
    assert otel.values(REASON) == ["first_seen"] * 3


def test_a_marker_on_a_short_prefix(otel):
    long_question, usage = [{"role": "user", "content": POLICY}], answers.message_usage(1700, 0)
    ask_claude("Be brief.", messages=long_question, members={"usage": usage})
    assert (otel.span[REASON], otel.span["otel_cache.miss.location"]) == ("below_minimum", "system[0]")


def test_the_providers_own_diagnosis_is_passed_on(otel):
    ask_claude(
        members={
            "diagnostics": {"cache_miss_reason": {"type": "tools_changed", "cache_missed_input_tokens": 9}}
        }
    )
    response = answers.response(prompt_cache_diagnostics={"type": "cache_miss", "reason": "input_changed"})
    clients.openai(Server(answers.as_json(response))).responses.create(model=answers.GPT, input="Hello")
    assert otel.values("otel_cache.miss.provider_reason") == ["tools_changed", "input_changed"]


def test_it_can_be_switched_off(otel):
    otel.instrument(diagnose=False)
    ask_claude()
    assert not [key for key in otel.span if ".miss." in key]


def test_the_hashes_are_equal_across_processes():
    code = """
        import otel_cache
        from tests.behaviour.test_diagnosis import ask_claude
        otel_cache.instrument(hash_key="a key that both processes have")
        with otel_cache.capture() as calls:
            ask_claude()
            ask_claude(marker={}, messages=[{"role": "user", "content": "Another question"}])
        print(*{call.prefix_hash for call in calls}, calls[0].sketch.partition("]")[2])
    """
    (value,) = {run_python(code, PYTHONHASHSEED=seed).stdout.strip() for seed in "12"}
    prefix_hash, sketch = value.split()
    assert len(prefix_hash) == 16 < len(sketch)


def test_the_bug_is_found_beside_another_feature_that_is_asked_the_same(otel):
    questions = [
        {"role": ("user", "assistant")[n % 2], "content": f"Turn {n}. {POLICY[:300]}"} for n in range(5)
    ]
    ask_claude("You handle refunds. " * 900, write=4000, messages=questions[:3])
    ask_claude(f"{POLICY} It is 09:00:01.", messages=questions[:3])
    ask_claude(f"{POLICY} It is 09:00:02.", write=2500, messages=questions)
    assert otel.values("otel_cache.miss.hint")[2] == "timestamp"
