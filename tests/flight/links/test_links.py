import math
import os
import pty
import struct
import termios
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standins import DRONE, ArduCopter, Betaflight, Handset, Px4, SbusHandset, diff_all

from gateseg import InputError
from gateseg.core.config import validate
from gateseg.flight.commands import Command
from gateseg.flight.links import handset, mavlink, msp, msp_wire
from gateseg.flight.links.addresses import link_kind, open_link
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.ports import SerialPort

drone = Drone(**DRONE)
commands = st.builds(Command, st.floats(-50, 500), st.tuples(*[st.floats(-40, 40)] * 3).map(np.array))


def actual_rate(stick, center=70, most=670, expo=0.0):
    return math.radians(center * stick + (most - center) * abs(stick) * (expo * stick**5 + (1 - expo) * stick))


def test_frames_match_worked_out_bytes():
    assert handset.crc8(b"123456789") == 0xBC
    centred = "c81816" + "e0031ff8c0073ef0810f7c" * 2 + "ad"
    assert handset.crsf_frame([1500] * 16).hex() == centred
    assert handset.sbus_frame([1500] * 16).hex() == "0f" + centred[6:-2] + "0000"
    assert msp_wire.request(101) == b"$M<\x00\x65\x65"
    frame = msp_wire.request(msp.SET_RAW_RC, struct.pack("<4H", 1500, 1500, 1000, 2000))
    assert frame.hex() == "244d3c08c8dc05dc05e803d007fc"


@pytest.mark.parametrize(
    ("controller", "link"), [(Handset, handset.CrsfLink), (SbusHandset, handset.SbusLink), (Betaflight, msp.MspLink)]
)
@given(command=commands)
def test_betaflight_would_fly_the_rates_asked_for_and_never_arm(controller, link, command):
    link(far := controller(), drone).send(command)
    roll, pitch, throttle, yaw = far.heard[0].values
    flown = [actual_rate((value - 1500) / 500) for value in (roll, pitch, 3000 - yaw)]
    assert flown == pytest.approx(command.body_rates.clip(-actual_rate(1), actual_rate(1)), abs=0.023)  # half a µs
    assert 1055 < throttle <= 1715 and all(1000 <= value <= 2000 for value in (roll, pitch, yaw))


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
    reply = b"$M>" + msp_wire.request(101, payload)[3:]
    data = noise + reply[:-1] + bytes([reply[-1] ^ 1]) + reply + bytes(300)
    buffer, found = bytearray(), []
    for start in range(0, len(data), piece):
        buffer += data[start : start + piece]
        found += msp_wire.take_replies(buffer)
    assert found == [(101, payload)] and len(buffer) <= 2


@pytest.mark.parametrize(
    ("code", "index", "value", "message"),
    [
        (36, 1, 0x40, "RX_MSP"),
        (34, 7, 32, "on a switch"),
        (36, 1, 0x10, "3D"),
        (2, 0, ord("I"), "needs Betaflight"),
        (3, 2, 0, "version is"),
        (160, 0, 9, "mcu_id"),
        (64, 0, 9, "map is"),
        (44, 3, 0, "mid_rc is 1280, not 1500"),
        (44, 5, 0, "min_check"),
        (125, 1, 5, "yaw_deadband is 5, not 0"),
        (111, 22, 0, "rates_type is BETAFLIGHT, not ACTUAL"),
        (111, 3, 80, "pitch_srate"),
        (111, 10, 30, "yaw_expo"),
        (111, 7, 30, "thr_expo"),
        (111, 23, 30, "thr_hover"),
        (111, 14, 1, "throttle_limit_type"),
        (111, 17, 1, "roll_rate_limit"),
    ],
)
def test_msp_is_refused_unless_it_is_an_override_with_the_right_sticks(code, index, value, message):
    far = Betaflight()
    far.replies[code] = far.replies[code][:index] + bytes([value]) + far.replies[code][index + 1 :]
    with pytest.raises(InputError, match=message):
        msp.MspLink(far, drone)
    assert not far.heard


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reversed = OFF", "reversed = ON", "yaw_control_reversed is ON, not OFF"),
        ("1 1000 2000", "1 2000 1000", "rxrange"),
        ("mask = 15", "mask = 31", "mask is 31, not 15"),
    ],
)
def test_a_diff_that_is_out_of_date_is_refused(old, new, message):
    far = Betaflight()
    far.cli = far.cli.replace(old, new)
    with pytest.raises(InputError, match=message):
        msp.MspLink(far, drone)


