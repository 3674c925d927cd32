"""The documented rules of each provider's cache."""

import functools
import re
from typing import Literal, NamedTuple

MINUTE, HOUR = 60, 3600
# The parts of a prompt, in the order that a cache matches them. A change loses its part and all after it.
TOOLS, SYSTEM, MESSAGES = range(3)
IMAGES = "images"  # stands among the request's members for "the prompt holds an image"
CITATIONS = "citations"  # and for "a document in it is to be cited"
SALT = "cache_salt"  # keeps users apart on purpose

Storage = Literal[
    "prefixes",  # every prefix of a request, unasked
    "markers",  # only the prefixes that end at a marker
    "units",  # only the prefixes at which a request ended, or parted from another
    "whole",  # all of a request that creates an explicit cache, for later calls to name
    "nothing",
]
Counting = Literal[
    "blocks",
    "runs",  # a run of tool calls, or of tool results, counts once
    "inputs",  # only what the user or a tool sent counts
]


class CacheRules(NamedTuple):
    """The defaults claim nothing, which is right for a server that we do not know."""

    storage: Storage = "prefixes"
    dialect: str = "plain"  # a key of dialects.DIALECTS
    minimum: int = 0  # tokens; a shorter prefix is not stored
    maximum: int | None = None  # tokens; what lies beyond is not stored
    lifetime: int | None = None  # idle seconds, unless the request asks for another
    renews: bool = True  # a read restarts the lifetime
    look_back: int | None = None  # positions searched for a stored prefix, the marker's own included
    marks_last_input: bool = False  # the provider puts a marker on the last user or tool message
    slack: int = 0  # a healthy hit may stop this many tokens short, by a rule that is not published
    interval: int = 0  # prefixes are stored only every so many tokens
    held_back: int = 0  # the last so many tokens are not read, unless the request adds as many
    drops_reasoning: bool | None = None  # at a new question; None where that is not documented
    is_assumed: bool = False  # taken from the model's name, at a host that may do otherwise
    # The rest says how to read a request. A sketch has been through it, and does not export it.
    counting: Counting = "blocks"  # what `look_back` counts
    converts_markers: bool = False  # any spelling works, though a foreign one loses its `ttl`
    params: tuple[tuple[str, int], ...] = ()  # members and headers in the cache key, each with its part
    if_marked: "CacheRules | None" = None  # other rules for a request that has a marker


# The first pattern that is found in "api:model" wins, as in "converse:us.amazon.nova-pro-v1:0".
Rules = tuple[tuple[str, CacheRules], ...]


def _losing(part: int, *names: str) -> tuple[tuple[str, int], ...]:
    return tuple((name, part) for name in names)


def _changed(table: Rules, **fields: object) -> Rules:
    return tuple((pattern, rules._replace(**fields)) for pattern, rules in table)  # type: ignore[arg-type]


def _on(api: str, table: Rules) -> Rules:
    return tuple((f"^{api}:.*(?:{pattern})", rules) for pattern, rules in table)


def _on_converse(rules: CacheRules) -> CacheRules:
    return rules._replace(dialect=rules.dialect.replace("claude", "claude_converse"))


def _always(rules: CacheRules) -> Rules:
    return (("", rules),)


_EXTRA = "additionalModelRequestFields."  # where Converse takes a model's own members
_KEY = _losing(TOOLS, "prompt_cache_key")
_OPENAI_PARAMS = _KEY + _losing(
    TOOLS,
    *("response_format", "text.format", "reasoning_effort", "reasoning.effort"),
    *("verbosity", "text.verbosity", "service_tier", "parallel_tool_calls"),
)
_CLAUDE_THINKING = (
    *("thinking", "output_config.effort", "outputConfig.effort", "reasoning", "reasoning_effort"),
    *(f"{_EXTRA}thinking", f"{_EXTRA}output_config.effort"),
)
_CLAUDE_PARAMS = (
    *_losing(SYSTEM, CITATIONS, "speed", "output_config.format", "output_format", "response_format"),
    *_losing(SYSTEM, "outputConfig.textFormat", f"{_EXTRA}speed", f"{_EXTRA}output_config.format"),
    *_losing(MESSAGES, "tool_choice", "parallel_tool_calls", "toolConfig.toolChoice", f"{_EXTRA}tool_choice"),
    *_losing(MESSAGES, *_CLAUDE_THINKING, IMAGES),
    *_losing(TOOLS, "anthropic-beta", "anthropic_beta", f"{_EXTRA}anthropic_beta"),
)
_SCHEMAS = [
    f"{config}.{schema}"
    for config in ("generationConfig", "generation_config")
    for schema in ("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema")
]
_GEMINI_PARAMS = _losing(TOOLS, "toolConfig", "tool_config", "response_format", *_SCHEMAS)
_XAI_PARAMS = _KEY + _losing(TOOLS, "x-grok-conv-id")
_OTHER_PARAMS = _OPENAI_PARAMS + _losing(TOOLS, "cache_prompt", SALT)  # llama.cpp's switch, and vLLM's salt

