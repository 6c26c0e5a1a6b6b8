"""Who is flying: the one place that decides what a link sends. It reads no clock and never waits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gateseg.flight.links.base import Link

if TYPE_CHECKING:
    from gateseg.flight.commands import Command, Velocity

READY, FLYING, SAFE = "ready", "flying", "safe"
PILOT, OPERATOR = "control was taken back", "the operator stopped it"
GATE_LEVEL, GATE_PIXELS = 128, 16  # a mask shows a gate if it has this many pixels this bright
FROZEN_SHARE = 0.55  # of the timeout: repeated frames are evidence, and they may have been slow to arrive


@dataclass(frozen=True)
class Limits:
    """Seconds until the failsafe trips."""

    timeout: float = 0.08
    """For video, masks and commands. It leaves 20 ms of the 100 in which to notice and to send."""
    no_gate: float = 1.0
    """Infinite where there are no gates."""
    still: float = 0.0
    """How much longer the picture may stay the same, for a drone so slow that it hardly changes."""


class Sight(NamedTuple):
    """A mask or a hallway model's maps, and when the frame was taken."""

    mask: np.ndarray
    time: float
    changed: float
    """When the picture last moved."""
    seconds: float = 0.0
    """The detector's."""


class Step(NamedTuple):
    """One step of the policy."""

    command: "Command | Velocity"
    sight: Sight
    time: float
    first: bool
    """Whether the policy was reset for it."""
    seconds: float = 0.0
    """The policy's."""


class Failsafe:
    """Goes from ready to flying on the pilot's switch, to safe on any fault, and back only on the operator's word."""

    def __init__(
        self,
        link: Link,
        limits: Limits,
        period: float,
        now: float,
        tell: Callable[[str, str], None],
        what: str = "video",
    ) -> None:
        """`tell` hears each state and its reason. `what` names the source of masks."""
        self.link, self.limits, self.period, self.tell, self.what = link, limits, period, tell, what
        self.state, self.reason = READY, "starting"
        self.step: Step | None = None
        self._sight: Sight | None = None
        self._error, self._go, self._news = "", False, False
        self._since = self._updated = now
        self._gate = self._failed = self._sent = -math.inf
        if link.switch:
            self.trip("the pilot's switch was already on", now)

    def saw(self, sight: Sight) -> None:
        """Note a new mask."""
        self._sight = sight
        if np.count_nonzero(sight.mask >= GATE_LEVEL) >= GATE_PIXELS:
            self._gate = sight.time

    def stepped(self, step: Step, now: float) -> None:
        """Note a new command."""
        if np.isfinite(np.hstack([*vars(step.command).values()])).all():
            self.step, self._news = step, True
        else:
            self.failed("the command is not finite", now)

    def failed(self, error: str, now: float) -> None:
        """Note an error in the video or a network. One is enough to end a flight."""
        self._error, self._failed = error, now
        if self.state == FLYING:
            self.trip(error, now)

    def typed(self, line: str, now: float) -> None:
        """Take the operator's word. Only "go" goes on, so that no run of key presses can engage."""
        if line.strip().lower() != "go":
            self.trip(OPERATOR, now)
        elif self.state == READY:
            self._go = True
        elif self.state == SAFE and self.link.switch:
            self.tell(SAFE, "the pilot must switch back first")
        elif self.state == SAFE:
            self.step = None  # the policy has to start afresh
            self._enter(READY, "starting", now)

    def trip(self, cause: str, now: float) -> None:
        """Go to the safe state, and stay there."""
        if self.state != SAFE:
            self._enter(SAFE, cause, now)

    def update(self, now: float, frame_time: float) -> None:
        """Decide, and send what is due. `frame_time` is the newest frame's, whether or not it has a mask yet."""
        link = self.link
        fault = link.poll(now) or self._fault(now, frame_time)
        self._updated = now
        if self.state == FLYING and (fault or link.switch is False):
            self.trip(PILOT if link.switch is False else str(fault), now)
        elif self.state == READY:
            self._wait(fault, now)
        if self._news or now - self._sent > 1.5 * self.period:
            self.send(now)

    def send(self, now: float) -> None:
        """Send what the state calls for."""
        self._news, self._sent = False, now
        if self.state == SAFE:
            self.link.safe(now - self._since)
        elif self.state == FLYING and self.step:
            self.link.send(self.step.command)
        else:
            self.link.standby()

    def _wait(self, fault: str | None, now: float) -> None:
        wanted, self._go = self._go if self.link.switch is None else self.link.switch, False
        if not fault and (wanted or self.link.automatic):
            self._enter(FLYING, "", now)
        elif wanted:  # engaging later, once the fault had cleared, would surprise the pilot
            self.trip(f"engaged while {fault}", now)
        elif (fault or "") != self.reason:
            self._enter(READY, fault or "", now)

    def _fault(self, now: float, frame_time: float) -> str | None:
        late, sight, step = now - self.limits.timeout, self._sight, self.step
        if self._updated < late:
            return "this process is stalling"
        if self._failed >= late:
            return self._error
        if not sight:
            return f"there is no {self.what}"
        if sight.time < late:
            return f"the {self.what} is stale" if frame_time < late else "the detector is too slow or has hung"
        if sight.changed + self.limits.still < max(late, sight.time - FROZEN_SHARE * self.limits.timeout):
            return f"the {self.what} is frozen"
        if not step or step.time < late or (self.state == READY and not step.first):
            return "the policy is not answering"
        if now - self._gate > self.limits.no_gate:
            return "no gate is in view"
        return None

    def _enter(self, state: str, reason: str, now: float) -> None:
        self.state, self.reason, self._since, self._news, self._go = state, reason, now, True, False
        self.tell(state, reason)
