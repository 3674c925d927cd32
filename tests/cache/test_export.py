"""The exported sketch: a stored format, bounded, and of no use without the key."""

import random
import re
from pathlib import Path

import pytest

from otel_cache.records.usage import Usage
from otel_cache.sketch.decoding import NewerSketchError, SketchError, decode
from otel_cache.sketch.export import writer_with
from testbed.diagnosis.fleets import analyse
from testbed.records import HIT
from tests.cache.kit import (
    ANTHROPIC,
    CHAT,
    MARKER,
    RULES,
    SONNET,
    Traffic,
    block,
    gemini,
    marked,
    prose,
    say,
    tool,
    turns,
    user,
)

KEY = b"the key of the stored sample"
SAMPLES = {n: Path(__file__).with_name(f"sketches_v{n}.txt").read_text().splitlines() for n in (1, 2)}
USAGE = Usage(30_000, 1, 0, 30_000)


def diagnose(url, body):
    traffic = Traffic()
    traffic.send(url, body, write="rest", total=USAGE.input_tokens)
    return traffic.settled[0].diagnosis.exported._replace(process=1, prices=None)


def stored(url, body, key=KEY):
    return writer_with(key).write(diagnose(url, body))


def verdicts(*sketches):
    calls = [
        HIT._replace(usage=USAGE, outcome="write", sketch=text, start_time=9 * n)
        for n, text in enumerate(sketches)
    ]
    return analyse(calls)


def agent(turn, tools=20, blocks=8):
    system = [block(f"It is 09:{turn:02}, for a1b2c3, d4e5f6, 0a9b8c, 7d6e5f. {RULES}")]
    system += [block(prose(n, 300 + n)) for n in range(blocks - 1)]
    toolset = [tool(f"tool_{n}", f"Since 2027-01-{n % 28 + 1:02}.") for n in range(tools)]
    messages = [
        user(marked(message["content"])) if 0 < n < 10 and n % 2 == 0 else message
        for n, message in enumerate(turns(turn, question=90, answer=900))
    ]
    return {
        "model": SONNET,
        "tools": toolset,
        "system": system,
        "messages": messages,
        "speed": "fast",
        **MARKER,
    }


def samples():
    return [stored(ANTHROPIC, agent(turn, 20, 8)) for turn in (40, 41)]


def test_version_2_is_written_as_it_was_stored():
    """Processes on different releases must agree. If this fails, the format needs a new version."""
    assert samples() == SAMPLES[2]


@pytest.mark.parametrize("version", SAMPLES)
def test_stored_sketches_give_their_cause(version):
    assert verdicts(*SAMPLES[version])[-1][:4] == ("system_changed", "system[0]", 0, "timestamp")


def test_a_fleet_that_runs_both_versions_gets_the_same_cause():
    assert verdicts(SAMPLES[1][0], SAMPLES[2][1]) == verdicts(*SAMPLES[2])


def test_a_later_version_says_so():
    with pytest.raises(NewerSketchError, match=r"version 3.*Upgrade"):
        decode("3:[]")


@pytest.mark.parametrize("version", SAMPLES)
def test_a_damaged_sketch_is_refused_or_harmless(version):
    generator, lines = random.Random(0), SAMPLES[version]
    refused, values = 0, ["-1", "0", "7", "1e99", "9" * 19, "null", '"x"', "[]", "{}", "true", "0.5"]
    places = [match.span() for match in re.finditer(r'"[^"]*"|[\d.]+|null|true|false', lines[1])]
    header = [(place, value) for place in places[:30] for value in values]
    damages = header + [(place, generator.choice(values)) for place in places]
    for (start, end), value in damages:
        try:
            decode(damaged := lines[1][:start] + value + lines[1][end:])
        except SketchError:
            refused += 1
            continue
        verdicts(lines[0], damaged, lines[1], damaged)
    assert refused > len(damages) / 3
    for text in ("", "hello", f"{version}:", f"{version}:{{}}", lines[0][:1024]):
        with pytest.raises(SketchError, match="damaged"):
            decode(text)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (ANTHROPIC, agent(1500, tools=500, blocks=200)),
        (ANTHROPIC, {"model": SONNET, "messages": [user(marked(prose(n, 1100))) for n in range(300)]}),
        (gemini("gemini-4"), {"tools": [{"function_declarations": [tool(str(n))]} for n in range(200)]}),
        (
            CHAT,
            {"messages": [say("system", [block(f"{n} at 09:00. {RULES}"), block("x")]) for n in range(30)]},
        ),
    ],
    ids=["agent", "markers", "tool groups", "system messages"],
)
def test_any_prompt_fits_in_2048_characters(url, body):
    text, whole = stored(url, body), diagnose(url, body).sketch
    assert len(text) <= 2048
    sketch = decode(text).sketch
    assert (sketch.ends[-1], sketch.path(sketch.length - 1)) == (whole.ends[-1], whole.path(whole.length - 1))


def test_the_middle_of_a_long_turn_is_known_by_round_positions_and_the_last_markers():
    messages = [user(marked(str(n)) if n in (11, 13, 15, 17, 19) else str(n)) for n in range(990)]
    sketch = decode(stored(ANTHROPIC, {"model": SONNET, "messages": messages})).sketch
    assert list(sketch.owners[3:-10]) == [13, 15, 17, 19, 255, 511, 767, 895, 959]


def hashes_in(sketch):
    pieces = [
        [
            text.masked,
            *text.forward,
            *text.backward,
            *text.edges,
            *(found.value for found in text.volatiles),
        ]
        for text in sketch.texts.values()
    ]
    tools = [value for masked in sketch.volatile_tools.values() for value in masked]
    identity = [sketch.host, sketch.account, sketch.model, sketch.tool_names, sketch.tool_contents]
    return {
        *identity,
        *tools,
        *sketch.system_sample.sentences,
        *sketch.messages_sample.sentences,
        *sketch.chain,
        *sketch.contents,
        *(param.value for param in sketch.params),
    }.union(*pieces)


def test_every_hash_depends_on_the_key():
    sketch = diagnose(ANTHROPIC, agent(20)).sketch
    one, other = (hashes_in(decode(stored(ANTHROPIC, agent(20), key)).sketch) for key in (KEY, KEY + b"!"))
    assert len(one) > 100
    assert not one & other
    assert writer_with(KEY).prefix_hash(sketch) != writer_with(KEY + b"!").prefix_hash(sketch)


def test_a_sketch_names_places_and_no_content():
    values = re.findall(r'"([^"]*)"(:?)', stored(ANTHROPIC, agent(20)))
    words = {value for value, is_key in values if not is_key and re.fullmatch("[a-z_]+", value)}
    assert words == {"markers", "claude", "speed", "tools", "system"}


def test_each_process_counts_its_own_sketches(traffic):
    for seed in "abc":
        traffic.claude(turns(1, seed))
    exported = [decode(settled.record.sketch) for settled in traffic.settled]
    assert [(found.process, found.sequence) for found in exported] == [
        (exported[0].process, n) for n in range(3)
    ]
    assert exported[0].prices == pytest.approx((3e-6, 0.3e-6, 3.75e-6, 6e-6))
