"""The `venue` source: real frames with the gates that could be confirmed in them, and rendered gates added."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field

from gateseg.core.bundled import locate
from gateseg.core.config import ExistingPath, OneOrMany
from gateseg.core.files import checksum
from gateseg.core.images import Size, resize, size_of
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job, Shutter, SourceSettings, shard_counts
from gateseg.data.store import spread
from gateseg.gates.detected import DetectedGate, read_gates
from gateseg.gates.detector import Detector
from gateseg.gates.outputs import CORNERS
from gateseg.gates.scenes.backdrops import render_alone
from gateseg.gates.scenes.designs import recipe_designs
from gateseg.gates.scenes.leds import random_bloom
from gateseg.gates.scenes.scenery import Scenery, random_scenery
from gateseg.gates.scenes.views import random_camera, random_shot
from gateseg.gates.sources.composites import EXPOSURE, READOUT, VIEWS_PER_SCENE
from gateseg.gates.sources.logged_footage import ModelReference
from gateseg.gates.survey.recording import DEFAULT_MODEL
from gateseg.gates.venue.appearance import Appearance, find_overlay
from gateseg.gates.venue.background import area, find_background, frame_pixels
from gateseg.gates.venue.clips import Clip, find_clips
from gateseg.gates.venue.confirmation import confirm
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.edges import Labels
from gateseg.render.fixtures import RoomTextures
from gateseg.render.textures.library import PHOTO_SIDE

CLIPS_PER_SHARD = 8
MIN_GUESS = 0.03  # the confidence from which a place is not taken for background
PLAIN_SHARE = 0.35  # of the samples, which get no rendered gates
MAX_COVERED = 0.4  # of a real gate's frame, by rendered ones, for it to be wanted still


@dataclass(frozen=True)
class VenueFrame:
    """A real frame, and what is known of it."""

    image: np.ndarray
    gates: list[DetectedGate]
    background: np.ndarray


class Venue(SourceSettings):
    """A `venue` section of a recipe."""

    kind: Literal["venue"] = "venue"
    inputs: Annotated[list[ExistingPath], OneOrMany, Field(min_length=1)]
    """Videos, bags or folders from the drone's camera. Any labels in them are not read."""
    topic: str | None = None
    model: ModelReference | None = None
    """The detector that proposes the gates. The default is the bundled general-large."""
    exposure: Shutter = EXPOSURE
    readout: Shutter = READOUT

    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        model, unread, clips = self.model or locate("model", DEFAULT_MODEL), list[str](), []
        fingerprints = {f"the detector {model}": checksum(model)}
        for path in self.inputs:
            found, fingerprints[str(path)] = find_clips(path, self.topic, unread)
            clips += found
        counts = list(shard_counts(self.count))
        clips = [clips[n] for n in spread(np.arange(len(clips)), CLIPS_PER_SHARD * len(counts))]
        # Each shard's clips span the footage, since a build that is short of time makes only the first shards.
        groups = math.ceil(len(clips) / CLIPS_PER_SHARD)
        make = partial(self.samples, context, model)
        return fingerprints, [
            Job(count, partial(make, index, count, tuple(clips[index % groups :: groups]), [] if index else unread))
            for index, count in enumerate(counts)
        ]

    def samples(
        self,
        context: Context,
        model: Path,
        index: int,
        count: int,
        clips: tuple[Clip, ...],
        unread: list[str],
        skipped: list[str],
    ) -> Iterator[Sample]:
        """Make one shard's samples. They are all one sequence, so that none is ever scored as if it were true."""
        known = [] if context.random_gates else context.gates
        outer = float(np.median([1 + 2 * gate.border[0] / gate.opening[0] for gate in known] or [1.3]))
        shapes = frozenset(gate.shape for gate in known)
        frames, appearance, lost = study(model, checksum(model), clips, context.size, shapes, outer, len(known) == 1)
        skipped += unread + lost
        if not frames:
            return
        rng = context.rng(index)
        library = RoomTextures(rng, [resize(frames[0].image, (PHOTO_SIDE, PHOTO_SIDE))])
        designs, bare = recipe_designs(context, rng, library), Scenery(props=False, distractors=False)
        for scene, views in enumerate(shard_counts(count, VIEWS_PER_SCENE)):
            hall = random_scenery(rng, library, designs, bare, backdrop=True)
            bloom = random_bloom(rng, hall.scene, context.size)
            camera = context.camera.resized(context.size) if context.camera else random_camera(rng, context.size)
            for view in range(views):
                frame, name = rng.choice(frames), f"{context.name}-{index:05d}-{scene:03d}-{view}"
                if rng.random() < PLAIN_SHARE and (frame.gates or frame.background.any()):
                    labels = _real_labels(frame, outer, np.zeros_like(frame.background))
                    yield Sample(frame.image, labels, context.name, name, frame.background)
                    continue
                shot = random_shot(rng, hall, camera, self.exposure, self.readout)
                front, clear = render_alone(hall.scene, shot, bloom)
                image, covered = appearance.draw(rng, frame.image, front, clear, lit=bool(bloom)), clear < 224
                labels = _together(hall.scene.labels(shot), _real_labels(frame, outer, covered))
                near = cv2.dilate(covered.view(np.uint8), np.ones((7, 7))) > 0
                valid = np.where(near, ~appearance.overlay, frame.background)
                yield Sample(bloom.around(image) if bloom else image, labels, context.name, name, valid)


