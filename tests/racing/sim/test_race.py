import math

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from gateseg import InputError
from gateseg.core.bundled import locate
from gateseg.geometry.edges import project_gates
from gateseg.geometry.faces import to_planes
from gateseg.geometry.pose import Pose, Shot, rotation
from gateseg.geometry.raster import rasterise
from gateseg.geometry.tracks import Track
from gateseg.racing.sim import episode
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

CALM = {"randomisation": 0, "gate_shift": 0, "buffer_share": 0, "moved_segments": 0, "imperfect_detector": False}
RADIUS = math.hypot(0.0775, 0.1) + 0.06477


@pytest.fixture(scope="module")
def race():
    return Race.load("ellipse", video_delay=0.04, command_delay=0)


def simulate(race, drones=1, **conditions):
    return Simulator(race, Conditions(**CALM | {"misses_crash": True} | conditions), drones, seed=0)


def put(simulator, position, velocity=(0, 0, 0)):
    """Place the drones level, facing +x."""
    for states in simulator.drones["state"][:, None], simulator.drones["poses"]:
        states["position"], states["attitude"] = np.reshape(position, (-1, 1, 3)), (0, 0, 0, 1)
    simulator.drones["state"]["velocity"] = velocity


def hover(simulator):
    return simulator.step(np.tile(simulator.rules["hover_action"], (len(simulator.drones), 1)))


@given(st.floats(-1.6, 1.6), st.floats(-0.5, 0.5), st.floats(40, 150))
def test_no_speed_tunnels_through_a_frame_or_past_a_pass(race, aside, above, speed):
    simulator = simulate(race)
    put(simulator, (-0.3, aside - 3, 1.5 + above), (speed, 0, 0))
    hover(simulator)
    drone, margin = simulator.drones[0], 0.02
    if abs(aside) < 0.75 - RADIUS - margin:
        assert (drone["outcome"], drone["passes"]) == (episode.FLYING, 1)
        assert drone["error_sum"] == pytest.approx(math.hypot(aside, above), abs=margin)
    elif 0.75 - RADIUS + margin < abs(aside) < 1.05 + RADIUS - margin:
        assert drone["outcome"] == episode.HIT_GATE
    elif abs(aside) > 1.05 + RADIUS + margin:
        assert drone["outcome"] == episode.MISSED_GATE


def test_legs_floor_and_round_frames_are_solid_and_backwards_is_no_pass(race, tmp_path):
    simulator = simulate(race, 3)
    put(simulator, [(-0.3, -3.9, 0.2), (-2, -3, 0.2), (0.3, -3, 1.5)], [(40, 0, 0), (0, 0, -2), (-40, 0, 0)])
    hover(simulator)
    assert list(simulator.outcomes) == [episode.HIT_GATE, episode.HIT_FLOOR, episode.WRONG_WAY]
    assert not simulator.drones["passes"].any()
    ring = {"shape": "round", "opening": 1.5, "border": 0.2, "depth": 0.05, "support": "none"}
    (tmp_path / "t.yaml").write_text(yaml.dump({"gate": ring, "cyclic": False, "gates": [{"position": [0, 0, 2]}]}))
    simulator = simulate(race.on(tmp_path / "t.yaml"), 2)
    put(simulator, [(-0.3, 0.45, 2.45), (-0.3, 0.5, 2)], (40, 0, 0))
    rewards = hover(simulator)
    assert list(simulator.outcomes) == [episode.HIT_GATE, episode.FINISHED]
    assert rewards[1] == pytest.approx(10 + 0.5, abs=0.1)


def test_the_reward_is_equation_4_and_a_crash_costs_4(race):
    simulator = simulate(race, 3)
    starts = np.array([(-3, -3, 1.5), (-0.05, -2.8, 1.5), (-3, -3, RADIUS + 0.01)])
    put(simulator, starts, [(5, 0, 0), (5, 0, 0), (0, 0, -2)])
    action = np.array([0.2, 0.1, 0, 0])
    rewards = simulator.step(np.tile(action, (3, 1)))
    states = simulator.drones["state"]
    ahead = (0, -3, 1.5) - states["position"]
    distance = np.linalg.norm(ahead, axis=1)
    view = Rotation.from_quat(states["attitude"]).apply([math.cos(math.pi / 6), 0, math.sin(math.pi / 6)])
    expected = 0.5 * (np.linalg.norm((0, -3, 1.5) - starts, axis=1) - distance) + [0, 1 - 0.2, -4]
    expected += 0.025 * np.exp(-(np.arccos((view * ahead).sum(1) / distance) ** 4))
    expected -= 0.0005 * np.linalg.norm(action) + 0.0002 * ((action - simulator.rules["hover_action"]) ** 2).sum()
    assert rewards == pytest.approx(expected, abs=2e-5)


