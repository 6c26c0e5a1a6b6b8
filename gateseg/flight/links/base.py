"""What the failsafe needs of a link."""

from typing import Any

ANSWER_SECONDS = 3.0  # for a flight controller to answer, before the flight
NEUTRAL_SECONDS = 0.2  # of repeats before a link goes silent, in case some are lost
LONGEST_HOLD = 0.5  # seconds for which a killed process's last command may be flown
LOST = "the flight controller is silent"


class Link:
    """No link: nothing is sent. Real ones override the methods, none of which may wait."""

    real = False
    """Whether it can move a real drone."""
    switch: bool | None = None
    """Whether the flight controller is taking its commands from this link; `None` if it cannot say."""
    automatic = True
    """Whether the policy may engage with nobody's word."""
    heading: float | None = None
    """Where the drone faces, in radians to the left of north; `None` if the link cannot say."""
    lag: float | None = None
    """Seconds from the latest acknowledged command to its acknowledgement; `None` if the link has none."""

    def poll(self, now: float) -> str | None:
        """Read from the flight controller, and return any reason not to fly."""
        return None

    def standby(self) -> None:
        """Send something harmless to switch over to."""

    def send(self, command: Any) -> None:
        """Send a `Command`, or on a link for hallways a `Velocity`."""

    def safe(self, seconds: float) -> None:
        """Keep to the safe state, which began this long ago."""
