"""What time it is for the calls. They may be live or replayed, and some of their clocks may be wrong."""

import math
import statistics
from collections import deque
from collections.abc import Sequence

from otel_cache.records.record import CallRecord

_PROMPTLY = 60  # seconds, either way, between the end of a live call and its arrival
_TRIAL = 300  # seconds; a replay may pass through the present, but does not stay there
_LONGEST_LEAP = 7 * 86_400  # seconds by which a replayed call may be ahead of the usual one
_VOTERS, _FEWEST_VOTERS = 2000, 10
_FURTHEST_FOR_A_FEW = (
    20 * 365 * 86_400
)  # seconds ahead; the very first calls may be those with the wrong clock


class Clock:
    """Times are in seconds since the epoch, and `now` is this machine's."""

    def __init__(self) -> None:
        self.present = -math.inf  # the start of the newest call that is believed
        self.horizon = math.inf  # a call that began later has a wrong clock
        self.is_live = False
        self._latest_starts: deque[float] = deque(maxlen=_VOTERS)
        self._newest_in_past, self._first_arrival = -math.inf, math.inf
        self._prompt_less_others = 0  # calls

    def note(self, records: Sequence[CallRecord], now: float) -> None:
        """Of calls that have just arrived."""
        starts = [record.start_time for record in records]
        self._newest_in_past = max([self._newest_in_past, *(start for start in starts if start <= now)])
        self.present, self.horizon = self._newest_in_past, now + _PROMPTLY
        if not self.is_live:
            self._test_for_life(records, now)
        if not self.is_live:
            self._follow_replay(starts, now)

    def _test_for_life(self, records: Sequence[CallRecord], now: float) -> None:
        """Once most calls have kept time with this machine for a while, its clock is the judge for good."""
        prompt = sum(abs(now - record.start_time - record.duration) < _PROMPTLY for record in records)
        self._prompt_less_others += prompt - (len(records) - prompt)
        self._first_arrival = min(self._first_arrival, now)
        self.is_live = self._prompt_less_others > 0 and now - self._first_arrival >= _TRIAL

    def _follow_replay(self, starts: Sequence[float], now: float) -> None:
        """The future is believed where most of the latest calls are in it."""
        self._latest_starts.extend(starts)
        usual = statistics.median_low(self._latest_starts)
        if len(self._latest_starts) < _FEWEST_VOTERS and usual > now + _FURTHEST_FOR_A_FEW:
            usual = now
        self.horizon = max(now, usual) + _LONGEST_LEAP
        if usual > now:
            self.present = max(start for start in self._latest_starts if start <= self.horizon)
