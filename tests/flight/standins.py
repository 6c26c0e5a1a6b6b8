"""Stand-ins for flight controllers and a video transmitter. They decode by the specifications, not with gateseg."""

import math
import os
import pty
import select
import socket
import struct
import time
import tty
from contextlib import suppress
from fractions import Fraction
from threading import Event, Thread
from typing import NamedTuple

import av
import cv2
import numpy as np
from fastcrc import crc8
from pymavlink.dialects.v20 import common


def diff_all(*lines, version="2026.6.1"):
    """As Betaflight prints it, with `lines` in the selected rate profile."""
    return "\n".join(
        [
            "# version",
            f"# Betaflight / STM32F7X2 (S7X2) {version} Jun  1 2026 / 10:00:00 (abcdef123) MSP API: 1.48",
            "batch start\ndefaults nosave\nmcu_id 000000010000000200000003",
            "aux 0 0 0 1700 2100 0 0\naux 1 50 1 1700 2100 0 0\nset msp_override_channels_mask = 15",
            "profile 0\nrateprofile 0",
            *lines,
            "rateprofile 1\nset roll_srate = 20\n# restore original rateprofile selection\nrateprofile 0\nsave\n",
        ]
    )


DRONE = {
    "thrust_map": [[0.05, 0], [0.25, 8], [0.3, 9.81], [0.7, 30]],
    "camera_tilt_deg": 30,
    "betaflight": diff_all(),
    "accept_held_commands": True,
}


class Heard(NamedTuple):
    time: float
    kind: str  # "policy", "standby" or "safe"
    values: tuple


def sticks_kind(roll, pitch, throttle, yaw):
    centred = roll == pitch == yaw == 1500
    return next(
        (kind for kind, at in (("standby", 1335), ("safe", 1287.5)) if centred and abs(throttle - at) < 0.6), "policy"
    )


class Controller:
    """Also a port, for a link in the same process."""

    name, switch, armed, silent = "stand-in", False, True, False

    def __init__(self):
        self.heard, self.clock, self.inbox, self.outbox = [], time.monotonic, b"", b""

    def read(self):
        replies, self.outbox = self.outbox, b""
        return b"" if self.silent else replies

    def note(self, kind, *values):
        self.heard.append(Heard(self.clock(), kind, values))


class Handset(Controller):
    size = 26

    def unwrap(self, frame):
        assert frame[:3] == b"\xc8\x18\x16" and crc8.dvb_s2(frame[2:25]) == frame[25]
        return frame[3:25]

    def write(self, data):
        self.inbox += data
        while len(self.inbox) >= self.size:
            frame, self.inbox = self.inbox[: self.size], self.inbox[self.size :]
            bits = np.unpackbits(np.frombuffer(self.unwrap(frame), np.uint8), bitorder="little").reshape(16, 11)
            channels = ((bits @ 2 ** np.arange(11) - 992) * 5 / 8 + 1500).tolist()
            assert max(channels[4:]) < 1000
            self.note(sticks_kind(*channels[:4]), *channels[:4])


class SbusHandset(Handset):
    size = 25

    def unwrap(self, frame):
        assert (frame[0], frame[23], frame[24]) == (0x0F, 0, 0)
        return frame[1:23]


class Betaflight(Controller):
    """With a `tick`, it serves one frame in each, as the firmware does. It is disarmed until its CLI has been read."""

    tick, due, rateprofile, checked = 0, 0, 0, False

    def __init__(self):
        super().__init__()
        self.angle, self.modes = False, [0, 1, *range(100, 131), 50]  # the override is on the second page
        self.cli = "".join(f"rxrange {index} 1000 2000\r\n" for index in range(4))
        self.cli += "yaw_control_reversed = OFF\r\nAllowed values: OFF, ON\r\nquickrates_rc_expo = OFF\r\n"
        self.cli += "msp_override_channels_mask = 15\r\nmsp_override_failsafe = OFF\r\n"
        self.replies = {
            2: b"BTFL",
            3: bytes([26, 6, 1]),
            44: struct.pack("<B3HB2H10xB", 9, 1900, 1500, 1050, 0, 885, 2115, 0),
            160: struct.pack("<3I", 1, 2, 3),
            34: bytes([0, 0, 32, 48, 50, 1, 32, 48, 0, 0, 0, 0]),
            36: struct.pack("<I", 1 << 3),
            64: bytes([0, 1, 3, 2, 4, 5, 6, 7]),
            111: struct.pack("<8BH6B3H2B", 7, 0, 67, 67, 67, 0, 50, 0, 0, 0, 7, 7, 0, 0, 100, 1998, 1998, 1998, 3, 50),
            125: bytes(5),
            200: b"",
        }

    def read(self):
        self.write(b"")
        return super().read()

    def write(self, data):
        now = self.clock()
        if self.tick and not self.inbox:
            self.due = max(self.due, math.ceil(now / self.tick) * self.tick)
        self.inbox += data
        if self.inbox[:1] == b"\x02" and self.inbox[-1:] == b"\x03":
            self.inbox, self.outbox, self.checked = b"", b"\x02" + self.cli.encode() + b"\x03", True
        while self.inbox[:1] == b"$" and len(self.inbox) >= (size := 6 + sum(self.inbox[3:4])) and now >= self.due:
            self.due += self.tick
            frame, self.inbox = self.inbox[:size], self.inbox[size:]
            assert frame[:3] == b"$M<" and np.bitwise_xor.reduce(list(frame[3:-1])) == frame[-1]
            code, payload = frame[4], frame[5:-1]
            if code == 200:
                self.note(sticks_kind(*(channels := struct.unpack("<4H", payload))), *channels)
            if code == 150:
                modes = (self.armed and self.checked) | self.angle << 1
                reply = struct.pack("<3HIBH4B", 125, 0, 35, modes, 0, 9, 4, self.rateprofile, 1, self.switch << 1)
            else:
                reply = bytes(self.modes[32 * payload[0] :][:32]) if code == 119 else self.replies[code]
            body = bytes([len(reply), code]) + reply
            self.outbox += b"$M>" + body + bytes([np.bitwise_xor.reduce(list(body))])


