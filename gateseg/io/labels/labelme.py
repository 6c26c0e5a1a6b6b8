"""LabelMe files, one for each picture. They count from a picture's corner, half a pixel before our origin."""

from base64 import b64decode
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, FiniteFloat, PositiveInt

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.images import MAX_PIXELS
from gateseg.geometry.regions import Meaning
from gateseg.io.labels.annotation import MAX_COORDINATE, Annotation, LabelSet
from gateseg.io.labels.collector import Collector
from gateseg.io.labels.drawings import Shape, add_shapes, ellipse
from gateseg.io.labels.masks import Patch, to_runs


class _LabelMeShape(BaseModel):
    label: str
    points: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=1)]
    shape_type: str | None = None
    group_id: int | None = None
    mask: str | None = None


class _LabelMe(BaseModel):
    shapes: list[_LabelMeShape]
    width: PositiveInt | None = Field(None, alias="imageWidth")
    height: PositiveInt | None = Field(None, alias="imageHeight")


def read_labelme(trees: dict[Path, Any], origin: Path, meaning: Meaning | None, category: str | None) -> LabelSet:
    """Read polygons, circles, masks, lines along the edge, and points in groups."""
    files = {path: validate(_LabelMe, tree, path) for path, tree in trees.items()}
    collector = Collector({shape.label for file in files.values() for shape in file.shapes}, category, meaning, origin)
    for path, file in files.items():
        annotation = Annotation((file.width, file.height) if file.width and file.height else None)
        collector.labels.frames[str(path.with_suffix(""))] = annotation
        add_shapes(collector, annotation, (_shape(shape, path) for shape in file.shapes), path)
    return collector.finish()


def _shape(shape: _LabelMeShape, path: Path) -> Shape:
    points, kind = (np.array(shape.points) - 0.5).clip(-MAX_COORDINATE, MAX_COORDINATE), shape.shape_type or "polygon"
    if kind == "polygon":
        return Shape(shape.label, "polygon", points, shape.group_id)
    if kind == "circle" and len(points) == 2:
        return Shape(shape.label, "ellipse", ellipse(points[0], np.full(2, np.linalg.norm(points[1] - points[0]))))
    if kind in ("line", "linestrip"):
        return Shape(shape.label, "line", points)
    if kind in ("point", "points"):
        return Shape(shape.label, "points", points, shape.group_id)
    if kind == "mask" and shape.mask:
        return Shape(shape.label, "mask", points, patch=_patch(shape.mask, points.min(0) + 0.5, path))
    return Shape(shape.label, "box", points)


def _patch(encoded: str, corner: np.ndarray, path: Path) -> Patch:
    """Decode a mask shape: a PNG of its box, in base64."""
    try:
        with Image.open(BytesIO(b64decode(encoded)), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{path}: a mask is larger than the limit of {MAX_PIXELS // 10**6} megapixels.")
            mask = np.asarray(image.convert("L")) > 0
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{path}: a shape's mask is not a whole PNG in base64. Save the file again.") from None
    return Patch(to_runs(mask), int(corner[0]), int(corner[1]), mask.shape[1])
