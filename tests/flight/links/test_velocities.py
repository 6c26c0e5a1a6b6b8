"""The links that carry velocities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standins import ArduCopter, Px4

from gateseg import Velocity
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.mavlink import BenchVelocityLink, VelocityLink

LEVEL = Drone(camera_tilt_deg=0)


@pytest.mark.parametrize("autopilot", [Px4, ArduCopter])
@given(st.tuples(*[st.floats(-2, 2)] * 4))
def test_an_autopilot_gets_forward_right_down_and_clockwise(autopilot, values):
    far = autopilot()
    far.parameters |= {"GUID_OPTIONS": 0, "ATC_ANGLE_BOOST": 1}  # which only thrust needs
    link = VelocityLink(far, LEVEL)
    link.send(Velocity(np.array(values[:3]), values[3]))
    link.standby()
    assert far.heard[0].values == pytest.approx(np.multiply(values, [1, -1, -1, -1]), abs=1e-6)
    assert far.heard[1].values == (0, 0, 0, 0)


def test_guided_without_gps_takes_no_velocities_and_a_bench_link_none_to_an_autopilot():
    far = ArduCopter()
    far.modes, far.switch = (5, 20), True
    assert VelocityLink(far, LEVEL).switch is False
    link = BenchVelocityLink(far := Px4(), LEVEL)
    assert "autopilot" in link.poll(0)
    link.send(Velocity(np.ones(3), 0))
    assert not far.heard