def test_hovering_earns_nothing_for_its_view_and_lining_up_is_progress(race):
    def rewards(**weights):
        simulator = simulate(race, 3, rewards={"progress": 0, "perception": 0, "action": 0} | weights)
        put(simulator, [(-4, -3, 1.5), (-4, -3, 1.5), (0, -7, 1.5)], [(0, 0, 0), (5, 0, 0), (-5, 0, 0)])
        return hover(simulator)

    view = math.exp(-((math.pi / 6) ** 4))
    assert rewards(perception=1)[:2] == pytest.approx([view, view], abs=0.01)
    assert rewards(perception=1, perception_speed=10)[:2] == pytest.approx([0, view / 2], abs=0.01)
    # 4 m beside the gate, 0.1 m toward its front saves 0.1 / (4 + 2) of the detour, and nothing of the distance.
    assert rewards(progress=1) == pytest.approx([0, 0.1, 0], abs=0.003)
    assert rewards(progress=1, lining_up=6) == pytest.approx([0, 0.1, 0.1], abs=0.005)


def test_a_run_up_starts_on_a_gates_axis_and_the_teacher_is_told_how_far_off_it_is(race):
    simulator = simulate(race, 200, run_up_share=1)
    states, solids = simulator.drones["state"], simulator.solids[simulator.drones["gate"] - 4]
    ahead, normals = solids["centre"] - states["position"], solids["axes"][:, :3]
    assert set(simulator.drones["gate"]) == {4, 5, 6, 7}
    for vectors, span in (ahead, (1, 5)), (states["velocity"], (2, 6)):
        lengths = np.linalg.norm(vectors, axis=1)
        assert vectors / lengths[:, None] == pytest.approx(normals)
        assert (lengths.min(), lengths.max()) == pytest.approx(span, abs=0.15)
    assert Rotation.from_quat(states["attitude"]).apply([1, 0, 0]) == pytest.approx(normals)

    simulator.drones["gate"] = 0
    put(simulator, (-4, -6, 1.5), (7, 0, 2))
    told = simulator.observe(["privileged"])["privileged"][0, 30:]
    assert told == pytest.approx([0, 1.5, 0, 0, 0, 0.6, 8 / 7, 6 / 7, 0, 4 / 3])


def test_a_dive_gate_has_no_legs_to_stick_out_sideways(race, tmp_path):
    gates = [{"position": [0, 0, 5], "pitch_deg": 90}, {"position": [5, 0, 5]}]
    simulator = simulate(race.on(changed(tmp_path, "track", "ellipse", {"gates": gates})))
    assert list(simulator.solids["legs"]) == [0, 2]
    assert [len(gate.faces()) for gate in simulator.gates] == [10, 10 + 2 * 9]


def test_a_clone_flies_apart_and_shares_its_starts_and_some_drones_can_be_observed_alone(race):
    simulator = Simulator(race, Conditions(moved_segments=0), 6, seed=0)
    clone, alone = simulator.clone(1), Simulator(race, simulator.conditions, 6, seed=1)
    hover(simulator)
    assert clone.starts is simulator.starts and (clone.drones == alone.drones).all()

    simulator = simulate(race.model_copy(update={"video_delay": (0, 0)}), 3)
    put(simulator, [(-2, -3, 1), (-4, -3, 1), (-6, -3, 1)])
    everyone, some = (simulator.observe(["mask", "state"], which) for which in (None, np.array([0, 2])))
    assert all((some[name] == everyone[name][::2]).all() for name in some)
    assert (some["mask"][0] != some["mask"][1]).any()


def test_the_state_has_20_values_and_its_gate_index_does_not_jump_at_a_pass(race):
    simulator = simulate(race)
    put(simulator, (-0.001, -3, 1.5), (0.1, 0, 0))
    before = simulator.observe(["state"])["state"][0]
    hover(simulator)
    after = simulator.observe(["state"])["state"][0]
    assert before[:15] == pytest.approx([-0.001, -3, 1.5, 1, 0, 0, 0, 1, 0, 0.1, 0, 0, 0, 0, 0])
    assert after[15:] == pytest.approx([math.exp(-1), math.exp(-1) + 1, 4.2, 3, 0], abs=0.005)
    assert before[15:17] == pytest.approx(after[15:17], abs=0.01)


