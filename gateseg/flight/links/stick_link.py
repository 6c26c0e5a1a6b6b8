"""What the links that move Betaflight's sticks have in common."""

from abc import ABC, abstractmethod

import numpy as np

from gateseg.flight.commands import GRAVITY, Command
from gateseg.flight.links.base import Link
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.ports import Port


class StickLink(Link, ABC):
    """Sends only the four sticks, so no switch can be set from here."""

    real, automatic = True, False

    def __init__(self, port: Port, drone: Drone) -> None:
        self.port, self.drone, self.sticks = port, drone, drone.sticks

    @staticmethod
    @abstractmethod
    def open_port(address: str) -> Port:
        """Open a serial device as this protocol needs it."""

    @abstractmethod
    def _write(self, channels: list[float]) -> None:
        """Send the receiver's first channels, in microseconds."""

    def standby(self) -> None:
        self.send(Command(GRAVITY, np.zeros(3)))

    def send(self, command: Command) -> None:
        self._write(self.sticks.channels(self.drone.throttle(command.thrust), command.body_rates))

    def _send_safe(self) -> None:
        self._write(self.sticks.channels(self.drone.throttle(self.drone.safe_thrust), np.zeros(3)))
