"""Users' own venues: a .blend, glTF or OBJ file as a stage."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import PositiveFloat, field_validator

from gateseg.core.config import ExistingPath, Lowercase, Settings
from gateseg.core.files import require_file
from gateseg.geometry.pose import rotation
from gateseg.render.blender.client import Blender
from gateseg.render.blender.triangles import triangle_faces
from gateseg.render.pbr_scene import Stage
from gateseg.render.scene import CUTOUT, GLOWS, MAPPING, TEXTURE, TINT, material
from gateseg.render.textures.atlas import WHITE, Atlas

SUFFIXES = (".blend", ".glb", ".gltf", ".obj")


class Model(Settings):
    """A venue's file, and what carries it into the track's axes: it is scaled, then turned, then moved."""

    file: ExistingPath
    up: Annotated[Literal["y", "z"], Lowercase] = "y"
    """Which axis of an OBJ file points up. The other formats say so themselves."""
    scale: PositiveFloat = 1.0
    """Metres to a unit of the file."""
    yaw_deg: float = 0.0
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    light: Annotated[Literal["auto", "own", "scan", "added"], Lowercase] = "auto"
    """`own` is the file's lamps, glowing materials and world; in a `scan` the colours already hold the light; and
    `added` hangs lamps over the track. `auto` takes the first of those that the file has the makings of."""

    @field_validator("file")
    @classmethod
    def _known_format(cls, file: Path) -> Path:
        if require_file(file).suffix.lower() not in SUFFIXES:
            raise ValueError(f"{file} is none of {', '.join(SUFFIXES)}. Export the venue as glTF")
        return file


@dataclass(frozen=True)
class Venue:
    """A model that Blender has loaded."""

    stage: Stage
    light: str
    """What `Model.light` came to."""
    intricate: list[str]
    """The materials that only path tracing can draw."""
    textures: list[Path]


def load_venue(blender: Blender, model: Model, atlas: Atlas, seed: int = 0) -> Venue:
    """Load a model into an empty Blender scene, with its lamps' strengths and colours varied by the seed."""
    placement = np.eye(4)
    placement[:3, :3], placement[:3, 3] = model.scale * rotation(math.radians(model.yaw_deg)), model.offset
    found = blender.call(
        "load_venue", path=str(model.file), up=model.up, placement=placement, light=model.light, seed=seed
    )
    pictures, colours = found["looks"][:, 0].astype(int), found["looks"][:, 1:4]
    glows, gloss, roughness, opacity, cutout = found["looks"][:, 4:].T
    images = [found[f"image_{number}"] for number in range(pictures.max() + 1)]
    textures = np.array([*map(atlas.add, images), WHITE])[pictures]
    cover = opacity * np.where(cutout, np.array([*(image[..., 3].mean() / 255 for image in images), 1])[pictures], 1)

    looks = np.tile(np.array(material(), np.float32), (len(pictures), 1))
    looks[:, TEXTURE], looks[:, CUTOUT], looks[:, GLOWS] = textures, cutout, glows
    materials, uv = looks[found["look_of"]], found["uv"]
    materials[:, MAPPING:TINT] = np.stack([uv[:, 1] - uv[:, 0], uv[:, 2] - uv[:, 0], uv[:, 0]], -1).reshape(-1, 6)
    finishes = np.column_stack([colours, gloss, roughness, opacity, cover >= 0.5]).astype(np.float32)[found["look_of"]]
    finishes[:, :3] *= found["colours"]
    stage = Stage(atlas, triangle_faces(found["corners"]), materials, finishes, sky=found["sky"])
    return Venue(stage, str(found["light"]), found["intricate"].tolist(), [Path(name) for name in found["files"]])
