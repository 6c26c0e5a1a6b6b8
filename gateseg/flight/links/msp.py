"""Betaflight's MSP override, which the pilot's receiver switches on and off."""

import math
import statistics
import struct
import time
from collections import deque

from gateseg.flight.commands import Command
from gateseg.flight.links.base import LINK_LOST, NEUTRAL_SECONDS
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.msp_checks import (
    BOX_IDS,
    RAISE_SERIAL_RATE,
    RC_TUNING,
    SET_RAW_RC,
    STATUS,
    check_config,
    check_controller,
    holds_last_command,
)
from gateseg.flight.links.msp_wire import MspClient
from gateseg.flight.links.ports import Port, SerialPort
from gateseg.flight.links.stick_link import StickLink
from gateseg.flight.links.sticks import ARM, NOT_ACRO, OVERRIDE

MAX_UNANSWERED = 2  # commands in flight. A further one is held back, so that a newer one can replace it
# At 50 Hz a status query follows every second command: 75 requests a second, of the 100 that are served by default.
QUERY_SECONDS, IDLE_QUERY_SECONDS = 0.03, 0.06
TUNING_EVERY = 25  # one query in so many reads the rates instead of the status
RECENT_LAGS = 25  # acknowledgements in the running median of the latency
RECOVERY_SECONDS = 2.0  # for the backlog of a flight controller that stalled to clear
RESTART_SECONDS = 1.0  # of silence, in which it could have restarted
LATE_ACKS = f"Betaflight's acknowledgements are late or it is silent: check the cable, and try {RAISE_SERIAL_RATE}"


class MspLink(StickLink):
    """Limits the unacknowledged commands, so that the safe state does not wait behind old commands."""

    def __init__(self, port: Port, drone: Drone) -> None:
        """Refuse a flight controller on which the pilot could not cancel, or the sticks would mean something else."""
        super().__init__(port, drone)
        config, self._client = self.sticks.config, MspClient(port)
        check_config(config)
        self._holds = holds_last_command(config)
        if self._holds:
            drone.check_hold(
                f"{config.source}: Betaflight {config.release} flies the last command for ever when frames stop. "
                "Update it to 2026.6 or later"
            )
        self._modes = self._client.ask(BOX_IDS, b"\0") + self._client.ask(BOX_IDS, b"\1")  # 32 to a page
        self._read_status(status := self._client.ask(STATUS))
        check_controller(self._client, config, self._modes, status, ARM in self._active)
        self._tuning = self._latest_tuning = self._client.ask(RC_TUNING)
        self._read_status(self._client.ask(STATUS))
        self._now = self._client.heard = self._status_time = time.monotonic()
        self._queried = self._late = -math.inf
        self._waiting: tuple[bytes, float] | None = None
        self._lags: deque[float] = deque(maxlen=RECENT_LAGS)
        self._queries = 0
        self._streaming = self._in_safe_state = self._urgent = self._restarted = False

    @staticmethod
    def open_port(address: str) -> Port:
        return SerialPort(address, 115_200)

    def _read_status(self, status: bytes) -> None:
        bits = int.from_bytes(status[6:10] + status[16 : 16 + sum(status[15:16]) % 16], "little")
        self._active = {mode for index, mode in enumerate(self._modes) if bits >> index & 1}
        self.switch, self._profiles = OVERRIDE in self._active, tuple(status[10:15:4])

    def poll(self, now: float) -> str | None:
        client, first, self._now = self._client, self._queried == -math.inf, now
        if first:  # nothing was asked while the rest of the flight was being put together
            client.heard = self._status_time = now
        for sent, reply in client.read(now):
            if sent.code == STATUS:
                self._read_status(reply)
                self._status_time = now
            elif sent.code == RC_TUNING:
                self._latest_tuning = reply
            else:
                self.lag = now - sent.time
                self._lags.append(self.lag)
        if self._is_late(now):
            self._late = now
        self._restarted |= bool(client.unanswered) and now - client.heard > max(
            RESTART_SECONDS, self.drone.link_timeout
        )
        client.forget_lost(now)
        self._flush()
        self._query(IDLE_QUERY_SECONDS)
        return self._fault(now)

    def _is_late(self, now: float) -> bool:
        # One slow reply may be this process's fault, so only a missing reply or a slow median counts.
        oldest = next((sent.time for sent in self._client.unanswered if sent.code == SET_RAW_RC), now)
        usual = statistics.median(self._lags) if len(self._lags) == RECENT_LAGS else 0
        if late := max(now - oldest, 2 * usual) > self.drone.ack_timeout:
            self._lags.clear()
        return late

    def _fault(self, now: float) -> str | None:
        config = self.sticks.config
        if self._restarted:
            return "the flight controller was silent for long enough to restart: start `fly` again, to check it"
        if now - self._status_time > self.drone.link_timeout:
            return LINK_LOST
        if now - self._late < RECOVERY_SECONDS:
            return LATE_ACKS
        if self._profiles != (config.profile, config.rateprofile) or self._latest_tuning != self._tuning:
            return "Betaflight's profile or rates are no longer those of its `diff all`"
        if ARM not in self._active:
            return "the drone is not armed"
        return next((f"{name} mode is on" for mode, name in NOT_ACRO.items() if mode in self._active), None)

    def send(self, command: Command) -> None:
        self._streaming, self._in_safe_state = True, False
        super().send(command)

    def safe(self, seconds: float) -> None:
        # Silence gives the sticks back to the pilot, unless the firmware holds them. It never comes first.
        if self._holds or (self._streaming and (seconds < NEUTRAL_SECONDS or not self._in_safe_state)):
            self._urgent, self._in_safe_state = not self._in_safe_state, True
            self._send_safe()
        else:
            self._streaming, self._waiting = False, None

    def _write(self, channels: list[float]) -> None:
        self._waiting = struct.pack("<4H", *map(round, channels)), self._now
        self._flush()

    def _flush(self) -> None:
        unanswered = sum(sent.code == SET_RAW_RC for sent in self._client.unanswered)
        if self._waiting and (self._urgent or unanswered < MAX_UNANSWERED):
            self._client.write(SET_RAW_RC, *self._waiting)
            self._waiting, self._urgent = None, False
            self._query(QUERY_SECONDS)

    def _query(self, interval: float) -> None:
        if self._now - self._queried >= interval and all(sent.code == SET_RAW_RC for sent in self._client.unanswered):
            self._queried, self._queries = self._now, self._queries + 1
            self._client.write(STATUS if self._queries % TUNING_EVERY else RC_TUNING, b"", self._now)
