"""Why a call paid again for input that had been sent before."""

from typing import Literal, NamedTuple

Reason = Literal[
    "first_seen",
    "below_minimum",
    "not_marked",
    "marker_misplaced",
    "model_changed",
    "params_changed",
    "tools_changed",
    "system_changed",
    "messages_changed",
    "history_trimmed",
    "expired",
    "concurrent",
    "account_changed",
    "unsupported",
    "history_unread",
    "unexplained",
]
Hint = Literal["timestamp", "random_id", "reordered", "constant_after", "appended", "handoff"]

# Locations that are no place in the prompt.
SERVER_EDITS = "context_management"  # edits that the response reported
UPSTREAM = "provider"  # the seller that a router chose
NEW_CACHE = "cachedContent"  # an explicit cache that was made again

# The application changed something that it had sent before.
PREFIX_CHANGES: frozenset[Reason] = frozenset(
    {
        "model_changed",
        "params_changed",
        "tools_changed",
        "system_changed",
        "messages_changed",
        "history_trimmed",
        "account_changed",
    }
)


class Miss(NamedTuple):
    """Why a call read less from the cache than it might have."""

    reason: Reason
    location: str | None = None
    offset: int | None = None
    hint: Hint | None = None
    lost_tokens: int | None = None
    lost_cost: float | None = None
    also: tuple[Reason, ...] = ()  # the reasons that would remain after this one was fixed
    idle_seconds: float | None = None  # for `expired`
    dialect: str | None = None  # how the provider spells its cache options, for the advice
    lifetime: float | None = None  # the longest that the call asked for, in seconds, for the advice
