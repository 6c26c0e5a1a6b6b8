"""CRSF channels, for the trainer input of a pilot's handset."""

from collections.abc import Sequence

import numpy as np

from gateseg.runtime.links.base import NEUTRAL_SECONDS, Link
from gateseg.runtime.links.drone import Drone
from gateseg.runtime.links.ports import Port
from gateseg.runtime.pilot import Command
from gateseg.runtime.policy import GRAVITY

ADDRESS, RC_CHANNELS, CHANNEL_COUNT, LOW = 0xC8, 0x16, 16, 172


def crc8(data: bytes) -> int:
    """Return the DVB-S2 checksum."""
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ 0xD5 * (crc >> 7)) & 0xFF
    return crc


def channels_frame(microseconds: Sequence[float]) -> bytes:
    """Pack the first channels. The others, the arming switch among them, are low."""
    ticks = [round((value - 1500) * 8 / 5) + 992 for value in microseconds]
    ticks += [LOW] * (CHANNEL_COUNT - len(ticks))
    body = bytes([RC_CHANNELS]) + sum(tick << 11 * index for index, tick in enumerate(ticks)).to_bytes(22, "little")
    return bytes([ADDRESS, len(body) + 1, *body, crc8(body)])


class CrsfLink(Link):
    """One way, so the pilot's switch cannot be seen. Silence is its safe state: whatever receives it times out."""

    automatic = False

    def __init__(self, port: Port, drone: Drone) -> None:
        self.port, self.drone = port, drone

    def poll(self, now: float) -> None:
        self.port.read()  # fails once the port is unplugged

    def standby(self) -> None:
        self.send(Command(GRAVITY, np.zeros(3)))

    def send(self, command: Command) -> None:
        self.port.write(channels_frame(self.drone.channels(command.thrust, command.body_rates)))

    def safe(self, seconds: float) -> None:
        if seconds < NEUTRAL_SECONDS:  # the last frame is held until the timeout, so it must not be the policy's
            self.send(Command(self.drone.safe_thrust, np.zeros(3)))
