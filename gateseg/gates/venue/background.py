"""Where a frame surely shows no gate. A gate that the detector missed must not be taught as background."""

from collections.abc import Sequence

import cv2
import numpy as np

from gateseg.gates.detected import DetectedGate
from gateseg.gates.outputs import MIN_CONFIDENCE
from gateseg.gates.venue.confirmation import Findings

MARGIN, CONFIRMED_MARGIN = 1.15, 1.5  # times a gate's outer size. Half-hidden gates are beside the ones in front
MIN_EDGE = 0.3  # of the detector's mask
# A colour is the gates' when it is this many times as common on their frames as in the footage.
GATE_COLOUR_RATIO = 4.0
MIN_GATE_COLOUR_SHARE = 0.3  # of most gates' frames, for colour to tell a gate from a look-alike
CLEARED_COLOUR_SHARE = 0.04  # of a look-alike's
_BINS = 6, 48, 48  # of luma and chroma


def area(gate: DetectedGate, scale: float, shape: Sequence[int]) -> np.ndarray:
    """Return a gate's opening, enlarged about its centre, as (H, W) bool."""
    centre = gate.corners.mean(0)
    outline = (centre + scale * (gate.outline() - centre)).clip(-4 * max(shape), 4 * max(shape))
    return cv2.fillPoly(np.zeros(shape[:2], np.uint8), [outline.round().astype(np.int32)], (1,)) > 0


def frame_pixels(gate: DetectedGate, outer: float, shape: Sequence[int]) -> np.ndarray:
    """Return a gate's frame, as (H, W) bool. `outer` is its outer size over its opening's."""
    least = 1 + 3 / max(np.ptp(gate.corners, axis=0).min(), 1)  # a pixel and a half wide
    return area(gate, max(outer, least), shape) & ~area(gate, 1, shape)


def gate_coloured(frames: Sequence[np.ndarray], findings: Sequence[Findings], outer: float) -> list[np.ndarray]:
    """Return each frame's pixels that have the confirmed gates' colours: histogram back-projection."""
    cells = [cv2.cvtColor(frame, cv2.COLOR_RGB2YCrCb).astype(int) * _BINS // 256 for frame in frames]
    bins = [np.ravel_multi_index(tuple(cell.transpose(2, 0, 1)), _BINS) for cell in cells]
    on_gates, overall = np.zeros((2, np.prod(_BINS)))
    for colours, found in zip(bins, findings, strict=True):
        overall += np.bincount(colours.ravel(), minlength=len(overall)) / colours.size / len(bins)
        for gate in found.confirmed:
            own = colours[frame_pixels(gate, outer, colours.shape)]
            on_gates += np.bincount(own, minlength=len(overall)) / max(len(own), 1)
    theirs = on_gates / max(on_gates.sum(), 1) > GATE_COLOUR_RATIO * overall
    return [theirs[colours] for colours in bins]


def find_background(
    frames: Sequence[np.ndarray], masks: Sequence[np.ndarray], findings: Sequence[Findings], outer: float, alike: bool
) -> list[np.ndarray]:
    """Return each frame's background, (H, W) bool: away from every guess, every edge and the gates' colours.

    If the gates are all `alike`, and their colour stands out, a weak guess without that colour is background too.
    """
    coloured = gate_coloured(frames, findings, outer)

    def share(gate: DetectedGate, pixels: np.ndarray) -> float:
        own = pixels[frame_pixels(gate, outer, pixels.shape)]
        return own.sum() / max(len(own), 1)

    shares = [share(gate, pixels) for pixels, found in zip(coloured, findings, strict=True) for gate in found.confirmed]
    colour_tells = alike and bool(shares) and np.percentile(shares, 25) >= MIN_GATE_COLOUR_SHARE
    backgrounds = []
    for pixels, mask, found in zip(coloured, masks, findings, strict=True):
        unsure = _filled(pixels)
        if not colour_tells:
            unsure |= _filled(cv2.resize(mask, pixels.shape[::-1]) >= MIN_EDGE)
        for gate in found.confirmed:
            unsure |= area(gate, CONFIRMED_MARGIN * outer, pixels.shape)
        for gate in found.doubtful:
            if not colour_tells or gate.confidence >= MIN_CONFIDENCE or share(gate, pixels) > CLEARED_COLOUR_SHARE:
                unsure |= area(gate, MARGIN * outer, pixels.shape)
        backgrounds.append(~unsure)
    return backgrounds


def _filled(pixels: np.ndarray) -> np.ndarray:
    """Return the convex hull of each group of pixels, which for a gate's bars takes in its opening. Specks are left."""
    count, groups, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(pixels.view(np.uint8), np.ones((5, 5))))
    filled = np.zeros(pixels.shape, np.uint8)
    for group in range(1, count):
        if stats[group, cv2.CC_STAT_AREA] >= 0.002 * pixels.size:
            cv2.fillConvexPoly(filled, cv2.convexHull(cv2.findNonZero((groups == group).view(np.uint8))), (1,))
    return filled > 0
