"""MAVLink body rates and velocities, for PX4's Offboard mode and ArduPilot Copter's Guided mode."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.flight.commands import GRAVITY, Command, Velocity
from gateseg.flight.links.base import ANSWER_SECONDS, LINK_LOST, MAX_HOLD_SECONDS, NEUTRAL_SECONDS, Link
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.ports import Port, open_mavlink_port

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


class ParameterRule(NamedTuple):
    """A condition on one of the autopilot's parameters, and the message if it does not hold."""

    name: str
    holds: Callable[[float], bool]
    otherwise: str


def open_codec(port: Port) -> Any:
    """Return pymavlink's MAVLink 2 encoder and parser for a port. Its own ports would hide a failed write."""
    codec = require("pymavlink.dialects.v20.common", "flight").MAVLink(port, 1, ONBOARD_COMPUTER)
    codec.robust_parsing = True
    return codec


class AutopilotLink(Link):
    """A MAVLink link. Its safe state sends neutral setpoints and then stops, to trip the autopilot's own failsafe."""

    real, automatic = True, False
    open_port = staticmethod(open_mavlink_port)
    guided: tuple[int, ...] = (GUIDED,)
    """ArduPilot's modes that follow this link's setpoints."""

    def __init__(self, port: Port, drone: Drone) -> None:
        self.port, self.drone, self.codec = port, drone, open_codec(port)
        self._target: tuple[int, int] | None = None
        self._parameters: dict[str, float] = {}
        self._started = time.monotonic()
        self._rules: list[ParameterRule] = []
        self._attitude_time = self._heartbeat_time = self._heartbeat_sent = self._heartbeat_requested = -math.inf
        self._px4 = self._armed = self._streaming = False
        self._connect()

    def _connect(self) -> None:
        """Find the autopilot, and refuse one whose parameters break a rule."""
        self._await("heartbeat from a PX4 or ArduPilot multirotor", lambda: self._target is not None, lambda: None)
        assert self._target
        self.codec.srcSystem = self._target[0]
        self._rules = self._list_rules()
        for rule in self._rules:
            self._await_parameter(rule.name)
        if broken := self._broken_rules():
            raise InputError(f"{self.port.name}: {broken}.")
        self._ask_for_reports()
        self._await("ATTITUDE message", lambda: self.heading is not None, self._ask_for_reports)

    def _list_rules(self) -> list[ParameterRule]:
        return [
            ParameterRule(
                "COM_OF_LOSS_T" if self._px4 else "GUID_TIMEOUT",
                lambda seconds: seconds <= MAX_HOLD_SECONDS,
                f"the seconds of flying on if this computer failed. Set it to 0.2, or at most {MAX_HOLD_SECONDS}",
            )
        ]

    def _broken_rules(self) -> str:
        values = self._parameters
        return ". ".join(
            f"{name} is {values[name]:g}, {otherwise}"
            for name, holds, otherwise in self._rules
            if name in values and not holds(values[name])
        )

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

    def _await_parameter(self, name: str) -> None:
        self._await(f"value of {name}", lambda: name in self._parameters, lambda: self._ask_for_parameter(name))

    def _ask_for_parameter(self, name: str) -> None:
        self.codec.param_request_read_send(*self._target or (), name.encode(), -1)

    def _ask_for_reports(self) -> None:
        """At the usual one heartbeat a second, the pilot's switch would be seen late."""
        for message in HEARTBEAT, ATTITUDE:
            self._command(SET_MESSAGE_INTERVAL, message, 1e6 * REPORT_SECONDS)

    def _command(self, command: int, message: int, microseconds: float = 0) -> None:
        self.codec.command_long_send(*self._target or (), command, 0, message, microseconds, 0, 0, 0, 0, 0)

    def poll(self, now: float) -> str | None:
        for message in self.codec.parse_buffer(self.port.read()) or ():
            self._read(message, now)
        if now - self._heartbeat_sent >= 1:
            self._heartbeat_sent = now
            self.codec.heartbeat_send(ONBOARD_CONTROLLER, NO_AUTOPILOT, 0, 0, ACTIVE)
            for rule in self._rules:  # a ground station may change them, and a restart may
                self._ask_for_parameter(rule.name)
            if self._rules and self._link_fault(now):  # a restart also forgets the intervals
                self._ask_for_reports()
        if (
            self._px4 and now - self._heartbeat_requested >= REPORT_SECONDS
        ):  # it refuses another interval for its heartbeat
            self._heartbeat_requested = now
            self._command(REQUEST_MESSAGE, HEARTBEAT)
        return self._link_fault(now) or self._broken_rules() or (None if self._armed else "the drone is not armed")

    def _link_fault(self, now: float) -> str | None:
        if now - self._attitude_time > self.drone.link_timeout:
            return LINK_LOST
        if now - self._heartbeat_time > self.drone.link_timeout:  # only heartbeats carry the mode and arming
            return "the flight controller's heartbeats have stopped"
        return None

    def _read(self, message: Any, now: float) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if kind == "HEARTBEAT" and message.autopilot in (PX4, ARDUPILOT) and message.type in MULTIROTORS:
            self._target = self._target or sender
        if sender != self._target:
            return
        if kind == "HEARTBEAT":
            self._px4, self._armed = message.autopilot == PX4, bool(message.base_mode & ARMED)
            mode, self._heartbeat_time = message.custom_mode, now
            self.switch = mode >> 16 & 0xFF == OFFBOARD if self._px4 else mode in self.guided
        elif kind == "ATTITUDE" and math.isfinite(message.yaw):
            self.heading, self._attitude_time = -message.yaw, now
        elif kind == "PARAM_VALUE":
            self._parameters[message.param_id] = message.param_value

    def safe(self, seconds: float) -> None:
        # A drone that was in Guided mode from the start is following another sender's setpoints.
        self._streaming &= self.switch is not False and seconds < NEUTRAL_SECONDS
        if self._streaming:
            self.standby()

    def _set_target(self, send: Callable[..., None], *fields: Any) -> None:
        self._streaming, milliseconds = True, round(1000 * (time.monotonic() - self._started))
        send(milliseconds, *self._target or (), *fields)


