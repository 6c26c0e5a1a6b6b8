"""Betaflight's rate loop, and a drone, camera and gates that are not as their files say."""

import math

import numpy as np
import pytest
from scipy import signal
from scipy.spatial.transform import Rotation

from gateseg import InputError
from gateseg.core.config import validate
from gateseg.geometry.pose import Pose
from gateseg.racing.policy_file import Policy
from gateseg.racing.sim import episode
from gateseg.racing.sim.airframe import Airframe, Tune
from gateseg.racing.sim.betaflight import follow, pack_loop, rate_response, settle
from gateseg.racing.sim.mismatch import Mismatch
from gateseg.racing.sim.observer import Observer, with_focal_error
from gateseg.racing.sim.quadrotor import STATE, hover_speed, make_state, nominal, pack_model
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

AIRFRAME, G = Airframe.load("kingfisher"), 9.81
HOVER = hover_speed(AIRFRAME)
CALM = {"randomisation": 0, "gate_shift": 0, "buffer_share": 0, "moved_segments": 0, "imperfect_detector": False}


@pytest.fixture(scope="module")
def race():
    return Race.load("ellipse", video_delay=0, command_delay=0)


def simulate(race, drones=1, airframe=None, **conditions):
    race = race.model_copy(update={"airframe": race.airframe.model_copy(update=airframe)})
    return Simulator(race, Conditions(**CALM | conditions), drones, seed=0)


def tuned(**tune):
    return AIRFRAME.model_copy(update={"betaflight": Tune(**tune)})


def step_response(airframe, rates, thrust=G, steps=500):
    commands = np.array([(thrust, 0, 0, 0), *[(thrust, *rates)] * steps], float)
    start = make_state(0, (0, 0, 0, 1), 0, HOVER)
    return rate_response(pack_model(airframe), nominal(), pack_loop(airframe), start, commands, 0.002)[1:]


@pytest.mark.parametrize("axis", [0, 2])
def test_a_small_step_follows_the_transfer_function_of_betaflights_scaled_gains(axis):
    airframe, s = tuned(smoothing_hz=20, iterm_relax_hz=(0, 0, 0)), np.poly1d([1, 0])
    p, i, d, f = np.degrees([45 * 0.032029, 80 * 0.244381, 30 * 0.000529, 1.2 * 0.013754]) / 1000
    i, d = (2.5 * i, 0) if axis else (i, d)
    per_speed = 2 * AIRFRAME.thrust_coefficient * HOVER
    torque = 0.022 * per_speed + AIRFRAME.propeller.typical_inertia * s if axis else np.poly1d([0.1 * per_speed])
    plant, lag = torque * float(4 * (AIRFRAME.top_speed - 150) / AIRFRAME.inertia[axis]), 0.033 * s + 1
    smoothing, d_filter = (s / (math.tau * 20 * 1.961459) + 1) ** 3, 0.0032 * s + 1
    forward = plant * np.poly1d([f, p, i]) * d_filter
    loop = s * s * lag * d_filter + plant * (np.poly1d([p, i]) * d_filter + np.poly1d([d, 0, 0]))
    expected = signal.step((forward.coeffs, (loop * smoothing).coeffs), T=np.arange(500) * 0.002)[1]
    error = step_response(airframe, 0.1 * np.eye(3)[axis])[:, axis] / 0.1 - expected
    assert np.abs(error).max() < 0.07 and np.abs(error[50:]).max() < 0.015


def test_iterm_relax_lessens_the_overshoot_after_a_flick():
    relaxed, plain = (step_response(tuned(iterm_relax_hz=(hz, hz, 0)), (4, 0, 0))[100, 0] - 4 for hz in (15, 0))
    assert abs(relaxed) < 0.6 * plain


@pytest.mark.parametrize("thrust", [0, G, 1000])
def test_airmode_holds_the_rates_at_either_end_of_the_throttle(thrust):
    assert step_response(tuned(), (5, -3, 2), thrust, 1000)[-1] == pytest.approx([5, -3, 2], abs=0.05)


