"""A job's budget of wall time and steps, and when it is due a checkpoint."""

import math
import time


class Budget:
    """Limits on seconds and steps, either of which may be None. The clock starts when the budget is made.

    `spent` is the seconds that a resumed job has already used. `started` backdates the start, on `time.monotonic`.
    """

    def __init__(
        self, seconds: float | None, steps: float | None = None, spent: float = 0.0, started: float | None = None
    ) -> None:
        self.seconds, self.steps = (math.inf if limit is None else limit for limit in (seconds, steps))
        self._origin = (time.monotonic() if started is None else started) - spent
        self.spent = self._checkpointed = spent

    def tick(self) -> float:
        """Read the clock, and return the seconds spent. `progress` and `checkpoint_due` go by this reading."""
        self.spent = time.monotonic() - self._origin
        return self.spent

    def progress(self, steps: int) -> float:
        """Return the share used of whichever limit is nearer. The job ends at 1."""
        return max(self.spent / self.seconds, steps / self.steps)

    def checkpoint_due(self, interval: float) -> bool:
        """Tell whether over `interval` seconds have passed since the last checkpoint, or the start."""
        return self.spent - self._checkpointed > interval

    def mark_checkpoint(self) -> None:
        """Record that a checkpoint has just been written."""
        self._checkpointed = self.tick()

    def left(self) -> float:
        """Return the seconds that remain, which are negative after an overrun."""
        return self.seconds - self.tick()

    def deadline(self, share: float = 1.0, reserve: float = 0.0) -> float | None:
        """Return the `time.monotonic` at which `share` of the time is spent, less `reserve` seconds, or None."""
        return self._origin + share * self.seconds - reserve if self.seconds < math.inf else None
