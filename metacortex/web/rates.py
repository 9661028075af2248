"""The rate limit. It is kept in memory: a shared count would be a billed write each time."""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable

from metacortex.domain.times import MINUTE, SECOND, Clock


class RateLimit:
    """A bucket for each key, which holds a minute's requests and refills evenly."""

    def __init__(self, per_minute: int, clock: Clock) -> None:
        self.per_minute = per_minute
        self._clock = clock
        self._lock = threading.Lock()
        # What is left and when that was counted, least recently used first.
        self._buckets: OrderedDict[Hashable, tuple[float, int]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._buckets)

    def take(self, key: Hashable) -> int:
        """Count one request. Gives 0 if it may go on, or else the seconds to wait."""
        if not self.per_minute:
            return 0
        refill = self.per_minute / MINUTE
        with self._lock:
            now = self._clock()
            self._drop_full(now)
            left, then = self._buckets.pop(key, (self.per_minute, now))
            left = min(self.per_minute, left + max(0, now - then) * refill)
            self._buckets[key] = (left - 1 if left >= 1 else left, now)
        return 0 if left >= 1 else math.ceil((1 - left) / refill / SECOND)

    def _drop_full(self, now: int) -> None:
        while self._buckets and now - next(iter(self._buckets.values()))[1] >= MINUTE:
            self._buckets.popitem(last=False)
