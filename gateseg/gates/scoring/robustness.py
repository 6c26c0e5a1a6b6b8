"""Accuracy under image corruptions, and by the size of the gate."""

from collections.abc import Callable
from itertools import islice, pairwise
from typing import Any

import cv2
import numpy as np

from gateseg.core.images import size_of
from gateseg.core.progress import track
from gateseg.gates.detector import Detector
from gateseg.gates.scoring.edges import EdgeCounts, count_edges, labelled_lines
from gateseg.gates.scoring.frame_sets import FrameSet
from gateseg.gates.scoring.whole_gates import WIDTH_BINS, GateScore
from gateseg.io.images import decode_image, encode_image

MAX_FRAMES = 300  # of each set


def _blur(image: np.ndarray, percent: float) -> np.ndarray:
    return cv2.blur(image, (round(image.shape[1] * percent / 200) * 2 + 1, 1))


def _darken(image: np.ndarray, gain: float) -> np.ndarray:
    return cv2.convertScaleAbs(image, alpha=gain)


def _add_noise(image: np.ndarray, sigma: float) -> np.ndarray:
    noise = np.random.default_rng(int(image.sum())).standard_normal(image.shape, np.float32)
    return cv2.addWeighted(image, 1, noise, sigma, 0, dtype=cv2.CV_8U)


def _compress(image: np.ndarray, quality: float) -> np.ndarray:
    return decode_image(encode_image(image, quality=int(quality)))


# Each corruption's function, its unit, and its levels from mild to severe
CORRUPTIONS: dict[str, tuple[Callable[[np.ndarray, float], np.ndarray], str, tuple[float, ...]]] = {
    "blur": (_blur, "% of width", (1, 2, 4)),
    "darkness": (_darken, "gain", (0.5, 0.25, 0.125)),
    "noise": (_add_noise, "sigma of 255", (10, 20, 40)),
    "compression": (_compress, "JPEG quality", (30, 15, 5)),
}


def robustness(detector: Detector, sets: list[FrameSet], tolerance: float) -> dict[str, Any]:
    """Return edge F1 under each level of each corruption, and the gates found by the width of their opening."""
    counts = {(name, level): EdgeCounts() for name, (_, _, levels) in CORRUPTIONS.items() for level in levels}
    untouched, gates = EdgeCounts(), GateScore()
    for frames in sets:
        step = max(1, -(-frames.count // MAX_FRAMES))
        for sample in track(islice(frames.samples(), 0, None, step), "robustness", -(-frames.count // step)):
            if sample.labels is None:
                continue
            truth, detection = labelled_lines(sample.labels.edges, size_of(sample.image)), detector(sample.image)
            untouched = untouched.plus(count_edges(detection.mask, truth, tolerance, sample.valid))
            gates.add(sample.labels, [gate.corners for gate in detection.gates], sample.valid)
            for name, level in counts:
                mask = detector(CORRUPTIONS[name][0](sample.image, level)).mask
                counts[name, level] = counts[name, level].plus(count_edges(mask, truth, tolerance, sample.valid))

    def f1(pooled: EdgeCounts) -> float:
        return round(pooled.figures()["edge_f1"], 4)

    return {
        "untouched": f1(untouched),
        "harms": {
            name: {"unit": unit, "edge_f1": {f"{level:g}": f1(counts[name, level]) for level in levels}}
            for name, (_, unit, levels) in CORRUPTIONS.items()
        },
        "gate_width_px": {
            f"{low:g}-{high:g}".replace("-inf", "+"): gates.between(low, high) for low, high in pairwise(WIDTH_BINS)
        },
    }
