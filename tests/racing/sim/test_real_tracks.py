"""A hall's walls, obstacles, double gates and standing starts."""

import numpy as np
import pytest
import yaml

from gateseg import InputError
from gateseg.racing.sim import episode
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

GATE = {"opening": 1.5, "border": 0.3, "depth": 0.1}
CALM = {"randomisation": 0, "gate_shift": 0, "buffer_share": 0, "moved_segments": 0, "imperfect_detector": False}
HALL = {"x": [-6, 12], "y": [-4, 4], "height": 5}
LOW, HIGH = 1.5, 3.3


@pytest.fixture(scope="module")
def race():
    return Race.load("ellipse", video_delay=0, command_delay=0)


@pytest.fixture
def simulate(race, tmp_path):
    def make(drones=1, conditions=None, **track):
        gates = [{"position": [0, 0, LOW]}, {"position": [8, 0, LOW]}]
        (path := tmp_path / "track.yaml").write_text(
            yaml.safe_dump({"gate": GATE, "cyclic": False, "gates": gates} | track)
        )
        return Simulator(race.on(path), Conditions(**CALM | (conditions or {})), drones, seed=0)

    return make


def double(*openings):
    return [{"position": [0, 0, LOW], "gate": GATE | {"rows": 2}, "openings": openings}, {"position": [8, 0, LOW]}]


def dash(simulator, position, velocity):
    """Fly one step from these places, and return the outcomes."""
    state = simulator.drones["state"]
    state["position"] = simulator.drones["poses"]["position"][:, 0] = position
    state["velocity"] = velocity
    simulator.step(np.tile(simulator.rules["hover_action"], (len(state), 1)))
    return list(simulator.outcomes)


def test_walls_the_ceiling_and_a_thin_turned_obstacle_are_solid(simulate):
    panel = {"position": [4, 2, 1], "size": [2, 0.02, 2], "yaw_deg": 45}
    starts = [(-3, 3.7, 1), (-3, 0, 4.7), (3.9, 2.5, 1), (3.9, 1.2, 2.3), (3.7, 0.8, 1), (-3, 3.5, 1)]
    speeds = [(0, 10, 0), (0, 0, 10), (70, 0, 0), (0, 70, 0), (70, 0, 0), (0, 10, 0)]
    outcomes = dash(simulate(6, hall=HALL, obstacles=[panel]), starts, speeds)
    assert outcomes == [episode.HIT_WALL] * 2 + [episode.HIT_OBSTACLE] + [episode.FLYING] * 3


def test_an_obstacle_hides_what_is_behind_it_and_nothing_else(simulate):
    def mask(*position):
        obstacles = [{"position": position, "size": [0.2, 2, 6]}] if position else []
        return simulate(obstacles=obstacles).observe(["mask"])["mask"][0, 0].astype(int)

    whole, half = mask(), mask(-2, 1, 3)
    assert (
        whole[:, :38].any()
        and not half[:, :38].any()
        and half[:, 44:].sum() == pytest.approx(whole[:, 44:].sum(), rel=0.02)
    )
    assert (mask(10, 1, 3) == whole).all() and (mask(-5, 1, 3) == whole).all()


@pytest.mark.parametrize(
    ("openings", "passes", "outcome"),
    [
        ((1, 2), [(LOW, 1), (HIGH, 1)], episode.FLYING),
        ((2, -1), [(HIGH, 1), (LOW, -1)], episode.FLYING),
        ((2, -1), [(HIGH, 1), (LOW, 1)], episode.WRONG_WAY),
        ((1, 2), [(LOW, 1), (HIGH, -1)], episode.WRONG_WAY),
        ((1,), [(HIGH, 1)], episode.WRONG_GATE),
        ((1,), [(HIGH + 0.9, 1)], episode.HIT_GATE),
    ],
)
def test_a_double_gates_openings_are_flown_in_their_order_and_direction(simulate, openings, passes, outcome):
    simulator = simulate(gates=double(*openings))
    for height, way in passes:
        dash(simulator, (-0.2 * way, 0, height), (20 * way, 0, 0))
    assert simulator.outcomes[0] == outcome
    assert simulator.drones["passes"][0] == len(passes) - (outcome != episode.FLYING)


