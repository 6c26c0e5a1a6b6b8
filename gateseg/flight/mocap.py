"""Poses from motion capture over MAVLink, for hardware in the loop."""

import time
from collections import deque
from collections.abc import Iterator
from threading import Event
from typing import Any

import numpy as np

from gateseg.flight.links.mavlink import open_codec
from gateseg.flight.links.ports import Port
from gateseg.geometry.pose import Pose, rotation

_FLIP = np.array([1.0, -1, -1])  # north-east-down to the track's axes, and forward-right-down to the body's
_EULER = "VISION_POSITION_ESTIMATE", "VICON_POSITION_ESTIMATE"
POLL_SECONDS = 0.001


def read_pose(message: Any) -> Pose | None:
    """Return the body's pose on the track, if a message holds a valid one."""
    if message.get_type() == "ATT_POS_MOCAP" and abs(np.linalg.norm(message.q) - 1) < 0.1:
        w, *axis = message.q / np.linalg.norm(message.q)
        cross = np.cross(np.eye(3), axis)
        turned = np.eye(3) + 2 * (w * cross + cross @ cross)
    elif message.get_type() in _EULER and np.isfinite([message.yaw, message.pitch, message.roll]).all():
        turned = rotation(message.yaw, message.pitch, message.roll)
    else:
        return None
    position = np.array([message.x, message.y, message.z])
    return Pose(position * _FLIP, turned * np.outer(_FLIP, _FLIP)) if np.isfinite(position).all() else None


class Mocap:
    """The poses of the first body that is heard, `delay` seconds late, as video would show them."""

    def __init__(self, port: Port, delay: float) -> None:
        self.port, self.codec, self.delay = port, open_codec(port), delay
        self._still = False

    def __call__(self, stop: Event) -> Iterator[tuple[Pose, float]]:
        """For each new pose, yield the delayed one with the current time, so that the failsafe sees no extra age."""
        body, last = None, b""
        recent: deque[tuple[float, Pose]] = deque()
        while not stop.wait(POLL_SECONDS):
            for message in self.codec.parse_buffer(self.port.read()) or ():
                # Two kinds of message for one pose differ by rounding, which would look like motion.
                sender = message.get_srcSystem(), message.get_srcComponent(), message.get_type()
                if body in (None, sender) and (pose := read_pose(message)):
                    now, exact = time.monotonic(), pose.position.tobytes() + pose.rotation.tobytes()
                    body, self._still, last = sender, exact == last, exact
                    recent.append((now, pose))
                    while recent[0][0] < now - self.delay:
                        recent.popleft()
                    yield recent[0][1], now

    def is_still(self, delayed: Pose) -> bool:
        """Say whether the newest pose repeats the last to the bit, as from a tracker that has lost the body."""
        return self._still