class MavlinkLink(AutopilotLink):
    """Thrust and body rates. It stands by level, at a hover's thrust."""

    guided = GUIDED, GUIDED_NO_GPS

    def _list_rules(self) -> list[ParameterRule]:
        ardupilot = [
            ParameterRule(
                "GUID_OPTIONS",
                lambda bits: bool(int(bits) & THRUST_AS_THRUST),
                "so ArduPilot would take thrust for a climb rate. Add 8 to it",
            ),
            ParameterRule(
                "ATC_ANGLE_BOOST",
                lambda on: not on,
                "so ArduPilot would raise the thrust as the drone tilts. Set it to 0",
            ),
        ]
        return super()._list_rules() + ([] if self._px4 else ardupilot)

    def standby(self) -> None:
        # PX4 enters Offboard only while setpoints are coming. Thrust is 0 while disarmed, so arming is safe.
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

    def send(self, command: Velocity) -> None:
        forward, left, up = command.velocity
        self._move(forward, -left, -up, -command.yaw_rate)

    def _move(self, forward: float, right: float, down: float, clockwise: float) -> None:
        unused, send = (0, 0, 0), self.codec.set_position_target_local_ned_send
        self._set_target(
            send, BODY_NED, USE_VELOCITY_AND_YAW_RATE, *unused, forward, right, down, *unused, 0, clockwise
        )


class _Bench(AutopilotLink):
    """The same messages for a plain listener. Autopilots ignore them, since they are addressed to a ground station."""

    real, automatic = False, True

    def _connect(self) -> None:
        self._target, self._armed, self._autopilot_heard = GROUND_STATION, True, False

    def _read(self, message: Any, now: float) -> None:
        self._autopilot_heard |= message.get_type() == "HEARTBEAT" and message.autopilot != NO_AUTOPILOT

    def poll(self, now: float) -> str | None:
        super().poll(now)
        return "an autopilot is on the bench link" if self._autopilot_heard else None

    def _set_target(self, send: Callable[..., None], *fields: Any) -> None:
        if not self._autopilot_heard:
            super()._set_target(send, *fields)


class BenchLink(_Bench, MavlinkLink):
    """Thrust and body rates, for a plain listener."""


class BenchVelocityLink(_Bench, VelocityLink):
    """Velocities, for a plain listener."""
