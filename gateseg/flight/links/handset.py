"""SBUS and CRSF channels, for the trainer input of a pilot's handset."""

from collections.abc import Sequence

from gateseg.flight.links.base import NEUTRAL_SECONDS
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.ports import Port, SerialPort
from gateseg.flight.links.stick_link import StickLink
from gateseg.flight.links.sticks import ARM, FPV_ANGLE_MIX, MIN_PULSE_US, NOT_ACRO, RATE_PROFILE_ADJUSTMENT, require

CHANNEL_COUNT, LOW = 16, 172
CRSF_ADDRESS, CRSF_CHANNELS, SBUS_START = 0xC8, 0x16, 0x0F
MAX_TRIM_US = 15  # by which a handset's ends and centre may be off with nothing changed in its mixer


def crc8(data: bytes) -> int:
    """Return the DVB-S2 checksum."""
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ 0xD5 * (crc >> 7)) & 0xFF
    return crc


def _pack(microseconds: Sequence[float]) -> bytes:
    """Pack the first channels in 11 bits each. The others, the arming switch among them, are low."""
    ticks = [round((value - 1500) * 8 / 5) + 992 for value in microseconds]
    ticks += [LOW] * (CHANNEL_COUNT - len(ticks))
    return sum(tick << 11 * index for index, tick in enumerate(ticks)).to_bytes(22, "little")


def crsf_frame(microseconds: Sequence[float]) -> bytes:
    """Return a frame of RC channels."""
    body = bytes([CRSF_CHANNELS]) + _pack(microseconds)
    return bytes([CRSF_ADDRESS, len(body) + 1, *body, crc8(body)])


def sbus_frame(microseconds: Sequence[float]) -> bytes:
    """Return a frame with no flag set."""
    return bytes([SBUS_START, *_pack(microseconds), 0, 0])


class HandsetLink(StickLink):
    """One way, so the pilot's switch cannot be seen. Silence is its safe state: whatever receives it times out."""

    def __init__(self, port: Port, drone: Drone) -> None:
        super().__init__(port, drone)
        config = self.sticks.config
        offsets = [config.mid_rc - 1500, *(end for low, high in config.rxrange for end in (low - 1000, high - 2000))]
        assigned = {mode.mode for mode in config.modes}
        always = {mode.mode for mode in config.modes if mode.low <= MIN_PULSE_US and mode.high > 2000}
        require(
            config,
            {
                # These settings compensate for the handset's mixer, which trainer channels may or may not bypass.
                "`rxrange reset`, `set mid_rc = 1500` and `set yaw_control_reversed = OFF`, with the handset set to "
                "match": max(map(abs, offsets)) <= MAX_TRIM_US and not config.yaw_control_reversed,
                "ARM on a switch, and off while that is low, as this link sends it": ARM in assigned
                and not any(mode.mode == ARM and mode.low <= MIN_PULSE_US < mode.high for mode in config.modes),
                "no `adjrange` that selects the rate profile": RATE_PROFILE_ADJUSTMENT not in config.adjustments,
                "`set fpv_mix_degrees = 0`": not (config.fpv_mix_degrees and FPV_ANGLE_MIX in assigned),
            }
            | {f"a way to turn {name} mode off": mode not in always for mode, name in NOT_ACRO.items()},
        )
        drone.check_hold(f"{port.name}: EdgeTX flies the last command for 1 s when frames stop. Use msp: or mavlink:")

    def poll(self, now: float) -> None:
        self.port.read()  # fails once the port is unplugged

    def safe(self, seconds: float) -> None:
        if seconds < NEUTRAL_SECONDS:  # the last frame is held until the timeout, so it must not be the policy's
            self._send_safe()


class SbusLink(HandsetLink):
    """What a handset's serial trainer input takes."""

    @staticmethod
    def open_port(address: str) -> Port:
        return SerialPort(address, 100_000, parity="E", stopbits=2)

    def _write(self, channels: list[float]) -> None:
        self.port.write(sbus_frame(channels))


class CrsfLink(HandsetLink):
    """What a transmitter module takes, whose receiver then feeds the trainer input."""

    @staticmethod
    def open_port(address: str) -> Port:
        return SerialPort(address, 420_000)

    def _write(self, channels: list[float]) -> None:
        self.port.write(crsf_frame(channels))