ALL_PARAMS = tuple(dict(_CLAUDE_PARAMS + _GEMINI_PARAMS + _XAI_PARAMS + _OTHER_PARAMS))
# On some Claude models, these lose the tools and the system prompt too.
MAY_LOSE_ALL = frozenset(_CLAUDE_THINKING)
# These are meant to differ from one conversation to the next.
ROUTING_PARAMS = frozenset(dict(_XAI_PARAMS))

_NO_CACHE = CacheRules("nothing")
_ANY_CLAUDE = CacheRules(
    "markers", "claude", 512, lifetime=5 * MINUTE, look_back=20, counting="runs", params=_CLAUDE_PARAMS
)
_OLD_CLAUDE = _ANY_CLAUDE._replace(minimum=1024, drops_reasoning=True)
_NEW_CLAUDE = _ANY_CLAUDE._replace(drops_reasoning=False)
_OPUS_4_7 = r"opus-4[-.]7\b|4[-.]7-opus"
_CLAUDE: Rules = (
    (r"haiku-4[-.]5\b|4[-.]5-haiku", _OLD_CLAUDE._replace(minimum=4096)),
    (r"claude-3([-.]5)?-haiku|haiku-3", _OLD_CLAUDE._replace(minimum=2048)),
    (r"haiku", _OLD_CLAUDE._replace(minimum=512)),
    (r"opus-4[-.][56]\b|4[-.][56]-opus", _NEW_CLAUDE._replace(minimum=4096)),
    (rf"{_OPUS_4_7}|mythos-preview", _NEW_CLAUDE._replace(minimum=2048)),
    (r"opus-4[-.]8\b|sonnet-4[-.]6\b|4[-.]6-sonnet|sonnet-5(?![-.]5\b)", _NEW_CLAUDE._replace(minimum=1024)),
    (r"(opus|sonnet)-4|claude-[34]", _OLD_CLAUDE),
    (r"claude", _NEW_CLAUDE),
)
_BEFORE_4_5 = r"(opus|sonnet)-4(-[01])?(-\d{8}|-v\d|$)|claude-3"  # which take no `ttl` on Bedrock
_BEDROCK_CLAUDE = _changed(
    (
        (_OPUS_4_7, _NEW_CLAUDE._replace(minimum=4096)),
        (r"claude-3-5-haiku", _OLD_CLAUDE._replace(minimum=2048, dialect="claude_5m")),
        (_BEFORE_4_5, _OLD_CLAUDE._replace(dialect="claude_5m")),
        *_CLAUDE,
        (r"application-inference-profile|^messages:", _ANY_CLAUDE._replace(is_assumed=True)),
    ),
    counting="blocks",
)

_GPT_5_6 = r"gpt-(5\.([6-9]|\d\d)|[6-9])"
_BREAKPOINTS = CacheRules(
    "markers",
    "gpt",
    1024,
    lifetime=30 * MINUTE,
    look_back=21,
    marks_last_input=True,
    counting="inputs",
    params=_OPENAI_PARAMS,
)
_IN_MEMORY = CacheRules(dialect="keyed", minimum=1024, lifetime=5 * MINUTE, slack=1024, params=_OPENAI_PARAMS)
# "24h" is the longest that such a prefix may live. It usually goes after half an hour.
_RETAINED = _IN_MEMORY._replace(dialect="gpt_retention", lifetime=30 * MINUTE)
_GPT: Rules = (
    (f"^responses:.*{_GPT_5_6}", _BREAKPOINTS._replace(dialect="gpt_responses")),
    (_GPT_5_6, _BREAKPOINTS),
    (r"gpt-5\.5", _RETAINED._replace(dialect="keyed", interval=2048, slack=2048 + 128)),
    (r"gpt-5\.1|gpt-(5|4\.1)(?!.*(mini|nano))", _RETAINED),
    (r"gpt-(4o|4\.\d|5|audio|realtime)|[:/]o\d", _IN_MEMORY),
)
_BEFORE_GPT_4O: Rules = ((r"gpt-(3\.?5|4(-|$))", _NO_CACHE),)