def test_commands_arrive_late_and_the_history_is_newest_first(race):
    simulator = simulate(race.model_copy(update={"command_delay": (0.03, 0.03)}))
    speeds = [simulator.drones["state"]["rotor_speeds"][0, 0]]
    for thrust in 1, 0.5:
        simulator.step([[thrust, 0, 0, 0]])
        speeds.append(simulator.drones["state"]["rotor_speeds"][0, 0])
    full = speeds[0] * math.sqrt(25 / 9.81)
    assert speeds[1:] == pytest.approx([speeds[0], full - (full - speeds[0]) * math.exp(-0.01 / 0.033)], rel=1e-4)
    assert simulator.observe(["actions"])["actions"][0, ::4] == pytest.approx([0.5, 1, 9.81 / 12.5 - 1])


def test_the_mask_shows_where_the_drone_was(race):
    simulator = simulate(race)
    put(simulator, (-4, -4.5, 1), (0, 10, 0))
    poses = []
    for _ in range(6):
        hover(simulator)
        x = simulator.drones["state"][0]
        poses.append(Pose(x["position"].copy(), Rotation.from_quat(x["attitude"]).as_matrix()))
    mask = simulator.observe(["mask"])["mask"][0, 0].astype(int)
    assert np.argmin([np.abs(mask - simulator.observer.draw(pose)).sum() for pose in poses[::-1]]) == 2


@pytest.mark.parametrize("track", ["glasses", "split-s"])
def test_the_mask_agrees_with_the_detectors_labels(race, track):
    simulator, rng, errors = simulate(race.on(track)), np.random.default_rng(0), []
    occluders = to_planes(np.concatenate([gate.faces() for gate in simulator.gates]))
    for gate in simulator.gates * 4:
        pose = gate.pose @ Pose(rng.uniform((-5, -1, -0.5), (-1, 1, 0.5)), rotation(*rng.normal((0, 0.5, 0), 0.3)))
        shot = Shot(race.camera.resized((84, 84)), pose @ Pose(rotation=simulator.observer.mount))
        label = rasterise(project_gates(simulator.gates, occluders, shot).edges, (84, 84), 1.75) > 0.5
        mask = simulator.observer.draw(pose) > 127
        errors += [distance_transform_edt(~label)[mask], distance_transform_edt(~mask)[label]]
    errors = np.concatenate(errors)
    assert len(errors) > 10_000 and (errors == 0).mean() > 0.9 and (errors <= 1).mean() > 0.97


def test_a_tenth_of_the_segments_are_moved(race):
    simulator = simulate(race.model_copy(update={"video_delay": (0, 0)}), 400, moved_segments=0.1)
    put(simulator, (-1.6, -3, 0.8))
    true = simulator.observer.draw(Pose(np.array([-1.6, -3, 0.8])))
    masks = simulator.observe(["mask"])["mask"][:, 0]
    assert 0.04 < (masks[:, true == 255] < 128).mean() < 0.1  # a gap's ends are covered by its neighbours
    assert 0.07 < masks[:, true == 0].sum() / 400 / true.sum() < 0.16


