"""Starting a project: gate definitions, a commented recipe and a preview."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.files import atomic, write_text
from gateseg.core.images import rescale_points, resize, size_of
from gateseg.core.outputs import output_folder
from gateseg.data.recipe import Recipe
from gateseg.gates.project.clicking import click_corners
from gateseg.gates.project.gate_photo import GateFace, cut_face, parse_corners
from gateseg.gates.templates import fill
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import Gate
from gateseg.geometry.outlines import OUTLINES
from gateseg.io.drawing import annotate, contact_sheet, fit
from gateseg.io.images import find_images, load_image, save_image

RECIPE, PREVIEW = "recipe.yaml", "preview.jpg"
ASSUMED_WIDTH_METRES = 1.5  # a detector does not depend on it
PANEL_PIXELS = 400  # the longer side of each picture in the preview


@dataclass(frozen=True)
class Photo:
    """A photo of a gate's face, with its corners as "x,y x,y x,y x,y". Without them, the user clicks them."""

    path: Path
    corners: tuple[str, str] | None = None
    """Outer and inner."""


def init(
    folder: Path,
    fronts: Sequence[Photo] = (),
    backs: Sequence[Photo] = (),
    shape: str | None = None,
    color: str | None = None,
    opening: tuple[float, float] | None = None,
    camera: Camera | None = None,
    backgrounds: Path | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a project for the gates in some photos, or else for a bundled shape. Return its recipe."""
    if fronts and (shape or color):
        raise InputError("give either --gate-photo, or --shape and --color, not both.")
    if len(backs) > len(fronts):
        raise InputError("each --back-photo goes with the --gate-photo in the same place, and there are more backs.")
    if backgrounds:
        find_images(backgrounds)
    # Everything is written and checked in a temporary folder first, so that bad input leaves nothing behind.
    with output_folder(folder, "init") as results, TemporaryDirectory() as scratch:
        results.claim([RECIPE, PREVIEW], overwrite)  # before anyone clicks corners in vain
        draft, panels = Path(scratch), list[np.ndarray]()
        names = [f"gate{number + 1 if number else ''}" for number in range(max(len(fronts), 1))]
        for number, name in enumerate(names):
            if fronts:
                fields = _cut(fronts[number], draft / f"{name}-front.png", opening, panels)
                fields["front"] = f"{name}-front.png"
                if number < len(backs):
                    _cut(backs[number], draft / f"{name}-back.png", opening, panels)
                    fields["back"] = f"{name}-back.png"
            else:
                bare = (shape or "").lower() in OUTLINES and not Path(str(shape)).is_file()  # an outline, not a design
                fields = Gate.load("square" if bare else shape or "square").model_dump(mode="json", exclude_none=True)
                fields |= {"shape": str(shape).lower()} if bare else {}
                fields |= {key: value for key, value in {"color": color, "opening": opening}.items() if value}
            validate(Gate, fields, "gate", draft)
            measured = bool(opening or fields.get("measured"))
            quoted = {key: _yaml(value) for key, value in fields.items()}
            write_text(draft / f"{name}.yaml", fill("gate.yaml", gate=quoted, size_given=measured, shapes=OUTLINES))
        if camera:
            save_camera(camera, draft / "recipe-camera.yaml")
        gates, photos = _yaml([f"{name}.yaml" for name in names]), backgrounds and _yaml(str(backgrounds.resolve()))
        write_text(draft / RECIPE, fill("recipe.yaml", gates=gates, camera=camera, backgrounds=photos))
        files = [*draft.iterdir(), draft / PREVIEW]
        results.claim([file.name for file in files], overwrite, [photo.path for photo in (*fronts, *backs)])
        save_image(
            draft / PREVIEW, contact_sheet(panels + _composites(Recipe.load(draft / RECIPE), 8 + -len(panels) % 4))
        )
        for file in files:
            with atomic(folder / file.name) as partial:
                partial.write_bytes(file.read_bytes())
    return folder / RECIPE


def _yaml(value: Any) -> str:
    """Quote a value. JSON is YAML, and keeps any text on one line."""
    return json.dumps(value, ensure_ascii=False)


def _cut(photo: Photo, path: Path, opening: tuple[float, float] | None, panels: list[np.ndarray]) -> dict[str, Any]:
    """Save a photo's face, add two panels to the preview, and return the gate's measurements."""
    image = load_image(photo.path)
    outer, inner = map(parse_corners, photo.corners or click_corners(photo.path), ("--outer", "--inner"))
    try:
        face = cut_face(image, outer, inner)
    except InputError as error:
        raise InputError(f"{photo.path}: {error}.") from None
    save_image(path, face.picture)
    panels += [_marked(image, outer, inner), _head_on(face)]
    width, height = opening or (ASSUMED_WIDTH_METRES, round(ASSUMED_WIDTH_METRES * face.aspect, 3))
    border = [round(share * side, 3) for share, side in zip(face.border, (width, height) * 2, strict=True)]
    thin = max(face.border) < 0.1
    return {
        "shape": "rectangle",
        "frame": "tube" if thin else "panel",
        "opening": [width, height],
        "border": border,
        "depth": round(min(border) * (1 if thin else 0.7), 3),
        "support": "pole" if thin else "feet",
    }


def _marked(image: np.ndarray, outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return the gate's part of its photo, with the corners drawn on."""
    margin = 0.1 * np.ptp(outer, axis=0)
    (left, top), (right, bottom) = np.array([outer.min(0) - margin, outer.max(0) + margin]).clip(0).astype(int)
    crop = image[top:bottom, left:right]
    shown = resize(crop, fit(size_of(crop), PANEL_PIXELS)).copy()
    for corners, colour in (outer, (255, 200, 0)), (inner, (255, 0, 200)):
        points = rescale_points(corners - [left, top], size_of(crop), size_of(shown)).round().astype(np.int32)
        cv2.polylines(shown, [points], True, colour, 1, cv2.LINE_AA)
        for point in points.tolist():
            cv2.circle(shown, point, 6, colour, 1, cv2.LINE_AA)
    return shown


def _head_on(face: GateFace) -> np.ndarray:
    """Return the face as it will be drawn, with its opening grey."""
    shown = resize(face.picture, (PANEL_PIXELS, PANEL_PIXELS))
    before, after = np.reshape(face.border, (2, 2))
    (left, top), (right, bottom) = (
        (PANEL_PIXELS * np.array([before, before + 1]) / (before + 1 + after)).round().astype(int)
    )
    shown[top:bottom, left:right] = 128
    return shown


def _composites(recipe: Recipe, count: int) -> list[np.ndarray]:
    _, jobs = recipe.sources["composites"].plan(recipe.context("composites"))
    with_gates = (sample for sample in jobs[0].make([]) if sample.labels and sample.labels.visible.all(1).any())
    return [
        annotate(sample.image, sample.labels, longest=PANEL_PIXELS) for sample in islice(with_gates, 0, 3 * count, 3)
    ]