@pytest.mark.parametrize(("linear", "curve"), [(0, 0), (40, 0.5), (150, -0.3)])
def test_the_commanded_thrust_is_reached_whatever_the_motors_curve(linear, curve):
    airframe = tuned(thrust_linear=linear).model_copy(update={"motor_curve": curve})
    model, loop, state = pack_model(airframe), pack_loop(airframe), make_state(0, (0, 0, 0, 1), 0, HOVER)
    settle(model, loop, (G, 0.0, 0.0, 0.0))
    follow(model, nominal(), loop, state, (2 * G, 0.0, 0.0, 0.0), 0.5, np.empty(3, STATE))
    assert state["rotor_speeds"] == pytest.approx([HOVER * 2**0.5] * 4, rel=1e-3)


def acceleration(simulator, thrust=G, velocity=(0, 0, 0)):
    """Return the mean over a step, once the motors have settled."""
    state = simulator.drones["state"]
    for _ in range(20):
        state["position"], state["velocity"], state["attitude"], state["body_rates"] = (
            (0, 0, 9),
            velocity,
            (0, 0, 0, 1),
            0,
        )
        simulator.step(np.array([[thrust / 12.5 - 1, 0, 0, 0]]))
    return (state["velocity"][0] - velocity) / episode.DT


@pytest.mark.parametrize("physics", ["augmented", "bem"])
def test_rotor_drag_is_the_whole_linear_drag(race, physics):
    simulator = simulate(race, airframe={"rotor_drag": (0.26, 0.28, 0.42)}, physics=physics)
    slopes = [(acceleration(simulator, G, -0.1 * v) - acceleration(simulator, G, 0.1 * v)) @ v / 0.2 for v in np.eye(3)]
    assert 0.75 * np.array(slopes) == pytest.approx([0.26, 0.28, 0.42], rel=0.03)
    more = acceleration(simulate(race, mismatch={"rotor_drag": 0.3}), G, (2, 0, 0))
    assert (more - acceleration(simulate(race), G, (2, 0, 0)))[0] == pytest.approx(-0.6, rel=0.02)


def test_thrust_its_curve_and_its_sag(race):
    def share(command, airframe=None, **mismatch):
        ours, nominal = simulate(race, airframe=airframe, mismatch=mismatch), simulate(race)
        return (acceleration(ours, command)[2] + G) / (acceleration(nominal, command)[2] + G)

    assert share(G, thrust=0.85) == pytest.approx(0.85, abs=0.005)
    assert [share(thrust, thrust_curve=-0.1) for thrust in (G, 25)] == pytest.approx([1, 0.9], abs=0.005)
    assert 1 - share(G, {"sag": 0.4}, sag=0.5) == pytest.approx(0.9 * 19 * episode.DT / 60, rel=0.03)


def test_a_factor_flies_as_the_airframe_with_that_figure_would(race):
    def rates(**options):
        simulator = simulate(race, **options)
        for _ in range(4):
            simulator.step(np.array([[0, 0.1, -0.1, 0.2]]))
        return simulator.drones["state"]["body_rates"][0]

    ideal = rates(airframe={"rate_gains": (12, 12, 6), "motor_time_constant": 0.066})
    assert rates(mismatch={"rate_gain": 0.6, "motor_lag": 2}) == pytest.approx(ideal, rel=1e-3)
    gains = {axis: np.multiply(getattr(Tune(), axis), (2, 1, 3, 0)).tolist() for axis in ("roll", "pitch", "yaw")}
    tune = Tune(**gains, smoothing_hz=28, throttle_smoothing_hz=28)
    factors = {"rate_gain": 2, "integral": 0.5, "derivative": 1.5, "feedforward": 0, "smoothing": 2}
    assert rates(mismatch=factors | {"betaflight_share": 1}) == pytest.approx(rates(airframe={"betaflight": tune}))
    assert rates(airframe={"betaflight": tune}) != pytest.approx(rates(), rel=0.05)