class Px4(Controller):
    autopilot, modes, yaw = common.MAV_AUTOPILOT_PX4, (3 << 16, 6 << 16), 1.0
    beating, version = True, (1, 16, 0)
    stock = (("COM_OBL_RC_ACT", 0), ("MC_ROLLRATE_MAX", 220.0), ("MC_PITCHRATE_MAX", 220.0), ("MC_YAWRATE_MAX", 200.0))

    def __init__(self):
        super().__init__()
        self.parameters = {"COM_OF_LOSS_T": 0.2, "GUID_TIMEOUT": 0.2, "GUID_OPTIONS": 8, "ATC_ANGLE_BOOST": 0}
        self.parameters.update(self.stock)
        self.codec, self.reported = common.MAVLink(None, 7, 1), -math.inf
        self.beat, self.beat_interval = -math.inf, 1.0

    def read(self):
        now, codec = self.clock(), self.codec
        if self.beating and now - self.beat >= self.beat_interval:
            beat = codec.heartbeat_encode(2, self.autopilot, 1 | self.armed << 7, self.modes[self.switch], 4)
            self.beat, self.outbox = now, self.outbox + beat.pack(codec)
        if now - self.reported > 0.02:
            self.reported = now
            self.outbox += codec.attitude_encode(0, 0, 0, self.yaw, 0, 0, 0).pack(codec)
        return super().read()

    def write(self, data):
        for m in self.codec.parse_buffer(data) or ():
            if m.get_type() == "SET_ATTITUDE_TARGET":
                assert (m.target_system, m.target_component) == (7, 1)
                rates = m.body_roll_rate, m.body_pitch_rate, m.body_yaw_rate
                self.note({128: "policy", 7: "standby"}[m.type_mask], *rates, m.thrust, *m.q)
            elif m.get_type() == "SET_POSITION_TARGET_LOCAL_NED":
                assert (m.target_system, m.target_component, m.coordinate_frame) == (7, 1, common.MAV_FRAME_BODY_NED)
                unused = "X", "Y", "Z", "AX", "AY", "AZ", "YAW"
                assert m.type_mask == sum(getattr(common, f"POSITION_TARGET_TYPEMASK_{name}_IGNORE") for name in unused)
                motion = m.vx, m.vy, m.vz, m.yaw_rate
                self.note("policy" if any(motion) else "standby", *motion)
            elif m.get_type() == "PARAM_REQUEST_READ":
                if m.param_id in self.parameters:
                    self.outbox += self.parameter(m.param_id).pack(self.codec)
            elif m.get_type() != "HEARTBEAT":  # nothing that could arm it, or change its mode
                assert m.command in (common.MAV_CMD_SET_MESSAGE_INTERVAL, common.MAV_CMD_REQUEST_MESSAGE)
                if m.param1 == 0 and m.command == common.MAV_CMD_REQUEST_MESSAGE:
                    self.beat = -math.inf
                elif m.param1 == common.MAVLINK_MSG_ID_AUTOPILOT_VERSION and self.version:
                    number = int.from_bytes(bytes([*self.version, common.FIRMWARE_VERSION_TYPE_OFFICIAL]), "big")
                    reply = self.codec.autopilot_version_encode(0, number, 0, 0, 0, *[bytes(8)] * 3, 0, 0, 0)
                    self.outbox += reply.pack(self.codec)
                elif m.param1 == 0 and self.autopilot != common.MAV_AUTOPILOT_PX4:  # which refuses that
                    self.beat_interval = m.param2 / 1e6

    def parameter(self, name):
        """PX4 copies an integer's bytes into the float, and ArduPilot converts it."""
        value, kind = self.parameters[name], common.MAV_PARAM_TYPE_REAL32
        if isinstance(value, int):
            kind = common.MAV_PARAM_TYPE_INT32
            if self.autopilot == common.MAV_AUTOPILOT_PX4:
                (value,) = struct.unpack("<f", struct.pack("<i", value))
        return self.codec.param_value_encode(name.encode(), value, kind, 1, 0)