@lru_cache(2)  # short footage serves several shards
def study(
    model: Path, version: str, clips: tuple[Clip, ...], size: Size, shapes: frozenset[str], outer: float, alike: bool
) -> tuple[list[VenueFrame], Appearance, list[str]]:
    """Run a detector on some clips. Return their frames, their look, and a message for each that is unreadable."""
    detector, skipped = Detector(model, threads=1), list[str]()
    images, masks, findings, softness = list[np.ndarray](), list[np.ndarray](), [], 0.0
    for clip in clips:
        originals = clip.read(skipped)
        frames, detections = [resize(frame, size) for frame in originals], [detector(frame) for frame in originals]
        guesses = [
            read_gates(found.outputs, size, least=MIN_GUESS)
            if CORNERS in found.outputs
            else replace(found, frame_size=size).gates
            for found in detections
        ]
        images, masks = images + frames, masks + [found.mask for found in detections]
        findings += confirm(frames, guesses, shapes)
        softness = max([softness, *(0.5 * max(np.divide(size, size_of(frame))) for frame in originals)])
    if not images:
        return [], Appearance([], np.zeros(size[::-1], bool), 0), skipped
    backgrounds, colours = find_background(images, masks, findings, outer, alike), []
    for image, found in zip(images, findings, strict=True):
        on_gates = (image[frame_pixels(gate, outer, image.shape)] for gate in found.confirmed)
        colours += [pixels.mean(0) for pixels in on_gates if len(pixels)]
    studied = map(VenueFrame, images, (found.confirmed for found in findings), backgrounds)
    return list(studied), Appearance(colours, find_overlay(images), softness), skipped


def _real_labels(frame: VenueFrame, outer: float, covered: np.ndarray) -> Labels:
    """Return the confirmed gates without edges: a detector's outlines teach where gates are, but are too coarse."""
    labels = labels_from_corners([gate.corners for gate in frame.gates], size_of(frame.image))
    for row, gate in enumerate(frame.gates):
        pixels = area(gate, outer, covered.shape)
        labels.visible[row] &= covered[pixels].sum() <= MAX_COVERED * pixels.sum()
    return replace(labels, edges=Labels().edges, shapes=np.array([gate.shape for gate in frame.gates], object))


def _together(*parts: Labels) -> Labels:
    return Labels(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))
