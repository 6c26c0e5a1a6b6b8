"""What the failsafe needs of a link."""

from typing import Any

ANSWER_SECONDS = 3.0  # for a flight controller to answer, before the flight
NEUTRAL_SECONDS = 0.2  # of neutral setpoints before a link goes silent, in case some are lost
MAX_HOLD_SECONDS = 0.5  # for which a flight controller may hold the last command of a killed process
LINK_LOST = "the flight controller is silent"


class Link:
    """The null link, which sends nothing. Subclasses override the methods, none of which may block."""

    real = False
    """Whether it can move a real drone."""
    switch: bool | None = None
    """Whether the flight controller is taking its commands from this link; `None` if it cannot say."""
    automatic = True
    """Whether the policy engages by itself, without the pilot's switch or the operator's go."""
    heading: float | None = None
    """Where the drone faces, in radians to the left of north; `None` if the link cannot say."""
    lag: float | None = None
    """Seconds from the latest acknowledged command to its acknowledgement; `None` if the link has none."""

    def poll(self, now: float) -> str | None:
        """Read from the flight controller, and return any reason not to fly."""
        return None

    def standby(self) -> None:
        """Send a neutral setpoint, so that the pilot can switch over to this link."""

    def send(self, command: Any) -> None:
        """Send a `Command` or a `Velocity`, whichever this link carries."""

    def safe(self, seconds: float) -> None:
        """Send what the safe state calls for, `seconds` after it began."""
