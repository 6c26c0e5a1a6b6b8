"""One input of real frames, and where each frame's labels come from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from gateseg.core.bundled import locate
from gateseg.core.config import ExistingPath, Lowercase
from gateseg.core.errors import InputError
from gateseg.core.files import checksum, find_files
from gateseg.core.progress import log
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.recordings.finding import find_recordings
from gateseg.data.recordings.stills import Images
from gateseg.data.recordings.videos import Video
from gateseg.data.sources import fingerprint
from gateseg.data.store import MANIFEST
from gateseg.gates.sources.logged_footage import MAX_GAP_SECONDS, LoggedFootage, ModelReference
from gateseg.gates.sources.pose_labels import PoseLabeller, pose_labellers
from gateseg.gates.survey.estimate import Flight
from gateseg.gates.survey.fit import Given
from gateseg.gates.survey.labelling import RefinedLabeller
from gateseg.gates.survey.recording import DEFAULT_MODEL, refined_labellers
from gateseg.geometry.camera import Camera
from gateseg.geometry.regions import Meaning
from gateseg.io.bags.containers import bag_files
from gateseg.io.labels.annotation import Annotation, LabelSet, required
from gateseg.io.labels.finding import corner_table, match_frames, read_labels
from gateseg.io.labels.masks import is_mask

_LABEL_SUFFIXES = frozenset({".json", ".txt", ".csv", ".xml"})


class FrameRef(NamedTuple):
    """A reference to an unread frame: all that a worker needs to read and label it."""

    recording: Recording
    entry: Entry
    camera: Camera | None
    labeller: Annotation | PoseLabeller | RefinedLabeller | None = None

    @property
    def labelled(self) -> bool:
        """Whether it will carry a supervised loss, unless it turns out not to confirm its pose log."""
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


class Footage(LoggedFootage):
    """One of a source's `inputs`."""

    labels: ExistingPath | None = None
    """A label file or folder. The default is a corners.csv in `path`."""
    masks: Annotated[Meaning | None, Lowercase] = None
    """What masks and polygons cover."""
    category: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None
    """The class that is the gate."""
    rest_negative: bool = False
    """Whether the frames that have no label of the gate's class show no gate."""

    refine: bool = True
    """Whether labels from a pose log are fitted to the frames, or projected from the figures as they are given."""
    refine_model: ModelReference | None = None
    """The detector for that fit. The default is the bundled general-large."""

    @model_validator(mode="after")
    def _one_way_to_label(self) -> "Footage":
        timing = self.time_offset or self.fps or self.readout or self.max_gap != MAX_GAP_SECONDS
        if self.poses or self.pose_topic or self.track or self.mount or timing:
            if missing := [name for name in ("track", "mount") if getattr(self, name) is None]:
                raise ValueError(f"labels from a pose log need the {' and the '.join(missing)}")
            if self.labels or self.masks or self.rest_negative:
                raise ValueError("labels come from a pose log or from files, not both")
        if self.refine_model and not self.refine:
            raise ValueError("a model to refine with is given, but refining is off")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out the default refinement, so that an input still equals its record in an earlier dataset."""
        unused = {"refine": True, "refine_model": None}
        return {key: value for key, value in dump(self).items() if key not in unused or value != unused[key]}

    @property
    def _detector(self) -> Path:
        return self.refine_model or locate("model", DEFAULT_MODEL)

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
        if self.track and self.refine:
            inventory.fingerprints[f"the detector {self._detector}"] = checksum(self._detector)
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

    def _from_poses(self, refs: list[FrameRef]) -> list[FrameRef]:
        assert self.track and self.mount
        recording, camera = refs[0].recording, refs[0].camera
        if camera is None:
            raise InputError(
                f"{recording.path}: labels from a pose log need its calibration (--camera, or the input's 'camera')."
            )
        poses, covered, times = self.on_log(recording, [ref.entry for ref in refs])
        if len(covered) < len(refs):
            log.warning("%s: %d frames have no pose, and stay unlabelled.", recording.path, len(refs) - len(covered))
        labellers: Sequence[PoseLabeller | RefinedLabeller]
        if self.refine:
            flight, given = Flight(poses, times, camera, self.readout), Given(self.track, self.mount.pose)
            labellers = refined_labellers(recording, [refs[n].entry for n in covered], flight, given, self._detector)
        else:
            labellers = pose_labellers(poses, times, self.mount, self.track, self.readout)
        for number, labeller in zip(covered, labellers, strict=True):
            refs[number] = refs[number]._replace(labeller=labeller)
        return refs
