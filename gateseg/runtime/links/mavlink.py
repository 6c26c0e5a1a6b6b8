"""MAVLink body rates and velocities, for PX4's Offboard mode and ArduPilot Copter's Guided mode."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.runtime.links.base import ANSWER_SECONDS, LOST, NEUTRAL_SECONDS, Link
from gateseg.runtime.links.drone import Drone
from gateseg.runtime.links.ports import Port
from gateseg.runtime.pilot import Command
from gateseg.runtime.policy import GRAVITY

if TYPE_CHECKING:  # it brings numba, which racing does without
    from gateseg.runtime.navigator import Velocity

ARDUPILOT, PX4, ARMED = 3, 12, 128
MULTIROTORS = {2, 13, 14}  # of MAV_TYPE: on other vehicles, ArduPilot numbers its modes differently
HEARTBEAT, ATTITUDE, SET_MESSAGE_INTERVAL, REQUEST_MESSAGE = 0, 30, 511, 512
REPORT_SECONDS = 0.05
GROUND_STATION = 255, 190  # its system and component
ONBOARD_CONTROLLER, NO_AUTOPILOT, ACTIVE, ONBOARD_COMPUTER = 18, 8, 4, 191
USE_RATES, USE_ATTITUDE = 128, 7  # each masks out the other
OFFBOARD, GUIDED, GUIDED_NO_GPS, THRUST_AS_THRUST = 6, 4, 20, 8
BODY_NED = 8  # the one body frame that PX4 takes. Both autopilots turn a velocity in it by the heading alone
USE_VELOCITY_AND_YAW_RATE = 0b0101_1100_0111  # masks out the yaw, the acceleration and the position
LONGEST_TIMEOUT = 0.5  # for which a killed process's last command may be flown


def open_codec(port: Port) -> Any:
    """Return pymavlink's MAVLink 2 encoder and parser for a port. Its own ports would hide a failed write."""
    codec = require("pymavlink.dialects.v20.common", "flight").MAVLink(port, 1, ONBOARD_COMPUTER)
    codec.robust_parsing = True
    return codec


class AutopilotLink(Link):
    """Its safe state stands by and then goes silent, which leaves the drone to the autopilot's own failsafe."""

    automatic = False
    guided: tuple[int, ...] = (GUIDED,)
    """ArduPilot's modes that follow this link's setpoints."""

    def __init__(self, port: Port, drone: Drone) -> None:
        self.port, self.drone, self.codec = port, drone, open_codec(port)
        self._target: tuple[int, int] | None = None
        self._parameters: dict[str, float] = {}
        self._started = time.monotonic()
        self._heard = self._beat = self._asked = -math.inf
        self._px4 = self._armed = self._streaming = False
        self._connect()

    def _connect(self) -> None:
        """Find the autopilot, and refuse one that would be slow to notice silence."""
        self._await("heartbeat from a PX4 or ArduPilot multirotor", lambda: self._target is not None, lambda: None)
        assert self._target
        self.codec.srcSystem = self._target[0]
        timeout = "COM_OF_LOSS_T" if self._px4 else "GUID_TIMEOUT"
        if not self._parameter(timeout) <= LONGEST_TIMEOUT:
            raise InputError(
                f"{self.port.name}: {timeout} is {self._parameters[timeout]:g} s, for which the drone would fly on if "
                f"this computer failed. Set it to 0.2, or at most {LONGEST_TIMEOUT}."
            )
        self._check_settings()
        self._ask_for_reports()
        self._await("ATTITUDE message", lambda: self.heading is not None, self._ask_for_reports)

    def _check_settings(self) -> None:
        """Refuse an autopilot that would misread this link's setpoints."""

    def _await(self, what: str, arrived: Callable[[], bool], ask: Callable[[], object]) -> None:
        start, asked = time.monotonic(), -math.inf
        while not arrived():
            now = time.monotonic()
            if now - start > ANSWER_SECONDS:
                raise InputError(
                    f"{self.port.name}: no {what} came. Check the address or baud rate, and the power."
                    + " For a listener with no autopilot, write bench: instead of mavlink:." * (not self._target)
                )
            if now - asked > 0.5:
                asked = now
                ask()
            self.poll(now)
            time.sleep(0.002)

    def _parameter(self, name: str) -> float:
        def ask() -> None:
            self.codec.param_request_read_send(*self._target or (), name.encode(), -1)

        self._await(f"value of {name}", lambda: name in self._parameters, ask)
        return self._parameters[name]

    def _ask_for_reports(self) -> None:
        """At the usual one heartbeat a second, the pilot's switch would be seen late."""
        for message in HEARTBEAT, ATTITUDE:
            self._command(SET_MESSAGE_INTERVAL, message, 1e6 * REPORT_SECONDS)

    def _command(self, command: int, message: int, microseconds: float = 0) -> None:
        self.codec.command_long_send(*self._target or (), command, 0, message, microseconds, 0, 0, 0, 0, 0)

    def poll(self, now: float) -> str | None:
        for message in self.codec.parse_buffer(self.port.read()) or ():
            self._read(message, now)
        if now - self._beat >= 1:
            self._beat = now
            self.codec.heartbeat_send(ONBOARD_CONTROLLER, NO_AUTOPILOT, 0, 0, ACTIVE)
        if self._px4 and now - self._asked >= REPORT_SECONDS:  # it refuses another interval for its heartbeat
            self._asked = now
            self._command(REQUEST_MESSAGE, HEARTBEAT)
        if now - self._heard > self.drone.link_timeout:
            return LOST
        return None if self._armed else "the drone is not armed"

    def _read(self, message: Any, now: float) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if kind == "HEARTBEAT" and message.autopilot in (PX4, ARDUPILOT) and message.type in MULTIROTORS:
            self._target = self._target or sender
        if sender != self._target:
            return
        if kind == "HEARTBEAT":
            self._px4, self._armed = message.autopilot == PX4, bool(message.base_mode & ARMED)
            mode = message.custom_mode
            self.switch = mode >> 16 & 0xFF == OFFBOARD if self._px4 else mode in self.guided
        elif kind == "ATTITUDE" and math.isfinite(message.yaw):
            self.heading, self._heard = -message.yaw, now
        elif kind == "PARAM_VALUE":
            self._parameters[message.param_id] = message.param_value

    def safe(self, seconds: float) -> None:
        # A drone that was in Guided mode from the start is following somebody else.
        self._streaming &= self.switch is not False and seconds < NEUTRAL_SECONDS
        if self._streaming:
            self.standby()

    def _set_target(self, send: Callable[..., None], *fields: Any) -> None:
        self._streaming, milliseconds = True, round(1000 * (time.monotonic() - self._started))
        send(milliseconds, *self._target or (), *fields)


