"""The setpoints that a link sends to a flight controller."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Command:
    """A setpoint of collective thrust and body rates."""

    thrust: float
    """Collective thrust over the drone's mass, in m/s². A hover takes 9.81."""
    body_rates: np.ndarray
    """(3,), in rad/s about the forward, left and up axes."""


@dataclass(frozen=True)
class Velocity:
    """A setpoint of velocity and yaw rate, in axes that turn with the drone's heading and stay level."""

    velocity: np.ndarray
    """(3,), in m/s: forward, left and up."""
    yaw_rate: float
    """In rad/s, to the left."""


RATE_HZ = 50
GRAVITY = 9.81
