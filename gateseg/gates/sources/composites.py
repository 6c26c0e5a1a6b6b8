"""Composites: gates ray-cast among photographs (the ImageNet source of Geles et al.)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np

from gateseg.core.config import ExistingPath
from gateseg.core.errors import InputError
from gateseg.core.images import resize
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job, Shutter, SourceSettings, fingerprint, shard_counts
from gateseg.gates.scenes.designs import recipe_designs
from gateseg.gates.scenes.halls import random_hall
from gateseg.gates.scenes.views import random_camera, random_shot
from gateseg.geometry.edges import Labels
from gateseg.io.images import find_images, load_image
from gateseg.render.raycast.tracer import render
from gateseg.render.textures.library import PHOTO_SIDE, TextureLibrary

PHOTOS_PER_SHARD = 100
LENSES_PER_SHARD = 10
VIEWS_PER_SCENE = 4
BARE_SHARE = 0.12  # of samples that are one photograph with no gates


class Composites(SourceSettings):
    """The `composites` section of a recipe."""

    kind: Literal["composites"] = "composites"
    backgrounds: ExistingPath | None = None
    """A folder tree of photographs with no gates in them. Without one, backgrounds are procedural."""
    exposure: Shutter = (0.0005, 0.012)
    """Seconds that each row is exposed for."""
    readout: Shutter = (0.0, 0.025)
    """Seconds from the first row to the last; 0 is a global shutter."""

    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        photos = find_images(self.backgrounds) if self.backgrounds else []
        jobs = []
        for index, count in enumerate(shard_counts(self.count)):
            chosen = context.rng(index, "photos").sample(photos, min(PHOTOS_PER_SHARD, len(photos)))
            jobs.append(Job(count, partial(self.samples, context, index, count, chosen)))
        return {str(self.backgrounds): fingerprint(list(filter(Path.exists, photos)))} if photos else {}, jobs

    def samples(
        self, context: Context, index: int, count: int, photos: list[Path], skipped: list[str]
    ) -> Iterator[Sample]:
        """Make one shard's samples."""
        rng = context.rng(index)
        pictures = [_augment(rng, photo) for photo in _load_photos(photos, skipped)]
        library = TextureLibrary(rng, pictures)
        designs = recipe_designs(context, rng, library)
        given = [context.camera.resized(context.size)] if context.camera else []
        cameras = given or [random_camera(rng, context.size) for _ in range(LENSES_PER_SHARD)]
        for scene, views in enumerate(shard_counts(count, VIEWS_PER_SCENE)):
            hall, sequence = random_hall(rng, library, designs), f"{context.name}-{index:05d}-{scene:03d}"
            for view in range(views):
                if pictures and rng.random() < BARE_SHARE:
                    yield Sample(
                        resize(_augment(rng, rng.choice(pictures)), context.size),
                        Labels(),
                        sequence,
                        f"{sequence}-{view}",
                    )
                    continue
                shot = random_shot(rng, hall, rng.choice(cameras), self.exposure, self.readout)
                yield Sample(render(hall.scene, shot), hall.scene.labels(shot), sequence, f"{sequence}-{view}")


def _augment(rng: Random, photo: np.ndarray) -> np.ndarray:
    """Sometimes turn a photograph or swap its colours, so that a small folder is not memorised."""
    channels = rng.sample(range(3), 3) if rng.random() < 0.3 else [0, 1, 2]
    return np.ascontiguousarray(np.rot90(photo, rng.choice([0, 0, 0, 0, 1, 2, 3]))[..., channels])


def _load_photos(paths: list[Path], skipped: list[str]) -> list[np.ndarray]:
    photos = []
    for path in paths:
        try:
            photos.append(resize(load_image(path, at_least=PHOTO_SIDE), (PHOTO_SIDE, PHOTO_SIDE)))
        except InputError as error:
            skipped.append(str(error))
    if paths and not photos:
        raise InputError(skipped[0])
    return photos
