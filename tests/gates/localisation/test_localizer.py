import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import chi2
from synthetic_corners import CAMERA, corners_of, detection, film, noise

from gateseg import InputError, Localizer
from gateseg.gates.localisation import localizer as module
from gateseg.gates.localisation.simulation import MOUNT, surveyed
from gateseg.geometry.gates import Gate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, rotation
from gateseg.geometry.tracks import Track


def feed(localizer, samples):
    localizer.add_imu(samples[:, 0], samples[:, 1:4], samples[:, 4:])


def start(race, imu=True, track=None, seed=0, mount=MOUNT):
    localizer = Localizer(surveyed(track or race.track, np.random.default_rng(seed)), CAMERA, mount)
    if imu is not False:
        feed(localizer, race.imu if imu is True else imu)
    return localizer


def error(race, estimate):
    return race.flight.path(estimate.time) - estimate.pose.position


def rms(race, estimates):
    assert estimates and not any(one.lost for one in estimates)
    return np.sqrt(np.mean([error(race, one) @ error(race, one) for one in estimates]))


def run(localizer, frames):
    return [localizer(found) for found, _ in frames]


def test_a_race_is_followed_with_the_right_gates_and_an_honest_covariance(race):
    inside, right = [], []
    for seed in range(3):
        estimates = run(start(race, seed=seed), race.frames)
        assert estimates[0].lost and estimates[0].pose is None and rms(race, estimates[125:]) < 0.14
        for one, (_, truth) in zip(estimates[125:], race.frames[125:], strict=True):
            inside.append(error(race, one) @ np.linalg.solve(one.covariance[:3, :3], error(race, one)))
            right += [
                named == true for named, true in zip(one.gates, truth, strict=True) if (named, true) != (None, None)
            ]
    assert np.mean(right) > 0.97 and 1 < np.mean(inside) < 4.5 and np.mean(np.array(inside) < chi2.ppf(0.95, 3)) > 0.88
    last, body = estimates[-1], race.flight.body(estimates[-1].time)
    assert np.linalg.norm(last.velocity - race.flight.path(last.time, 1)) < 0.4
    assert Rotation.from_matrix(last.pose.rotation @ body.rotation.T).magnitude() < 0.06


def test_a_stated_start_gives_a_sooner_and_surer_fix(race):
    stated = race.track.model_copy(update={"start": tuple(race.flight.path(0) + 0.1)})
    near, far = (run(start(race, track=track), race.frames[:40])[-1] for track in (stated, race.track))
    assert rms(race, [near]) < 0.4 and (
        far.lost or near.covariance[:3, :3].trace() < 0.7 * far.covariance[:3, :3].trace()
    )


def test_corners_alone_are_enough(race):
    assert rms(race, run(start(race, imu=False), race.frames)[125:]) < 0.45


@pytest.mark.parametrize("seed", range(3))
def test_a_hover_does_not_choose_between_places_that_look_alike(seed):
    """The survey is off, so that a copy of the first two gates fits them a little better. A third gate decides."""
    true = np.array([(4, 0.8, 1.5), (7, -1.5, 1.5), (9, 7, 2.5), (4, 30.8, 1.5), (7, 28.5, 1.5)])
    rough = true + np.outer([0, 1, 0, 0, 0], (0, 0, 0.4))
    world, track = (
        Track.model_validate(
            {"gate": "square", "start": (99, 0, 1), "gates": [{"position": at} for at in places.tolist()]}
        )
        for places in (true, rough)
    )
    localizer, rng, errors = Localizer(track, CAMERA), np.random.default_rng(seed), []
    for n in range(46):
        camera = Pose(np.array([0, 0, 1.5]), rotation(0.15) @ CAMERA_IN_BODY)
        quads = [corners_of(gate, camera) for gate in world.placed()[: 2 if n < 40 else 3]]
        estimate = localizer(detection([quad + noise(quad, rng.normal(size=11), 0.015) for quad in quads], n / 3))
        errors.append(np.nan if estimate.lost else np.linalg.norm(estimate.pose.position - camera.position))
    assert np.nanmax(errors) < 1 and errors[-1] < 1


def test_false_gates_do_not_displace_a_filter_that_an_imu_carries(race):
    """For 0.8 s it sees what it would from another place: two windows, say, that stand as two gates do."""
    gates, frames, aside = race.track.placed(), list(race.frames), Pose(np.array([3.0, 0.0, 2.0]))
    for n in range(340, 380):
        time = frames[n][0].time
        camera = aside @ race.flight.shot(CAMERA, time).pose
        frames[n] = detection([corners_of(gates[k], camera) for k in (3, 5)], time), None
    estimates = run(start(race), frames[:450])[340:]
    assert max(np.linalg.norm(error(race, one)) for one in estimates) < 0.6 and not estimates[-1].lost


