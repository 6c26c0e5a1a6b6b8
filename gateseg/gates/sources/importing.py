"""From one input of real frames to a dataset: a recipe with one source, generated like any other."""

from pathlib import Path
from typing import Any

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.images import Size
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.data.store import Dataset
from gateseg.gates.sources.footage import Footage
from gateseg.geometry.camera import Camera

SOURCE = "recordings"


def import_footage(
    footage: Footage,
    out: Path,
    to_camera: Camera | None = None,
    size: Size | None = None,
    count: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    **section: Any,
) -> Dataset:
    """Import every frame, or `count` of them, at `size` or else their camera's. `section` is as in a recipe."""
    if out.resolve() == footage.path:
        raise InputError(f"{out}: the dataset cannot go into the folder that it is read from. Choose another.")
    refs = footage.inventory.refs
    cameras = {ref.camera for ref in refs}
    if to_camera and None in cameras:
        raise InputError(f"{footage.path}: it has no calibration to reproject from. Give one with --camera.")
    # The dataset remembers its camera, so that a recipe can reproject it later.
    camera = to_camera or (cameras.pop() if len(cameras) == 1 else None)
    section |= {"count": count or len(refs), "inputs": [footage], "keep_size": size is None}
    tree = {"camera": camera, "sources": {SOURCE: section}} | ({"size": size} if size else {})
    return generate(validate(Recipe, tree, "import"), out, workers, overwrite)
