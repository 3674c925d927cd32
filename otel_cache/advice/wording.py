"""Says how to make a change, in the provider's own spelling."""

from typing import NamedTuple

from otel_cache.advice import fixes as advice
from otel_cache.advice.layouts import Layout
from otel_cache.advice.savings import PING_EARLY
from otel_cache.advice.step import lifetimes_on_offer
from otel_cache.advice.tables import GroupTable, Policy
from otel_cache.catalog.cache_rules import DIALECTS
from otel_cache.records.miss import Miss

_MOST_PLACES = 3
_EXPLICIT_MODE = 'prompt_cache_options: {"mode": "explicit"}'
_HAS_IMPLICIT_MARKER = ("gpt", "gpt_responses")
_CHEAP_REQUESTS = {"claude": "max_tokens: 0", "gpt_responses": "prompt_cache_options.prewarm"}


class Description(NamedTuple):
    name: str
    how: str
    locations: tuple[str, ...] = ()


def describe(change: Policy, group: GroupTable) -> Description:
    """`change` is a single one."""
    if change.fixes_prefix:
        return _fix_prefix(group)
    if change.layout is None:
        return _unmark(group)
    if change.layout is not Layout.PRESENT:
        return _mark(change.layout, group)
    if change.timing.lifetime:
        return _lifetime(change.timing.lifetime, group)
    return _keep_alive(change.timing.pings, group)


def _fix_prefix(group: GroupTable) -> Description:
    changes = [change for change, _ in group.changes.most_common(_MOST_PLACES)]
    causes_by_fix: dict[str, str] = {}  # one fault may show at several places; the costliest is named
    for reason, location, hint in changes:
        fix = advice.usual_fix(Miss(reason, location, hint=hint, dialect=group.dialect))
        causes_by_fix.setdefault(fix, advice.describe(Miss(reason, location)))
    how = " ".join(f"For {cause}: {fix}" for fix, cause in causes_by_fix.items())
    locations = dict.fromkeys(change.location for change in changes if change.location)
    return Description("fix_prefix", how, tuple(locations))


def _unmark(group: GroupTable) -> Description:
    marker = DIALECTS[group.dialect].marker or "cache marker"
    mode = f", and send {_EXPLICIT_MODE}" if group.dialect in _HAS_IMPLICIT_MARKER else ""
    return Description("unmark", f"Remove every {marker}{mode}, so that no write is billed.")


def _mark(layout: Layout, group: GroupTable) -> Description:
    locations, split = group.places.locations(layout), group.places.split
    marker = DIALECTS[group.dialect].marker_example or "a cache marker"
    places = " and ".join(filter(None, (", ".join(locations[:-1]), locations[-1])))
    how = f"Put {marker} at the end of {places}."
    if group.places.has_long_turns and layout is not Layout.OPENING:
        how += " Keep one more where the previous request had its last, since turns outgrow the look-back."
    elif group.unmarked_saving is not None:
        how += " Remove any other."
    if split:
        how = (
            f"Split {split} where its text begins to vary, and count only the constant part as {split}. {how}"
        )
    elif group.places.is_inside_first_message:
        how += " In the first message, it goes on the last block that all calls share."
    if group.dialect in _HAS_IMPLICIT_MARKER and layout is not Layout.LAST:
        how += f" Send {_EXPLICIT_MODE} too."
    return Description("mark", how, locations)


def _lifetime(seconds: float, group: GroupTable) -> Description:
    offered, option = lifetimes_on_offer(group.dialect), DIALECTS[group.dialect].lifetime_option
    how = f"Ask for {option}." if seconds == max(offered) else f"Leave out {option}."
    return Description(f"ttl_{offered[seconds]}", how)


def _keep_alive(pings: int, group: GroupTable) -> Description:
    cheap = _CHEAP_REQUESTS.get(group.dialect, "the smallest output limit")
    pause, times = (group.ping_lifetime or 0) - PING_EARLY, "once" if pings == 1 else f"up to {pings} times"
    when = f"After each {pause:,.0f} s that a conversation is idle"
    return Description("keep_alive", f"{when}, send its last request again with {cheap}, {times} in a gap.")
