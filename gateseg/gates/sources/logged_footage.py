"""Frames with a pose log: where each frame lies on the log's clock."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, ValidationInfo, model_validator

from gateseg.core.bundled import locate
from gateseg.core.config import ExistingPath, Settings, base_folder, by_name
from gateseg.core.errors import InputError
from gateseg.data.recordings.bags import Bag
from gateseg.data.recordings.base import Entry, Recording
from gateseg.gates.sources.pose_labels import Mount
from gateseg.geometry.calibration_files.camera_yaml import CameraReference
from gateseg.geometry.tracks import Track
from gateseg.io.bags.containers import is_bag
from gateseg.io.pose_log import PoseLog, read_pose_file, read_pose_topic

MAX_GAP_SECONDS = 0.15
MAX_POSE_PERIOD = 1.0  # seconds; poses that are usually further apart are timed in another unit
MIN_UNIT_RATIO = 200  # of the log's length to the frames', in that case


def _locate_model(name: str | Path, info: ValidationInfo) -> Path:
    return locate("model", str(name), base_folder(info)).resolve()


ModelReference = Annotated[Path, BeforeValidator(_locate_model)]
"""A model in a settings file: a path or a bundled name."""


class LoggedFootage(Settings):
    """Real frames, and perhaps the poses of the drone that took them."""

    path: ExistingPath
    """A bag, a video, an image, a folder of any of these, or an imported dataset."""
    topic: str | None = None
    camera: CameraReference | None = None
    """The calibration of these frames, in place of any that was recorded."""

    track: Annotated[Track | None, by_name("track", Track.load)] = None
    mount: Mount | None = None
    poses: ExistingPath | None = None
    """A pose log, or a bag with one. The default is the bag that holds the frames."""
    pose_topic: str | None = None
    time_offset: float = 0.0
    """Seconds to add to a frame's time to get the log's."""
    max_gap: PositiveFloat = MAX_GAP_SECONDS
    """Frames between two poses that are more seconds apart stay unlabelled."""
    readout: Annotated[float, Field(ge=0, le=0.1)] = 0.0
    """A rolling shutter's seconds from the first row to the last."""
    fps: PositiveFloat | None = None
    """Gives frame n the time n / fps, in place of its own timestamp."""

    @model_validator(mode="after")
    def _topic_needs_bag(self) -> "LoggedFootage":
        if self.pose_topic and self.poses and not is_bag(self.poses):
            raise ValueError("a pose topic is for a bag, but the poses are a table")
        return self

    @property
    def whole_offset(self) -> float:
        """The time offset, with the mount's."""
        return self.time_offset + (self.mount.time_shift if self.mount else 0.0)

    @cached_property
    def _shared_log(self) -> PoseLog | None:
        if self.poses is None:
            return None
        return read_pose_topic(self.poses, self.pose_topic) if is_bag(self.poses) else read_pose_file(self.poses)

    def on_log(self, recording: Recording, entries: Sequence[Entry]) -> tuple[PoseLog, np.ndarray, np.ndarray]:
        """Return a recording's log, the numbers of the frames that have a pose in it, and their times on its clock."""
        if not self.poses and not isinstance(recording, Bag):
            raise InputError(f"{recording.path}: it holds no poses. Give a log with --poses ('poses' in a recipe).")
        poses = self._shared_log or read_pose_topic(recording.path, self.pose_topic)
        times = np.arange(len(entries)) / self.fps if self.fps else np.array([entry.time for entry in entries], float)
        if np.isnan(times).any():
            raise InputError(
                f"{entries[int(np.isnan(times).argmax())].path}: its name is no time stamp, so it has no place "
                "in the pose log. Give the frames' rate with --fps ('fps' in a recipe)."
            )
        times = times + self.whole_offset
        covered = np.flatnonzero(poses.covers(times, self.max_gap))
        other_unit = poses.period > MAX_POSE_PERIOD and np.ptp(poses.times) > MIN_UNIT_RATIO * np.ptp(times) > 0
        if len(covered) and not other_unit:
            return poses, covered, times[covered]
        if other_unit:
            fix = "The log's times are not in seconds: name their column time_ms, time_us or time_ns."
        elif times.max() < poses.times[0] or times.min() > poses.times[-1]:
            start = self.time_offset + poses.times[0] - times.min()
            fix = f"The two clocks differ: if both began together, give --time-offset {start:.3f}."
        else:
            fix = "Set --time-offset or --max-gap."
        raise InputError(
            f"{recording.path}: no frame has a pose. With the offset, frames run from {times.min():.3f} to "
            f"{times.max():.3f} s, and poses from {poses.times[0]:.3f} to {poses.times[-1]:.3f} s, about "
            f"{poses.period:.3g} s apart. {fix}"
        )
