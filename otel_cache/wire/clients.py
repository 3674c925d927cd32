"""What a request says of the program that sent it, for calls that were not made in this process."""

import re
from collections.abc import Iterator, Mapping

from otel_cache.wire.fields import Json, mapping, name
from otel_cache.wire.sse import parse_json

AGENT_HEADER = "x-otel-cache-agent"
_TITLE_HEADERS = ("x-openrouter-title", "x-title")  # OpenRouter's, which many tools send to any server
_TITLE = re.compile(r"[A-Za-z][\w .-]{0,63}")
_PRODUCT = re.compile(r"[A-Za-z][\w.-]{0,63}(?=[/ ]|$)")
# By the start of a User-Agent. One tool goes by several, for its terminal, its editor and its batch mode.
_TOOLS = {
    "claude-agent-sdk": re.compile(r"claude-cli/.*\b(sdk-py|sdk-ts|agent-sdk)\b"),
    "claude-code": re.compile(r"claude-(cli|code)/"),
    "codex": re.compile(r"codex[-_ /]", re.IGNORECASE),
}
# These name a library, a language or a browser, which any number of agents share.
_LIBRARY = re.compile(
    r"(async)?(azure)?(openai|anthropic).*|(python|node|go|java|aws|google|azsdk|langchain|apache)([-_].*)?"
    r"|ai(-sdk)?|aiohttp|axios|(aio)?boto(3|core)|bun|curl|dart|deno|faraday|got|guzzlehttp|httpie|litellm"
    r"|mistral-client.*|mozilla|okhttp|postmanruntime|reactornetty|reqwest|ruby|undici|wget",
    re.IGNORECASE,
)
_SESSION_HEADERS = ("x-litellm-session-id", "x-claude-code-session-id")
# From any other client, a header with so plain a name may hold a login.
_PLAIN_SESSION_HEADERS = {
    "codex": ("session-id", "session_id", "thread-id", "conversation_id"),
    "opencode": ("x-session-id",),
}
_SESSION_IN_USER_ID = re.compile(r"_session_([\w-]+)$")


def agent_named_in(headers: Mapping[str, str]) -> str | None:
    """The name that a client was told to give. `headers` are by lower-cased name."""
    return name(headers.get(AGENT_HEADER, "").strip())


def program_named_in(headers: Mapping[str, str]) -> str | None:
    """The name that a client gives by itself, without its version."""
    titles = (headers.get(header, "") for header in _TITLE_HEADERS)
    return next(filter(_TITLE.fullmatch, titles), None) or _product(headers)


def _product(headers: Mapping[str, str]) -> str | None:
    user_agent = headers.get("user-agent", "")
    if tool := next((tool for tool, pattern in _TOOLS.items() if pattern.match(user_agent)), None):
        return tool
    product = _PRODUCT.match(user_agent)
    return product[0] if product and not _LIBRARY.fullmatch(product[0]) else None


def session_of(headers: Mapping[str, str], body: Json) -> str | None:
    """The id of the client's conversation, without the ids of user and device that may be sent with it."""
    return next(filter(None, map(name, _sessions(headers, body))), None)


def _sessions(headers: Mapping[str, str], body: Json) -> Iterator[object]:
    yield from map(headers.get, _SESSION_HEADERS + _PLAIN_SESSION_HEADERS.get(_product(headers) or "", ()))
    user_id = mapping(body.get("metadata")).get("user_id")  # Claude Code's, before it had a header
    if isinstance(user_id, str) and user_id.lstrip().startswith("{"):
        user_id = parse_json(user_id)
    if isinstance(user_id, str) and (found := _SESSION_IN_USER_ID.search(user_id)):
        yield found[1]
    yield mapping(user_id).get("session_id")
    yield body.get("litellm_session_id")
    yield mapping(body.get("metadata")).get("session_id")