def test_a_slow_betaflight_is_refused_by_its_setting():
    far = Betaflight()
    far.tick = 0.025
    with pytest.raises(InputError, match="serial_update_rate_hz"):
        msp.MspLink(far, drone)


@pytest.mark.parametrize(
    ("scheme", "line", "message"),
    [
        ("msp", "set msp_override_channels_mask = 7", "mask = 15"),
        ("msp", "set msp_override_channels_mask = 31", "mask = 15"),
        ("msp", "set msp_override_failsafe = ON", "msp_override_failsafe = OFF"),
        ("msp", "feature 3D", "feature -3D"),
        ("msp", "map 1234AETR", "first four"),
        ("msp", "adjrange 0 0 2 900 2100 1 2 0 0", "adjrange"),
        ("sbus", "adjrange 0 0 2 900 2100 12 2 0 0", "selects the rate profile"),
        ("sbus", "set yaw_control_reversed = ON", "yaw_control_reversed"),
        ("sbus", "rxrange 0 2000 1000", "rxrange"),
        ("crsf", "set mid_rc = 1600", "mid_rc"),
        ("crsf", "aux 0 0 0 900 1300 0 0", "ARM on a switch"),
        ("sbus", "aux 2 1 2 900 2100 0 0", "ANGLE mode off"),
        ("sbus", "aux 2 30 2 1700 2100 0 0\nset fpv_mix_degrees = 30", "fpv_mix_degrees"),
    ],
)
def test_settings_that_a_link_cannot_honour_are_refused(scheme, line, message):
    with pytest.raises(InputError, match=message):
        link_kind(scheme)(Betaflight(), Drone(**DRONE | {"betaflight": diff_all(line)}))


@pytest.mark.parametrize(
    ("scheme", "version"),
    [("msp", "4.3.1"), ("msp", "4.5.2"), ("msp", "2025.12.5"), ("msp", "2026.6.0-alpha"), ("sbus", "2026.6.1")],
)
def test_firmware_that_holds_the_last_command_is_refused_unless_the_risk_is_named(scheme, version):
    wary = DRONE | {"accept_held_commands": False}
    with pytest.raises(InputError, match=r"flies the last command.*accept_held_commands"):
        link_kind(scheme)(Betaflight(), Drone(**wary | {"betaflight": diff_all(version=version)}))
    assert msp.MspLink(Betaflight(), Drone(**wary)).switch is False


def test_sbus_is_sent_at_100000_baud_with_even_parity_and_two_stop_bits():
    ends = pty.openpty()
    with open_link(f"sbus:{os.ttyname(ends[1])}", drone) as link:
        assert (link.port._serial.baudrate, link.port._serial.parity) == (100_000, "E")  # a pty keeps no parity
        assert termios.tcgetattr(ends[1])[2] & termios.CSTOPB
    for end in ends:
        os.close(end)


def test_only_the_bench_link_is_not_real():
    schemes = "mavlink", "msp", "sbus", "crsf", "bench"
    assert [link_kind(f"{scheme}:x").real for scheme in schemes] == [True, True, True, True, False]


def test_msp_is_refused_without_a_mask():
    far = Betaflight()
    far.modes.remove(50)
    with pytest.raises(InputError, match="msp_override_channels_mask"):
        msp.MspLink(far, drone)


@pytest.mark.parametrize(
    ("controller", "name", "value"),
    [
        (Px4, "COM_OF_LOSS_T", 1),
        (ArduCopter, "GUID_TIMEOUT", 3),
        (ArduCopter, "GUID_OPTIONS", 0),
        (ArduCopter, "ATC_ANGLE_BOOST", 1),
    ],
)
def test_autopilots_are_refused_with_their_default_parameters(controller, name, value):
    far = controller()
    far.parameters[name] = value
    with pytest.raises(InputError, match=name):
        mavlink.MavlinkLink(far, drone)
    assert not far.heard


@pytest.mark.parametrize(
    ("controller", "module", "link"), [(Px4, mavlink, mavlink.MavlinkLink), (Betaflight, msp_wire, msp.MspLink)]
)
def test_a_controller_that_does_not_answer_gets_no_command(controller, module, link, monkeypatch):
    monkeypatch.setattr(module, "ANSWER_SECONDS", 0.02)
    far = controller()
    far.silent = True
    with pytest.raises(InputError, match="baud rate"):
        link(far, drone)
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
