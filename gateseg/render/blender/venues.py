"""Users' own venues: a .blend, glTF or OBJ file as a `PbrScene`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import PositiveFloat, field_validator

from gateseg.core.config import ExistingPath, Lowercase, Settings
from gateseg.core.files import require_file
from gateseg.geometry.pose import rotation
from gateseg.render import srgb
from gateseg.render.blender.client import Blender
from gateseg.render.blender.triangles import triangle_faces
from gateseg.render.pbr_scene import FINISH, PbrScene
from gateseg.render.scene import as_materials, material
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
    """`own` is the file's lamps, emissive materials and world; in a `scan` the colours already hold the light; and
    `added` hangs lamps over the track. `auto` takes the first of those that the file allows."""

    @field_validator("file")
    @classmethod
    def _known_format(cls, file: Path) -> Path:
        if require_file(file).suffix.lower() not in SUFFIXES:
            raise ValueError(f"{file} is none of {', '.join(SUFFIXES)}. Export the venue as glTF")
        return file


@dataclass(frozen=True)
class Venue:
    """A model that Blender has loaded."""

    scene: PbrScene
    light: str
    """`Model.light`, with `auto` resolved."""
    needs_tracing: list[str]
    """The names of the materials that only path tracing can draw."""
    textures: list[Path]


def load_venue(blender: Blender, model: Model, atlas: Atlas, seed: int = 0) -> Venue:
    """Load a model into an empty Blender scene, with its lamps' strengths and colours varied by the seed."""
    placement = np.eye(4)
    placement[:3, :3], placement[:3, 3] = model.scale * rotation(math.radians(model.yaw_deg)), model.offset
    found = blender.call(
        "load_venue",
        path=str(model.file),
        up=model.up,
        placement=placement,
        light=model.light,
        seed=seed,
        gamma=srgb.GAMMA,
    )
    # These have a row for each of Blender's materials; `material_of`, `uv` and `colours` have one for each triangle.
    pictures, opacity, cutout = found["picture"].astype(int), found["opacity"], found["cutout"]
    images = [found[f"image_{number}"] for number in range(pictures.max() + 1)]
    cover = opacity * np.where(cutout, np.array([*(image[..., 3].mean() / 255 for image in images), 1])[pictures], 1)
    materials, finishes = as_materials([material()] * len(pictures)), np.zeros(len(pictures), FINISH)
    materials["texture"] = np.array([*map(atlas.add, images), WHITE])[pictures]
    materials["cutout"], materials["emissive"] = cutout, found["emissive"]
    finishes["gain"], finishes["gloss"], finishes["roughness"] = found["colour"], found["gloss"], found["roughness"]
    finishes["opacity"], finishes["occludes"] = opacity, cover >= 0.5

    materials, finishes, uv = materials[found["material_of"]], finishes[found["material_of"]], found["uv"]
    materials["mapping"] = np.stack([uv[:, 1] - uv[:, 0], uv[:, 2] - uv[:, 0], uv[:, 0]], -1).reshape(-1, 6)
    finishes["gain"] *= found["colours"]
    scene = PbrScene(atlas, triangle_faces(found["corners"]), materials, finishes, sky=found["sky"])
    return Venue(scene, str(found["light"]), found["needs_tracing"].tolist(), [Path(name) for name in found["files"]])
