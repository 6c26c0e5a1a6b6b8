from random import Random

import cv2
import numpy as np

from gateseg.gates.detected import DetectedGate
from gateseg.gates.venue.appearance import Appearance, find_overlay, noise_level
from gateseg.gates.venue.background import find_background
from gateseg.gates.venue.confirmation import Findings, confirm

SQUARE = np.array([[0.0, 0], [30, 0], [30, 30], [0, 30]])
STEP = 14  # pixels a frame: too far for two detections to overlap enough unless the motion is allowed for
NO_EDGES = np.zeros((128, 128), np.float32)


def wall(seed=0):
    noise = np.random.default_rng(seed).integers(0, 255, (40, 60), np.uint8)
    return cv2.resize(noise, (600, 400), interpolation=cv2.INTER_CUBIC)[..., None].repeat(3, 2)


def pan(count):
    return [wall()[:256, STEP * n : STEP * n + 256].copy() for n in range(count)]


def gate(x, y, confidence, shape="rectangle"):
    return DetectedGate(SQUARE + np.array([x, y]), np.ones(4, bool), confidence, shape=shape)


def followed(*confidences, shape="rectangle"):
    return [[gate(150 - STEP * n, 100, sure, shape)] * bool(sure) for n, sure in enumerate(confidences)]


def counts(findings):
    return [len(found.confirmed) for found in findings]


def test_a_sure_track_confirms_its_weak_detections():
    assert counts(confirm(pan(4), followed(0.9, 0.8, 0.3, 0.1), {"rectangle"})) == [1, 1, 1, 0]
    assert counts(confirm(pan(4), followed(0.6, 0.5, 0.3, 0.5), {"rectangle"})) == [0] * 4


def test_a_gate_in_one_frame_counts_only_where_no_neighbour_could_show_it():
    assert counts(confirm(pan(3), followed(0, 0.99, 0), ())) == [0, 0, 0]
    unrelated = [wall(seed)[:256, :256].copy() for seed in range(3)]
    assert counts(confirm(unrelated, followed(0, 0.99, 0.6), ())) == [0, 1, 0]


def test_a_gate_must_have_a_designs_shape():
    assert counts(confirm(pan(2), followed(0.9, 0.9, shape="round"), {"rectangle"})) == [0, 0]
    assert confirm(pan(2), followed(0.9, 0.9, shape="round"), {"octagon"})[0].confirmed[0].shape == "octagon"


def test_a_gate_that_one_frame_missed_is_not_background_there():
    frames = pan(3)
    backgrounds = find_background(frames, [NO_EDGES] * 3, confirm(frames, followed(0.9, 0, 0.9), ()), 1.2, True)
    assert not backgrounds[1][100:130, 150 - STEP : 180 - STEP].any() and backgrounds[1].mean() > 0.9


def test_the_gates_colour_marks_a_missed_gate_and_clears_a_look_alike():
    frame = wall()[:256, :256].copy()
    for x, y in (20, 20), (180, 20):
        cv2.rectangle(frame, (x - 2, y - 2), (x + 32, y + 32), (250, 110, 10), 4)
    findings = [Findings([gate(20, 20, 0.9)], [gate(20, 180, 0.3), gate(180, 180, 0.6)])]
    [background] = find_background([frame], [NO_EDGES], findings, 1.25, alike=True)
    assert [background[y + 15, x + 15] for x, y in [(180, 20), (20, 180), (180, 180)]] == [False, True, False]
    assert not find_background([frame], [NO_EDGES], findings, 1.25, alike=False)[0][195, 35]


def test_on_screen_text_stays_in_front_of_rendered_gates():
    frames = pan(20)
    text = cv2.putText(np.zeros((256, 256), np.uint8), "16.8V", (20, 60), 0, 1, 255, 3) == 255
    for frame in frames:
        frame[text] = 255
    overlay = find_overlay(frames)
    assert overlay[text].mean() > 0.9 and overlay[~text].mean() < 0.02
    assert not find_overlay(frames[:1] * 20).any()  # a camera on a tripod

    red, clear = np.full((256, 256, 3), (200, 0, 0), np.uint8), np.zeros((256, 256), np.uint8)
    drawn = Appearance([], overlay, 0).draw(Random(0), frames[0], red, clear)
    assert (drawn[overlay] == frames[0][overlay]).all() and drawn[~overlay].std() < 10
    assert np.ptp(drawn, axis=2).max() == 0  # the camera is grey


def test_noise_is_measured_apart_from_the_picture():
    noisy = (wall() / 2 + 60 + np.random.default_rng(0).normal(0, 6, (400, 600, 1))).astype(np.uint8)
    assert noise_level(wall()) < 1 and 5.3 < noise_level(noisy) < 6.7
