"""The failsafe and the real links, on a clock of the test's own."""

import re
import time

import numpy as np
import pytest
from standins import CONTROLLERS, DRONE, STICKS, diff_all

from gateseg.flight.commands import Command
from gateseg.flight.failsafe import FLYING, READY, SAFE, Failsafe, Limits, Perception, PolicyStep
from gateseg.flight.links.addresses import link_kind
from gateseg.flight.links.drone import Drone
from gateseg.flight.loop import WATCH_SECONDS

GATE = np.pad(np.full((8, 8), 200, np.uint8), 38)
SWITCHED = ["px4", "ardupilot", "msp"]


class Bench:
    def __init__(self, kind, drone=DRONE, **controller):
        self.far, self.faults, self.ticks = CONTROLLERS[kind](), set(), 0
        vars(self.far).update(controller)
        link = link_kind(kind if kind in STICKS else "mavlink")(self.far, Drone(**drone))
        self.now = self.frame = self.changed = time.monotonic()
        self.far.clock = lambda: self.now
        self.failsafe = Failsafe(link, Limits(), 0.02, self.now, lambda *_: None)

    def run(self, seconds):
        """Run with video at 31 Hz and the policy at 50, and return the kinds of message that were heard."""
        start, failsafe = self.now, self.failsafe
        for _ in range(round(seconds / WATCH_SECONDS)):
            if self.ticks % 8 == 0 and "stale" not in self.faults:
                self.frame, self.changed = self.now, self.changed if "frozen" in self.faults else self.now
                if "hung" not in self.faults:
                    failsafe.on_perception(Perception(GATE * ("no gate" not in self.faults), self.frame, self.changed))
            if self.ticks % 5 == 0 and "not answering" not in self.faults:
                command = Command(15, np.array([1, 2, np.nan if "not finite" in self.faults else 3]))
                failsafe.on_step(PolicyStep(command, None, self.now, failsafe.state == READY), self.now)
            if "error" in self.faults:
                failsafe.failed("an error", self.now)
            self.now, self.ticks = self.now + WATCH_SECONDS, self.ticks + 1
            failsafe.update(self.now, self.frame)
        return {heard.kind for heard in self.far.heard if heard.time > start}

    def engage(self):
        self.far.switch = True
        if self.failsafe.link.switch is None:
            self.failsafe.on_line("go", self.now)
        return self.run(0.1)

    def fly(self):
        assert self.run(0.1) == {"standby"} and "policy" in self.engage()
        return self


@pytest.mark.parametrize("kind", CONTROLLERS)
@pytest.mark.parametrize("cause", ["stale", "frozen", "hung", "not answering", "not finite", "error", "no gate"])
def test_each_fault_ends_in_the_safe_state_in_100_ms_and_stays_until_the_operator_acts(kind, cause):
    bench = Bench(kind).fly()
    bench.faults = {cause}
    if cause == "no gate":
        assert bench.run(0.96) == {"policy"}
    bench.run(0.092)
    assert bench.failsafe.state == SAFE and cause in bench.failsafe.reason
    assert bench.far.heard[-1].kind == ("safe" if kind in STICKS else "standby")

    bench.faults = set()
    assert "policy" not in bench.run(0.22)
    for bench.far.switch in False, True, False:  # as PX4 would by itself, if setpoints came back
        assert not bench.run(0.1)
    bench.failsafe.on_line(" Go\r", bench.now)
    bench.fly()


@pytest.mark.parametrize("kind", CONTROLLERS)
def test_engaging_during_a_fault_does_not_fly_when_it_clears(kind):
    bench = Bench(kind)
    bench.faults = {"no gate"}
    bench.run(0.1)
    assert "policy" not in bench.engage()
    bench.faults = set()
    assert "policy" not in bench.run(0.5) and bench.failsafe.reason == "engaged while no gate is in view"


@pytest.mark.parametrize("kind", CONTROLLERS)
def test_no_run_of_enter_presses_engages_and_a_stall_is_a_fault(kind):
    bench = Bench(kind).fly()
    for _ in range(5):
        bench.failsafe.on_line("", bench.now)
        assert "policy" not in bench.run(0.04)
    bench = Bench(kind).fly()
    bench.now, bench.ticks = bench.now + 0.1, 0
    assert "policy" not in bench.run(0.1) and "stalling" in bench.failsafe.reason


