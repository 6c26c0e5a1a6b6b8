"""The MSP link against real firmware: GATESEG_BETAFLIGHT is the path of a SITL build of 2026.6 or later.

The firmware listens on every interface, so these run only in a network namespace that has nothing but loopback.
"""

import os
import signal
import socket
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from drill import Drill
from sitl import Sitl
from standins import DRONE

from gateseg import InputError
from gateseg.flight.commands import Command
from gateseg.flight.links.addresses import open_link
from gateseg.flight.links.betaflight import parse_config
from gateseg.flight.links.drone import Drone

REVERSED = ["set yaw_control_reversed = ON", "rxrange 0 2000 1000\nrxrange 2 2000 1000", "set mid_rc = 1600"]


@pytest.fixture
def firmware():
    if "GATESEG_BETAFLIGHT" not in os.environ:
        pytest.skip("GATESEG_BETAFLIGHT is not set")
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these under `unshare -rn`, with lo up"
    return Path(os.environ["GATESEG_BETAFLIGHT"]).resolve()


def drone_with(diff):
    return Drone(**DRONE | {"betaflight": diff, "accept_held_commands": False})


def rates(kind, rc_rate, srate, expo):
    values = {"rc_rate": rc_rate, "srate": srate, "expo": expo}
    lines = [
        f"set {axis}_{name} = {value + 3 * index}"
        for index, axis in enumerate(["roll", "pitch", "yaw"])
        for name, value in values.items()
    ]
    return "\n".join([f"set rates_type = {kind}", *lines])


def hold(link, command, seconds=0.5):
    for _ in range(round(seconds / 0.02)):
        link.poll(time.monotonic())
        link.send(command)
        time.sleep(0.02)


@pytest.mark.parametrize(
    "lines",
    [
        *REVERSED,
        "rateprofile 2\nset thr_mid = 30\nset thr_expo = 60\nset thr_hover = 40\n" + rates("BETAFLIGHT", 205, 30, 20),
        "set throttle_limit_type = SCALE\nset throttle_limit_percent = 80\n" + rates("RACEFLIGHT", 37, 80, 50),
        "set deadband = 10\nset yaw_deadband = 30\nset min_check = 1100\n" + rates("KISS", 100, 70, 30),
        "map TAER1234\n" + rates("ACTUAL", 20, 80, 50),
        rates("QUICK", 100, 80, 40),
        "set quickrates_rc_expo = ON\n" + rates("QUICK", 100, 80, 40),
    ],
    ids=["yaw", "rxrange", "mid_rc", "betaflight", "raceflight", "kiss", "actual", "quick", "quick expo"],
)
def test_the_firmware_flies_the_rates_and_the_throttle_that_are_asked_for(firmware, tmp_path, lines):
    with closing(Sitl(firmware, tmp_path, "set motor_idle = 0", lines)) as sitl:
        drone = drone_with(sitl.cli("diff all"))
        if "TAER" in lines:
            sitl.sticks = [1000, 1500, 1500, 1500]
        with open_link(sitl.url, drone) as link:
            sitl.arm()
            sitl.controller.switch = True
            for thrust in 8, 25:  # at rest, before the PID terms have anything to add to the motors
                hold(link, Command(thrust, np.zeros(3)))
                assert sitl.throttle() == pytest.approx(drone.throttle(thrust), abs=0.005)
            for asked in [2, -1, 2], [-6, 5, -3.5]:
                hold(link, Command(10, np.array(asked)))
                assert link.switch and sitl.setpoints() == pytest.approx(np.degrees(asked), abs=3)


@pytest.mark.parametrize("lines", REVERSED)
def test_a_setting_that_was_changed_after_the_diff_was_saved_is_refused(firmware, tmp_path, lines):
    with closing(Sitl(firmware, tmp_path)) as sitl:
        drone = drone_with(sitl.cli("diff all"))
        sitl.cli(lines)
        name = lines.removeprefix("set ").split()[0]
        with pytest.raises(InputError, match=f"differs.*{name} is"), open_link(sitl.url, drone):
            pass


def test_a_dump_reads_as_the_diff_does(firmware, tmp_path):
    with closing(Sitl(firmware, tmp_path, *REVERSED, "rateprofile 1", "set roll_srate = 90")) as sitl:
        diff, *others = (parse_config(sitl.cli(command), "") for command in ("diff all", "diff", "dump", "dump all"))
    assert (diff.roll_srate, diff.mid_rc, diff.rxrange[0]) == (90, 1600, (2000, 1000))
    unlisted = {"features", "mcu_id"}
    assert all(other.model_dump(exclude=unlisted) == diff.model_dump(exclude=unlisted) for other in others)


def test_silence_gives_the_sticks_back_to_the_pilot(firmware, tmp_path):
    with closing(Sitl(firmware, tmp_path)) as sitl, open_link(sitl.url, drone_with(sitl.cli("diff all"))) as link:
        sitl.controller.switch = True
        hold(link, Command(10, np.array([2, 0, 0])))
        assert sitl.setpoints()[0] > 100
        time.sleep(0.6)
        assert sitl.setpoints() == (0, 0, 0)


def test_at_the_default_serial_rate_commands_are_under_15_ms_late_after_a_minute(firmware, tmp_path, policy_file):
    sitl = Sitl(firmware, tmp_path)
    drone = {"betaflight": (diff := sitl.cli("diff all")), "accept_held_commands": False}
    patient = "--timeout", "2", "--no-gate-timeout", "5"  # a busy machine must not end the flight
    with Drill(tmp_path, policy_file, "msp", *patient, link_timeout=2, cable=sitl, drone=drone) as drill:
        assert "serial_update_rate_hz" not in diff
        sitl.arm()
        drill.engage()
        time.sleep(65)
        assert drill.lines[-1].startswith("FLYING")
        lags = 1e3 * np.array(sitl.lags)
        drill.interrupt(signal.SIGINT)
        code, result = drill.result()
    for name, span in ("all", lags), ("last 250", lags[-250:]):
        print(f"{name} of {len(lags)}, p50, p95, p99 and most:", np.percentile(span, [50, 95, 99, 100]).round(1))
    print(result)
    assert code == 0 and len(lags) > 2500 and np.percentile(lags[-250:], 95) < 15
