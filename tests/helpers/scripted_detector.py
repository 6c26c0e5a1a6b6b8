"""Frames and detectors whose results a test chooses, so that it depends on no model."""

import cv2
import numpy as np

from gateseg.data.sample import Sample
from gateseg.gates.detector import Detection
from gateseg.gates.outputs import CONFIDENCE, CORNERS, SHAPE, SHAPES, VISIBLE
from gateseg.gates.scoring.frame_sets import FrameSet
from gateseg.geometry.corners import labels_from_corners

SIZE = 160, 120
GATE = np.array([[20.0, 30], [70, 30], [70, 80], [20, 80]])
ELSEWHERE = GATE + np.array([70, 0])


def frame_set(count, labelled=True, real=True, view=lambda number: number, name="flight"):
    """Frames with `GATE` in them. Those of one `view` look alike, and each has its number in its first pixel."""

    def sample(number):
        image = cv2.resize(np.random.default_rng(view(number)).integers(0, 256, (4, 4, 3), np.uint8), SIZE)
        image[0, 0, :2] = divmod(number, 256)
        return Sample(image, labels_from_corners([GATE], SIZE) if labelled else None, name=f"{name} {number}")

    return FrameSet(name, real, count, lambda: map(sample, range(count)))


def scripted(proposals):
    """Return a detector. `proposals` gives a frame's (corners, confidence) pairs, from its number."""

    def detect(image):
        rows = [*proposals(256 * int(image[0, 0, 0]) + int(image[0, 0, 1])), (GATE, 0.0)]
        outputs = {
            CORNERS: (np.array([[corners for corners, _ in rows]]) + 0.5) / SIZE,
            CONFIDENCE: np.array([[confidence for _, confidence in rows]]),
            VISIBLE: np.ones((1, len(rows), 4)),
            SHAPE: np.eye(len(SHAPES))[None, [0] * len(rows)],
        }
        return Detection(np.zeros((32, 32), np.float32), 0, SIZE, set(), None, None, outputs)

    return detect


perfect, blind = scripted(lambda number: [(GATE, 1.0)]), scripted(lambda number: [])
