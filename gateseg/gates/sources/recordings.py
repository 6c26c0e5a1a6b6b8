"""Real frames as a source of a recipe: chosen, labelled, and reprojected to its camera."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field, model_validator

from gateseg.core.config import repeated
from gateseg.core.errors import InputError
from gateseg.core.images import Size, rescale_points, resize, size_of
from gateseg.core.progress import log
from gateseg.data.recordings.stills import Images, Imported
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job, SourceSettings
from gateseg.data.store import VALIDATION_SHARE, spread
from gateseg.gates.sources.footage import Footage, FrameRef
from gateseg.gates.survey.labelling import RefinedLabeller
from gateseg.geometry.camera import Camera
from gateseg.geometry.reprojection import Reprojection, aim
from gateseg.io.original_jpeg import original_jpeg

SHARD_FRAMES = 200
SHARD_PIXELS = 200_000_000  # a shard is held in memory, encoded
MAX_PROBE_FRAMES = 8  # frames of a recording that may all be unreadable before it is refused
MIN_LABELS_TO_SPLIT = 100  # with fewer labelled frames, none can be spared for validation
MAX_HELD_OUT_SHARE = 0.25  # the share of the labelled frames that a recording held out whole may have
MIN_SEGMENT_FRAMES = 25

_Angle = Annotated[float, Field(ge=-180, le=180)]
Angles = tuple[float, float, float]


class Recordings(SourceSettings):
    """A `recordings` section of a recipe. Any setting of an input may stand here, for all of them."""

    real: ClassVar[bool] = True

    kind: Literal["recordings"] = "recordings"
    inputs: list[Footage] = Field(default_factory=list)
    """Each is a path, or a path with settings."""
    rotation_deg: tuple[_Angle, _Angle, _Angle] = (0, 0, 0)
    """Where in the recipe's camera the frames go: yaw to the left, pitch downwards, roll clockwise."""
    sweep_deg: Annotated[tuple[_Angle, _Angle, _Angle], repeated(3)] = (0, 0, 0)
    """Each frame turns by up to this much more, at random, so that a narrow camera covers a wide one's whole view."""
    keep_size: bool = False
    """Whether to store frames at their camera's size, and not the recipe's."""

    @model_validator(mode="before")
    @classmethod
    def _share_settings(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section

        def spelled(settings: dict[Any, Any]) -> dict[str, Any]:
            return {str(key).lower().replace("-", "_"): value for key, value in settings.items()}

        section = spelled(section)
        shared = {key: section.pop(key) for key in Footage.model_fields if key in section and key != "path"}
        inputs = section.get("inputs") or []
        inputs = inputs if isinstance(inputs, list) else [inputs]
        inputs = [{"path": entry} if isinstance(entry, str | Path) else entry for entry in inputs]
        return section | {"inputs": [shared | spelled(entry) if isinstance(entry, dict) else entry for entry in inputs]}

    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        if not self.inputs:
            raise InputError(
                f"the source '{context.name}' needs real frames. List bags, videos or image folders under its "
                f"'inputs' (--set 'sources.{context.name}.inputs=[PATH]'), or leave it out with 'count: 0'."
            )
        fingerprints: dict[str, str] = {}
        refs: list[FrameRef] = []
        unread: list[str] = []
        for footage in self.inputs:
            fingerprints |= footage.inventory.fingerprints
            refs += footage.inventory.refs
            unread += footage.inventory.skipped
        refs = _in_sequences(self._choose(refs, context.name), context.name)
        view = _FrameTransform(context, self.rotation_deg, self.sweep_deg, self.keep_size)
        pixels = max(view.probe(list(group)) for _, group in groupby(refs, lambda ref: ref.recording))
        most = min(max(SHARD_PIXELS // pixels, 1), SHARD_FRAMES)
        shards = (refs[start : start + most] for start in range(0, len(refs), most))
        jobs = [Job(len(shard), partial(view.samples, shard, [] if n else unread)) for n, shard in enumerate(shards)]
        return fingerprints, jobs

    def _choose(self, refs: list[FrameRef], name: str) -> list[FrameRef]:
        """Return `count` frames, evenly spaced. Labelled ones come first, and none comes twice."""
        # An image is its own file, whichever folder it was found through.
        keys = Counter(
            (ref.entry.path,) if isinstance(ref.recording, Images) else (ref.entry.path, ref.recording, ref.entry.key)
            for ref in refs
        )
        if len(keys) < len(refs):
            raise InputError(f"the source '{name}' lists {keys.most_common(1)[0][0][0]} twice. Give each input once.")
        if len(refs) < self.count:
            log.warning("The source '%s' asks for %d frames, but its inputs have only %d.", name, self.count, len(refs))
        labelled = np.array([ref.labelled for ref in refs])
        chosen = spread(np.flatnonzero(labelled), self.count)
        if unlabelled := spread(np.flatnonzero(~labelled), self.count - len(chosen)):
            log.info("The source '%s' has %d unlabelled frames, which carry no supervised loss.", name, len(unlabelled))
        return [refs[number] for number in sorted(chosen + unlabelled)]


def _in_sequences(refs: list[FrameRef], source: str) -> list[FrameRef]:
    """Assign sequences, the units of the validation split: recordings, or segments of them if all are too long."""
    places: dict[tuple[Path, str], str] = {}
    names = []
    for ref in refs:
        place = ref.recording.path, ref.entry.sequence
        if place not in places:
            places[place] = place[1] if place[1] not in places.values() else f"{place[1]}~{len(places)}"
        names.append(places[place])
    sizes = Counter(name for name, ref in zip(names, refs, strict=True) if ref.labelled)
    if len(sizes) > 1 and sizes.total() < MIN_LABELS_TO_SPLIT:
        names = [source if ref.labelled else name for name, ref in zip(names, refs, strict=True)]
    elif sizes.total() >= MIN_LABELS_TO_SPLIT and min(sizes.values()) > MAX_HELD_OUT_SHARE * sizes.total():
        length, done = max(int(VALIDATION_SHARE * sizes.total()) - 1, MIN_SEGMENT_FRAMES), Counter[str]()
        for number, (name, ref) in enumerate(zip(list(names), refs, strict=True)):
            size = max(sizes[name], 1)
            names[number] += f"#{min(done[name], size - 1) * max(size // length, 1) // size}"
            done[name] += ref.labelled
    return [ref._replace(entry=ref.entry._replace(sequence=name)) for name, ref in zip(names, refs, strict=True)]


@lru_cache(2)
def _reprojection(source: Camera, target: Camera, angles: Angles) -> Reprojection:
    return Reprojection(source, target, aim(angles))


def read_frames(refs: Sequence[FrameRef], skipped: list[str]) -> Iterator[tuple[Sample, Camera | None]]:
    """Read frames and label them, each with its camera at its own size."""
    for recording, group in groupby(refs, lambda ref: ref.recording):
        by_name = {ref.entry: ref for ref in group}
        for entry, sample in recording.read(list(by_name), skipped):
            _, _, camera, labeller = by_name[entry]
            size = size_of(sample.image)
            try:
                if camera and not isinstance(recording, Imported):  # a dataset's frames may have been stretched
                    camera.check_frame(size)
                camera = camera and camera.resized(size)
                if labeller:
                    if isinstance(labeller, RefinedLabeller):
                        labels, valid = labeller.label(sample.image)
                    else:
                        labels, valid = labeller.label(size, camera)
                    if sample.valid is not None:
                        valid = sample.valid if valid is None else valid & sample.valid
                    sample = replace(sample, labels=labels, valid=valid)
            except InputError as error:
                skipped.append(f"{entry.path}: {error}")
            else:
                yield replace(sample, name=entry.name, sequence=entry.sequence), camera


@dataclass(frozen=True)
class _FrameTransform:
    """Resizes, rotates and reprojects frames into the dataset's camera."""

    context: Context
    rotation: Angles
    sweep: Angles
    keep_size: bool

    def probe(self, refs: list[FrameRef]) -> int:
        """Check before any work that a recording's frames can be read and rotated. Return a stored frame's pixels."""
        skipped: list[str] = []
        tried = [ref for ref in refs if ref.labelled] or refs
        found = next(read_frames(tried[:MAX_PROBE_FRAMES], skipped), None)
        if found is None:
            raise InputError(skipped[0])
        (sample, camera), target, path = found, self.context.camera, refs[0].recording.path
        if any(self.rotation + self.sweep) and camera is None:
            raise InputError(f"{path}: turning frames needs their calibration (--camera, or the input's 'camera').")
        if target and camera is None:
            log.info("%s has no calibration, so its frames are stored as they are, not reprojected.", path)
        width, height = self._size(sample, camera)
        return width * height

    def _size(self, sample: Sample, camera: Camera | None) -> Size:
        if not self.keep_size:
            return self.context.size
        return self.context.camera.size if camera and self.context.camera else size_of(sample.image)

    def samples(self, refs: list[FrameRef], unread: list[str], skipped: list[str]) -> Iterator[Sample]:
        """Make one shard's samples. It also records `unread`, the messages of files that could not be listed."""
        skipped += unread
        files = {(t.entry.sequence, t.entry.name): t.entry.path for t in refs if isinstance(t.recording, Images)}
        for sample, camera in read_frames(refs, skipped):
            size, rng = self._size(sample, camera), self.context.rng(ascii((sample.sequence, sample.name)))
            yaw, pitch, roll = (a + rng.uniform(-b, b) for a, b in zip(self.rotation, self.sweep, strict=True))
            target = camera and (self.context.camera or camera).resized(size)
            if camera is None or target is None or (_same_lens(camera, target) and not (yaw or pitch or roll)):
                file = files.get((sample.sequence, sample.name)) if size == size_of(sample.image) else None
                yield replace(_resized(sample, size), jpeg=original_jpeg(file, sample.image) if file else None)
                continue
            warp = _reprojection(camera, target, (yaw, pitch, roll))
            if not warp.seen.any():
                skipped.append(f"{sample.sequence}, {sample.name}: the rotation turns all of it out of view.")
                continue
            labels = sample.labels and warp.labels(sample.labels)
            yield replace(sample, image=warp.image(sample.image), labels=labels, valid=warp.valid(sample.valid))


def _same_lens(a: Camera, b: Camera) -> bool:
    """Return whether two cameras differ only in their size."""
    return np.allclose(a.resized(b.size).lens, b.lens, rtol=1e-9, atol=1e-9)


def _resized(sample: Sample, size: Size) -> Sample:
    old, labels, valid = size_of(sample.image), sample.labels, sample.valid
    if labels:
        edges, corners = (rescale_points(points, old, size) for points in (labels.edges, labels.corners))
        labels = replace(labels, edges=edges.astype(np.float32), corners=corners.astype(np.float32))
    if valid is not None:
        valid = cv2.resize(valid.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
    return replace(sample, image=resize(sample.image, size), labels=labels, valid=valid)
