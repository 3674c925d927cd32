"""The decisions APIs of OpenAI and Gemini, which answer questions about an input."""

from otel_cache.records.usage import Usage
from otel_cache.wire import interactions, responses
from otel_cache.wire.base import Format, Route
from otel_cache.wire.reply import Reply


def usage(reply: Reply, known_provider: bool) -> Usage:
    if "total_input_tokens" not in reply.usage:
        return responses.usage(reply, known_provider)
    gemini = interactions.usage(reply, known_provider)
    return gemini._replace(output_tokens=gemini.output_tokens or 0)  # it makes none, and leaves a 0 out


DECISIONS = Format("decisions", Reply.take, usage)

ROUTES = (Route("POST", r"/decisions", DECISIONS, "decide", "openai", ("questions",)),)
