"""The failsafe's state machine, which alone decides what a link sends. It reads no clock and never blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gateseg.flight.commands import Command, Velocity
from gateseg.flight.links.base import Link

READY, FLYING, SAFE = "ready", "flying", "safe"
PILOT, OPERATOR = "control was taken back", "the operator stopped it"
GATE_LEVEL, GATE_PIXELS = 128, 16  # a mask shows a gate if it has this many pixels this bright
FROZEN_SHARE = 0.55  # of the timeout: frames that repeat for this long are frozen, which leaves time for their latency


@dataclass(frozen=True)
class Limits:
    """Seconds until the failsafe trips."""

    timeout: float = 0.08
    """For video, masks and commands. It leaves 20 ms of the 100 in which to notice and to send."""
    no_gate: float = 1.0
    """With no gate in the mask. It is infinite for a model that finds no gates."""
    still: float = 0.0
    """Extra time for which the picture may stay the same, for a drone so slow that it hardly changes."""


class Perception(NamedTuple):
    """The model's output for a frame, which is a mask or several maps, and when the frame was taken."""

    mask: np.ndarray
    time: float
    changed: float
    """When the picture last moved."""
    seconds: float = 0.0
    """How long the model took."""


class PolicyStep(NamedTuple):
    """One step of the policy."""

    command: Command | Velocity
    perception: Perception
    time: float
    first: bool
    """Whether the policy was reset for it."""
    seconds: float = 0.0
    """How long the policy took."""


class Failsafe:
    """Goes from READY to FLYING on the pilot's switch, to SAFE on any fault, and back only on a typed go."""

    def __init__(
        self,
        link: Link,
        limits: Limits,
        period: float,
        now: float,
        on_state: Callable[[str, str], None],
        source_name: str = "video",
    ) -> None:
        """`on_state` is called with each new state and its reason. `source_name` names the input in messages."""
        self.link, self.limits, self.period, self.on_state, self.source_name = (
            link,
            limits,
            period,
            on_state,
            source_name,
        )
        self.state, self.reason = READY, "starting"
        self.step: PolicyStep | None = None
        self._perception: Perception | None = None
        self._error, self._go, self._send_due = "", False, False
        self._state_time = self._update_time = now
        self._gate_time = self._error_time = self._sent_time = -math.inf
        if link.switch:
            self.trip("the pilot's switch was already on", now)

    def on_perception(self, perception: Perception) -> None:
        """Note a new mask."""
        self._perception = perception
        if np.count_nonzero(perception.mask >= GATE_LEVEL) >= GATE_PIXELS:
            self._gate_time = perception.time

    def on_step(self, step: PolicyStep, now: float) -> None:
        """Note a new command."""
        if np.isfinite(np.hstack([*vars(step.command).values()])).all():
            self.step, self._send_due = step, True
        else:
            self.failed("the command is not finite", now)

    def failed(self, error: str, now: float) -> None:
        """Note an error in the video or a network. One is enough to end a flight."""
        self._error, self._error_time = error, now
        if self.state == FLYING:
            self.trip(error, now)

    def on_line(self, line: str, now: float) -> None:
        """Handle a typed line. Anything but "go" trips the failsafe, so that stray key presses cannot engage."""
        if line.strip().lower() != "go":
            self.trip(OPERATOR, now)
        elif self.state == READY:
            self._go = True
        elif self.state == SAFE and self.link.switch:
            self.on_state(SAFE, "the pilot must switch back first")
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
        self._update_time = now
        if self.state == FLYING and (fault or link.switch is False):
            self.trip(PILOT if link.switch is False else str(fault), now)
        elif self.state == READY:
            self._try_to_engage(fault, now)
        if self._send_due or now - self._sent_time > 1.5 * self.period:
            self.send(now)

    def send(self, now: float) -> None:
        """Send what the state calls for."""
        self._send_due, self._sent_time = False, now
        if self.state == SAFE:
            self.link.safe(now - self._state_time)
        elif self.state == FLYING and self.step:
            self.link.send(self.step.command)
        else:
            self.link.standby()

    def _try_to_engage(self, fault: str | None, now: float) -> None:
        wanted, self._go = self._go if self.link.switch is None else self.link.switch, False
        if not fault and (wanted or self.link.automatic):
            self._enter(FLYING, "", now)
        elif wanted:  # engaging later, once the fault had cleared, would surprise the pilot
            self.trip(f"engaged while {fault}", now)
        elif (fault or "") != self.reason:
            self._enter(READY, fault or "", now)

    def _fault(self, now: float, frame_time: float) -> str | None:
        cutoff, perception, step = now - self.limits.timeout, self._perception, self.step
        if self._update_time < cutoff:
            return "this process is stalling"
        if self._error_time >= cutoff:
            return self._error
        if not perception:
            return f"there is no {self.source_name}"
        if perception.time < cutoff:
            return f"the {self.source_name} is stale" if frame_time < cutoff else "the detector is too slow or has hung"
        if perception.changed + self.limits.still < max(cutoff, perception.time - FROZEN_SHARE * self.limits.timeout):
            return f"the {self.source_name} is frozen"
        if not step or step.time < cutoff or (self.state == READY and not step.first):
            return "the policy is not answering"
        if now - self._gate_time > self.limits.no_gate:
            return "no gate is in view"
        return None

    def _enter(self, state: str, reason: str, now: float) -> None:
        self.state, self.reason, self._state_time, self._send_due, self._go = state, reason, now, True, False
        self.on_state(state, reason)
