"""Reading `diff all`, and the sticks that follow from it. test_sitl.py checks the curves against the firmware."""

import math

import numpy as np
import pytest
import yaml
from standins import DRONE, diff_all

from gateseg import InputError
from gateseg.flight.links.betaflight import parse_config, read_config
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.sticks import Sticks, rate_curve, throttle_curve

PLAIN = diff_all("set roll_srate = 80", "set yaw_control_reversed = ON")


def config(*lines, **options):
    return parse_config(diff_all(*lines, **options), "diff.txt")


def rates(kind, rc_rate, srate, expo):
    values = {"rc_rate": rc_rate, "srate": srate, "expo": expo}
    axes = "roll", "pitch", "yaw"
    return f"set rates_type = {kind}", *(f"set {a}_{name} = {value}" for a in axes for name, value in values.items())


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "  \n\n    "),
        PLAIN.replace(" ", "\xa0"),
        "Entering CLI Mode\n\n# \x1b[Kdiff all\n###ERROR IN diff: NO CONFIG FOUND###\n"
        + PLAIN
        + "# version\n# Betaflight / STM32F7X2 (S7X2) 2026.6.1 Jun  1 2026\n# exit\n",
        diff_all("set pitch_srate = 10", "feature 3D", version="4.4.0") + "# diff all\n" + PLAIN,
        PLAIN.replace("set roll_srate = 80", "#set roll_srate = 67\nset roll_srate = 80"),
        PLAIN.replace("defaults nosave", "feature -3D\nmap AETR1234\nrxrange 0 1000 2000\naux 5 0 0 900 900 0 0"),
        PLAIN.replace("save\n", "batch end\n"),
    ],
)
def test_the_forms_that_people_save_read_alike(text):
    found = parse_config(text, "diff.txt")
    assert found == parse_config(PLAIN, "diff.txt") and (found.roll_srate, found.yaw_control_reversed) == (80, True)


def test_only_the_selected_profiles_count():
    text = PLAIN.replace("rateprofile 0\nsave", "rateprofile 1\nsave")
    text = text.replace("\nprofile 0\n", "\nprofile 0\nset p_roll = 1\nprofile 1\nset p_roll = 2\nprofile 0\n")
    found = parse_config(text, "diff.txt")
    assert (found.rateprofile, found.roll_srate, found.settings["p_roll"]) == (1, 20, "1")
    assert found.yaw_control_reversed


def test_the_defaults_are_those_of_the_version():
    old, new = config(version="4.2.11"), config(version="4.3.0")
    assert (old.rates_type, old.yaw_rc_rate, old.yaw_srate) == ("BETAFLIGHT", 100, 70)
    assert (new.rates_type, new.yaw_rc_rate, new.yaw_srate) == ("ACTUAL", 7, 67)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no '# Betaflight"),
        (PLAIN[PLAIN.index("batch start") :], "no '# Betaflight"),
        (PLAIN[: PLAIN.index("# restore")], "ends before"),
        (PLAIN + PLAIN[: PLAIN.index("aux 0")], "ends before"),
        (PLAIN + "# set mid_rc = 1600\nmid_rc set to 1600\n", "changed later"),
        (PLAIN.replace("Betaflight / STM32F7X2 (S7X2) 2026.6.1", "INAV/MATEKF405 7.1.0"), "from INAV 7.1"),
        (diff_all(version="3.5.7"), "4.2 or later"),
        (diff_all("set roll_expo = 300"), "roll_expo"),
        (diff_all("set rates_type = NEW"), "rates_type"),
        (diff_all("rxrange 0 1000"), "not as Betaflight prints"),
        (diff_all("rxrange 0 1500 1500"), "rxrange"),
    ],
)
def test_a_listing_that_cannot_be_trusted_is_refused(text, message):
    with pytest.raises(InputError, match=f"diff.txt: .*{message}"):
        parse_config(text, "diff.txt")


def test_a_drone_file_names_its_diff_from_its_own_folder(tmp_path):
    (tmp_path / "drone.yaml").write_text(yaml.safe_dump(DRONE | {"betaflight": "quad.txt"}))
    with pytest.raises(InputError, match=r"quad\.txt"):
        Drone.load(tmp_path / "drone.yaml")
    (tmp_path / "quad.txt").write_text(PLAIN, encoding="utf-8-sig")
    assert Drone.load(tmp_path / "drone.yaml").betaflight.roll_srate == 80


def test_a_real_diff(real_data):
    found = read_config(real_data / "drones/tii-diff-all.txt")
    assert (found.version, found.rateprofile, found.settings["p_roll"]) == ((4, 3, 1), 1, "63")
    assert np.degrees(Sticks(found).max_rates) == pytest.approx([200 * (2.02 + 14.54 * 0.02)] * 3)


@pytest.mark.parametrize(
    ("lines", "half", "full"),
    [
        (rates("BETAFLIGHT", 100, 70, 40), 100, 666.67),
        (rates("RACEFLIGHT", 37, 80, 50), 161.875, 666),
        (rates("KISS", 100, 70, 40), 107.69, 666.67),
        (rates("ACTUAL", 7, 67, 40), 128.75, 670),
        (rates("QUICK", 100, 80, 40), 135.59, 800),
        ((*rates("QUICK", 100, 80, 40), "set quickrates_rc_expo = ON"), 112, 800),
        (("set roll_rate_limit = 400",), 185, 400),
    ],
)
def test_each_rate_type_is_inverted(lines, half, full):
    found = config(*lines)
    assert rate_curve(found, "roll", np.array([0.5, 1])) == pytest.approx([half, full], abs=0.01)
    assert Sticks(found).channels(0.5, np.radians([-half, 0, 0]))[0] == pytest.approx(1250, abs=0.05)


@pytest.mark.parametrize(
    ("lines", "channels"),
    [
        ((), [1750, 1250, 1525, 1250]),
        (("set yaw_control_reversed = ON",), [1750, 1250, 1525, 1750]),
        (("rxrange 0 2000 1000", "rxrange 3 1100 1900"), [1250, 1250, 1520, 1250]),
        (("set mid_rc = 1520",), [1770, 1270, 1525, 1270]),
        (("set deadband = 10", "set yaw_deadband = 20"), [1755, 1245, 1525, 1240]),
        (("map TAER1234", "set min_check = 1000"), [1500, 1750, 1250, 1250]),
        (("set throttle_limit_type = SCALE", "set throttle_limit_percent = 80"), [1750, 1250, 1643.75, 1250]),
    ],
)
def test_the_receivers_settings_are_honoured(lines, channels):
    assert Sticks(config(*lines)).channels(0.5, np.radians([185, -185, 185])) == pytest.approx(channels, abs=0.05)


def test_the_throttle_curve_is_that_of_the_version_and_never_reaches_min_check():
    lines = "set thr_mid = 40", "set thr_expo = 50", "set min_check = 1100"
    assert throttle_curve(config(*lines, version="4.5.2"), np.array([0.2, 0.7])) == pytest.approx([0.275, 0.5875])
    share = 1 - 2 / 11 / 0.4
    assert throttle_curve(config(*lines), np.array(2 / 11)) == pytest.approx(0.5 - 0.25 * (share + share**2))
    assert Sticks(config(*lines)).channels(0, np.array([0, 0, math.inf]))[2] == 1110
