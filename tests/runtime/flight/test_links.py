import math
import os
import pty
import struct
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standins import DRONE, ArduCopter, Betaflight, Handset, Px4

from gateseg import InputError
from gateseg.core.config import validate
from gateseg.runtime.links import crsf, mavlink, msp
from gateseg.runtime.links.drone import Drone
from gateseg.runtime.links.opening import open_link
from gateseg.runtime.links.ports import SerialPort
from gateseg.runtime.pilot import Command

drone = Drone(**DRONE)
commands = st.builds(Command, st.floats(-50, 500), st.tuples(*[st.floats(-40, 40)] * 3).map(np.array))


def actual_rate(stick, center=70, most=670, expo=0.0):
    return math.radians(center * stick + (most - center) * abs(stick) * (expo * stick**5 + (1 - expo) * stick))


def test_frames_match_worked_out_bytes():
    assert crsf.crc8(b"123456789") == 0xBC
    centred = "c81816" + "e0031ff8c0073ef0810f7c" * 2 + "ad"
    assert crsf.channels_frame([1500] * 16).hex() == centred
    assert msp.request(msp.STATUS) == b"$M<\x00\x65\x65"
    frame = msp.request(msp.SET_RAW_RC, struct.pack("<4H", 1500, 1500, 1000, 2000))
    assert frame.hex() == "244d3c08c8dc05dc05e803d007fc"


@pytest.mark.parametrize(("controller", "link"), [(Handset, crsf.CrsfLink), (Betaflight, msp.MspLink)])
@given(command=commands)
def test_betaflight_would_fly_the_rates_asked_for_and_never_arm(controller, link, command):
    link(far := controller(), drone).send(command)
    roll, pitch, throttle, yaw = far.heard[0].values
    flown = [actual_rate((value - 1500) / 500) for value in (roll, pitch, 3000 - yaw)]
    assert flown == pytest.approx(command.body_rates.clip(-actual_rate(1), actual_rate(1)), abs=0.023)  # half a µs
    assert 1055 < throttle <= 1700 and all(1000 <= value <= 2000 for value in (roll, pitch, yaw))


@given(st.floats(-1, 1), st.integers(10, 1000), st.integers(0, 900), st.floats(0, 1))
def test_any_rate_curve_is_inverted(stick, center, more, expo):
    rates = Drone(**DRONE | {"rates": {"center": center, "max": center + more, "expo": expo}}).rates
    assert rates.sticks([actual_rate(stick, center, center + more, expo)] * 3) == pytest.approx([stick] * 3, abs=1e-4)


@given(commands)
def test_mavlink_gets_forward_right_down_rates_and_a_throttle_on_the_map(command):
    link = mavlink.MavlinkLink(far := Px4(), drone)
    link.send(command)
    assert far.heard[0].values[:3] == pytest.approx(command.body_rates * [1, -1, -1], abs=1e-5)
    assert 0.05 - 1e-6 < far.heard[0].values[3] < 0.7 + 1e-6


def test_the_thrust_map_is_interpolated():
    assert [drone.throttle(thrust) for thrust in (4, 9.81, 19.905)] == pytest.approx([0.15, 0.3, 0.5])


def test_mavlink_stands_by_level_on_its_heading_and_without_thrust_until_armed():
    far = Px4()
    far.armed = False
    link = mavlink.MavlinkLink(far, drone)
    link.standby()
    far.armed, far.beat = True, -math.inf
    link.poll(0)
    link.standby()
    assert [heard.values[3] for heard in far.heard] == pytest.approx([0, 0.3])
    assert far.heard[1].values[4:] == pytest.approx([math.cos(0.5), 0, 0, math.sin(0.5)])


def test_the_bench_link_sends_nothing_once_it_hears_an_autopilot():
    link = mavlink.BenchLink(far := Px4(), drone)
    assert "autopilot" in link.poll(0)
    far.silent = True
    link.standby()
    link.send(Command(10, np.zeros(3)))
    assert link.poll(1) and not far.heard