def test_doubtful_detections_count_for_less(race):
    spreads = []
    for confidence in 0.55, 1.0:
        frames = list(film(race.flight, race.track, np.random.default_rng(5), confidence=confidence))
        localizer = start(race)
        run(localizer, race.frames[:150])
        spreads.append(run(localizer, frames[150:160])[-1].covariance[:3, :3].trace())
    assert spreads[0] > 1.1 * spreads[1]


def test_the_drone_is_at_rest_at_a_stated_start_only_if_the_imu_agrees(race):
    def first_estimates(frames):
        track = race.track.model_copy(update={"start": tuple(race.flight.path(frames[0][0].time))})
        return run(start(race, track=track), frames)[-1]

    resting, flying = first_estimates(race.frames[:20]), first_estimates(race.frames[65:90])
    assert resting.covariance[3:5, 3:5].trace() < 0.06**2 and np.linalg.norm(resting.velocity) < 0.2
    speed = race.flight.path(flying.time, 1)
    assert np.linalg.norm(flying.velocity - speed) < 0.25 * np.linalg.norm(speed)


def test_two_corners_of_each_gate_hold_the_position(race):
    halves = list(film(race.flight, race.track, np.random.default_rng(2), visible=(True, True, False, False)))
    held, blind = (run(start(race), race.frames[:150] + rest) for rest in (halves[150:], [(detection([], 10.1), [])]))
    assert rms(race, held[-100:]) < 0.25 and blind[-1].lost


def test_round_gates_work_whatever_their_corners_roll(race):
    ring = Gate(shape="round", opening=1.5, border=0.1, depth=0.05)
    track = race.track.model_copy(update={"gate": ring})
    rolled = track.model_copy(update={"gates": [gate.model_copy(update={"roll_deg": 30}) for gate in track.gates]})
    frames = film(race.flight, rolled, np.random.default_rng(3), shape="round")
    assert rms(race, run(start(race, track=track), frames)[150:]) < 0.2


def test_it_coasts_through_a_second_of_black(race):
    frames = [(detection([], found.time) if 5 < found.time < 6 else found, None) for found, _ in race.frames]
    estimates = run(start(race), frames)
    spreads = [one.covariance[:3, :3].trace() for one in estimates if 4.95 < one.time < 6]
    assert spreads[-1] > 1.3 * spreads[0] and rms(race, estimates[300:]) < 0.15


def test_it_says_when_it_is_lost_and_finds_itself_again(race):
    localizer = start(race, imu=False)
    assert not run(localizer, race.frames[:200])[-1].lost
    assert localizer(detection([], race.frames[270][0].time)).lost
    assert rms(race, run(localizer, race.frames[271:])[-50:]) < 0.5


def test_a_wrong_start_is_noticed_and_mended(race):
    localizer = start(race)
    localizer.reset(Pose(np.array([-3.0, -8, 2]), rotation(2)))
    feed(localizer, race.imu)
    estimates = run(localizer, race.frames)
    assert not estimates[0].lost and any(one.lost for one in estimates[:75]) and rms(race, estimates[200:]) < 0.2


def test_late_frames_give_the_same_estimates_and_predict_gives_the_present(race):
    whole, live, fed = run(start(race), race.frames[:200])[-1], start(race, imu=False), 0
    for found, _ in race.frames[:200]:
        for row in race.imu[fed : (fed := np.searchsorted(race.imu[:, 0], found.time + 0.12))]:
            live.add_imu(row[0], row[1:4], row[4:])
        then = live(found)
    now = live.predict()
    assert then.pose.position == pytest.approx(whole.pose.position, abs=1e-6)
    assert now.time == race.imu[fed - 1, 0] and np.linalg.norm(error(race, now)) < 0.3
    assert np.linalg.norm(now.pose.position - then.pose.position) > 0.6
    assert live.predict(then.time).pose.position == pytest.approx(then.pose.position)


def test_frames_out_of_order_are_used_unless_they_are_stale(race):
    swapped = [race.frames[n ^ 1] for n in range(400)]
    localizer = start(race)
    estimates = run(localizer, swapped)
    assert rms(race, estimates[200:]) < 0.16 and any(0 in one.gates for one in estimates[201::2])
    assert set(localizer(race.frames[290][0]).gates) == {None}


