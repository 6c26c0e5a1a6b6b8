import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from surveyed_flight import CAMERA, CENTRES, GATE, LATE, MOUNT, TRACK, flight, pose_rows, read, sightings, small_survey

from gateseg.core.errors import InputError
from gateseg.gates.survey.estimate import GATE_SIZE, INSETS, RIG_SIZE, corrected
from gateseg.gates.survey.fit import Given, fit_flight
from gateseg.gates.survey.measurements import linearise
from gateseg.gates.survey.recording import MAX_FRAMES, choose_frames
from gateseg.gates.survey.results.route import route
from gateseg.gates.survey.results.summary import summarise
from gateseg.gates.survey.sightings import Sightings
from gateseg.geometry.tracks import Track, TrackGate


def degrees_between(a, b):
    return np.degrees(Rotation.from_matrix(a @ b.T).magnitude())


def test_derivatives_agree_with_differences():
    fit, _ = small_survey()
    estimate, rows, step = fit.solution.estimate, fit.matches.rows, 1e-6

    def residuals(change, correction=0):
        moved = estimate.moved(change)
        motion = corrected(fit.flight.motion(moved.offset, moved.mount), np.zeros((110, 6)) + correction)
        return linearise(moved, motion, rows)

    units = np.eye(len(fit.prior.sigmas))
    at = residuals(0 * units[0])
    expected = np.hstack([at.by_rig, at.by_gate * (rows.gate == 0)[:, None], at.by_frame])
    changed = [residuals(step * unit) for unit in units[: RIG_SIZE + GATE_SIZE]]
    changed += [residuals(0 * units[0], step * unit) for unit in np.eye(6)]
    found = np.column_stack([(one.residuals - at.residuals) / step for one in changed])
    assert found[:, 1:] == pytest.approx(expected[:, 1:], abs=0.01)  # the offset's is smoothed on purpose
    assert np.abs(expected[:, INSETS.start]).max() > 0.9


def test_a_log_in_other_body_axes_gives_the_same_gates():
    rows, frd = pose_rows().copy(), Rotation.from_euler("x", np.pi)
    rows[:, 4:] = (Rotation.from_quat(rows[:, 4:]) * frd).as_quat()
    estimate = fit_flight(flight(rows), sightings(), Given(design=GATE)).solution.estimate
    assert len(estimate.gates) == 4
    assert np.linalg.norm(estimate.centres[:, None] - CENTRES, axis=2).min(0).max() < 0.15
    assert degrees_between(frd.as_matrix() @ estimate.mount.rotation, MOUNT.pose.rotation) < 1


def test_a_rough_track_is_moved_and_its_faults_are_named():
    """The fourth gate is left out, one is listed that is not there, and the first is the top of a double gate."""
    rng, double = np.random.default_rng(0), GATE.model_copy(update={"rows": 2})
    gates = [
        TrackGate(position=gate.position + rng.uniform(-0.3, 0.3, 3), yaw_deg=gate.yaw_deg + 12)
        for gate in TRACK.gates[:3]
    ]
    gates[0] = gates[0].model_copy(
        update={"position": tuple(np.subtract(gates[0].position, (0, 0, 1.2))), "gate": double}
    )
    given = Given(Track(gate=GATE, gates=[*gates, TrackGate(position=(0, 0, 9))]), MOUNT.pose)
    fit = fit_flight(flight(), sightings(), given, read)
    moved = route(fit)
    openings = np.array([gate.pose.position for gate in moved.track.openings()])
    assert openings[1:] == pytest.approx(np.vstack([CENTRES[:3], (0, 0, 9)]), abs=0.025)
    assert fit.solution.estimate.offset == pytest.approx(LATE, abs=0.003)
    summary = summarise(fit, moved, 0)
    assert summary["log_noise"]["position"] < 0.006  # of 0.01, since the log is smoothed
    assert "gate 4: it was never detected, and stays as given" in summary["undetermined"]
    assert summary["unlisted_gates"] == [pytest.approx(CENTRES[3], abs=0.25)]


def changed(columns, change):
    rows = pose_rows().copy()
    rows[:, columns] = change(rows[:, columns])
    return rows


@pytest.mark.parametrize(
    ("columns", "change", "track", "message"),
    [
        (slice(1, 4), lambda p: p * 3.281, TRACK, "not in metres.*look like feet"),
        (slice(1, 4), lambda p: p * 39.37, None, "not in metres"),
        (0, lambda t: t - 2.5, TRACK, r"clock is -2\.[34]\d s"),
        (slice(4, 8), lambda q: np.roll(q, 1, 1), None, "order w x y z"),
        (slice(4, 7), lambda q: -q, None, "turn the world into the body"),
        (slice(1, 8), lambda p: p[0], TRACK, "log shows no motion"),
        (slice(1, 4), lambda p: p + 30, TRACK, "track is in the log's world frame"),
        (0, lambda t: t * 2.7, None, "does not explain how the gates move"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(columns, change, track, message):
    with pytest.raises(InputError, match=message):
        fit_flight(flight(changed(columns, change)), sightings(), Given(track))


def test_a_world_with_z_down_is_refused():
    rows, flip = pose_rows().copy(), Rotation.from_euler("x", np.pi)
    rows[:, 1:4], rows[:, 4:] = flip.apply(rows[:, 1:4]), (flip * Rotation.from_quat(rows[:, 4:])).as_quat()
    with pytest.raises(InputError, match="top of the frames points along -z"):
        fit_flight(flight(rows), sightings(), Given())


def test_a_drone_that_stands_still_or_sees_nothing_places_no_gate():
    gate = sightings().corners[0], np.ones(4, bool), 0.9, "rectangle"
    still = Sightings.collect({frame: [gate] for frame in range(110)}, CAMERA)
    with pytest.raises(InputError, match="there is no motion"):
        fit_flight(flight(changed(slice(1, 8), lambda p: p[0])), still, Given())
    with pytest.raises(InputError, match="found 0 whole gates in 110 frames"):
        fit_flight(flight(), Sightings.collect({}, CAMERA), Given())


@pytest.mark.parametrize("count", [2_000, 200_000])
def test_a_long_flight_is_fitted_on_runs_of_frames_from_all_of_it(count):
    chosen = choose_frames(np.arange(count) / 60)
    assert MAX_FRAMES / 2 < len(chosen) <= MAX_FRAMES and chosen[-1] > 0.99 * count
    assert np.median(np.diff(chosen)) <= 6
