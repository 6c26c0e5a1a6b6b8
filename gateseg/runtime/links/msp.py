"""Betaflight's MSP override, which the pilot's receiver switches on and off."""

import struct
import time
from collections.abc import Iterator
from functools import reduce
from operator import xor

import numpy as np

from gateseg.core.errors import InputError
from gateseg.runtime.links.base import ANSWER_SECONDS, LOST, Link
from gateseg.runtime.links.drone import Drone, Rates
from gateseg.runtime.links.ports import Port
from gateseg.runtime.pilot import Command
from gateseg.runtime.policy import GRAVITY

MODE_RANGES, FEATURES, RX_MAP, STATUS, RC_TUNING, BOX_IDS, DEADBAND, SET_RAW_RC = 34, 36, 64, 101, 111, 119, 125, 200
RX_MSP, ACTUAL_RATES, AETR = 1 << 14, 3, bytes([0, 1, 3, 2])
ARM, OVERRIDE = 0, 50  # modes, by their permanent ids
NOT_ACRO = {
    1: "ANGLE",
    2: "HORIZON",
    3: "ALTHOLD",
    6: "HEADFREE",
    11: "POS HOLD",
    27: "FAILSAFE",
    30: "FPV ANGLE MIX",
    46: "GPS RESCUE",
    47: "ACRO TRAINER",
}


def request(code: int, payload: bytes = b"") -> bytes:
    """Return a version 1 frame."""
    body = bytes([len(payload), code]) + payload
    return b"$M<" + body + bytes([reduce(xor, body)])


def take_replies(buffer: bytearray) -> Iterator[tuple[int, bytes]]:
    """Remove the whole replies from a buffer, and yield the code and payload of each. Noise is dropped."""
    while (start := buffer.find(b"$M>")) >= 0:
        del buffer[:start]
        if len(buffer) < 6 or len(buffer) < 6 + buffer[3]:
            return
        body = bytes(buffer[3 : 6 + buffer[3]])
        sound = not reduce(xor, body)
        del buffer[: 3 + len(body) * sound]
        if sound:
            yield body[1], body[2:-1]
    del buffer[:-2]


def _has_rates(tuning: bytes, rates: Rates) -> bool:
    if len(tuning) < 23 or tuning[22] != ACTUAL_RATES:
        return False
    found = [tuning[index] for index in (0, 12, 11, 2, 3, 4, 1, 13, 10)]
    wanted = [*np.divide(rates.center, 10), *np.divide(rates.max, 10), *np.multiply(rates.expo, 100)]
    return np.allclose(found, wanted) and all(np.array(struct.unpack_from("<3H", tuning, 16)) >= rates.max)


class MspLink(Link):
    """Betaflight may hold the last channels for ever, so the safe state keeps sending."""

    automatic = False

    def __init__(self, port: Port, drone: Drone) -> None:
        """Refuse a flight controller on which the pilot could not cancel, or the sticks would mean something else."""
        self.port, self.drone, self._buffer = port, drone, bytearray()
        assert drone.rates
        self._modes = self._ask(BOX_IDS, b"\0") + self._ask(BOX_IDS, b"\1")  # 32 to a page
        ranges = self._ask(MODE_RANGES)
        on_switches = {mode for mode, low, high in zip(ranges[::4], ranges[2::4], ranges[3::4]) if low < high}  # noqa: B905
        needs = {
            "a real receiver: turn feature RX_MSP off": not int.from_bytes(self._ask(FEATURES), "little") & RX_MSP,
            "`set msp_override_channels_mask = 15`": OVERRIDE in self._modes,
            "ARM and MSP OVERRIDE each on a switch, in the Modes tab": {ARM, OVERRIDE} <= on_switches,
            "`map AETR1234`": self._ask(RX_MAP).startswith(AETR),
            "`set deadband = 0` and `set yaw_deadband = 0`": not any(self._ask(DEADBAND)[:2]),
            "the drone file's rates, as Actual rates with no lower limit": _has_rates(
                self._ask(RC_TUNING), drone.rates
            ),
        }
        if missing := [need for need, met in needs.items() if not met]:
            raise InputError(f"{port.name}: Betaflight needs {'; '.join(missing)}.")
        self._read_status(self._ask(STATUS), time.monotonic())

    def _ask(self, code: int, payload: bytes = b"") -> bytes:
        self.port.write(request(code, payload))
        deadline = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < deadline:
            if (reply := self._replies().get(code)) is not None:
                return reply
            time.sleep(0.002)
        raise InputError(
            f"{self.port.name}: Betaflight does not answer. Check the baud rate, and that MSP is on there."
        )

    def _replies(self) -> dict[int, bytes]:
        self._buffer += self.port.read()
        return dict(take_replies(self._buffer))

    def _read_status(self, status: bytes, now: float) -> None:
        bits = int.from_bytes(status[6:10] + status[16 : 16 + sum(status[15:16]) % 16], "little")
        self._active = {mode for index, mode in enumerate(self._modes) if bits >> index & 1}
        self.switch, self._heard = OVERRIDE in self._active, now

    def poll(self, now: float) -> str | None:
        if status := self._replies().get(STATUS):
            self._read_status(status, now)
        if now - self._heard > self.drone.link_timeout:
            return LOST
        if ARM not in self._active:
            return "the drone is not armed"
        return next((f"{name} mode is on" for mode, name in NOT_ACRO.items() if mode in self._active), None)

    def standby(self) -> None:
        self.send(Command(GRAVITY, np.zeros(3)))

    def send(self, command: Command) -> None:
        # Only the four sticks: no switch can be set from here, whatever the override's mask.
        channels = map(round, self.drone.channels(command.thrust, command.body_rates))
        self.port.write(request(SET_RAW_RC, struct.pack("<4H", *channels)) + request(STATUS))

    def safe(self, seconds: float) -> None:
        self.send(Command(self.drone.safe_thrust, np.zeros(3)))
