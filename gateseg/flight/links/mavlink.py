"""MAVLink body rates and velocities, for PX4's Offboard mode and ArduPilot Copter's Guided mode."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.flight.commands import GRAVITY, Command, Velocity
from gateseg.flight.links import mavlink_checks as checks
from gateseg.flight.links.base import ANSWER_SECONDS, LINK_LOST, NEUTRAL_SECONDS, Link
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.ports import Port, open_mavlink_port

ARDUPILOT, PX4, ARMED = 3, 12, 128
MULTIROTORS = {2, 13, 14}  # of MAV_TYPE: on other vehicles, ArduPilot numbers its modes differently
HEARTBEAT, ATTITUDE, AUTOPILOT_VERSION, SET_MESSAGE_INTERVAL, REQUEST_MESSAGE = 0, 30, 148, 511, 512
INT32, MAVLINK_2 = 6, 0xFD  # of MAV_PARAM_TYPE, and a frame's first byte
REPORT_SECONDS = 0.05
OPTIONAL_SECONDS = 0.3  # for all the answers that an autopilot may never give
GROUND_STATION = 255, 190  # its system and component
ONBOARD_CONTROLLER, NO_AUTOPILOT, ACTIVE, ONBOARD_COMPUTER = 18, 8, 4, 191
USE_RATES, USE_ATTITUDE = 128, 7  # each masks out the other
OFFBOARD, GUIDED, GUIDED_NO_GPS = 6, 4, 20
BODY_NED = 8  # the one body frame that PX4 takes. Both autopilots turn a velocity in it by the heading alone
USE_VELOCITY_AND_YAW_RATE = 0b0101_1100_0111  # masks out the yaw, the acceleration and the position


def open_codec(port: Port) -> Any:
    """Return pymavlink's MAVLink 2 encoder and parser for a port. Its own ports would hide a failed write."""
    codec = require("pymavlink.dialects.v20.common", "flight").MAVLink(port, 1, ONBOARD_COMPUTER)
    codec.robust_parsing = True
    return codec


def _px4_integer(message: Any) -> int:
    """Return the int32 whose bytes PX4 puts in a PARAM_VALUE's first field. As a float it is subnormal or NaN."""
    frame = message.get_msgbuf()
    return int.from_bytes(frame[10 if frame[0] == MAVLINK_2 else 6 :][:4], "little", signed=True)


class AutopilotLink(Link):
    """A MAVLink link. Its safe state sends neutral setpoints and then stops, to trip the autopilot's own failsafe."""

    real, automatic = True, False
    open_port = staticmethod(open_mavlink_port)
    guided: tuple[int, ...] = (GUIDED,)
    """ArduPilot's modes that follow this link's setpoints."""

    def __init__(self, port: Port, drone: Drone, max_rates: Sequence[float] | None = None) -> None:
        """`max_rates` are the highest roll, pitch and yaw rates that will be sent, in rad/s."""
        self.port, self.drone, self.codec = port, drone, open_codec(port)
        self._target: tuple[int, int] | None = None
        self._parameters: dict[str, float] = {}
        self._started = time.monotonic()
        self._max_rates = max_rates
        self._rules: list[checks.ParameterRule] = []
        self._version_rule: checks.VersionRule | None = None
        self._version: tuple[int, ...] | None = None
        self._attitude_time = self._heartbeat_time = self._heartbeat_sent = self._heartbeat_requested = -math.inf
        self._px4 = self._armed = self._streaming = False
        self._connect()

    def _connect(self) -> None:
        """Find the autopilot, and refuse one whose version or parameters break a rule."""
        self._await("heartbeat from a PX4 or ArduPilot multirotor", lambda: self._target is not None, lambda: None)
        assert self._target
        self.codec.srcSystem = self._target[0]
        self._rules, self._version_rule = self._list_rules(), self._choose_version_rule()
        self._ask_for_settings()
        deadline = time.monotonic() + OPTIONAL_SECONDS
        self._await("settings", lambda: self._all_answered() or time.monotonic() > deadline, lambda: None)
        for rule in self._rules:
            if rule.required and not self._outdated():  # old firmware may lack it
                self._await_parameter(rule.name)
        if broken := self._broken_rules():
            raise InputError(f"{self.port.name}: {broken}.")
        self._ask_for_reports()
        self._await("ATTITUDE message", lambda: self.heading is not None, self._ask_for_reports)

    def _list_rules(self) -> list[checks.ParameterRule]:
        return checks.failsafe_rules(self._px4)

    def _choose_version_rule(self) -> checks.VersionRule | None:
        return None

    def _needs_version(self) -> bool:
        return self._version_rule is not None and self._version is None

    def _all_answered(self) -> bool:
        return not self._needs_version() and all(rule.name in self._parameters for rule in self._rules)

    def _outdated(self) -> str:
        rule, version = self._version_rule, self._version
        if not rule or not version or version >= rule.oldest:
            return ""
        found, oldest = (".".join(map(str, numbers)) for numbers in (version, rule.oldest))
        return f"the firmware is {rule.firmware} {found}, {rule.otherwise}. Upgrade it to {oldest} or later"

    def _broken_rules(self) -> str:
        values = self._parameters
        return self._outdated() or ". ".join(
            f"{name} is {values[name]:g}, {otherwise}"
            for name, holds, otherwise, _ in self._rules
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

    def _ask_for_settings(self) -> None:
        for rule in self._rules:
            self._ask_for_parameter(rule.name)
        if self._needs_version():
            self._command(REQUEST_MESSAGE, AUTOPILOT_VERSION)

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
            self._ask_for_settings()  # a ground station may change them, and a restart may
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
            bytewise = self._px4 and message.param_type == INT32
            self._parameters[message.param_id] = _px4_integer(message) if bytewise else message.param_value
        elif kind == "AUTOPILOT_VERSION":
            version = tuple(message.flight_sw_version.to_bytes(4, "big")[:3])
            self._version = version if any(version) else ()  # 0.0.0 is a build that does not know its version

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

    def _list_rules(self) -> list[checks.ParameterRule]:
        if self._px4:  # its rate limits are in the attitude controller, which body rates bypass
            return super()._list_rules()
        limits = checks.copter_body_rate_rules(self._max_rates, self._parameters) if self._max_rates else []
        return super()._list_rules() + checks.COPTER_THRUST_RULES + limits

    def _choose_version_rule(self) -> checks.VersionRule | None:
        return None if self._px4 else checks.BODY_RATE_COPTER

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

    def _list_rules(self) -> list[checks.ParameterRule]:
        limits = checks.yaw_rate_rules(self._px4, self._max_rates[2]) if self._max_rates else []
        return super()._list_rules() + limits

    def _choose_version_rule(self) -> checks.VersionRule | None:
        return checks.VELOCITY_PX4 if self._px4 else None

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
