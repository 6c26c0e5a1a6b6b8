"""`gateseg drone init`, on blackbox logs that are simulated and encoded here."""

from functools import cache

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from gateseg import InputError
from gateseg.flight.links.drone import Drone
from gateseg.racing.identification import fitting
from gateseg.racing.identification.blackbox import Flight, read_flight
from gateseg.racing.identification.estimates import estimate
from gateseg.racing.identification.parts import parse_parts
from gateseg.racing.identification.tunes import header_settings, tune_of
from gateseg.racing.sim.airframe import Airframe, Tune
from gateseg.racing.sim.race import Race

FIGURES = {"mass": "650g", "frame": "225mm", "propeller": "5.1x4.3x3", "motor": "2207-1750KV", "cells": "6S"}
DIFF = """# Betaflight / STM32F7X2 (S7X2) 4.5.1 Jul 27 2024
batch start
set rc_smoothing_setpoint_cutoff = 30
profile 0
set p_roll = 60
profile 1
set p_roll = 99
profile 0
rateprofile 0
set roll_srate = 40
save
"""
HEADER = {
    "Firmware revision": "Betaflight 4.5.1 (77d01ba3b) STM32F7X2",
    "acc_1G": 2048,
    "acc_lpf_hz": 2500,
    "vbatref": 2500,
    "rollPID": "60,80,40",
    "d_min": "30,34,0",
    "rc_smoothing_active_cutoffs_ff_sp_thr": "30,30,90",
}


def init(cli, out, *options, **figures):
    given = [f"--{name}={value}" for name, value in (FIGURES | figures).items()]
    return cli("drone", "init", out, "--tilt", 25, *given, *options)


@cache
def truth():
    """A drone that is weaker, slower and harder to turn than its parts suggest."""
    fields = estimate(parse_parts(FIGURES, []), 0.055)
    fields |= {"inertia": tuple(1.6 * moment for moment in fields["inertia"]), "motor_time_constant": 0.04}
    fields |= {"max_motor_thrust": 0.7 * fields["max_motor_thrust"], "motor_curve": 0.5}
    return Airframe(
        **fields, max_thrust_command=25, max_body_rates=(10, 10, 4), betaflight=Tune(roll=(60, 80, 30, 120))
    )


