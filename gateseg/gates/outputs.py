"""The outputs in which a model gives its gates, beside `mask`. Each has a row for a gate, the most confident first."""

from collections.abc import Mapping, Sequence

import numpy as np

CORNERS, CONFIDENCE, VISIBLE, SHAPE = "corners", "confidence", "visible", "shape"
OTHER_SHAPE = "other"
SHAPES = ("rectangle", "round", "rounded", "octagon", "hexagon", "arch", OTHER_SHAPE)
"""The columns of `shape`. Stored models depend on this order."""
MIN_CONFIDENCE = 0.5
GATE_OUTPUTS = CORNERS, CONFIDENCE, VISIBLE, SHAPE


def gate_difference(these: Sequence[Mapping[str, np.ndarray]], those: Sequence[Mapping[str, np.ndarray]]) -> float:
    """Return how far a confident gate of one form of a model usually is from the other's nearest, in any value.

    It is the median, since rounding may reorder two proposals that score alike, and then changes one gate outright.
    """
    differences: list[float] = []
    for frame in zip(these, those, strict=True):
        rows = [
            np.column_stack([outputs[name].reshape(outputs[name].shape[1], -1) for name in GATE_OUTPUTS])
            for outputs in frame
        ]
        if not np.isfinite(rows).all():
            return np.nan
        apart = np.abs(rows[0][:, None] - rows[1]).max(2)
        for outputs, nearest in zip(frame, (apart.min(1), apart.min(0)), strict=True):
            differences += nearest[outputs[CONFIDENCE][0] >= MIN_CONFIDENCE].tolist()
    return float(np.median(differences)) if differences else 0.0
