import math

import numpy as np
import pytest
from numpy.lib.recfunctions import structured_to_unstructured
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from gateseg import InputError
from gateseg.racing.sim import quadrotor, residual
from gateseg.racing.sim.airframe import Airframe
from gateseg.racing.sim.blades import AIR_DENSITY, pack_blades, rotor_loads
from gateseg.racing.sim.quadrotor import hover_speed, nominal, pack_model, roll_out

AIRFRAME = Airframe.load("kingfisher")
G, HOVER = 9.81, hover_speed(AIRFRAME)


def state(velocity=(0, 0, 0), rates=(0, 0, 0), rotors=HOVER):
    return np.array([((0, 0, 0), (0, 0, 0, 1), velocity, rates, rotors)], quadrotor.STATE)[0]


def vector(record):
    return structured_to_unstructured(np.array(record))


def fly(model, start, command, seconds):
    return roll_out(model, nominal(), start, np.tile(np.array(command, float), (round(seconds * 50), 1)), 0.02)


def unpowered(**changes):
    """A model whose rotors push nothing."""
    variation = nominal()
    variation["thrust"] = 0
    return pack_model(AIRFRAME.model_copy(update=changes)), variation


@pytest.mark.parametrize("bem", [False, True])
def test_it_hovers_on_its_weight(bem):
    end = fly(pack_model(AIRFRAME, bem=bem), state(), (G, 0, 0, 0), 2)[-1]
    assert vector(end) == pytest.approx(vector(state()), abs=1e-3)


def test_free_fall_follows_the_closed_forms_with_and_without_drag():
    commands = np.zeros((100, 4))
    end = roll_out(*unpowered(drag_areas=(0, 0, 0)), state(velocity=(3, 0, 0)), commands, 0.02)[-1]
    assert end["position"] == pytest.approx([6, 0, -G * 2**2 / 2])
    terminal = math.sqrt(2 * 0.75 * G / (AIR_DENSITY * 0.030))
    end = roll_out(*unpowered(), state(), commands, 0.02)[-1]
    assert end["velocity"][2] == pytest.approx(-terminal * math.tanh(G * 2 / terminal), rel=1e-6)


def test_a_torque_free_top_precesses_at_eulers_rate_and_keeps_its_momentum():
    inertia = np.array([0.002, 0.002, 0.0035])
    states = roll_out(*unpowered(inertia=tuple(inertia)), state(rates=(2, 0, 6)), np.zeros((100, 4)), 0.02)
    phase = 6 * (0.0035 / 0.002 - 1) * np.arange(101) * 0.02
    assert states["body_rates"][:, :2] == pytest.approx(2 * np.column_stack([np.cos(phase), np.sin(phase)]), abs=1e-5)
    momentum = Rotation.from_quat(states["attitude"]).apply(inertia * states["body_rates"])
    assert momentum == pytest.approx(np.tile(inertia * (2, 0, 6), (101, 1)), abs=1e-7)


def test_rotors_follow_a_step_with_the_motors_lag():
    speeds = fly(pack_model(AIRFRAME), state(), (2 * G, 0, 0, 0), 0.1)["rotor_speeds"][:, 0]
    assert speeds == pytest.approx(HOVER * (2**0.5 - (2**0.5 - 1) * np.exp(-np.arange(6) * 0.02 / 0.033)), rel=1e-4)


@pytest.mark.parametrize("thrust", [0, G, 1000])
def test_body_rates_are_held_even_where_the_thrust_saturates(thrust):
    states = fly(pack_model(AIRFRAME), state(), (thrust, 5, -3, 2), 1.2)
    assert states[-1]["body_rates"] == pytest.approx([5, -3, 2], abs=0.01)
    assert states["rotor_speeds"].min() >= 150 and states["rotor_speeds"].max() <= math.sqrt(8.5 / 1.562522e-6) + 1e-6


def test_bem_thrust_at_hover_is_the_textbook_closed_form():
    """For small angles, constant chord and no twist, C_T = (sigma a / 2)(theta / 3 - lambda / 2) = 2 lambda²."""
    blade = AIRFRAME.propeller.model_copy(update={"pitch_deg": 4, "twist_deg": 0, "chord": (0.01, 0.01), "drag": 0})
    slope = blade.lift * blade.blades * 0.01 / (math.pi * blade.radius)
    inflow = slope / 16 * (math.sqrt(1 + 64 / (3 * slope) * math.radians(4)) - 1)
    coefficient = 2 * inflow**2 * AIR_DENSITY * math.pi * blade.radius**4
    blades = pack_blades(AIRFRAME.model_copy(update={"propeller": blade, "thrust_coefficient": coefficient}))
    blades["camber"] = 0
    thrust, _, torque, _ = rotor_loads(blades, 2000.0, 0.0, 0.0)
    assert thrust == pytest.approx(coefficient * 2000**2, rel=0.01)
    assert torque * 2000 == pytest.approx(thrust * inflow * 2000 * blade.radius, rel=0.01)  # all of it is induced power


def test_bem_thrust_falls_steadily_from_descent_to_climb_and_rises_edgewise():
    blades = pack_blades(AIRFRAME)
    for speed in 150.0, HOVER, 2300.0:
        thrusts = [rotor_loads(blades, speed, 0.0, climb)[0] for climb in np.linspace(-12, 20, 65)]
        assert (np.diff(thrusts) < 0).all()
    thrust, drag, _, _ = rotor_loads(blades, HOVER, 10.0, 0.0)
    assert thrust > 0.75 * G / 4 and drag > 0


