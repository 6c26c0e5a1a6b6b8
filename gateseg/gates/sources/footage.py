"""One input of real frames, and where each frame's labels come from."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from gateseg.core.config import ExistingPath, Lowercase, Settings, by_name
from gateseg.core.errors import InputError
from gateseg.core.files import find_files
from gateseg.core.progress import log
from gateseg.data.recordings.bags import Bag
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.recordings.finding import find_recordings
from gateseg.data.recordings.stills import Images
from gateseg.data.recordings.videos import Video
from gateseg.data.sources import fingerprint
from gateseg.data.store import MANIFEST
from gateseg.gates.sources.pose_labels import Mount, PoseLabeller, pose_labellers
from gateseg.geometry.calibration_files.camera_yaml import CameraReference
from gateseg.geometry.camera import Camera
from gateseg.geometry.regions import Meaning
from gateseg.geometry.tracks import Track
from gateseg.io.bags.containers import bag_files, is_bag
from gateseg.io.labels.annotation import Annotation, LabelSet, required
from gateseg.io.labels.finding import corner_table, match_frames, read_labels
from gateseg.io.labels.masks import is_mask
from gateseg.io.pose_log import PoseLog, read_pose_file, read_pose_topic

MAX_GAP_SECONDS = 0.15
_LABEL_SUFFIXES = frozenset({".json", ".txt", ".csv", ".xml"})


class FrameRef(NamedTuple):
    """A reference to an unread frame: all that a worker needs to read and label it."""

    recording: Recording
    entry: Entry
    camera: Camera | None
    labeller: Annotation | PoseLabeller | None = None

    @property
    def labelled(self) -> bool:
        """Whether it will carry a supervised loss."""
        return self.labeller is not None or self.entry.labelled


@dataclass
class Inventory:
    """The list of an input's frames, made without reading them."""

    refs: list[FrameRef] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    ignored: Counter[str] = field(default_factory=Counter)
    """How many labels were of no use, by reason."""
    skipped: list[str] = field(default_factory=list)
    """A message for each file that is unreadable or cut off."""
    boxed: dict[int, Annotation] = field(default_factory=dict)
    """The entries of frames whose gates have only boxes, by their place in `refs`."""


