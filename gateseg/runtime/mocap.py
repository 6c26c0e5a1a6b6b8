"""Poses from motion capture over MAVLink, for hardware in the loop."""

import time
from collections.abc import Iterator
from threading import Event
from typing import Any

import numpy as np

from gateseg.geometry.pose import Pose, rotation
from gateseg.runtime.links.mavlink import open_codec
from gateseg.runtime.links.ports import Port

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
    """The poses of the first body that is heard."""

    def __init__(self, port: Port) -> None:
        self.port, self.codec = port, open_codec(port)
        self._last = b""

    def __call__(self, stop: Event) -> Iterator[tuple[Pose, float]]:
        body = None
        while not stop.wait(POLL_SECONDS):
            for message in self.codec.parse_buffer(self.port.read()) or ():
                sender = message.get_srcSystem(), message.get_srcComponent()
                if body in (None, sender) and (pose := read_pose(message)):
                    body = sender
                    yield pose, time.monotonic()

    def is_still(self, pose: Pose) -> bool:
        """Say whether a pose repeats the last to the bit, as from a tracker that has lost the body."""
        last, self._last = self._last, pose.position.tobytes() + pose.rotation.tobytes()
        return last == self._last