def test_the_picture_goes_out_once_a_lap_for_as_long_as_asked(race):
    simulator = simulate(race, 20, blank_seconds=0.2)
    put(simulator, (-9, 0, 1))
    distances = np.linalg.norm(simulator.solids["centre"] - (-9, 0, 1), axis=1)
    blank = []
    for step in range(3 * 4 * 40):
        left = max(1 - step % 40 / 30, 1e-9)  # of the leg, which grows while the drone stays in view of the gates
        simulator.drones["steps"], simulator.drones["gate"] = step, step // 40
        simulator.drones["leg"] = distances[step // 40 % 4] / left
        blank.append(~simulator.observe(["mask"])["mask"].any((1, 2, 3)))
    assert (np.sum(blank, 0) == 30).all()
    assert len(set(np.argmax(blank, 0) % 40)) > 10


def test_randomisation_has_the_papers_ranges(race):
    simulator = Simulator(race.on("glasses"), Conditions(buffer_share=0), 4000, seed=0)
    drones, variation = simulator.drones, simulator.drones["variation"]
    for values, most in (
        (drones["state"]["position"] - (-3.5, -1.6, 1.5), (0.8, 0.8, 0.6)),
        (drones["state"]["velocity"], 0.8),
        (np.degrees(drones["state"]["body_rates"]), 45),
        (Rotation.from_quat(drones["state"]["attitude"]).as_euler("XYZ", degrees=True), 20),
        (variation["mass"] - 1, 0.05),
        *((variation[name] - 1, 0.2) for name in ("thrust", "drag", "inertia")),
        (simulator.gate_instances["shift"], 0.05),
    ):
        assert values.max(0) == pytest.approx(most, rel=0.02) and -values.min(0) == pytest.approx(most, rel=0.02)


def test_only_a_clean_pass_enters_the_initial_state_buffer(race):
    simulator = simulate(race, 2, buffer_share=1)
    assert simulator.starts.shape == (4, 10)
    assert simulator.starts["state"]["velocity"][1] == pytest.approx(np.tile([0, 2, 0], (10, 1)))
    simulator.drones["gate"] = 0
    put(simulator, [(-0.05, -3, 1.5), (-0.05, -3.5, 1.5)], [(7, 0, 0), (9, 0, 0)])
    hover(simulator)
    assert list(simulator.drones["passes"]) == [1, 1]
    assert sorted(simulator.starts["state"]["velocity"][0, :, 0].round()) == [2] * 9 + [7]


@pytest.mark.parametrize(("track", "least"), [("ellipse", 20), ("figure8", 35), ("glasses", 35), ("split-s", 35)])
def test_bundled_laps_are_long_enough_and_can_be_flown(race, track, least):
    course = race.on(track).track
    assert course.length() >= least
    assert {gate.gate.opening for gate in course.placed()} == {(1.5, 1.5)}


def changed(tmp_path, kind, name, change):
    tree = yaml.safe_load(locate(kind, name).read_text())
    (path := tmp_path / f"my {kind}.yaml").write_text(yaml.dump(tree | change))
    return path


def places(*positions):
    return {"gates": [{"position": list(position)} for position in positions]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (places((0, 0, 1.5)), "at least two gates"),
        (places((0, 0, 1.5), (5, 0, 0)), "gate 2 is 0 m high"),
        (places((0, 0, 1.5), (0, 0, 1.5)), "gate 1 is 0 m from gate 2"),
        (places((0, 0, 150), (500, 0, 150)), "gate 1 is 500 m from gate 2"),
        (places((0, 0, 1.5), (0, 0.9, 1.5)), "the frame of gate 2 blocks gate 1"),
        ({"start": [0, -2.1, 1.5]}, "blocks the start"),
        ({"gate": {"opening": 0.4, "border": 0.1, "depth": 0.1}}, "too tight for a drone 0.38 m across"),
        ({"gate": "double"}, "gate 1 has several openings"),
    ],
)
def test_an_impossible_track_is_named_with_its_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"my track.yaml: .*{cause}"):
        Race.load(changed(tmp_path, "track", "ellipse", change))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mass": 3}, "lift 1.16 times its weight"),
        ({"mass": -1}, "mass"),
        ({"max_thrust_command": 60}, "to the motors' 45.3"),
        ({"inertia": [0.001, 0.001, 0.004]}, "no body has that inertia"),
        ({"inertia": [2.5, 2.1, 4.3]}, "Use kg m²"),
        ({"inertia": [2.5e-6, 2.1e-6, 4.3e-6]}, "Use kg m²"),
        ({"drag_areas": [150, 150, 300]}, "Use m²"),
        ({"torque_to_thrust": 22}, "in metres"),
        ({"idle_speed": 1500}, "idle lifts"),
        ({"rotor_offset": [0.05, 0.1]}, "would hit each other"),
        ({"rate_gains": [200, 200, 10]}, "would ring"),
        ({"thrust_coefficient": 1e-5}, "times the thrust of its thrust_coefficient"),
    ],
)
def test_an_impossible_airframe_is_named_with_its_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"my airframe.yaml: .*{cause}"):
        Race.load("ellipse", changed(tmp_path, "airframe", "kingfisher", change))


def test_a_gate_that_is_flown_twice_moves_as_one(race, tmp_path):
    twice = changed(tmp_path, "track", "ellipse", places((0, 0, 2), (5, 3, 2), (0, 0, 2), (-5, 3, 2)))
    shifts = simulate(race.on(twice), gate_shift=0.5).gate_instances["shift"][0]
    assert (shifts[0] == shifts[2]).all() and (shifts[0] != shifts[1]).all()


def test_delays_in_milliseconds_are_refused():
    with pytest.raises(InputError, match="in seconds"):
        Race.load("ellipse", video_delay=33)


def test_split_s_keeps_its_published_start():
    assert list(Track.load("split-s").starting_point()) == [-5, 4.5, 1.2]