class Footage(Settings):
    """One of a source's `inputs`."""

    path: ExistingPath
    """A bag, a video, an image, a folder of any of these, or an imported dataset."""
    topic: str | None = None
    camera: CameraReference | None = None
    """The calibration of these frames, in place of any that was recorded."""

    labels: ExistingPath | None = None
    """A label file or folder. The default is a corners.csv in `path`."""
    masks: Annotated[Meaning | None, Lowercase] = None
    """What masks and polygons cover."""
    category: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None
    """The class that is the gate."""
    rest_negative: bool = False
    """Whether the frames that have no label of the gate's class show no gate."""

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
    def _one_way_to_label(self) -> "Footage":
        timing = self.time_offset or self.fps or self.readout or self.max_gap != MAX_GAP_SECONDS
        if self.poses or self.pose_topic or self.track or self.mount or timing:
            if missing := [name for name in ("track", "mount") if getattr(self, name) is None]:
                raise ValueError(f"labels from a pose log need the {' and the '.join(missing)}")
            if self.labels or self.masks or self.rest_negative:
                raise ValueError("labels come from a pose log or from files, not both")
        if self.pose_topic and self.poses and not is_bag(self.poses):
            raise ValueError("a pose topic is for a bag, but the poses are a table")
        return self

    @cached_property
    def inventory(self) -> Inventory:
        """List the frames and match their labels. Any fault that shows without decoding is raised here."""
        inventory = Inventory()
        origin = None if self.track else self.labels or (self.path if self.masks else corner_table(self.path))
        labels = read_labels(origin, self.path, self.masks, self.category) if origin else LabelSet()
        masks, files = set(labels.files if labels.masks else ()), []
        recordings = find_recordings(self.path, self.topic)
        if self.track and sum(isinstance(recording, Video) for recording in recordings) > 1:
            raise InputError(f"{self.path}: each video's clock starts at 0. Give them one by one, with their offsets.")
        for recording in recordings:
            entries = [entry for entry in recording.entries(inventory.skipped) if entry.path not in masks]
            if isinstance(recording, Images) and recording.path.is_dir():
                entries = self._without_masks(entries, labelled=bool(origin or self.track))
            camera = self.camera or recording.camera()
            refs = [FrameRef(recording, entry, camera) for entry in entries]
            inventory.refs += self._from_poses(refs) if self.track and refs else refs
            files += recording.files(entries)
        if not inventory.refs:
            raise InputError(inventory.skipped[0] if inventory.skipped else f"{self.path}: it has no frames.")
        inventory.fingerprints[str(self.path)] = fingerprint(files)
        if self.poses:
            inventory.fingerprints[f"the pose log {self.poses}"] = fingerprint(bag_files(self.poses))
        if origin:
            inventory.fingerprints[f"the labelling in {origin}"] = fingerprint(labels.files)
        elif not any(ref.labelled for ref in inventory.refs):
            for unused in [file for file in find_files(self.path, _LABEL_SUFFIXES) if file.name != MANIFEST][:1]:
                log.info("If %s holds labels, give it or its folder with --labels ('labels' in a recipe).", unused)
        self._from_labels(inventory, labels, origin or self.path)
        return inventory

    def _without_masks(self, entries: list[Entry], labelled: bool) -> list[Entry]:
        """Leave out the mask images that are stored among the frames."""
        frames = [entry for entry in entries if not is_mask(entry.path, self.path)]
        if frames and len(frames) < len(entries) and not labelled:
            required(self.masks, self.path)
        return frames or entries

    def _from_labels(self, inventory: Inventory, labels: LabelSet, origin: Path) -> None:
        matched = match_frames(labels, [ref.entry.path for ref in inventory.refs], origin)
        inventory.ignored = +(labels.skipped + Counter({"with no frame": len(labels.frames) - len(matched)}))
        for number, ref in enumerate(inventory.refs):
            entry = matched.get(number)
            if entry and entry.usable:
                inventory.refs[number] = ref._replace(labeller=entry)
            elif entry and entry.gate_boxes:
                inventory.boxed[number] = entry
            elif self.rest_negative and not (entry and entry.has_gates) and not ref.labelled:
                inventory.refs[number] = ref._replace(labeller=Annotation())
        if labels.skipped:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in labels.skipped.items())
            note = " Boxes count for gate F1, but give no edges." if inventory.boxed else ""
            log.warning("%s: skipped labels: %s.%s", origin, reasons, note)

    @cached_property
    def _shared_log(self) -> PoseLog | None:
        if self.poses is None:
            return None
        return read_pose_topic(self.poses, self.pose_topic) if is_bag(self.poses) else read_pose_file(self.poses)

    def _from_poses(self, refs: list[FrameRef]) -> list[FrameRef]:
        assert self.track and self.mount
        recording, camera = refs[0].recording, refs[0].camera
        if camera is None:
            raise InputError(
                f"{recording.path}: labels from a pose log need its calibration (--camera, or the input's 'camera')."
            )
        if not self.poses and not isinstance(recording, Bag):
            raise InputError(f"{recording.path}: it holds no poses. Give a log with --poses ('poses' in a recipe).")
        poses = self._shared_log or read_pose_topic(recording.path, self.pose_topic)
        times = np.arange(len(refs)) / self.fps if self.fps else np.array([ref.entry.time for ref in refs], float)
        if np.isnan(times).any():
            raise InputError(
                f"{refs[int(np.isnan(times).argmax())].entry.path}: its name is no time stamp, so it has no place "
                "in the pose log. Give the frames' rate with --fps ('fps' in a recipe)."
            )
        times = times + self.time_offset + self.mount.time_shift
        covered = np.flatnonzero(poses.covers(times, self.max_gap))
        if not len(covered):
            raise InputError(
                f"{recording.path}: no frame has a pose. With the offset, frames run from {times.min():.3f} to "
                f"{times.max():.3f} s, and poses from {poses.times[0]:.3f} to {poses.times[-1]:.3f} s, about "
                f"{np.median(np.diff(poses.times)):.3g} s apart. Set --time-offset or --max-gap."
            )
        if len(covered) < len(refs):
            log.warning("%s: %d frames have no pose, and stay unlabelled.", recording.path, len(refs) - len(covered))
        labellers = pose_labellers(poses, times[covered], self.mount, self.track, self.readout)
        for number, labeller in zip(covered, labellers, strict=True):
            refs[number] = refs[number]._replace(labeller=labeller)
        return refs
