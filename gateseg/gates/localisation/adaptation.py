"""Estimating, in flight, how large the corner errors are and how much of them lasts from frame to frame."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.localisation.measurement import (
    Pair,
    measure,
)
from gateseg.gates.localisation.state import (
    CORNER_ERRORS,
    axes_at,
)
from gateseg.gates.localisation.update import LASTING_SECONDS

LASTING_SHARE = 0.6  # of the corner errors' variance, at first
ERROR_RATE, ERROR_RANGE, ERROR_CLIP = 0.02, (0.01, 0.15), 6.0  # of the running estimate of the corner error
SHARE_RATE, SHARE_RANGE = 0.05, (0.2, 0.8)  # of the lasting share's
SHARE_LAG = 0.1  # s over which that is measured


@kernel
def adapt_error(
    state: np.ndarray, nominal: Any, rig: Any, gate: Any, pair: Pair, corners: np.ndarray, lag: float
) -> None:
    """Move the corner error towards this gate's misfit in shape, which no error of the drone's position explains."""
    bare = Pair(pair.arms, pair.shift, pair.side, pair.scale, np.int64(-1), pair.survey)
    residual = measure(state, axes_at(nominal.axes), nominal, rig, gate, bare, corners, lag)[0]
    misfit, total = np.empty(8), 0.0
    for i in range(8):
        mean = (residual[i % 2] + residual[i % 2 + 2] + residual[i % 2 + 4] + residual[i % 2 + 6]) / 4
        value = misfit[(i + 2 * pair.shift) % 8] = (residual[i] - mean) / pair.scale
        total += value * value
    if total > 0:
        variance = nominal.corner_error**2
        variance += ERROR_RATE * (min(total / (6 - gate.circle), ERROR_CLIP * variance) - variance)
        nominal.corner_error = min(max(math.sqrt(variance), ERROR_RANGE[0]), ERROR_RANGE[1])
        _adapt_lasting_share(nominal, int(pair.lasting - CORNER_ERRORS) // 8, misfit)


@kernel
def _adapt_lasting_share(nominal: Any, slot: int, misfit: np.ndarray) -> None:
    """Move the lasting share towards what explains a misfit's correlation with an earlier one of the same gate."""
    age, shared, power = nominal.time - nominal.misfit_times[slot], 0.0, 0.0
    if age < SHARE_LAG:
        return
    for i in range(8):
        before = nominal.misfits[8 * slot + i]
        shared, power = shared + 2 * before * misfit[i], power + before**2 + misfit[i] ** 2
        nominal.misfits[8 * slot + i] = misfit[i]
    nominal.misfit_times[slot] = nominal.time
    if age < 2 * SHARE_LAG:
        change = SHARE_RATE * (shared / power * math.exp(age / LASTING_SECONDS) - nominal.lasting_share)
        nominal.lasting_share = min(max(nominal.lasting_share + change, SHARE_RANGE[0]), SHARE_RANGE[1])