def test_an_unused_opening_is_drawn_and_not_flown_and_moves_with_its_frame(simulate):
    gates = [{"position": [0, 0, LOW], "gate": GATE | {"columns": 2}, "openings": [1]}, {"position": [8, 0, LOW]}]
    simulator = simulate(gates=gates)
    assert simulator.observe(["mask"])["mask"].sum() > 1.5 * simulate().observe(["mask"])["mask"].sum()
    assert [dash(simulator, (x - 0.2, 0, LOW), (20, 0, 0))[0] for x in (0, 8)] == [episode.FLYING, episode.FINISHED]
    used, _, unused = simulate(conditions={"gate_shift": 1, "gate_turn_deg": 40}, gates=gates).placed_gates(0)
    assert (used.pose.inverse() @ unused.pose).position == pytest.approx([0, -1.8, 0], abs=0.01)
    assert used.pose.rotation[0, 0] < 0.999 and used.pose.rotation == pytest.approx(unused.pose.rotation)


@pytest.mark.parametrize("podium", [0, 0.8])
@pytest.mark.parametrize("betaflight", [0, 1])
def test_a_standing_drone_waits_takes_off_and_can_then_crash(simulate, podium, betaflight):
    table = [{"position": [-3.5, 0, 0.4], "size": [1, 1, 0.8]}] if podium else []
    simulator = simulate(2, {"mismatch": {"betaflight_share": betaflight}}, podium=podium, obstacles=table)
    start = simulator.drones["state"].copy()
    assert (start["rotor_speeds"] == 150).all() and podium < start["position"][0, 2] < podium + 0.06

    def fly(steps, *actions):
        for _ in range(steps):
            simulator.step(np.array(actions))
        return list(simulator.outcomes)

    assert fly(25, (-0.6, 0, 0, 0), (-1, 0, 0, 0)) == [episode.FLYING] * 2
    assert (simulator.drones["state"]["position"] == start["position"]).all()
    assert fly(15, (0.8, 0, 0, 0), (-0.1, 1, 0, 0)) == [episode.FLYING, episode.HIT_FLOOR]  # it rolls onto a propeller
    assert fly(100, (-1, 0, 0, 0), (0, 0, 0, 0))[0] == (episode.HIT_OBSTACLE if podium else episode.HIT_FLOOR)


def test_no_gate_is_moved_into_the_floor(simulate):
    simulator = simulate(200, {"gate_shift": 2})
    heights = LOW + simulator.gate_instances["shift"][..., 2]
    assert heights.min() == pytest.approx(2 * simulator.race.airframe.radius) and heights.max() > LOW + 1.9


def test_a_share_of_flights_can_stand_on_any_track(simulate):
    heights = simulate(400, {"standing_share": 0.25}).drones["state"]["position"][:, 2]
    assert (heights < 0.1).mean() == pytest.approx(0.25, abs=0.06) and heights.max() == LOW


@pytest.mark.parametrize(
    ("track", "cause"),
    [
        ({"hall": HALL | {"x": [-6, 7]}}, "gate 2 is outside the hall"),
        ({"hall": HALL | {"x": [12, -6]}}, "low, high"),
        ({"hall": HALL | {"height": 3}, "gates": double(1, 2)}, "gate 1 is outside the hall"),
        ({"obstacles": [{"position": [8, 0, 1], "size": [1, 1, 1]}]}, "obstacle 1 blocks gate 2"),
        ({"obstacles": [{"position": [-3.5, 0, 0.4], "size": [1, 1, 0.8]}], "podium": 0}, "blocks the start"),
        ({"gates": double(3)}, "numbered from 1 to 2"),
        ({"gates": double()}, "must say which to fly"),
    ],
)
def test_an_impossible_hall_is_named_with_its_cause(simulate, track, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**track)