@cache
def columns():
    """24 s at 250 Hz, in the firmware's units."""
    rng, count = np.random.default_rng(0), 12_000
    sticks = gaussian_filter1d(rng.normal(size=(count // 100, 4)).repeat(100, 0), 10, axis=0)
    throttle, header = (0.35 + 0.2 * sticks[:, 3]).clip(0, 1), {"acc_lpf_hz": "2500"}
    flight = Flight("", (4, 5, 1), header, sticks[:, :3] * (2, 2, 1), np.empty(0), throttle, None, np.empty(0))
    gyro = np.degrees(fitting.predict_gyro(truth(), flight)) + rng.normal(0, 1, (count, 3))
    lift = fitting.predict_lift(truth(), flight) + rng.normal(0, 0.2, count)
    table = {"loopIteration": np.arange(count), "time": 5e6 + 2000 * np.arange(count)}
    table |= {f"setpoint[{i}]": np.degrees(flight.setpoints[:, i]) for i in range(3)} | {"setpoint[3]": 1000 * throttle}
    table |= {f"gyroADC[{i}]": gyro[:, i] for i in range(3)} | {"accSmooth[2]": lift / 9.81 * 2048}
    return {name: values[::2] for name, values in table.items()}


def encode(table=None, rows=slice(None), **header):
    """Return a log of intra frames, whose fields are zigzag variable-byte integers with no predictor."""
    table = table or columns()
    lines = {"Product": "Blackbox flight data recorder by Nicholas Sherlock", "Data version": 2}
    lines["Field I name"], zeros = ",".join(table), ",".join("0" * len(table))
    lines |= {f"Field {kind} {part}": zeros for kind in "IP" for part in ("predictor", "encoding")} | HEADER | header
    data = bytearray("".join(f"H {name}:{value}\n" for name, value in lines.items()).encode())
    for row in np.column_stack(list(table.values()))[rows].round().astype(int).tolist():
        data += b"I"
        for value in row:
            value = 2 * abs(value) - (value < 0)
            while value > 127:
                data.append(value & 127 | 128)
                value >>= 7
            data.append(value)
    return bytes(data + b"E\xffEnd of log\0")


def saved(tmp_path, data):
    (path := tmp_path / "LOG00001.BFL").write_bytes(data)
    return path


def without(name):
    return {key: values for key, values in columns().items() if key != name}


def test_a_log_gives_the_drone_that_flew_it_and_both_files_open(cli, tmp_path):
    (tmp_path / "diff all.txt").write_text(DIFF)
    options = "--diff", tmp_path / "diff all.txt", "--blackbox", saved(tmp_path, encode()), "--json"
    result = init(cli, tmp_path / "quad", *options, "--camera-offset", 0.06, 0, 0.02).json
    airframe, drone = Race.load(airframe=result["airframe"]).airframe, Drone.load(tmp_path / "quad/drone.yaml")
    assert airframe.inertia == pytest.approx(truth().inertia, rel=0.12)
    assert airframe.motor_time_constant == pytest.approx(0.04, rel=0.1)
    throttles = np.array([drone.throttle(thrust) for thrust in (5, 9.81, 25)])
    assert fitting.steady_thrust(truth(), throttles) == pytest.approx([5, 9.81, 25], rel=0.04)
    errors = {name: np.hypot.reduce(values) for name, values in result["fit"]["gyro_error_deg_s"].items()}
    assert errors["fitted"] < 0.6 * errors["estimated"] < errors["default"] and not result["warnings"]
    assert airframe.estimated == ("sag", "rotor_drag", "smoothing_hz") and airframe.camera_offset == (0.06, 0, 0.02)
    assert airframe.betaflight == Tune(roll=(60, 80, 30, 120), smoothing_hz=30, throttle_smoothing_hz=90)
    assert airframe.max_body_rates == (6.9, 10, 4) and drone.camera_tilt_deg == 25  # the roll stick gives 400 deg/s
    drone.check_reach(airframe.record(), tmp_path)
    assert "already exists" in init(cli, tmp_path / "quad").err


@pytest.mark.parametrize(
    ("figures", "least", "most"),
    [
        (("650g", "225", "5.1x4.3x3", "2207 1750kv", "6"), 7, 12),
        (("1,1 kg", "30 cm", "7x3.5x3", "2806.5 1300KV", "6s"), 5, 10),
        (("180", "140", '3" x 3" x 3', "1404/3800", "4S"), 5, 12),
        (("28g", "65mm", "1.2*1.0-3", "0802, 22000 KV", "1S"), 2, 7),
    ],
)
def test_figures_alone_give_a_plausible_drone_of_any_class(cli, tmp_path, figures, least, most):
    result = init(cli, tmp_path, "--json", **dict(zip(FIGURES, figures, strict=True))).json
    airframe = Airframe.load(result["airframe"])
    assert least < result["thrust_to_weight"] < most and airframe.betaflight is None
    assert {"inertia", "max_motor_thrust", "rate_gains"} < set(airframe.estimated)
    assert "Measure it" in result["warnings"][0]
    assert "thrust_map:  # estimated" in (tmp_path / "drone.yaml").read_text()


def test_one_error_names_every_missing_or_unreadable_figure(cli, tmp_path):
    result = cli("drone", "init", tmp_path / "quad", "--mass", "1,200", "--frame", 5, "--propeller", 51466)
    assert result.code == 2 and not (tmp_path / "quad").exists()
    assert [line.split()[0] for line in result.err.splitlines()[1:]] == [f"--{name}" for name in (*FIGURES, "tilt")]


@pytest.mark.parametrize(
    ("figures", "cause"), [({"frame": 150}, "hit each other"), ({"mass": "6kg"}, "no drone that could race")]
)
def test_figures_that_do_not_fit_together_are_refused(cli, tmp_path, figures, cause):
    result = init(cli, tmp_path / "quad", **figures)
    assert result.code == 2 and cause in result.err and not (tmp_path / "quad").exists()


def test_a_log_reads_the_same_from_a_whole_flash_chip_cut_short_or_at_high_resolution(tmp_path):
    plain = read_flight(saved(tmp_path, encode()))
    fine = {
        name: values * (10 if name[:4] in ("gyro", "setp") and "3" not in name else 1)
        for name, values in columns().items()
    }
    for data in (
        encode(rows=slice(300)) + encode() + encode(rows=slice(0)) + b"\xff" * 500_000,
        encode()[:-20],
        encode(fine, blackbox_high_resolution=1),
    ):
        flight = read_flight(saved(tmp_path, data))
        assert np.abs(flight.gyro[:11_000] - plain.gyro[:11_000]).max() < np.radians(0.6)
    gap = read_flight(saved(tmp_path, encode(rows=np.r_[:3000, 3100:6000])))
    assert plain.usable.sum() - gap.usable.sum() == pytest.approx(1.4 / 0.002, abs=10)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: b"", "not a blackbox log"),
        (lambda: b'"Product","Blackbox flight data recorder"\n"loopIteration","time"\n', "export as CSV"),
        (lambda: encode().replace(b"\n", b"\r\n"), "copied as text"),
        (lambda: encode().replace(b"H Field P", b"H Field X"), "damaged"),
        (lambda: encode(**{"Firmware revision": "INAV 7.1.0 (59a6ee61)"}), "written by INAV"),
        (lambda: encode(without("setpoint[3]")), "blackbox_disable_setpoint"),
        (lambda: encode(rows=slice(0, None, 4)), "logged at 62 Hz"),
        (lambda: encode(rows=slice(2000)), "the fit needs 20 s"),
        (lambda: encode(rows=slice(0)), "0 s of unbroken flight"),
    ],
)
def test_a_log_that_cannot_be_used_is_named_with_its_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"LOG00001.BFL: .*{cause}"):
        read_flight(saved(tmp_path, data()))


