"""How far a detector's corners are off. Errors are shares of the gate's side, since they grow with it."""

import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.localisation.algebra import angle_between
from gateseg.geometry.pose import vector_at

CORNER_ERROR = 0.03  # standard deviation of each coordinate of a corner, apart from what the four have in common
SHIFT_ERROR = 0.7  # of the four together, as a multiple of that
SIZE_ERROR = 1.3  # of the gate's apparent size, likewise
MIN_SIDE = 0.2  # rad. A smaller gate's corners are little better than this one's: the network's stride limits them.
UNSEEN_ERROR = 5.0  # of a corner that was inferred, as a multiple of a seen one's


@kernel
def apparent_side(rays: np.ndarray) -> float:
    """Return the mean angle of a gate's sides, from its corners' rays, (4, 3). Sides with a NaN end are left out."""
    total, count = 0.0, 0
    for corner in range(4):
        angle = angle_between(vector_at(rays[corner], 0), vector_at(rays[(corner + 1) % 4], 0))
        if angle >= 0:
            total, count = total + angle, count + 1
    return total / count if count else np.nan


@kernel
def error_unit(side: float) -> float:
    """Return the angle that the errors of a gate of this apparent side are shares of."""
    return (side * side + MIN_SIDE * MIN_SIDE) ** 0.5


@kernel
def error_correlation(row: int, column: int, spread: np.ndarray) -> float:
    """Return the covariance of two of a gate's eight coordinates, in units of a corner's own variance.

    `spread`, (8,), is each coordinate's distance from the gate's centre as a share of the side.
    """
    shared = SHIFT_ERROR**2 * (row % 2 == column % 2) + SIZE_ERROR**2 * spread[row] * spread[column]
    return (row == column) + shared
