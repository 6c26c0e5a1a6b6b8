"""Scripted paths: the drone is carried along a line, and the simulator judges each step."""

import numpy as np
import pytest

from gateseg.geometry.tracks import Track
from gateseg.racing.policy.evaluate import score
from gateseg.racing.sim.episode import DT, FINISHED, FLYING, MISSED_GATE, WRONG_GATE, WRONG_WAY
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

GATE = {"opening": 1.5, "border": 0.6, "depth": 0.15, "support": "none"}
LOW, HIGH = 1.35, 4.05
LADDER = [(0, 0, LOW, 0), (0, 0, HIGH, 0), (9, 0, LOW, 0)]
SIDE_BY_SIDE = [(0, 0, LOW, 0), (0, 2.7, LOW, 0), (9, 0, LOW, 0)]
SPLIT_S = [(0, 0, HIGH, 0), (0, 0, LOW, 180), (-6, 0, LOW, 180)]
OUT_AND_BACK = [(0, 0, LOW, 0), (6, 0, LOW, 0), (0, 0.03, LOW, 180), (-6, 0, LOW, 180)]
TWICE = [(0, 0, LOW, 0), (4, 4, LOW, 180), (0, 0, LOW, 0), (6, 0, LOW, 0)]
HAIRPIN = [(0, 0, LOW, 0), (-7, 0, LOW, 180)]
IN, OUT = (-2, 0, LOW), (1.5, 0, LOW)
ROUND_THE_LADDER = [IN, OUT, (1, 2.5, 2), (-1.5, 2.5, 3), (-1.5, 0, HIGH), (1, 0, HIGH), (8, 0, LOW), (10, 0, LOW)]
ONLY_PROGRESS = {"progress": 1, "perception": 0, "action": 0, "smoothness": 0, "passing": 0, "crash": 0, "finish": 0}


@pytest.fixture(scope="module")
def race():
    return Race.load("ellipse")


def simulate(race, gates, drones=1, cyclic=False, start=IN, gate=GATE, **conditions):
    entries = [{"position": entry[:3], "yaw_deg": entry[3]} for entry in gates]
    track = Track.model_validate({"gate": gate, "gates": entries, "cyclic": cyclic, "start": start})
    calm = {"randomisation": 0, "gate_shift": 0, "buffer_share": 0, "misses_crash": True}
    return Simulator(race.model_copy(update={"track": track}), Conditions(**calm | conditions), drones, seed=0)


def step(simulator, position, velocity):
    state = simulator.drones["state"]
    state["position"], state["attitude"], state["velocity"], state["body_rates"] = position, (0, 0, 0, 1), velocity, 0
    simulator.drones["poses"][:, 0] = state[["position", "attitude"]]
    return simulator.step(np.tile(simulator.rules["hover_action"], (len(state), 1)))


def follow(simulator, path):
    """Return the sum of the rewards."""
    position, total = np.array(path[0], float), 0
    for goal in path[1:]:
        while (left := np.linalg.norm(goal - position)) > 0.1 and (flying := simulator.outcomes == FLYING).any():
            total += step(simulator, position, (goal - position) / left * 0.1 / DT)
            position = simulator.drones["state"]["position"][flying.argmax()].copy()
    return total


@pytest.mark.parametrize(
    ("gates", "path"),
    [
        (LADDER, ROUND_THE_LADDER),
        (LADDER, [IN, OUT, (1.5, 0, 6), (-1.5, 0, 6), *ROUND_THE_LADDER[4:]]),
        (SIDE_BY_SIDE, [IN, OUT, (1, 5, 2), (-1, 5, 2), (-1, 2.7, LOW), (1, 2.7, LOW), (8, 0, LOW), (10, 0, LOW)]),
        (SPLIT_S, [(-2, 0, HIGH), (1.5, 0, HIGH), OUT, (-7, 0, LOW)]),
        (OUT_AND_BACK, [IN, (7, 0, LOW), (7, 2, LOW), (4, 2, LOW), OUT, (-7, 0, LOW)]),
        (TWICE, [IN, OUT, (5, 1, LOW), (5, 4, LOW), (-2, 4, LOW), IN, (7, 0, LOW)]),
        (HAIRPIN, [IN, OUT, (1, 2, LOW), (-2, 2, LOW), (-5, 0, LOW), (-8, 0, LOW)]),
    ],
)
def test_a_legal_line_finishes_wherever_the_gates_have_been_moved(race, gates, path):
    simulator = simulate(race, gates, 32, start=path[0], gate_shift=0.15)
    follow(simulator, path)
    assert set(simulator.outcomes) == {FINISHED} and set(simulator.drones["passes"]) == {len(gates)}


