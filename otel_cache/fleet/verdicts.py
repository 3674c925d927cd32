"""Weighs what a call's own process said of it against what the sketches of all processes show."""

from otel_cache.records.miss import Miss

_WITHOUT_A_CAUSE = ("first_seen", "history_unread", "unexplained")


def better_verdict(own: Miss | None, fleet: Miss | None, *, is_alone: bool) -> Miss | None:
    """A process sees its own requests in finer detail, and those of other processes not at all."""
    if own is None:
        return fleet
    if is_alone:
        return own
    if fleet is None or fleet.reason in _WITHOUT_A_CAUSE:
        return fleet if own.reason in _WITHOUT_A_CAUSE else own
    if own.reason != fleet.reason:
        return fleet
    # The process may have compared the call with an older turn than the last, and so measured too little.
    larger = own if (own.lost_tokens or 0) > (fleet.lost_tokens or 0) else fleet
    return fleet._replace(
        location=own.location or fleet.location,
        offset=own.offset if own.location else fleet.offset,
        hint=own.hint or fleet.hint,
        lost_tokens=larger.lost_tokens,
        lost_cost=larger.lost_cost,
    )
