"""Labels without clicking: from where the drone was, where its camera sits, and where the gates stand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationInfo, model_validator

from gateseg.core.config import Settings, base_folder, read_yaml
from gateseg.core.images import Size
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import Labels, project_gates
from gateseg.geometry.faces import to_planes
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.tracks import Track, euler_deg
from gateseg.io.pose_log import PoseLog
from gateseg.io.tables import to_number


class Mount(Settings):
    """Where the camera sits on the body whose poses are logged, in its axes: forward, left, up.

    It may also be written as `x,y,z,tilt[,yaw,roll]`, as `optical` when the log is of the camera's own axes (right,
    down, forward), as a file of these keys, such as `gateseg survey` writes, or as a Kalibr file with `T_cam_imu`.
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
                return mount_fields(Pose())
            if (file := base_folder(info) / Path(path).expanduser()).is_file():
                return _from_file(file, camera)
            value = [to_number(cell) for cell in value.replace(",", " ").split()]
        if not isinstance(value, list | tuple):
            return value
        if len(value) not in (4, 6) or None in value:
            raise ValueError(
                "give x,y,z,tilt or x,y,z,tilt,yaw,roll in metres and degrees, a mount or Kalibr file, or 'optical'"
            )
        return {"position": value[:3], **dict(zip(("tilt_deg", "yaw_deg", "roll_deg"), value[3:], strict=False))}

    @property
    def pose(self) -> Pose:
        """The camera's pose in the body frame."""
        angles = map(math.radians, (self.yaw_deg, -self.tilt_deg, self.roll_deg))
        return Pose(np.array(self.position, float), rotation(*angles) @ CAMERA_IN_BODY)


def mount_fields(pose: Pose) -> dict[str, Any]:
    """Return the `Mount` fields of a camera's pose."""
    yaw, pitch, roll = euler_deg(pose.rotation @ CAMERA_IN_BODY.T)
    return {"position": pose.position.tolist(), "tilt_deg": -pitch, "yaw_deg": yaw, "roll_deg": roll}


def _from_file(path: Path, camera: str) -> dict[str, Any]:
    tree = read_yaml(path)
    if isinstance(tree, dict) and tree.keys() & Mount.model_fields.keys():
        return tree
    try:
        entry = tree[camera]
        matrix = np.array(entry["T_cam_imu" if "T_cam_imu" in entry else "T_imu_cam"], float).reshape(4, 4)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} has no 4x4 T_cam_imu or T_imu_cam under {camera}") from None
    pose = Pose(matrix[:3, 3], matrix[:3, :3])
    shift = entry.get("timeshift_cam_imu") or 0.0
    return mount_fields(pose.inverse() if "T_cam_imu" in entry else pose) | {"time_shift": shift}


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
    gates = track.openings()
    occluders, motion = occluders_of(gates), log.motion(times, mount.pose, max(readout, 1e-3))
    rows = zip(motion.positions, motion.rotations, motion.velocities, motion.spins, strict=True)
    return [PoseLabeller(gates, occluders, Pose(p, r), velocity, spin, readout) for p, r, velocity, spin in rows]


def occluders_of(gates: Sequence[PlacedGate]) -> np.ndarray:
    """Return the solid faces of gates and their stands."""
    return to_planes(np.concatenate([gate.faces() for gate in gates]))