@pytest.mark.parametrize("misses_crash", [True, False])
@pytest.mark.parametrize(
    ("gates", "path", "outcome", "passes"),
    [
        (LADDER, [IN, OUT, (1.5, 0, HIGH), (-0.5, 0, HIGH), (2, 0, HIGH)], WRONG_WAY, 1),
        (LADDER, [IN, OUT, IN, *ROUND_THE_LADDER[4:]], WRONG_WAY, 1),
        (LADDER, [*ROUND_THE_LADDER[:4], IN, OUT], WRONG_GATE, 1),
        (LADDER, [IN, (-2, 0, HIGH), (2, 0, HIGH)], WRONG_GATE, 0),
        (SIDE_BY_SIDE, [IN, OUT, (1.5, 2.7, LOW), (-0.5, 2.7, LOW), (2, 2.7, LOW)], WRONG_WAY, 1),
        (OUT_AND_BACK, [IN, (7, 0, LOW), (-7, 0, LOW)], WRONG_WAY, 2),
        (OUT_AND_BACK, [IN, OUT, IN], WRONG_WAY, 1),
        (TWICE, [IN, OUT, (5, 1, LOW), (5, 4, LOW), (1.5, 4, LOW), OUT, IN, OUT], WRONG_WAY, 2),
        (HAIRPIN, [IN, OUT, (-8, 0, LOW)], WRONG_WAY, 1),
    ],
)
def test_an_illegal_line_ends_the_flight_as_a_crash_does(race, gates, path, outcome, passes, misses_crash):
    rewards = ONLY_PROGRESS | {"progress": 0, "passing": 1, "crash": 4}
    simulator = simulate(race, gates, misses_crash=misses_crash, rewards=rewards)
    assert follow(simulator, path) == pytest.approx(passes - 4, abs=0.15)
    assert (simulator.outcomes[0], simulator.drones["passes"][0]) == (outcome, passes)
    failures = score(simulator.drones, simulator.race)["failures"]
    assert failures["wrong_way" if outcome == WRONG_WAY else "wrong_gate"] == sum(failures.values()) == 1


def test_flying_past_the_upper_opening_is_still_a_miss(race):
    simulator = simulate(race, LADDER)
    follow(simulator, [*ROUND_THE_LADDER[:4], (-1, 2, HIGH), (1, 2, HIGH)])
    assert simulator.outcomes[0] == MISSED_GATE


def test_a_lap_may_start_short_of_its_last_gates(race):
    gates = [(0, 0, LOW, 0), (0, 8, LOW, 180), (-6, 0, LOW, 0), (-3, 0, LOW, 0)]
    simulator = simulate(race, gates, cyclic=True, start=(-8, 0, LOW))
    follow(simulator, [(-8, 0, LOW), OUT])
    assert (simulator.outcomes[0], simulator.drones["passes"][0]) == (FLYING, 1)


@pytest.mark.parametrize("shape", ["rectangle", "round"])
@pytest.mark.parametrize("lining_up", [0, 4])
@pytest.mark.parametrize("gates", [LADDER, SIDE_BY_SIDE, HAIRPIN])
def test_the_most_progress_at_each_step_leads_round_the_outside(race, gates, lining_up, shape):
    ways = np.random.default_rng(0).normal(size=(200, 3))
    rewards = ONLY_PROGRESS | {"lining_up": lining_up}
    simulator = simulate(race, gates, len(ways), gate=GATE | {"shape": shape}, rewards=rewards)
    follow(simulator, [IN, (0.5, 0, LOW)])
    position = simulator.drones["state"]["position"][0].copy()
    for _ in range(150):
        simulator.drones["outcome"], simulator.drones["gate"] = FLYING, 1
        best = step(simulator, position, 4 * ways / np.linalg.norm(ways, axis=1)[:, None]).argmax()
        position = simulator.drones["state"]["position"][best].copy()
        assert simulator.outcomes[best] == FLYING
        if position[0] < 0:
            break
    assert position[0] < 0 and simulator.drones["gate"][best] == 1


def test_nearing_the_back_of_the_next_opening_loses_progress_and_going_round_in_circles_gains_none(race):
    simulator = simulate(race, LADDER, rewards=ONLY_PROGRESS | {"lining_up": 4}, misses_crash=False)
    follow(simulator, [IN, OUT, (1, 0, HIGH)])
    assert follow(simulator, [(1, 0, HIGH), (0.1, 0, HIGH)]) < -0.2
    circle = [(2, 0, 3), (2, 3, 3), (-2, 3, 3), (-2, -3, 3), (2, -3, 3), (2, 0, 3)]
    assert follow(simulator, circle) == pytest.approx(0, abs=0.15) and simulator.outcomes[0] == FLYING
