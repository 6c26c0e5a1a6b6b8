from types import SimpleNamespace

import numpy as np
import pytest
from synthetic_corners import film

from gateseg.gates.localisation.simulation import RaceFlight
from gateseg.geometry.tracks import Track


@pytest.fixture(scope="session")
def race():
    """Two laps of `figure8` in 10 s: `track`, `flight`, `imu`, and `frames` of a detection and its true gates."""
    track, rng = Track.load("figure8"), np.random.default_rng(1)
    flight = RaceFlight(track, 4.5, 2)
    return SimpleNamespace(track=track, flight=flight, imu=flight.imu(rng), frames=list(film(flight, track, rng)))