def test_a_log_of_a_bench_test_or_another_battery_is_refused(cli, tmp_path):
    still = columns() | {"accSmooth[2]": np.full(6000, 2048)}
    assert "as on a bench" in init(cli, tmp_path / "quad", "--blackbox", saved(tmp_path, encode(still))).err
    assert "not 6 cells" in init(cli, tmp_path / "quad", "--blackbox", saved(tmp_path, encode(vbatref=1650))).err


def test_what_a_log_does_not_show_stays_an_estimate(cli, tmp_path):
    table = without("accSmooth[2]") | {"setpoint[2]": np.zeros(6000), "gyroADC[2]": np.zeros(6000)}
    (tmp_path / "diff.txt").write_text(DIFF.replace("p_roll = 60", "p_roll = 50"))
    out = init(cli, tmp_path, "--blackbox", saved(tmp_path, encode(table)), "--diff", tmp_path / "diff.txt").out
    assert all(words in out for words in ("no accelerometer", "too little yaw", "other firmware or PIDs"))
    airframe = Airframe.load(tmp_path / "airframe.yaml")
    assert {"inertia", "max_motor_thrust"} < set(airframe.estimated) and airframe.betaflight.roll[0] == 50


def test_each_version_has_its_own_stock_tune_and_its_own_name_for_the_least_d():
    assert tune_of({}, (4, 5, 1), "") == tune_of({}, (2025, 12, 0), "") == Tune()
    assert tune_of({}, (4, 2, 8), "").roll == (42, 85, 23, 90)
    assert tune_of({"d_roll": "50", "d_min_roll": "0"}, (4, 4, 0), "").roll[2] == 50
    header = {"yawPID": "40,60,0", "ff_weight": "1,2,3", "iterm_relax": "2", "iterm_relax_cutoff": "20"}
    tune = tune_of(header_settings(header), (4, 3, 0), "")
    assert tune.yaw == (40, 60, 0, 3) and tune.iterm_relax_hz == (20, 20, 20)
    with pytest.raises(InputError, match="p_roll is 'high'"):
        tune_of({"p_roll": "high"}, (4, 5, 0), "diff.txt")


def test_the_fit_to_a_real_log_predicts_its_unseen_gyro_better_than_the_default_loop(cli, tmp_path, real_data):
    log = real_data / "drones/betaflight-4.2.bbl"
    errors = init(cli, tmp_path, "--blackbox", log, "--json", motor="2306-2450", cells=4).json["fit"][
        "gyro_error_deg_s"
    ]
    assert (np.array(errors["fitted"]) < 0.7 * np.array(errors["default"])).all()
