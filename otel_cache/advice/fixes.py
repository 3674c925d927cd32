"""Puts a miss into words, with each option spelled as the provider at hand spells it."""

from typing import NamedTuple

from otel_cache.advice.frameworks import switch_for
from otel_cache.catalog.cache_rules import MINUTE, SALT
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.records.miss import NEW_CACHE, SERVER_EDITS, UPSTREAM, Hint, Miss, Reason
from otel_cache.sketch.options import seconds_in

_FIXES: dict[Reason, str] = {
    "first_seen": "Nothing to fix: the first request with a prefix fills the cache.",
    "below_minimum": "Put more constant content first, or accept that the prompt is too short to cache.",
    "model_changed": "Each model has its own cache. Stay on one, unless the switch saves more.",
    "params_changed": "Keep this parameter the same from call to call.",
    "tools_changed": "Send the same tools every time, and narrow the choice in the last message instead.",
    "system_changed": "Keep the system prompt constant, and move what varies to the last message.",
    "messages_changed": "Only append to the history: send earlier messages, with their reasoning, images "
    "and tool call ids, back unchanged. Put text that every turn needs in the system prompt.",
    "history_trimmed": "Trim rarely and in large steps, rather than a turn at a time.",
    "concurrent": "Send one request first, and the others once it has begun to answer.",
    "account_changed": "Keep a conversation on one credential, region and host: each has its own cache.",
    "unsupported": "This endpoint does not cache this model's prompts. Use the vendor's own API or a model "
    "that caches, and check that no gateway strips the markers.",
    "history_unread": "The earlier turns were not seen here. To find the cause, set one hash_key in all "
    "workers, and give all their spans, unsampled, to `otel-cache analyze` or `watch`.",
}
_FIXES_BY_HINT: dict[Hint, str] = {
    "timestamp": "Move the time to the last message, or round it to the day.",
    "random_id": "Move the id to the last message, or to the request's metadata.",
    "reordered": "Sort the tools, and build their schemas in a fixed order.",
    "constant_after": "Put the constant text first, and what varies after it in a block of its own.",
    "appended": "Send each addition as a message or a block of its own, and leave the others unchanged.",
    "handoff": "Hand over less often, or with less history. Where the what-ifs say that it pays, give the"
    " agents one prompt and one set of tools. Otherwise it is a cost of the design: use --accept handoff.",
}
_HINTS: dict[Hint, str] = {
    "timestamp": "looks like a timestamp",
    "random_id": "looks like a random id",
    "reordered": "the same content in another order",
    "constant_after": "a long constant text follows",
    "appended": "one text grows with every call",
    "handoff": "another agent took over the conversation",
}
_FIXES_BY_LOCATION = {
    SERVER_EDITS: "Have the server clear more at a time (clear_at_least), so that it clears less often.",
    UPSTREAM: "Pin one upstream: send a session_id or a prompt_cache_key, or name one in provider.only.",
    NEW_CACHE: "Create the cache once and keep its name, and extend it with caches.update when it is to end.",
    SALT: "Keep one cache_salt for each user or team, and do not make a new one for each request.",
}
_SERVER_FIXES = {
    "vllm": "vLLM evicted it, or another replica answered. Keep --enable-prefix-caching on, give the cache"
    " more room (--gpu-memory-utilization, --kv-cache-dtype fp8), and send a conversation to one replica and"
    " one data-parallel rank.",
    "sglang": "SGLang evicted it, or another worker answered. Leave out --disable-radix-cache, give the cache"
    " more room (--mem-fraction-static, --enable-hierarchical-cache), and route with --policy cache_aware.",
    "llama.cpp": "llama.cpp keeps one prompt in each slot. Leave cache_prompt on, raise --parallel or"
    " --cache-ram, and keep a conversation in one slot with id_slot. A sliding window needs --swa-full.",
}
# The topics of `frameworks`, where they are not the reason itself. Which switch sets the right markers,
# only a replay can tell.
_TOPICS = {
    "history_trimmed": "trim_in_steps",
    "concurrent": "send_one_first",
}
_NAME_THE_MODEL = (
    "If the model's name is an alias, say which model is behind it with models= (OTEL_CACHE_MODELS), since"
    " some need markers."
)
_ANY_MARKER = "a cache marker (cache_control, cachePoint or prompt_cache_breakpoint)"


class Setting(NamedTuple):
    """What the words for a change depend on."""

    dialect: str = "plain"
    lifetime: float | None = None  # the longest in use
    framework: str | None = None

    @property
    def long_ttl(self) -> str | None:
        """The lifetime in use, if a request has to ask for it."""
        return next(
            (name for name in DIALECTS[self.dialect].lifetimes[1:] if seconds_in(name) == self.lifetime), None
        )

    def worded(self, topic: str, how: str) -> str:
        """With the framework's own switch for it, if one built the request."""
        switch = switch_for(self.framework, topic, marker=DIALECTS[self.dialect].marker, ttl=self.long_ttl)
        return f"{how} {switch}" if switch else how