def test_the_clocks_offset_and_the_corners_error_are_found(race):
    found = []
    for share in 0.015, 0.05:
        localizer = start(race)
        run(localizer, film(race.flight, race.track, np.random.default_rng(4), share=share, delay=0.015))
        assert localizer.calibration["time_offset"] == pytest.approx(-0.015, abs=0.004)
        found.append(localizer.calibration["corner_error"])
    assert found[0] < 0.03 and 0.04 < found[1] < 0.08


def test_an_imu_with_other_axes_works_with_its_mount_and_warns_without(race, caplog):
    flip = rotation(roll=np.pi)
    imu = race.imu * [1, 1, -1, -1, 1, -1, -1]
    assert rms(race, run(start(race, imu, mount=Pose(rotation=flip) @ MOUNT), race.frames[:250])[150:]) < 0.2
    assert start(race, imu, mount="0,0,0,-30,0,180").course.mount.rotation == pytest.approx(flip @ MOUNT.rotation)
    assert "forward, right, down" not in caplog.text
    start(race, imu)
    assert "forward, right, down" in caplog.text


def test_it_goes_on_by_corners_when_the_imu_stops(race):
    assert rms(race, run(start(race, race.imu[:2500]), race.frames)[260:]) < 0.45


def test_a_pickled_copy_goes_on_alike_and_memory_is_bounded(race, monkeypatch):
    monkeypatch.setattr(module, "MAX_SAMPLES", 512)
    far = [{"position": (100 + 5 * n, 0, 1)} for n in range(200)]
    track = Track.model_validate({"gate": "square", "gates": [*race.track.gates, *far, race.track.gates[0]]})
    localizer, sizes = Localizer(track, CAMERA, MOUNT), []
    localizer.reset(race.flight.body(0))
    for n, (found, _) in enumerate(race.frames[:400]):
        feed(localizer, race.imu[10 * n : 10 * n + 40])  # with repeats
        if n % 100 == 99:
            sizes.append(len(stored := pickle.dumps(localizer)))
            assert pickle.loads(stored)(found).to_dict() == (estimate := localizer(found)).to_dict()
        else:
            estimate = localizer(found)
        assert 206 not in estimate.gates  # the first gate again
    assert max(sizes) < 1.02 * sizes[0] < 6e5 and rms(race, [estimate]) < 0.3


@pytest.mark.parametrize(
    ("factors", "cause"),
    [([1, 1, 1, 1, 0.102, 0.102, 0.102], "in g"), ([1, 57, 57, 57, 1, 1, 1], "degrees"), ([1e3] + [1] * 6, "seconds")],
)
def test_wrong_units_are_named(race, factors, cause):
    with pytest.raises(InputError, match=cause):
        start(race, race.imu * factors)


def test_other_bad_input_is_named(race):
    with pytest.raises(InputError, match="one clock"):
        start(race)(replace(race.frames[0][0], time=5000.0))
    with pytest.raises(InputError, match="aspect ratio"):
        start(race)(replace(race.frames[100][0], frame_size=(500, 500)))
    with pytest.raises(InputError, match="the mount"):
        start(race, mount="30")
    for sample in (0, (0, 0), (0, 0, 9.8)), (0, 0, (0, 0, 9.8)), (0, (0, 0, np.nan), (0, 0, 9.8)):
        with pytest.raises(InputError, match="an IMU sample is"):
            start(race, imu=False).add_imu(*sample)


def test_it_needs_no_torch_and_loads_no_kernel_after_warming_up(race, tmp_path):
    (tmp_path / "race").write_bytes(pickle.dumps((race.imu, [found for found, _ in race.frames[:150]], MOUNT)))
    script = """
import gc, pickle, sys
sys.modules.update(torch=None, matplotlib=None, skimage=None, jinja2=None)
import gateseg, gateseg.gates.localisation.replay.run
from numba.core.dispatcher import Dispatcher
def loaded():
    return sum(len(kernel.overloads) for kernel in gc.get_objects() if isinstance(kernel, Dispatcher))
imu, frames, mount = pickle.load(open("race", "rb"))
localizer, tracker = gateseg.Localizer("figure8", frames[0].camera, mount), gateseg.Tracker()
localizer.warm_up()
before = loaded()
localizer.add_imu(imu[:, 0], imu[:, 1:4], imu[:, 4:])
for frame in frames:
    tracker(frame), localizer(frame)
assert not localizer.predict(3.2).lost and loaded() == before
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