def test_a_flight_matches_a_fine_integration_of_the_papers_equations():
    inertia, offsets = np.array(AIRFRAME.inertia), np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) * [0.0775, 0.1]
    mixer = np.array([np.ones(4), offsets[:, 1], -offsets[:, 0], 0.022 * np.array([1, -1, 1, -1])])

    def slope(_, x, command):
        attitude, velocity, rates, rotors = x[3:12].reshape(3, 3), x[12:15], x[15:18], x[18:]
        thrust, *torque = mixer @ (1.562522e-6 * rotors**2)
        air = velocity @ attitude
        force = [0, 0, thrust] - AIR_DENSITY / 2 * np.linalg.norm(air) * air * AIRFRAME.drag_areas
        gyroscopic = np.cross(rates, inertia * rates)
        wanted = [0.75 * command[0], *(inertia * AIRFRAME.rate_gains * (command[1:] - rates) + gyroscopic)]
        setpoints = np.sqrt(np.linalg.solve(mixer, wanted) / 1.562522e-6)
        turning, accelerating = np.cross(attitude, rates).ravel(), attitude @ force / 0.75 - [0, 0, G]
        return [*velocity, *turning, *accelerating, *(torque - gyroscopic) / inertia, *(setpoints - rotors) / 0.033]

    commands = np.random.default_rng(0).normal((18, 0, 0, 0), (2, 1.5, 1.5, 0.5), (10, 4))
    x = np.concatenate([np.zeros(3), np.eye(3).ravel(), (8, 2, -1), np.zeros(3), [HOVER] * 4])
    for command in commands:
        x = solve_ivp(slope, (0, 0.1), x, args=(command,), rtol=1e-9, atol=1e-9).y[:, -1]
    end = roll_out(pack_model(AIRFRAME), nominal(), state(velocity=(8, 2, -1)), commands.repeat(5, 0), 0.02)[-1]
    assert end["position"] == pytest.approx(x[:3], abs=1e-4)
    assert Rotation.from_quat(end["attitude"]).as_matrix().ravel() == pytest.approx(x[3:12], abs=1e-4)
    assert [*end["velocity"], *end["body_rates"]] == pytest.approx(x[12:18], abs=1e-3)


def drift(weights):
    """How far a model ends from BEM, after a fast manoeuvre that no fit has seen."""
    commands = np.repeat([[22.0, 0, 3, 0], [24, 4, 0, 1], [15, -2, -1, 0]], 15, 0)
    models = pack_model(AIRFRAME, weights), pack_model(AIRFRAME, bem=True)
    ours, truth = (
        roll_out(model, nominal(), state(velocity=(9, 1, 0)), commands, 0.02)[-1]["position"] for model in models
    )
    return np.linalg.norm(ours - truth)


def test_the_residual_brings_quadratic_thrust_close_to_bem():
    assert drift(0.0) > 0.5
    assert drift(residual.fit_to_bem(AIRFRAME)) < 0.06
    sinking = (
        fly(pack_model(AIRFRAME, residual.fit_to_bem(AIRFRAME)), state(), (G, 0, 0, 0), 0.1)["velocity"][-1, 2] / 0.1
    )
    assert abs(sinking) < 0.03 * G


def write_log(path, rotor_scale=30 / math.pi, flights=30, header="rotor1_rpm;rotor2_rpm;rotor3_rpm;rotor4_rpm", up=1):
    model, rng, rows = pack_model(AIRFRAME, bem=True), np.random.default_rng(1000), []
    for number in range(flights):
        flight = residual.bem_flight(AIRFRAME, model, rng)
        positions = (flight.positions + rng.normal(0, 3e-4, flight.positions.shape)) * up
        columns = flight.times + 2 * number, positions, flight.rotations.as_quat(), flight.others * rotor_scale
        rows.append(np.column_stack(columns))
    np.savetxt(path, np.vstack(rows), delimiter=";", header=f"Flight 3\nTime;X;Y;Z;qx;qy;qz;qw;{header}", comments="")
    return path


def test_a_noisy_flight_log_with_gaps_gives_the_same_aerodynamics_whichever_way_the_propellers_turn(tmp_path):
    weights = residual.fit_to_log(AIRFRAME, write_log(tmp_path / "log.csv"))
    assert drift(weights) < 0.1
    rows = np.loadtxt(tmp_path / "log.csv", delimiter=";", skiprows=2) * [1, 1, -1, 1, -1, 1, -1, 1, 1, 1, 1, 1]
    header = "t,x,y,z,qx,qy,qz,qw,rotor2_rpm,rotor1_rpm,rotor4_rpm,rotor3_rpm"
    np.savetxt(tmp_path / "mirrored.csv", rows, delimiter=",", header=header)
    assert residual.fit_to_log(AIRFRAME, tmp_path / "mirrored.csv") == pytest.approx(weights, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"header": "rotor1;rotor2;rotor3;rotor4"}, "rotor1_rpm"),
        ({"header": "a;b;c;d"}, "which column is rotor1"),
        ({"header": "rotor2_rpm;rotor1_rpm;rotor4_rpm;rotor3_rpm"}, "must be front left"),
        ({"flights": 2}, "the fit needs 5 s"),
        ({"up": -1}, "z up"),
    ],
)
def test_a_log_that_cannot_be_right_is_refused(tmp_path, fault, cause):
    with pytest.raises(InputError, match=cause):
        residual.fit_to_log(AIRFRAME, write_log(tmp_path / "log.csv", **fault))


def test_axes_agree_with_scipy():
    turn = Rotation.random(rng=np.random.default_rng(0))
    assert pytest.approx(turn.as_matrix()) == np.array(quadrotor.axes_of(tuple(turn.as_quat()))).T