def test_the_mask_is_that_of_the_camera_and_the_gates_as_they_are(race):
    errors = {"camera_tilt_deg": -8, "camera_offset": 0.05, "focal_length": 0.8}
    offset = {"camera_offset": (0.1, 0, 0)}
    simulator = simulate(race, 6, offset, mismatch=errors, gate_shift=0.5, gate_turn_deg=40)
    camera = with_focal_error(race.camera, 0.8)
    for n, mask in enumerate(simulator.observe(["mask"])["mask"][:, 0]):
        state = simulator.drones["state"][n]
        pose = Pose(state["position"], Rotation.from_quat(state["attitude"]).as_matrix())
        expected = Observer(simulator.placed_gates(n), camera, math.radians(22), 84, (0.15, 0.05, 0.05)).draw(pose)
        assert expected.max() == 255 and np.abs(mask.astype(int) - expected).max() <= 2


def test_a_turned_gate_is_hit_and_passed_where_it_stands(race):
    simulator = simulate(race, 2)
    simulator.gate_instances["sine"], simulator.gate_instances["versine"] = math.sin(0.7), 1 - math.cos(0.7)
    gate, state = simulator.placed_gates(0)[0].pose, simulator.drones["state"]
    state["position"] = gate.apply(np.array([(-0.2, 0.5, 0), (-0.2, 0.9, 0)]))
    state["velocity"], simulator.drones["poses"]["position"][:, 0] = 20 * gate.rotation[:, 0], state["position"]
    assert simulator.observe(["privileged"])["privileged"][0, 3:6] == pytest.approx(gate.rotation[:, 0])
    simulator.step(np.zeros((2, 4)))
    assert list(simulator.outcomes) == [episode.FLYING, episode.HIT_GATE]
    assert simulator.drones["error_sum"][0] == pytest.approx(0.5, abs=0.01)


def test_each_flight_draws_from_the_ranges_and_estimates_widen_them(race):
    ranges = {"betaflight_share": 0.3, "camera_tilt_deg": (-5, 5), "video_delay": (-0.01, 0.03), "thrust": 0.5}
    estimated = {"estimated": ("motor_time_constant", "max_motor_thrust", "sag")}
    simulator = simulate(race, 2000, estimated, mismatch=ranges, gate_turn_deg=15)
    drones = simulator.drones
    assert drones["loop"]["enabled"].mean() == pytest.approx(0.3, abs=0.03)
    for values, span in (
        (np.degrees(np.arcsin(drones["mount"][:, 8])), (25, 35)),
        (np.degrees(np.arcsin(simulator.gate_instances["sine"])), (-15, 15)),
        (drones["video_delay"], (0, 0.03)),
        (drones["variation"]["motor_lag"], (0.5, 2)),
        (drones["variation"]["thrust"], (0.4, 0.6)),
        (drones["sag"], (0, 0.3)),
        (drones["variation"]["inertia"], (1, 1)),
    ):
        assert (values.min(), values.max()) == pytest.approx(span, abs=0.01 * np.ptp(span))
    assert Mismatch(motor_lag=(0.25, 4)).widened(["motor_time_constant"]).motor_lag == (0.25, 4)


def test_an_airframe_without_the_optional_keys_equals_a_released_policys_record():
    released = Policy("figure8").info.race
    assert AIRFRAME.record() == released["airframe"] and Airframe(**tuned().record()) == tuned()
    assert list(validate(Race, released, "").record()["track"]) == list(released["track"])


def test_one_error_names_all_of_an_airframes_missing_keys():
    tree = {key: value for key, value in AIRFRAME.record().items() if key not in ("mass", "idle_speed")}
    del tree["propeller"]["chord"]
    with pytest.raises(InputError, match=r"lacks mass, idle_speed, propeller\.chord\."):
        validate(Airframe, tree, "mine.yaml")
