import av
import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gateseg.geometry.raster import rasterise
from gateseg.racing.policy.closed_loop import ClosedLoop
from gateseg.racing.policy.evaluate import race_of
from gateseg.racing.policy_file import Policy
from gateseg.racing.sim.episode import FINISHED, FLYING, HIT_FLOOR
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

DELAY = 0.1


@pytest.fixture(scope="module")
def loop(policy_file):
    conditions = Conditions(buffer_share=0, gate_shift=0.5, randomisation=0.3, moved_segments=0, imperfect_detector=0)
    simulator = Simulator(Race.load(video_delay=DELAY), conditions, 3, seed=0)
    return ClosedLoop(simulator, "general", Policy(policy_file))


def test_the_bundled_detector_and_policy_finish_a_lap_from_rendered_frames():
    policy = Policy("figure8")
    conditions = Conditions(buffer_share=0, laps=1, seconds=10, misses_crash=True)
    simulator = Simulator(race_of(policy), conditions, 2, seed=0)
    pilots = ClosedLoop(simulator, "general", policy)
    while (simulator.outcomes == FLYING).any():
        simulator.step(pilots())
    drones = simulator.drones
    assert (drones["outcome"] == FINISHED).all() and (drones["passes"] == 7).all()  # the first of six gates twice
    assert (drones["error_sum"] / drones["passes"]).max() < 0.3


def test_each_pilot_sees_its_own_gates_where_the_simulator_draws_them(loop, policy_file):
    simulator, policy = loop.simulator, Policy(policy_file)
    for _ in range(3):
        observation, actions = simulator.observe(["mask", "actions"]), loop()
        assert loop.view.shape == (256, 456 + 256, 3)
        seen = cv2.resize(loop.view[:, 456:, 0], (84, 84), interpolation=cv2.INTER_NEAREST_EXACT)
        edges = observation["mask"][0, 0] > 150
        assert seen.max() > 128 and seen[edges].mean() > 8 * seen[~edges].mean()
        # Nothing but that mask and its own past decides a drone's action.
        alone = policy({"mask": seen[None, None], "actions": observation["actions"][:1]})
        assert actions[0] == pytest.approx(alone[0], abs=1e-5)
        simulator.step(actions)
    for scene, shot, mask in zip(loop.scenes, loop.shots(), simulator.observe(["mask"])["mask"], strict=True):
        drawn = cv2.resize(rasterise(scene.labels(shot).edges, shot.camera.size, 6), (84, 84))
        assert drawn[mask[0] > 230].mean() > 0.8


def test_a_frame_is_late_and_moves_as_the_drone_did(loop):
    simulator, states = loop.simulator, []
    for _ in range(20):
        simulator.step(np.tile([0.2, 0.1, -0.15, 0.3], (3, 1)))
        states.append(simulator.drones["state"][0].copy())
    shot, then = loop.shots()[0], states[-1 - round(DELAY / 0.02)]
    assert np.linalg.norm(states[-1]["position"] - then["position"]) > 0.1
    assert shot.pose.position == pytest.approx(then["position"], abs=0.015)
    assert shot.velocity == pytest.approx(then["velocity"], abs=0.1)
    body = Rotation.from_quat(then["attitude"])
    assert shot.spin == pytest.approx(body.apply(then["body_rates"]), abs=0.05)
    assert shot.pose.rotation[:, 2] == pytest.approx(body.apply([0.75**0.5, 0, 0.5]), abs=0.02)
    assert shot.exposure > 0 and shot.readout > 0


def test_a_flight_that_has_ended_costs_no_frame(loop):
    loop.simulator.outcomes[1] = HIT_FLOOR
    assert loop().any(1).tolist() == [True, False, True]


def test_the_command_writes_a_video_of_the_frames_and_masks(loop, write_policy, cli, tmp_path):
    # It has no thrust, so its flights soon end.
    policy = write_policy(tmp_path / "falls.onnx", bias=[-9, 0, 0, 0], **loop.simulator.race.record())
    run = cli("policy", "eval", "--policy", policy, "--detector=general", "--episodes=2", "--out", tmp_path, "--json")
    assert run.json["failures"]["hit_floor"] == 2
    with av.open(tmp_path / "flight.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) > 10 and frames[0].shape == (256, 456 + 256, 3) and frames[0][:, :456].mean() > 50
