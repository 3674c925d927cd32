"""Reading a request: what counts as the same, what is kept, and how much."""

import copy
import gc

import pytest

from otel_cache.diagnosis import live
from otel_cache.sketch import reader
from testbed.diagnosis import memory
from tests.cache.kit import (
    ANTHROPIC,
    CHAT,
    MARKER,
    RESPONSES,
    RULES,
    Traffic,
    block,
    gemini,
    marked,
    prose,
    say,
    tool,
    user,
)

QUESTION = [user("Where is my parcel?")]


def sketch_of(url, body):
    traffic = Traffic()
    traffic.send(url, body, total=5000)
    exported = traffic.settled[0].diagnosis.exported
    return exported and exported.sketch


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (user("Hi"), user(marked("Hi"))),
        (
            say("assistant", "Hi"),
            say("assistant", [block("Hi", annotations=[], citations=None)], tool_calls=None),
        ),
        (
            say("assistant", "Hi"),
            say("assistant", [block("Hi")], type="message", id="msg_1", status="completed"),
        ),
        (say("tool", "4", tool_call_id="a"), say("tool", marked("4"), tool_call_id="a")),
    ],
)
def test_two_spellings_of_one_message(one, other):
    first, second = (sketch_of(CHAT, {"messages": [message]}) for message in (one, other))
    assert first.chain == second.chain


def test_geminis_snake_case():
    tools, system = [tool("a"), tool("b")], {"parts": [{"text": RULES}]}
    contents = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    camel = sketch_of(
        gemini("m"), {"tools": [{"functionDeclarations": tools}], "systemInstruction": system, **contents}
    )
    snake = sketch_of(
        gemini("m"), {"tools": [{"function_declarations": tools}], "system_instruction": system, **contents}
    )
    assert camel.chain == snake.chain
    assert snake.head_paths[1:] == ["tools[0].function_declarations[1]", "system_instruction"]


def test_the_body_is_neither_changed_nor_consumed():
    pending = iter([block("Hi")])
    body = {
        "system": marked("\ud800"),
        "tools": [tool("a") | MARKER | {1: 2**70}],
        "messages": [user(marked("Hi")), 7],
    }
    before = copy.deepcopy(body)
    assert sketch_of(ANTHROPIC, body | {"messages": [*body["messages"], user(pending)]}).length == 5
    assert (body, list(pending)) == (before, [block("Hi")])


def test_media_and_sealed_reasoning_have_a_fixed_size():
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 90_000}
    items = [
        user([image]),
        *({"type": "reasoning", "encrypted_content": "A" * size} for size in (90_000, 2000)),
    ]
    sketch = sketch_of(RESPONSES, {"input": items})
    assert [sketch.size_between(n, n + 1) // 100 for n in range(3)] == [30, 30, 20]


def test_tokens_are_estimated_from_sizes():
    sketch = sketch_of(CHAT, {"messages": [user("a" * 1196), user("b" * 1196)]})
    assert sketch.tokens_at(1, 900) == (300, 450)
    assert sketch.tokens_at(1, None) == (200, 300)


def test_which_blocks_are_hashed_in_pieces():
    system = [block(prose(n, 100 + n)) for n in range(14)]
    messages = [user(prose(n, 1020 if n in (2, 3, 4, 7, 8, 11, 12, 13, 14) else 1019)) for n in range(15)]
    sketch = sketch_of(ANTHROPIC, {"system": system, "messages": messages})
    assert sorted(sketch.texts) == [*range(4), *range(6, 14), *(14 + n for n in (0, 2, 3, 12, 13, 14))]


def test_long_input_is_looked_for_among_the_first_eight_blocks():
    messages = [user(prose(n, 2000 if n in (7, 8) else 20)) for n in range(10)]
    sketch = sketch_of(CHAT, {"messages": [*messages, say("assistant", "Yes."), user("And?")]})
    assert sorted(sketch.texts) == [0, 7]


@pytest.mark.parametrize(("blocks", "is_read"), [(20_000, True), (20_001, False)])
def test_a_request_of_too_many_blocks_is_left_alone(blocks, is_read):
    assert (sketch_of(CHAT, {"messages": [user("Hi")] * blocks}) is not None) == is_read


def test_an_excerpt_shows_both_sides_of_a_change():
    traffic = Traffic(show_text=True)
    for minute in "01":
        traffic.claude(QUESTION, marked(f"{RULES}\nIt is 09:0{minute}.\x1b {RULES}"))
    before, after = RULES[-21:], RULES[:44]
    assert traffic.settled[1].diagnosis.excerpt.splitlines() == [
        f"was: …{before}\\nIt is 09:00.\\x1b {after}…",
        f"now: …{before}\\nIt is 09:01.\\x1b {after}…",
    ]
    assert "It is" not in repr(traffic.settled[1].record)


def test_an_excerpt_names_the_tool():
    traffic = Traffic(show_text=True)
    for description in ("Reads.", "Reads a file."):
        traffic.claude(QUESTION, members={"tools": [tool("list"), tool("r" * 100, description)]})
    assert traffic.settled[1].diagnosis.excerpt.splitlines()[0] == "tool: " + "r" * 64


def strings_within(root):
    seen, pending = set(), [root]
    while pending:
        item = pending.pop()
        if id(item) not in seen and not callable(item):
            seen.add(id(item))
            yield from [str(item)] if isinstance(item, str | bytes) else ()
            pending += gc.get_referents(item)


@pytest.mark.parametrize("show_text", [False, True])
def test_text_is_kept_only_on_request_and_never_in_a_diagnosis(show_text):
    traffic = Traffic(show_text)
    traffic.claude(
        [user(f"A secret. {RULES}")], marked(f"A secret. {RULES}"), members={"tools": [tool("secret")]}
    )
    assert any("secret" in text for text in strings_within(traffic.process.diagnoser)) == show_text
    assert not any("secret" in text for text in strings_within(traffic.settled[0].diagnosis))


@pytest.mark.parametrize("kind", memory.TRAFFIC)
def test_state_stays_under_32_mb(kind, monkeypatch):
    """At a fortieth of the size, to be quick. `python -m benchmarks.diagnosis memory` runs the whole."""
    scale = 40
    for name in ("BUDGET", "_MOST_PROMPTS", "_MOST_FAMILIES", "_MOST_REQUESTS"):
        monkeypatch.setattr(live, name, getattr(live, name) // scale)
    monkeypatch.setattr(reader, "MOST_REMEMBERED_BLOCKS", reader.MOST_REMEMBERED_BLOCKS // scale)
    assert 10e6 < scale * memory.bytes_held(kind, scale) < 32e6
