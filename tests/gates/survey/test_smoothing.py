import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from surveyed_flight import LATE, body, pose_rows

from gateseg.gates.survey.smoothing import smoothed
from gateseg.io.pose_log import PoseLog


def smooth(rows):
    return smoothed(PoseLog.from_rows(rows, "log"))


def true_rows(times):
    poses = [body(time - LATE) for time in times]
    attitudes = Rotation.from_matrix([pose.rotation for pose in poses])
    return np.column_stack([times, [pose.position for pose in poses], attitudes.as_quat()])


def test_noise_is_at_least_halved_whatever_the_quaternions_signs():
    rows = pose_rows().copy()
    rows[::3, 4:] *= -1
    truth = PoseLog.from_rows(true_rows(rows[:, 0]), "truth")
    raw, fitted = (
        np.array([np.std(log.positions - truth.positions), (log.rotations * truth.rotations.inv()).magnitude().mean()])
        for log in (PoseLog.from_rows(rows, "log"), smooth(rows))
    )
    assert (fitted < raw / 2).all()


def test_a_clean_log_and_a_slow_one_stay_as_they_are():
    for rows in true_rows(pose_rows()[:, 0]), pose_rows()[::10], pose_rows()[:8]:
        assert np.array_equal(smooth(rows).positions, rows[:, 1:4])


def test_a_jump_and_a_gap_are_not_smeared():
    rows = np.delete(pose_rows(), slice(700, 800), 0)
    rows[300:, 1] += 0.5
    assert smooth(rows).positions == pytest.approx(rows[:, 1:4], abs=0.06)