class MavlinkLink(AutopilotLink):
    """Thrust and body rates. It stands by level, at a hover's thrust."""

    guided = GUIDED, GUIDED_NO_GPS

    def _check_settings(self) -> None:
        if not self._px4 and not int(self._parameter("GUID_OPTIONS")) & THRUST_AS_THRUST:
            raise InputError(f"{self.port.name}: ArduPilot would take thrust for a climb rate. Add 8 to GUID_OPTIONS.")

    def standby(self) -> None:
        # PX4 enters Offboard only while setpoints are coming. Disarmed they ask for no thrust, lest it arm into them.
        half = -(self.heading or 0) / 2
        attitude, throttle = [math.cos(half), 0, 0, math.sin(half)], self.drone.throttle(GRAVITY) * self._armed
        self._set_target(self.codec.set_attitude_target_send, USE_ATTITUDE, attitude, 0, 0, 0, throttle)

    def send(self, command: Command) -> None:
        roll, pitch, yaw = command.body_rates  # MAVLink's axes are forward, right and down
        throttle = self.drone.throttle(command.thrust)
        self._set_target(self.codec.set_attitude_target_send, USE_RATES, [1, 0, 0, 0], roll, -pitch, -yaw, throttle)


class VelocityLink(AutopilotLink):
    """A velocity and a yaw rate. It stands by at rest."""

    def standby(self) -> None:
        self._move(0, 0, 0, 0)

    def send(self, command: "Velocity") -> None:
        forward, left, up = command.velocity
        self._move(forward, -left, -up, -command.yaw_rate)

    def _move(self, forward: float, right: float, down: float, clockwise: float) -> None:
        unused, send = (0, 0, 0), self.codec.set_position_target_local_ned_send
        self._set_target(
            send, BODY_NED, USE_VELOCITY_AND_YAW_RATE, *unused, forward, right, down, *unused, 0, clockwise
        )


class _Bench(AutopilotLink):
    """The same messages for a plain listener. Autopilots ignore them, since they are addressed to a ground station."""

    automatic = True

    def _connect(self) -> None:
        self._target, self._armed, self._real = GROUND_STATION, True, False

    def _read(self, message: Any, now: float) -> None:
        self._real |= message.get_type() == "HEARTBEAT" and message.autopilot != NO_AUTOPILOT

    def poll(self, now: float) -> str | None:
        super().poll(now)
        return "an autopilot is on the bench link" if self._real else None

    def _set_target(self, send: Callable[..., None], *fields: Any) -> None:
        if not self._real:
            super()._set_target(send, *fields)


class BenchLink(_Bench, MavlinkLink):
    """Thrust and body rates, for a plain listener."""


class BenchVelocityLink(_Bench, VelocityLink):
    """Velocities, for a plain listener."""