def marker_spelling(setting: Setting) -> str:
    example, ttl = DIALECTS[setting.dialect].marker_example or _ANY_MARKER, setting.long_ttl
    return example.replace('"}', f'", "ttl": "{ttl}"}}') if ttl else example


def usual_fix(miss: Miss, framework: str | None = None) -> str:
    """All that it takes to read the lost tokens. One step of several may save nothing, or cost more."""
    dialect = miss.dialect if miss.dialect and miss.dialect in DIALECTS else "plain"
    setting = Setting(dialect, miss.lifetime, framework)
    first, *others = [miss, *[Miss(reason, dialect=miss.dialect) for reason in miss.also]]
    return " ".join([_worded(first, setting), *[f"Also: {_fix(other, setting)}" for other in others]])


def _worded(miss: Miss, setting: Setting) -> str:
    topic = "handoff" if miss.hint == "handoff" else _TOPICS.get(miss.reason, miss.reason)
    how = _fix(miss, setting)
    return how if miss.location in _FIXES_BY_LOCATION else setting.worded(topic, how)


def _fix(miss: Miss, setting: Setting) -> str:
    dialect = DIALECTS[setting.dialect]
    if miss.reason in ("not_marked", "marker_misplaced"):
        return _marker_fix(miss, setting)
    if miss.reason == "expired":
        return _expiry_fix(miss, setting)
    if miss.reason == "unexplained":
        key = f"Send a constant {dialect.routing_key}, and pin" if dialect.routing_key else "Pin"
        elsewhere = f"provider evicted it or routed the call elsewhere. {key} any gateway to one upstream."
        opening = f"{_NAME_THE_MODEL} Otherwise the" if setting.dialect == "unknown" else "The"
        return _SERVER_FIXES.get(dialect.server or "", f"{opening} {elsewhere}")
    if miss.reason == "unsupported" and miss.location:
        return "This marker did not reach the provider. Put it on a user's or a tool's block."
    if miss.reason == "messages_changed" and miss.offset is None and not miss.hint and dialect.server:
        return f"{_FIXES[miss.reason]} Check that the server's chat template keeps earlier reasoning."
    if miss.location in _FIXES_BY_LOCATION:
        return _FIXES_BY_LOCATION[miss.location]
    fix = _FIXES_BY_HINT[miss.hint] if miss.hint else _FIXES[miss.reason]
    if miss.hint == "constant_after" and dialect.marker:
        return f"{fix} Keep {dialect.marker} on the constant block."
    is_moved = miss.reason == "system_changed" and miss.hint != "handoff"
    return (
        f"{fix} If that message is marked, send it back unchanged in later turns."
        if is_moved and dialect.marker
        else fix
    )


def _expiry_fix(miss: Miss, setting: Setting) -> str:
    sooner, dialect = "Send requests closer together", DIALECTS[setting.dialect]
    if miss.dialect is None:
        return f"{sooner}, or ask for a longer lifetime if the provider offers one."
    is_retained = not dialect.lifetimes and (setting.lifetime or 0) > 5 * MINUTE
    if dialect.lifetime_option is None or setting.long_ttl or is_retained:
        return f"{sooner}: this cache offers no longer lifetime."
    fee = " where the what-ifs say that its higher write fee pays" if dialect.lifetimes else ""
    return f"{sooner}, or ask for {dialect.lifetime_option}{fee}."


def _marker_fix(miss: Miss, setting: Setting) -> str:
    marker = marker_spelling(setting)
    if miss.offset:
        fix = f"Split this block where its text begins to vary, and put {marker} on the constant part only."
    elif miss.reason == "marker_misplaced":
        fix = (
            f"Move {marker} to the last block that stays the same, and keep one within 20 blocks of the last."
        )
    else:
        fix = f"Add {marker} to the last block that the next request repeats. A request takes four at most."
    if DIALECTS[setting.dialect].marks_inputs_only:
        return f"{fix} It goes on a text part of an input message, not on a plain string or `instructions`."
    return fix


def describe(miss: Miss) -> str:
    """For example "system_changed at system[0], near character 6,144, looks like a timestamp"."""
    words = [f"{miss.reason} at {miss.location}" if miss.location else miss.reason]
    if miss.offset is not None:
        words.append(f"near character {miss.offset:,}" if miss.offset else "near its start")
    if miss.hint:
        words.append(_HINTS[miss.hint])
    if miss.idle_seconds:
        words.append(f"idle for {miss.idle_seconds / 60:,.0f} min")
    if miss.also:
        words.append(f"also {' and '.join(miss.also)}")
    return ", ".join(words)
