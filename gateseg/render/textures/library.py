"""The textures that a batch of random scenes draws from."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np

from gateseg.geometry.gates import Gate
from gateseg.io.images import load_image
from gateseg.render.textures import patterns
from gateseg.render.textures.atlas import Atlas

PHOTO_SIDE = 256
PROCEDURAL_PHOTOS = 48


class TextureLibrary:
    """Texture numbers by kind, in one atlas. Without photographs it makes procedural ones."""

    def __init__(self, rng: Random, photos: Sequence[np.ndarray] = ()) -> None:
        self.atlas = atlas = Atlas()
        photos = photos or [patterns.dead_leaves(rng) for _ in range(PROCEDURAL_PHOTOS)]
        self.photos = [atlas.add(photo, PHOTO_SIDE) for photo in photos]
        self.surfaces = [atlas.add(patterns.surface(rng)) for _ in range(24)]
        self.clouds = [atlas.add(patterns.clouds(rng, 64)) for _ in range(8)]
        self.trusses = [atlas.add(patterns.truss(rng)) for _ in range(8)]
        self.nets = [atlas.add(patterns.net(rng)) for _ in range(3)]
        self.markers = [atlas.add(patterns.marker(rng)) for _ in range(8)]
        self.banners = [atlas.add(patterns.banner(rng)) for _ in range(16)]
        self._pictures: dict[Path, tuple[int, patterns.Colour]] = {}

    def picture(self, path: Path) -> tuple[int, patterns.Colour]:
        """Return a picture file's texture and its median colour."""
        if path not in self._pictures:
            self.add_picture(load_image(path), path)
        return self._pictures[path]

    def colour_of(self, rng: Random, gate: Gate) -> patterns.Colour:
        """Return a gate's colour, or that of a random texel of its picture."""
        if not gate.front:
            return gate.rgb
        face = self.atlas.image(self.picture(gate.front)[0])
        red, green, blue = (face[rng.randrange(len(face)), rng.randrange(len(face)), :3] / 255).tolist()
        return red, green, blue

    def add_picture(self, image: np.ndarray, path: Path | None = None) -> Path:
        """Add a picture, and return the path that `picture` knows it by. No file is written."""
        path = path or Path(f"<picture {len(self._pictures)}>")
        red, green, blue = (np.median(image[::8, ::8], axis=(0, 1)) / 255).tolist()
        self._pictures[path] = self.atlas.add(image), (red, green, blue)
        return path
