"""Composites: gates ray-cast in random rooms and among photographs (the ImageNet source of Geles et al.)."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np
from pydantic import SerializerFunctionWrapHandler, model_serializer

from gateseg.core.config import ExistingPath
from gateseg.core.errors import InputError
from gateseg.core.images import Size, resize, size_of
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job, Shutter, SourceSettings, fingerprint, shard_counts
from gateseg.gates.scenes.backdrops import random_crop, render_over
from gateseg.gates.scenes.designs import recipe_designs
from gateseg.gates.scenes.halls import Hall
from gateseg.gates.scenes.leds import random_bloom
from gateseg.gates.scenes.scenery import BACKDROP_SHARE, Scenery, random_scenery
from gateseg.gates.scenes.views import random_camera, random_shot
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import Labels
from gateseg.geometry.pose import Shot
from gateseg.io.images import find_images, load_image
from gateseg.render.fixtures import RoomTextures
from gateseg.render.raycast.tracer import render
from gateseg.render.textures.library import PHOTO_SIDE

PHOTOS_PER_SHARD = 100
LENSES_PER_SHARD = 10
VIEWS_PER_SCENE = 4
EXPOSURE, READOUT = (0.0005, 0.012), (0.0, 0.025)  # the default ranges, in seconds
BARE_SHARE = 0.12  # of the samples with a backdrop, which show the photograph alone
ROOMS_SHARE = 0.75  # of backdrops, when there are other photographs too
ROOMS_AS_TEXTURES = 30  # in a shard


class Composites(SourceSettings):
    """The `composites` section of a recipe."""

    kind: Literal["composites"] = "composites"
    backgrounds: ExistingPath | None = None
    """A folder tree of photographs with no gates in them. Without one, backgrounds are procedural."""
    rooms: ExistingPath | None = None
    """A folder tree of upright photographs of interiors with no gates in them, for gates to stand in front of."""
    scenery: Scenery = Scenery()
    exposure: Shutter = EXPOSURE
    """Seconds that each row is exposed for."""
    readout: Shutter = READOUT
    """Seconds from the first row to the last; 0 is a global shutter."""

    @model_serializer(mode="wrap")
    def _without_default_scenery(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A dataset of format version 1 has no such key, and must still match its recipe."""
        return {key: value for key, value in dump(self).items() if key != "scenery" or self.scenery != Scenery()}

    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        photos, rooms = (find_images(folder) if folder else [] for folder in (self.backgrounds, self.rooms))
        jobs = []
        for index, count in enumerate(shard_counts(self.count)):
            rng = context.rng(index, "photos")
            some_photos, some_rooms = (
                rng.sample(paths, min(PHOTOS_PER_SHARD, len(paths))) for paths in (photos, rooms)
            )
            jobs.append(Job(count, partial(self.samples, context, index, count, some_photos, some_rooms)))
        folders = (self.backgrounds, photos), (self.rooms, rooms)
        return {str(folder): fingerprint(list(filter(Path.exists, paths))) for folder, paths in folders if paths}, jobs

    def samples(
        self, context: Context, index: int, count: int, photos: list[Path], rooms: list[Path], skipped: list[str]
    ) -> Iterator[Sample]:
        """Make one shard's samples."""
        rng = context.rng(index)
        pictures, interiors = (_load_photos(paths, context.size, skipped) for paths in (photos, rooms))
        textures = pictures + interiors[: ROOMS_AS_TEXTURES if pictures else None]
        library = RoomTextures(rng, [_augment(rng, resize(photo, (PHOTO_SIDE, PHOTO_SIDE))) for photo in textures])
        next_picture, next_interior = cycle(pictures or interiors), cycle(interiors or pictures)
        designs = recipe_designs(context, rng, library)
        given = [context.camera.resized(context.size)] if context.camera else []
        cameras = given or [random_camera(rng, context.size) for _ in range(LENSES_PER_SHARD)]
        for scene, views in enumerate(shard_counts(count, VIEWS_PER_SCENE)):
            backdrop = self.scenery.backdrops and bool(textures) and rng.random() < BACKDROP_SHARE
            hall = random_scenery(rng, library, designs, self.scenery, backdrop)
            bloom = random_bloom(rng, hall.scene, context.size)
            sequence = f"{context.name}-{index:05d}-{scene:03d}"
            for view in range(views):
                shot, labels = self._view(rng, hall, rng.choice(cameras), bool(textures))
                if not backdrop:
                    image = (
                        bloom.around(render(hall.scene, shot, hits=bloom.hits)) if bloom else render(hall.scene, shot)
                    )
                else:
                    photo = next(next_interior if rng.random() < ROOMS_SHARE else next_picture)
                    if rng.random() < BARE_SHARE:
                        image, labels = random_crop(rng, photo, context.size), Labels()
                    else:
                        image = render_over(rng, hall.scene, shot, photo, hall.half_width, bloom)
                        image = bloom.around(image) if bloom else image
                yield Sample(image, labels, sequence, f"{sequence}-{view}")

    def _view(self, rng: Random, hall: Hall, camera: Camera, redraw: bool) -> tuple[Shot, Labels]:
        """Draw a shot, and `redraw` it once if no gate in it is whole. Without photographs, those are the negatives."""
        for _ in range(1 + redraw):
            shot = random_shot(rng, hall, camera, self.exposure, self.readout)
            if (labels := hall.scene.labels(shot)).visible.all(1).any():
                break
        return shot, labels


def _augment(rng: Random, photo: np.ndarray) -> np.ndarray:
    """Sometimes turn a photograph or swap its colours, so that a small folder is not memorised."""
    channels = rng.sample(range(3), 3) if rng.random() < 0.3 else [0, 1, 2]
    return np.ascontiguousarray(np.rot90(photo, rng.choice([0, 0, 0, 0, 1, 2, 3]))[..., channels])


def _load_photos(paths: list[Path], size: Size, skipped: list[str]) -> list[np.ndarray]:
    """Load photographs no larger than a crop at `size` can use."""
    photos, most = [], max(PHOTO_SIDE, *size) * 3 // 2
    for path in paths:
        try:
            width, height = size_of(photo := load_image(path, at_least=max(PHOTO_SIDE, *size)))
            photos.append(resize(photo, (min(width, most), min(height, most))))
        except InputError as error:
            skipped.append(str(error))
    if paths and not photos:
        raise InputError(skipped[-len(paths)])
    return photos
