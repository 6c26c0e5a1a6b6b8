"""The versions, offboard-loss actions and rate limits for which an autopilot is refused."""

import math
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import yaml
from standins import DRONE, ArduCopter, Cable, Px4, picture

from gateseg import InputError
from gateseg.flight.links import mavlink
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.mavlink import MavlinkLink, VelocityLink
from gateseg.io.video.files import video_writer

RATES = {MavlinkLink: (10, 10, 4), VelocityLink: (0, 0, math.radians(60))}
NO_FEEDFORWARD = {"ATC_RATE_FF_ENAB": 0}


@pytest.fixture
def clock(monkeypatch):
    """The link's own, which moves only when it sleeps."""
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(mavlink, "time", clock)
    return clock


@pytest.fixture
def connect(clock):
    def connect(far, kind, settings):
        far.clock = clock.monotonic
        far.version = settings.get("version", far.version)
        far.parameters = {name: value for name, value in (far.parameters | settings).items() if value is not None}
        return kind(far, Drone(**DRONE), RATES[kind])

    return connect


@pytest.mark.parametrize(
    ("autopilot", "kind", "settings"),
    [
        *((autopilot, kind, {}) for autopilot in (Px4, ArduCopter) for kind in RATES),
        *((Px4, MavlinkLink, {"COM_OBL_RC_ACT": action}) for action in (1, 2, 4, 5)),
        (Px4, MavlinkLink, {"version": (1, 12, 0), "MC_YAWRATE_MAX": 10.0}),
        (Px4, VelocityLink, {"version": (1, 13, 0), "MC_YAWRATE_MAX": 60.0}),
        (Px4, VelocityLink, {"version": (0, 0, 0)}),
        (ArduCopter, MavlinkLink, {"version": (4, 2, 0), "ATC_RATE_R_MAX": 90.0}),
        (ArduCopter, MavlinkLink, NO_FEEDFORWARD | {"ATC_RATE_Y_MAX": 230.0}),
        (ArduCopter, VelocityLink, {"version": (4, 1, 5), "ATC_RATE_R_MAX": 30.0}),
        (ArduCopter, VelocityLink, {"ATC_SLEW_YAW": None, "ATC_RATE_WPY_MAX": 60.0}),
    ],
)
def test_stock_settings_and_limits_that_do_not_apply_pass(connect, clock, autopilot, kind, settings):
    assert connect(autopilot(), kind, settings).poll(clock.now) is None


@pytest.mark.parametrize(
    ("autopilot", "kind", "settings", "message"),
    [
        *(
            (Px4, kind, {"COM_OBL_RC_ACT": action}, f"COM_OBL_RC_ACT is {action}, .*Set it to 0")
            for kind in RATES
            for action in (-1, 3, 6, 7)
        ),
        (Px4, VelocityLink, {"version": (1, 12, 0)}, r"PX4 1\.12\.0.*1\.13 or later"),
        (Px4, VelocityLink, {"MC_YAWRATE_MAX": 45.0}, "MC_YAWRATE_MAX is 45.*at least 60,"),
        (ArduCopter, MavlinkLink, {"version": (4, 1, 5)}, r"Copter 4\.1\.5.*4\.2 or later"),
        (ArduCopter, MavlinkLink, {"version": (4, 0, 7), "GUID_TIMEOUT": None}, r"Copter 4\.0\.7"),
        (ArduCopter, MavlinkLink, NO_FEEDFORWARD | {"ATC_RATE_P_MAX": 600.0}, "ATC_RATE_P_MAX is 600.*at least 811,"),
        (ArduCopter, MavlinkLink, NO_FEEDFORWARD | {"ATC_RATE_Y_MAX": 229.0}, "ATC_RATE_Y_MAX is 229.*at least 230,"),
        (ArduCopter, VelocityLink, {"ATC_RATE_Y_MAX": 45.0}, "ATC_RATE_Y_MAX is 45.*at least 60,"),
        (ArduCopter, VelocityLink, {"ATC_SLEW_YAW": 5000.0}, "ATC_SLEW_YAW is 5000.*at least 6000,"),
        (ArduCopter, VelocityLink, {"ATC_RATE_WPY_MAX": 50.0}, "ATC_RATE_WPY_MAX is 50.*at least 60,"),
    ],
)
def test_a_refusal_names_the_setting_and_the_value_needed(connect, autopilot, kind, settings, message):
    with pytest.raises(InputError, match=message):
        connect(far := autopilot(), kind, settings)
    assert not far.heard


@pytest.mark.parametrize("kind", RATES)
@pytest.mark.parametrize("autopilot", [Px4, ArduCopter])
def test_unanswered_requests_refuse_nothing_and_share_half_a_second(connect, clock, autopilot, kind):
    start = clock.now
    link = connect(autopilot(), kind, dict.fromkeys(["version", *dict(autopilot.stock)]))
    assert clock.now - start < 0.5 and link.poll(clock.now) is None


@pytest.mark.parametrize(("late", "reason"), [({"version": (1, 12, 0)}, "1.12.0"), ({"COM_OBL_RC_ACT": 6}, "is 6")])
def test_a_late_answer_is_a_reason_not_to_fly(connect, clock, late, reason):
    link = connect(far := Px4(), VelocityLink, dict.fromkeys(late))
    far.version, far.parameters = late.get("version"), far.parameters | late
    clock.sleep(1)
    link.poll(clock.now)
    assert reason in link.poll(clock.now)


def test_fly_checks_the_limits_against_the_policys_airframe(cli, policy_file, tmp_path):
    (drone := tmp_path / "drone.yaml").write_text(yaml.safe_dump(DRONE))
    with video_writer(clip := tmp_path / "clip.mp4", 10) as write:
        write(picture(0))
    options = "--policy", policy_file, "--airframe", "kingfisher", "--camera", "fpv", "--drone", drone
    with closing(Cable("ardupilot")) as cable:
        cable.controller.parameters |= NO_FEEDFORWARD | {"ATC_RATE_Y_MAX": 90.0}
        run = cli("fly", "--video", clip, "--log", tmp_path / "a.mcap", "--link", cable.url, *options)
    assert run.code == 2 and "ATC_RATE_Y_MAX is 90" in run.err and "at least 230," in run.err
    assert not cable.controller.heard