@given(st.binary(max_size=40), st.binary(max_size=40), st.integers(1, 50))
def test_msp_replies_are_found_in_noise_however_they_are_cut(noise, payload, piece):
    reply = b"$M>" + msp.request(101, payload)[3:]
    data = noise + reply[:-1] + bytes([reply[-1] ^ 1]) + reply + bytes(300)
    buffer, found = bytearray(), []
    for start in range(0, len(data), piece):
        buffer += data[start : start + piece]
        found += msp.take_replies(buffer)
    assert found == [(101, payload)] and len(buffer) <= 2


@pytest.mark.parametrize(
    ("code", "index", "value", "message"),
    [
        (36, 1, 0x40, "RX_MSP"),
        (34, 7, 32, "on a switch"),
        (64, 0, 1, "AETR"),
        (125, 1, 5, "deadband"),
        (111, 22, 0, "Actual"),
        (111, 3, 80, "rates"),
        (111, 10, 30, "rates"),
        (111, 17, 1, "limit"),
    ],
)
def test_msp_is_refused_unless_it_is_an_override_with_the_right_sticks(code, index, value, message):
    far = Betaflight()
    far.replies[code] = far.replies[code][:index] + bytes([value]) + far.replies[code][index + 1 :]
    with pytest.raises(InputError, match=message):
        msp.MspLink(far, drone)
    assert not far.heard


def test_msp_is_refused_without_a_mask():
    far = Betaflight()
    far.modes.remove(50)
    with pytest.raises(InputError, match="msp_override_channels_mask"):
        msp.MspLink(far, drone)


@pytest.mark.parametrize(
    ("controller", "name", "value"),
    [(Px4, "COM_OF_LOSS_T", 1), (ArduCopter, "GUID_TIMEOUT", 3), (ArduCopter, "GUID_OPTIONS", 0)],
)
def test_autopilots_are_refused_with_their_default_parameters(controller, name, value):
    far = controller()
    far.parameters[name] = value
    with pytest.raises(InputError, match=name):
        mavlink.MavlinkLink(far, drone)
    assert not far.heard


@pytest.mark.parametrize(
    ("controller", "module", "link"), [(Px4, mavlink, "MavlinkLink"), (Betaflight, msp, "MspLink")]
)
def test_a_controller_that_does_not_answer_gets_no_command(controller, module, link, monkeypatch):
    monkeypatch.setattr(module, "ANSWER_SECONDS", 0.02)
    far = controller()
    far.silent = True
    with pytest.raises(InputError, match="baud rate"):
        getattr(module, link)(far, drone)
    assert not far.heard


def test_a_serial_port_that_nobody_drains_fails_instead_of_waiting():
    ends = pty.openpty()
    with closing(SerialPort(os.ttyname(ends[1]), 420_000)) as port, pytest.raises(OSError):
        for _ in range(10**5):
            port.write(bytes(26))
    for end in ends:
        os.close(end)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("udp://127.0.0.1:14550", "not a link"),
        ("mavlink:udp:127.0.0.1:14550", "udpin:HOST:PORT"),
        ("mavlink:udpin:127.0.0.1:99999", "udpin:HOST:PORT"),
        ("msp:/no/such/port", "Check the cable"),
        ("crsf:/no/such/port,9600", "57600 or more"),
    ],
)
def test_a_bad_link_is_named(url, message):
    with pytest.raises(InputError, match=message), open_link(url, drone):
        pass


@pytest.mark.parametrize(
    ("thrust_map", "message"),
    [([[0, 0], [1, 4]], "m/s²"), ([[0, 0], [0.5, 30], [1, 20]], "rise"), ([[1000, 0], [2000, 40]], "equal to 1")],
)
def test_a_thrust_map_in_other_units_or_out_of_order_is_refused(thrust_map, message):
    with pytest.raises(InputError, match=message):
        validate(Drone, DRONE | {"thrust_map": thrust_map}, "drone.yaml")