class ArduCopter(Px4):
    autopilot, modes = common.MAV_AUTOPILOT_ARDUPILOTMEGA, (5, 4)
    version = 4, 6, 3
    stock = (("ATC_RATE_FF_ENAB", 1), ("ATC_SLEW_YAW", 6000.0), *((f"ATC_RATE_{axis}_MAX", 0.0) for axis in "RPY"))


STICKS = "sbus", "crsf", "msp"
CONTROLLERS = {"px4": Px4, "ardupilot": ArduCopter, "sbus": SbusHandset, "crsf": Handset, "msp": Betaflight}


class Running:
    """Calls `turn` in a thread until it is closed, and then raises what that raised."""

    def start(self):
        self.stop, self.error = Event(), None
        self.thread = Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self):
        try:
            while not self.stop.is_set():
                self.turn()
        except Exception as error:
            self.error = error

    def close(self):
        self.stop.set()
        self.thread.join()
        if self.error:
            raise self.error


class Cable(Running):
    """Puts a controller on a loopback UDP port, or on a pseudo-terminal."""

    def __init__(self, kind, serial=False):
        self.controller, self.peer, self.serial = CONTROLLERS[kind](), None, serial or kind in STICKS
        scheme = kind if kind in STICKS else "mavlink"
        if self.serial:
            ours, theirs = pty.openpty()
            tty.setraw(theirs)
            os.set_blocking(ours, False)
            self.url, self.end, self.far = f"{scheme}:{os.ttyname(theirs)}", os.fdopen(ours, "r+b", 0), theirs
        else:
            self.end = socket.socket(type=socket.SOCK_DGRAM)
            self.end.bind(("127.0.0.1", 0))
            self.url = f"{scheme}:udpout:127.0.0.1:{self.end.getsockname()[1]}"
        self.start()

    def turn(self):
        if select.select([self.end], [], [], 0.02)[0]:
            data, self.peer = (self.end.read(4096), True) if self.serial else self.end.recvfrom(4096)
            self.controller.write(data or b"")
        if self.peer and (reply := self.controller.read()):
            self.end.write(reply) if self.serial else self.end.sendto(reply, self.peer)

    def close(self):
        if not self.stop.is_set():
            super().close()
            self.end.close()
            if self.serial:
                os.close(self.far)


def free_port():
    """An even one, as RTP needs, below those that the system hands out."""
    for port in np.random.default_rng().permutation(np.arange(20000, 32000, 2)).tolist():
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", port))
            return port


def picture(index, size=(320, 180), gate=True):
    """A swaying gate before a dim wall."""
    wall = np.random.default_rng(0).integers(20, 110, (5, 9, 3), np.uint8)
    image = cv2.resize(np.roll(cv2.resize(wall, (320, 180), interpolation=cv2.INTER_CUBIC), 6 * index, 1), size)
    if gate:
        scale, x = size[1] / 180, 110 + 30 * math.sin(index / 5)
        corners = np.round(np.array([[x, 40], [x + 100, 140]]) * scale).astype(int).tolist()
        cv2.rectangle(image, *corners, (255, 120, 20), round(14 * scale))
    return image


class Transmitter(Running):
    """Sends H.264 on loopback, in MPEG-TS or RTP. Its attributes can be changed as it runs."""

    def __init__(self, size=(320, 180), rate=30, rtp_port=None, on=True):
        self.size, self.rate, self.on, self.frozen, self.gate = size, rate, on, False, True
        self.format, self.port = "rtp" if rtp_port else "mpegts", rtp_port or free_port()
        self.url = f"{'rtp' if rtp_port else 'udp'}://127.0.0.1:{self.port}"
        self.container, self.index, self.began = None, 0, time.monotonic()
        self.start()

    def turn(self):
        number = int((time.monotonic() - self.began) * self.rate) + 1
        time.sleep(max(0, self.began + number / self.rate - time.monotonic()))
        size = self.size
        if self.container and (not self.on or size != (self.stream.width, self.stream.height)):
            self.container = self.container.close()
        if self.on:
            if not self.container:
                options = {"flush_packets": "1", "max_delay": "0"}
                self.container = av.open(f"{self.url}?pkt_size=1316&localaddr=127.0.0.1", "w", self.format, options)
                coding = {"preset": "ultrafast", "tune": "zerolatency", "g": "10", "x264-params": "repeat-headers=1"}
                self.stream = self.container.add_stream("libx264", self.rate, coding, width=size[0], height=size[1])
            self.index += not self.frozen
            frame = av.VideoFrame.from_ndarray(picture(self.index, size, self.gate), "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, self.rate)
            self.container.mux(self.stream.encode(frame))

    def close(self):
        super().close()
        if self.container:
            self.container.close()


def wait_for(condition, what="", seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what() if callable(what) else what}"
        time.sleep(0.005)
    return result
