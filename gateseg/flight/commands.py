"""What a flight controller can be asked for."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Command:
    """What the flight controller is asked for."""

    thrust: float
    """Collective thrust over the drone's mass, in m/s². A hover takes 9.81."""
    body_rates: np.ndarray
    """(3,), in rad/s about the forward, left and up axes."""


@dataclass(frozen=True)
class Velocity:
    """What the autopilot is asked for, in axes that turn with the drone's heading and stay level."""

    velocity: np.ndarray
    """(3,), in m/s: forward, left and up."""
    yaw_rate: float
    """In rad/s, to the left."""


RATE_HZ = 50
GRAVITY = 9.81
