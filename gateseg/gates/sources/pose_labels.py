"""Labels without clicking: from where the drone was, where its camera sits, and where the gates stand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationInfo, model_validator
from scipy.spatial.transform import Rotation

from gateseg.core.config import Settings, base_folder, read_yaml
from gateseg.core.images import Size
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import Labels, project_gates
from gateseg.geometry.faces import to_planes
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.tracks import Track
from gateseg.io.pose_log import PoseLog
from gateseg.io.tables import to_number


class Mount(Settings):
    """Where the camera sits on the body whose poses are logged, in its axes: forward, left, up.

    It may also be written as `x,y,z,tilt[,yaw,roll]`, as `optical` when the log is of the camera's own axes (right,
    down, forward), or as a Kalibr file with `T_cam_imu`.
    """

    position: tuple[float, float, float] = (0, 0, 0)
    tilt_deg: float = 0.0
    """Upwards."""
    yaw_deg: float = 0.0
    """To the left."""
    roll_deg: float = 0.0
    time_shift: float = 0.0
    """Seconds to add to the camera's clock to get the body's: Kalibr's `timeshift_cam_imu`."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str):
            path, _, camera = value.rpartition(":") if ":cam" in value else (value, "", "cam0")
            if value.lower() == "optical":
                return _fields(Pose())
            if (file := base_folder(info) / Path(path).expanduser()).is_file():
                return _from_kalibr(file, camera)
            value = [to_number(cell) for cell in value.replace(",", " ").split()]
        if not isinstance(value, list | tuple):
            return value
        if len(value) not in (4, 6) or None in value:
            raise ValueError(
                "give x,y,z,tilt or x,y,z,tilt,yaw,roll in metres and degrees, a Kalibr file, or 'optical'"
            )
        return {"position": value[:3], **dict(zip(("tilt_deg", "yaw_deg", "roll_deg"), value[3:], strict=False))}

    @property
    def pose(self) -> Pose:
        """The camera's pose in the body frame."""
        angles = map(math.radians, (self.yaw_deg, -self.tilt_deg, self.roll_deg))
        return Pose(np.array(self.position, float), rotation(*angles) @ CAMERA_IN_BODY)


def _fields(pose: Pose) -> dict[str, Any]:
    """Return the `Mount` fields of a camera's pose, even in gimbal lock: a camera often looks along the body's z."""
    turn = pose.rotation @ CAMERA_IN_BODY.T
    yaw, tilt = math.atan2(turn[1, 0], turn[0, 0]), math.atan2(turn[2, 0], math.hypot(turn[0, 0], turn[1, 0]))
    rest = rotation(yaw, -tilt).T @ turn
    angles = {"tilt_deg": tilt, "yaw_deg": yaw, "roll_deg": math.atan2(rest[2, 1], rest[1, 1])}
    return {"position": pose.position.tolist(), **{name: math.degrees(angle) for name, angle in angles.items()}}


def _from_kalibr(path: Path, camera: str) -> dict[str, Any]:
    tree = read_yaml(path)
    try:
        entry = tree[camera]
        matrix = np.array(entry["T_cam_imu" if "T_cam_imu" in entry else "T_imu_cam"], float).reshape(4, 4)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} has no 4x4 T_cam_imu or T_imu_cam under {camera}") from None
    pose = Pose(matrix[:3, 3], matrix[:3, :3])
    shift = entry.get("timeshift_cam_imu") or 0.0
    return _fields(pose.inverse() if "T_cam_imu" in entry else pose) | {"time_shift": shift}


@dataclass(frozen=True)
class PoseLabeller:
    """Labels one frame by projecting a track's gates, given the camera's pose and its linear and angular velocity."""

    gates: Sequence[PlacedGate]
    occluders: np.ndarray
    pose: Pose
    velocity: np.ndarray
    spin: np.ndarray
    readout: float

    def label(self, size: Size, camera: Camera | None) -> tuple[Labels, np.ndarray | None]:
        """Return the frame's labels. Only the gates and their stands hide anything."""
        assert camera
        shot = Shot(camera, self.pose, self.velocity, self.spin, readout=self.readout)
        return project_gates(self.gates, self.occluders, shot), camera.calibrated


def pose_labellers(log: PoseLog, times: np.ndarray, mount: Mount, track: Track, readout: float) -> list[PoseLabeller]:
    """Return a labeller for each time on the log's clock, which is the middle of a frame's exposure."""
    gates, in_body = [one for placed in track.placed() for one in placed.openings()], mount.pose
    occluders = to_planes(np.concatenate([gate.faces() for gate in gates]))

    def camera_at(times: np.ndarray) -> tuple[np.ndarray, Rotation]:
        positions, attitudes = log.at(times)
        return positions + attitudes.apply(in_body.position), attitudes * Rotation.from_matrix(in_body.rotation)

    span = max(readout, 1e-3)
    (start, before), (positions, turns), (end, after) = (camera_at(times + side * span / 2) for side in (-1, 0, 1))
    motions = zip(
        positions, turns.as_matrix(), (end - start) / span, (after * before.inv()).as_rotvec() / span, strict=True
    )
    return [PoseLabeller(gates, occluders, Pose(p, r), velocity, spin, readout) for p, r, velocity, spin in motions]