_ANY_GEMINI = CacheRules(minimum=2048, slack=2048, params=_GEMINI_PARAMS)
_GEMINI: Rules = (
    (r"gemini-[4-9]", _ANY_GEMINI._replace(minimum=4096, held_back=2050)),
    (r"gemini-3", _ANY_GEMINI._replace(minimum=4096)),
    (r"gemini-(1|2\.0)", _NO_CACHE),  # but for explicit caches
    (r"gemini", _ANY_GEMINI),
)
_MARKED = CacheRules("markers", "cache_control", lifetime=5 * MINUTE)
_MARKED_QWEN = _MARKED._replace(minimum=1024, look_back=20)
_NOVA = CacheRules(
    dialect="cache_point",
    minimum=1000,
    maximum=20_000,
    slack=512,
    lifetime=5 * MINUTE,
    params=_losing(TOOLS, "toolConfig.toolChoice"),
)
_OTHER = CacheRules(params=_OTHER_PARAMS)

OPENAI = _GPT + _BEFORE_GPT_4O + _always(_OTHER)
ANTHROPIC: Rules = (("^chat:", _NO_CACHE), *_CLAUDE, ("", _ANY_CLAUDE))
AZURE: Rules = (*_CLAUDE, ("^messages:", _ANY_CLAUDE), *OPENAI)
GEMINI = _GEMINI
VERTEX: Rules = (
    *_CLAUDE,
    (r"gemini-(3-flash-preview|3\.1-pro|3\.[78]-flash(?!-lite))", _ANY_GEMINI._replace(minimum=6144)),
    *_GEMINI,
)
BEDROCK: Rules = (
    (r"claude-(instant|v2|3-(haiku|sonnet|opus))", _NO_CACHE),
    # None of these has a price for cache reads there.
    (
        r"meta\.llama|amazon\.titan|[:./](mistral|qwen|writer|nvidia)\.|google\.gemma|deepseek\.r1|gpt-oss",
        _NO_CACHE,
    ),
    *_on("converse", tuple((pattern, _on_converse(rules)) for pattern, rules in _BEDROCK_CLAUDE)),
    *_BEDROCK_CLAUDE,
    ("nova", _NOVA._replace(if_marked=_NOVA._replace(storage="markers"))),
    (_GPT_5_6, _BREAKPOINTS),
)
OPENROUTER = _changed(
    (
        *_on("responses", _changed(_CLAUDE, dialect="claude_responses")),
        *_CLAUDE,
        *(
            (pattern, rules._replace(if_marked=_MARKED._replace(renews=False, converts_markers=True)))
            for pattern, rules in _GEMINI
        ),
        ("qwen/", _MARKED_QWEN),
        *OPENAI,
    ),
    converts_markers=True,
)
XAI = _always(CacheRules(dialect="xai", params=_XAI_PARAMS))
MISTRAL = _always(CacheRules(dialect="keyed", minimum=64, params=_KEY))
DEEPSEEK = _always(CacheRules("units"))
_KIMI = CacheRules(dialect="kimi", lifetime=5 * MINUTE, params=_KEY)
KIMI: Rules = (("^messages:", _KIMI._replace(dialect="kimi_messages")), ("", _KIMI))
QWEN: Rules = (
    (r"qwen[4-9]", CacheRules(minimum=1024, if_marked=_MARKED_QWEN._replace(dialect="qwen4"))),
    ("", CacheRules(minimum=1024, if_marked=_MARKED_QWEN)),
)
EXPLICIT_CACHE = CacheRules("whole")
STEPFUN = _always(CacheRules(minimum=256))
GLM = MINIMAX = _always(CacheRules(minimum=512))
GROQ: Rules = (
    ("gpt-oss", CacheRules(minimum=128, lifetime=2 * HOUR)),
    ("llama|gemma|mi[sx]tral|qwen", _NO_CACHE),
)
# Nobody can host these models themselves, so a host that we do not know is a gateway to their makers.
_UNKNOWN = _always(_OTHER._replace(dialect="unknown"))
_GATEWAY = _changed(_CLAUDE + _GEMINI + _GPT + _UNKNOWN, converts_markers=True, is_assumed=True)


def highest_minimum(rules: CacheRules) -> int:
    """A Claude model whose name is hidden, so that nothing is known of its reasoning, may be any of them."""
    is_hidden = rules.dialect.startswith("claude") and rules.drops_reasoning is None
    return max(known.minimum for _, known in _CLAUDE) if is_hidden else rules.minimum


@functools.lru_cache(maxsize=1024)
def rules_for(table: Rules, model: str | None, *, is_known_host: bool, api: str = "") -> CacheRules:
    """`api` is the name of the wire format."""
    subject, rows = f"{api}:{model or ''}".lower(), table if is_known_host else _GATEWAY
    return next((rules for pattern, rules in rows if re.search(pattern, subject)), CacheRules())
