"""Puts a miss into words, with each option spelled as the provider at hand spells it."""

from otel_cache.catalog.cache_rules import DIALECTS, Dialect
from otel_cache.records.miss import SERVER_EDITS, Hint, Miss, Reason

_FIXES: dict[Reason, str] = {
    "first_seen": "Nothing to fix: the first request with a prefix fills the cache.",
    "below_minimum": "Put more constant content first, or accept that the prompt is too short to cache.",
    "model_changed": "Keep a conversation on one model: each model has its own cache.",
    "params_changed": "Keep this parameter the same from call to call.",
    "tools_changed": "Send the same tools every time, and narrow the choice in the last message instead.",
    "system_changed": "Keep the system prompt constant, and move what varies to the last message.",
    "messages_changed": "Only append to the history: send earlier messages, with their reasoning, images "
    "and tool call ids, back unchanged.",
    "history_trimmed": "Trim rarely and in large steps, rather than a turn at a time.",
    "concurrent": "Send one request first, and the others once it has begun to answer.",
    "account_changed": "Keep a conversation on one credential, region and host: each has its own cache.",
    "unsupported": "This endpoint does not cache this model's prompts. Use the vendor's own API or a model "
    "that caches, and check that no gateway strips the markers.",
    "history_unread": "The earlier turns were not seen here. To find the cause, give `otel-cache analyze` "
    "the spans of all workers, with a hash_key set and no sampling.",
}
_FIXES_BY_HINT: dict[Hint, str] = {
    "timestamp": "Move the time to the last message, or round it to the day.",
    "random_id": "Move the id to the last message, or to the request's metadata.",
    "reordered": "Sort the tools, and build their schemas in a fixed order.",
    "constant_after": "Put the constant text first, and what varies after it in a block of its own.",
    "appended": "Send each addition as a message or a block of its own, and leave the others unchanged.",
}
_HINTS: dict[Hint, str] = {
    "timestamp": "looks like a timestamp",
    "random_id": "looks like a random id",
    "reordered": "the same content in another order",
    "constant_after": "a long constant text follows",
    "appended": "one text grows with every call",
}
_SERVER_EDITS_FIX = "Have the server clear more at a time (clear_at_least), so that it clears less often."
_ANY_MARKER = "a cache marker (cache_control, cachePoint or prompt_cache_breakpoint)"


def usual_fix(miss: Miss) -> str:
    """All that it takes to read the lost tokens. One step of several may save nothing, or cost more."""
    dialect = DIALECTS.get(miss.dialect or "", Dialect())
    fixes = [_fix(miss, dialect), *(f"Also: {_fix(Miss(reason), dialect)}" for reason in miss.also)]
    return " ".join(fixes)


def _fix(miss: Miss, dialect: Dialect) -> str:
    if miss.reason in ("not_marked", "marker_misplaced"):
        return _marker_fix(miss, dialect)
    if miss.reason == "expired":
        sooner = "Send requests closer together"
        if dialect.lifetime_option is None:
            return f"{sooner}: this cache offers no longer lifetime."
        fee = " where the what-ifs say that its higher write fee pays" if dialect.lifetimes else ""
        return f"{sooner}, or ask for {dialect.lifetime_option}{fee}."
    if miss.reason == "unexplained":
        key = f"Send a constant {dialect.routing_key}, and pin" if dialect.routing_key else "Pin"
        return f"The provider evicted it or routed the call elsewhere. {key} any gateway to one upstream."
    if miss.location == SERVER_EDITS:
        return _SERVER_EDITS_FIX
    if miss.hint == "constant_after" and dialect.marker:
        return f"{_FIXES_BY_HINT[miss.hint]} Keep {dialect.marker} on the constant block."
    return _FIXES_BY_HINT[miss.hint] if miss.hint else _FIXES[miss.reason]


def _marker_fix(miss: Miss, dialect: Dialect) -> str:
    marker = dialect.marker_example or _ANY_MARKER
    if miss.offset:
        fix = f"Split this block where its text begins to vary, and put {marker} on the constant part only."
    elif miss.reason == "marker_misplaced":
        fix = f"Put {marker} on the last block that stays the same, and on every 20th block of a long turn."
    else:
        fix = f"Add {marker} to the last block that the next request repeats."
    if dialect.marker == "prompt_cache_breakpoint":
        return f"{fix} It goes on a text part of a message, not on a plain string or `instructions`."
    return fix


def describe(miss: Miss) -> str:
    """For example "system_changed at system[0], near character 6,144, looks like a timestamp"."""
    words = [f"{miss.reason} at {miss.location}" if miss.location else miss.reason]
    if miss.offset is not None:
        words.append(f"near character {miss.offset:,}")
    if miss.hint:
        words.append(_HINTS[miss.hint])
    if miss.idle_seconds:
        words.append(f"idle for {miss.idle_seconds / 60:,.0f} min")
    if miss.also:
        words.append(f"also {' and '.join(miss.also)}")
    return ", ".join(words)