@pytest.mark.parametrize("kind", SWITCHED)
@pytest.mark.parametrize(
    ("change", "reason"),
    [({"switch": False}, "taken back"), ({"armed": False}, "not armed"), ({"silent": True}, "silent|stopped")],
)
def test_the_flight_controller_ends_a_flight_too(kind, change, reason):
    bench = Bench(kind).fly()
    vars(bench.far).update(change)
    bench.run(0.26 if "silent" in change else 0.07)
    assert re.search(reason, bench.failsafe.reason)
    vars(bench.far).update(switch=True, armed=True, silent=False)
    assert "policy" not in bench.run(0.1)
    bench.failsafe.on_line("go", bench.now)  # refused while the switch is on
    assert "policy" not in bench.run(0.1) and bench.failsafe.state == SAFE


@pytest.mark.parametrize("kind", SWITCHED)
def test_a_switch_that_was_already_on_or_comes_before_arming_does_not_engage(kind):
    assert not Bench(kind, switch=True).run(0.3)
    bench = Bench(kind, armed=False)
    bench.run(0.1)
    bench.engage()
    bench.far.armed = True
    assert "policy" not in bench.run(0.3)


def test_a_go_that_was_cancelled_is_forgotten():
    bench = Bench("crsf")
    bench.run(0.1)
    for line in "go", "", "go":
        bench.failsafe.on_line(line, bench.now)
    assert bench.run(0.1) == {"standby"} and bench.failsafe.state == READY


def test_betaflight_in_angle_mode_is_never_sent_rates():
    bench = Bench("msp").fly()
    assert bench.failsafe.state == FLYING
    bench.far.angle = True
    bench.run(0.05)
    assert bench.failsafe.reason == "ANGLE mode is on"


@pytest.mark.parametrize("kind", ["px4", "ardupilot"])
def test_heartbeats_that_stop_are_a_fault_while_attitude_keeps_coming(kind):
    bench = Bench(kind).fly()
    bench.far.beating = False
    bench.run(0.26)
    assert bench.failsafe.state == SAFE and "heartbeats have stopped" in bench.failsafe.reason


def test_a_parameter_that_is_changed_after_the_start_is_a_fault():
    bench = Bench("ardupilot").fly()
    bench.far.parameters["ATC_ANGLE_BOOST"] = 1
    bench.run(1.1)
    assert bench.failsafe.state == SAFE and "ATC_ANGLE_BOOST" in bench.failsafe.reason


@pytest.mark.parametrize("tick", [0.01, 0.0115])
def test_msp_stays_within_what_a_default_betaflight_serves(tick):
    bench = Bench("msp").fly()
    bench.far.tick, lags = tick, []
    for _ in range(3000):
        bench.run(0.02)
        bench.far.heard.clear()
        lags.append(bench.failsafe.link.lag)
    assert bench.failsafe.state == FLYING and np.median(lags[-100:]) < 0.015 and max(lags) < 0.025


def test_late_acknowledgements_trip_and_the_safe_state_is_not_behind_a_queue():
    bench = Bench("msp").fly()
    bench.far.tick, start = 0.025, bench.now
    while bench.failsafe.state == FLYING:
        assert bench.now < start + 0.3
        bench.run(WATCH_SECONDS)
    assert "serial_update_rate_hz" in bench.failsafe.reason
    tripped = bench.now
    bench.run(1)
    assert next(heard.time for heard in bench.far.heard if heard.kind == "safe") - tripped <= 4 * 0.025


def test_one_lost_acknowledgement_does_not_make_the_rest_late():
    bench = Bench("msp").fly()
    while b"$M>\x00\xc8" not in bench.far.outbox:
        bench.run(WATCH_SECONDS)
    bench.far.outbox = b""
    bench.run(1)
    assert bench.failsafe.state == FLYING and bench.failsafe.link.lag < 0.005


def test_firmware_that_holds_is_sent_the_safe_state_even_when_no_reply_comes_back():
    old = DRONE | {"betaflight": diff_all(version="4.5.2")}
    replies = CONTROLLERS["msp"]().replies | {3: bytes([4, 5, 2])}
    bench = Bench("msp", old, replies=replies, checked=True).fly()
    bench.far.silent = True
    bench.run(0.07)
    assert bench.far.heard[-1].kind == "safe" and bench.run(2) == bench.run(0.2) == {"safe"}
    bench.far.silent = False
    bench.run(3)
    assert "start `fly` again" in bench.failsafe.link.poll(bench.now)


@pytest.mark.parametrize("change", ["profile", "rates"])
def test_other_rates_in_flight_are_a_fault(change):
    bench = Bench("msp").fly()
    if change == "profile":
        bench.far.rateprofile = 1
    else:
        bench.far.replies[111] = b"\x09" + bench.far.replies[111][1:]
    bench.run(0.09 if change == "profile" else 1.1)
    assert bench.failsafe.state == SAFE and "no longer" in bench.failsafe.reason
