"""One description of a request, spelled for each API."""

from dataclasses import dataclass, field

_BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/{model}"
_BEDROCK_CLAUDE = ("us.anthropic.claude-sonnet-4-6", "us.anthropic.claude-opus-4-8")
APIS = {  # the address, and two models
    "chat": ("https://api.openai.com/v1/chat/completions", ("gpt-5", "gpt-5-mini")),
    "responses": ("https://api.openai.com/v1/responses", ("gpt-5", "gpt-5-mini")),
    "breakpoints": ("https://api.openai.com/v1/responses", ("gpt-5.6-sol", "gpt-5.6-terra")),
    "gemini": (
        "https://generativelanguage.googleapis.com/v1beta/models/{model}:generateContent",
        ("gemini-2.5-flash", "gemini-2.5-pro"),
    ),
    "messages": ("https://api.anthropic.com/v1/messages", ("claude-sonnet-4-6", "claude-opus-4-8")),
    "gateway": ("https://gateway.example/v1/chat/completions", ("claude-sonnet-4-6", "claude-opus-4-8")),
    "invoke": (f"{_BEDROCK}/invoke", _BEDROCK_CLAUDE),
    "converse": (f"{_BEDROCK}/converse", _BEDROCK_CLAUDE),
}
CLAUDE = ("messages", "gateway", "invoke", "converse")
BY_MARKER = (*CLAUDE, "breakpoints")
AUTOMATIC = tuple(api for api in APIS if api not in BY_MARKER)
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
PARAMS = {  # a change that counts, and its place
    "chat": ({"reasoning_effort": "high"}, "reasoning_effort"),
    "responses": ({"reasoning": {"effort": "high"}}, "reasoning.effort"),
    "breakpoints": ({"text": {"verbosity": "low"}}, "text.verbosity"),
    "gateway": ({"tool_choice": "required"}, "tool_choice"),
    "messages": ({"tool_choice": {"type": "any"}}, "tool_choice"),
    "invoke": (THINKING, "thinking"),
    "converse": ({"additionalModelRequestFields": THINKING}, "additionalModelRequestFields.thinking"),
}
MARKER = {"cache_control": {"type": "ephemeral"}}
CACHE_POINT = {"cachePoint": {"type": "default"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@dataclass
class Turn:
    role: str  # user, assistant or tool
    texts: list
    reasoning: str | None = None
    call_id: str = "call_1"
    marks_first: bool = False  # its first text


@dataclass
class Ask:
    system: list
    tools: list  # (name, description, {property: description})
    turns: list = field(default_factory=list)
    model: int = 0
    params: dict = field(default_factory=dict)
    key: str = "first-key"
    marks_system: bool = True  # its first block
    marks_end: bool = True


def model_of(api, ask):
    return APIS[api][1][ask.model]


def url_of(api, ask):
    return APIS[api][0].format(model=model_of(api, ask))


def body_of(api, ask):
    """As it goes over the wire."""
    members = {
        "chat": lambda: _chat(ask, {}),
        "gateway": lambda: _chat(ask, MARKER),
        "responses": lambda: _responses(ask, {}),
        "breakpoints": lambda: _responses(ask, BREAKPOINT),
        "gemini": lambda: _gemini(ask),
        "messages": lambda: _messages(ask),
        "invoke": lambda: {"anthropic_version": "bedrock-2023-05-31", **_messages(ask)},
        "converse": lambda: _converse(ask),
    }[api]()
    return ({} if "{model}" in APIS[api][0] else {"model": model_of(api, ask)}) | members | ask.params


def system_place(api):
    places = {"responses": "instructions", "breakpoints": "input[0]", "gemini": "systemInstruction"}
    return "messages[0]" if api in ("chat", "gateway") else places.get(api, "system[0]")


def tool_place(api, index):
    places = {"gemini": "tools[0].functionDeclarations", "converse": "toolConfig.tools"}
    return f"{places.get(api, 'tools')}[{index}]"


def turn_place(api, ask, index):
    index += len(ask.system) * (api in ("chat", "gateway", "breakpoints"))
    if api in ("responses", "breakpoints"):  # where reasoning is an item of its own
        turns = ask.turns[: index - len(ask.system) * (api == "breakpoints")]
        return f"input[{index + sum(bool(turn.reasoning) for turn in turns)}]"
    return f"contents[{index}]" if api == "gemini" else f"messages[{index}]"


def _tools(ask, schema_key):
    def schema(properties):
        return {
            "type": "object",
            "properties": {
                name: {"type": "string", "description": text} for name, text in properties.items()
            },
        }

    return [
        {"name": name, "description": text, schema_key: schema(properties)}
        for name, text, properties in ask.tools
    ]


def _parts(kind, texts, marker, marks_first=False, marks_last=False):
    parts = [{"type": kind, "text": text} for text in texts]
    parts[0] |= marker if marks_first else {}
    parts[-1] |= marker if marks_last else {}
    return parts


def _chat(ask, marker):
    messages = [
        {"role": "system", "content": _parts("text", [text], marker, ask.marks_system and not index)}
        for index, text in enumerate(ask.system)
    ]
    for turn in ask.turns:
        more = {"reasoning_content": turn.reasoning} if turn.reasoning else {}
        more |= {"tool_call_id": turn.call_id} if turn.role == "tool" else {}
        parts = _parts("text", turn.texts, marker, turn.marks_first, ask.marks_end and turn is ask.turns[-1])
        messages.append({"role": turn.role, **more, "content": parts})
    tools = [{"type": "function", "function": tool} for tool in _tools(ask, "parameters")]
    return {"messages": messages, "tools": tools}


def _responses(ask, marker):
    items = [
        {"role": "developer", "content": _parts("input_text", [text], marker, ask.marks_system and not index)}
        for index, text in enumerate(ask.system if marker else ())
    ]
    for turn in ask.turns:
        if turn.reasoning:
            summary = [{"type": "summary_text", "text": turn.reasoning}]
            items.append({"type": "reasoning", "id": "rs_1", "summary": summary})
        if turn.role == "user":
            items.append(
                {"role": "user", "content": _parts("input_text", turn.texts, marker, turn.marks_first)}
            )
        elif turn.role == "tool":
            items.append(
                {"type": "function_call_output", "call_id": turn.call_id, "output": " ".join(turn.texts)}
            )
        else:
            items.append({"role": "assistant", "content": " ".join(turn.texts)})
    tools = [{"type": "function", **tool} for tool in _tools(ask, "parameters")]
    return {"input": items, "tools": tools} | ({} if marker else {"instructions": " ".join(ask.system)})


def _turns(ask, content_key, text, result, reasoning, assistant="assistant"):
    return [
        {
            "role": assistant if turn.role == "assistant" else "user",
            content_key: [reasoning(turn.reasoning)] * bool(turn.reasoning)
            + [result(words, turn.call_id) if turn.role == "tool" else text(words) for words in turn.texts],
        }
        for turn in ask.turns
    ]


def _gemini(ask):
    contents = _turns(
        ask,
        "parts",
        lambda text: {"text": text},
        lambda text, call_id: {
            "functionResponse": {"id": call_id, "name": "f", "response": {"output": text}}
        },
        lambda text: {"text": text, "thought": True},
        assistant="model",
    )
    tools = {"tools": [{"functionDeclarations": _tools(ask, "parametersJsonSchema")}]} if ask.tools else {}
    return {"contents": contents, "systemInstruction": {"parts": [{"text": " ".join(ask.system)}]}, **tools}


def _messages(ask):
    messages = _turns(
        ask,
        "content",
        lambda text: {"type": "text", "text": text},
        lambda text, call_id: {"type": "tool_result", "tool_use_id": call_id, "content": text},
        lambda text: {"type": "thinking", "thinking": text, "signature": "s"},
    )
    system = [{"type": "text", "text": text} for text in ask.system]
    if system and ask.marks_system:
        system[0] |= MARKER
    for turn, message in zip(ask.turns, messages, strict=True):
        message["content"][0] |= MARKER if turn.marks_first else {}
    messages[-1]["content"][-1] |= MARKER if ask.marks_end else {}
    return {"system": system, "messages": messages, "tools": _tools(ask, "input_schema"), "max_tokens": 2048}


def _converse(ask):
    messages = _turns(
        ask,
        "content",
        lambda text: {"text": text},
        lambda text, call_id: {"toolResult": {"toolUseId": call_id, "content": [{"text": text}]}},
        lambda text: {"reasoningContent": {"reasoningText": {"text": text}}},
    )
    system = [{"text": text} for text in ask.system]
    system[1:1] = [dict(CACHE_POINT)] * bool(system and ask.marks_system)
    for turn, message in zip(ask.turns, messages, strict=True):
        message["content"][1:1] = [dict(CACHE_POINT)] * turn.marks_first
    messages[-1]["content"] += [dict(CACHE_POINT)] * ask.marks_end
    tools = [
        {"toolSpec": tool | {"inputSchema": {"json": tool["inputSchema"]}}}
        for tool in _tools(ask, "inputSchema")
    ]
    return {"system": system, "messages": messages, **({"toolConfig": {"tools": tools}} if tools else {})}
