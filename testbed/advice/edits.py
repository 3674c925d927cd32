"""Does to a program and its requests what an item of the JSON's `what_if` says."""

import copy
import re
from dataclasses import replace

from testbed.advice.refusals import marked_blocks, marker_key
from testbed.diagnosis.provider import SECONDS

_MARKERS = {
    "cache_control": {"type": "ephemeral"},
    "cachePoint": {"type": "default"},
    "prompt_cache_breakpoint": {"mode": "explicit"},
}
_EXPLICIT = 'prompt_cache_options: {"mode": "explicit"}'


def with_switches(program, items):
    for item in items:
        switches = {
            "fix_prefix": {"has_clock": False},
            "trim_in_steps": {"cuts_every": item.get("turns")},
            "send_one_first": {"sends_one_first": True},
            "share_prefix": {"continues_for_summary": True},
        }
        program = replace(program, **switches.get(item["change"], {}))
    return program


def edit(api, body, items):
    """Markers are moved before their lifetime is changed."""
    for item in sorted(items, key=lambda item: item["change"].startswith("ttl")):
        if item["change"] in ("mark", "unmark"):
            _remove_markers(body)
            for location in item.get("locations", ()):
                _mark(api, body, location)
            if _EXPLICIT in item["how"]:
                body["prompt_cache_options"] = body.get("prompt_cache_options", {}) | {"mode": "explicit"}
        if "ttl" in item:
            set_lifetime(api, body, item["ttl"])


def set_lifetime(api, body, ttl):
    if api == "breakpoints":
        body["prompt_cache_options"] = body.get("prompt_cache_options", {}) | {"ttl": ttl}
    else:
        for block, key, _ in marked_blocks(body):
            block[key] = block[key] | {"ttl": ttl}


def _remove_markers(value):
    if isinstance(value, list):
        value[:] = [block for block in value if "cachePoint" not in block]
    elif isinstance(value, dict):
        for key in _MARKERS:
            value.pop(key, None)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _remove_markers(inner)


def _mark(api, body, location):
    """At the end of that place, if the request has it."""
    key, (path, index) = marker_key(api), re.fullmatch(r"([\w.]+)(?:\[(-?\d+)\])?", location).groups()
    if path == "instructions":  # as the advice says
        text = body.pop("instructions")
        body["input"].insert(0, {"role": "developer", "content": text})
        path, index = "input", 0
    elif api == "breakpoints" and path == "tools":
        body["input"].insert(0, {"role": "developer", "content": "Use the tools."})
        path, index = "input", 0
    blocks = body["toolConfig"]["tools"] if path == "toolConfig.tools" else body[path]
    if not -len(blocks) <= int(index) < len(blocks):
        return
    index = int(index) % len(blocks)
    if path in ("messages", "input") and (
        inner := next(filter(blocks[index].get, ("content", "output")), None)
    ):
        if isinstance(text := blocks[index][inner], str):
            kind = "output_text" if blocks[index].get("role") == "assistant" else "input_text"
            blocks[index][inner] = [{"type": kind, "text": text}]
        blocks = blocks[index][inner]
        index = len(blocks) - 1
    if key == "cachePoint":
        blocks.insert(index + 1, {key: _MARKERS[key]})
    else:
        blocks[index][key] = _MARKERS[key]


def pings(item, body, time, until):
    """The times and bodies of those that follow a request, while its conversation is idle."""
    pause = int(re.search(r"After each ([\d,]+) s", item["how"])[1].replace(",", ""))
    assert pause + 10 in SECONDS.values()
    ping = copy.deepcopy(body) | ({"max_tokens": 0} if "max_tokens: 0" in item["how"] else {})
    if "up to its last marker" in item["how"] and "messages" in ping:
        while ping["messages"] and not any(marked_blocks({"messages": ping["messages"][-1:]})):
            ping["messages"].pop()
        word = {"text": "ping"} | (
            {} if "inferenceConfig" in ping or "toolConfig" in ping else {"type": "text"}
        )
        ping["messages"].append({"role": "user", "content": [word]})
    times = [time + pause * number for number in range(1, item["pings"] + 1)]
    return [(at, ping) for at in times if at < until]
