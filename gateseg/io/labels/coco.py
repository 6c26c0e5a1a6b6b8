"""COCO files. They count from a picture's corner, half a pixel before our origin."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat, NonNegativeInt, PositiveInt

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.images import MAX_PIXELS, Size
from gateseg.geometry.regions import Meaning
from gateseg.io.labels.annotation import MAX_COORDINATE, UNKNOWN_BOX, Annotation, LabelSet, required
from gateseg.io.labels.collector import Collector, class_key
from gateseg.io.labels.masks import from_runs, to_frame


class _Runs(BaseModel):
    size: tuple[PositiveInt, PositiveInt]
    counts: str | list[NonNegativeInt]


class _CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: NonNegativeInt | None = None
    height: NonNegativeInt | None = None


class _CocoCategory(BaseModel):
    id: int | str
    name: str
    supercategory: Any = None
    keypoints: list[str] | None = None


class _CocoShape(BaseModel):
    image_id: int | str
    category_id: int | str
    keypoints: list[FiniteFloat] | None = None
    segmentation: list[list[FiniteFloat]] | _Runs | None = None
    bbox: list[FiniteFloat] | None = None


class _Coco(BaseModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoShape]


def _classes(coco: _Coco, wanted: str | None) -> dict[str, str]:
    """Return each class's name by its id, without the empty parent class that Roboflow names after the project."""
    used, classes = {str(shape.category_id) for shape in coco.annotations}, {}
    parents = {str(entry.supercategory) for entry in coco.categories if entry.supercategory != entry.name}
    for entry in coco.categories:
        if str(entry.id) in used or entry.name not in parents:
            classes[str(entry.id)] = entry.name
    if wanted and class_key(wanted) not in map(
        class_key, classes.values()
    ):  # asking for a parent is asking for its classes
        children = (entry for entry in coco.categories if class_key(str(entry.supercategory)) == class_key(wanted))
        classes |= {str(entry.id): wanted for entry in children}
    return classes


def _is_box(shape: _CocoShape) -> bool:
    """Tell whether its polygon only repeats its box, as some converters write for a detection dataset."""
    if not isinstance(shape.segmentation, list) or len(shape.segmentation) != 1 or len(shape.bbox or ()) != 4:
        return False
    polygon, box = shape.segmentation[0], np.cumsum(np.reshape(shape.bbox or [], (2, 2)), 0)
    return len(polygon) in (8, 10) and bool((np.abs(np.reshape(polygon, (-1, 1, 2)) - box).min(1) < 0.02).all())


def read_coco(tree: Any, path: Path, meaning: Meaning | None, category: str | None) -> LabelSet:
    """Read keypoints, or else polygons or run-length masks. A listed image with no annotation is a negative."""
    coco = validate(_Coco, tree, path)
    classes = _classes(coco, category)
    keypoint_names = {str(entry.id): entry.keypoints or [] for entry in coco.categories}
    collector = Collector(set(classes.values()), category, meaning, path)
    frames = {
        str(image.id): collector.labels.frames.setdefault(
            image.file_name, Annotation((image.width, image.height) if image.width and image.height else None)
        )
        for image in coco.images
    }
    # Seen through a camera, openings are never all upright rectangles.
    only_boxes = meaning is None and all(map(_is_box, coco.annotations))
    for number, shape in enumerate(coco.annotations):
        origin, kind = f"{path}: annotations.{number}", str(shape.category_id)
        annotation = frames.get(str(shape.image_id))
        if annotation is None or kind not in classes:
            raise InputError(f"{origin}: its image_id or category_id is not in the file's lists. Export it again.")
        has_box = shape.bbox and len(shape.bbox) == 4 and all(shape.bbox[2:])
        box = np.cumsum(np.reshape(shape.bbox or [], (2, 2)), 0) - 0.5 if has_box else UNKNOWN_BOX
        if not collector.accepts(annotation, classes[kind], box):
            continue
        if shape.keypoints and any(shape.keypoints):
            if len(shape.keypoints) % 3:
                raise InputError(f"{origin}: a keypoint is x, y and a flag, but it has {len(shape.keypoints)} numbers.")
            points = (np.reshape(shape.keypoints, (-1, 3)) - [0.5, 0.5, 0]).clip(-MAX_COORDINATE, MAX_COORDINATE)
            collector.add_keypoints(annotation, points, box, keypoint_names[kind], origin)
        elif isinstance(shape.segmentation, _Runs):
            runs, size = _run_lengths(shape.segmentation, origin), shape.segmentation.size
            annotation.masks.append((partial(_drawn, runs, size), required(meaning, path)))
        elif shape.segmentation and any(shape.segmentation) and not only_boxes:
            if any(len(polygon) % 2 or len(polygon) < 6 for polygon in shape.segmentation):
                raise InputError(f"{origin}: a polygon is the x and y of 3 points or more.")
            annotation.add_polygons([np.reshape(p, (-1, 2)) - 0.5 for p in shape.segmentation], meaning, path)
        else:
            collector.skip(annotation, box)
    return collector.finish()


def _run_lengths(runs: _Runs, origin: str) -> np.ndarray:
    """Unpack COCO's text form: signed numbers in groups of 5 bits, each from the third on as a difference."""
    counts = runs.counts
    if isinstance(counts, str):
        text, counts, value, shift = counts, [], 0, 0
        for code in (ord(character) - 48 for character in text):
            value, shift = value | (code & 31) << shift, min(shift + 5, 60)
            if not code & 32:
                value -= bool(code & 16) << shift
                counts.append(value + (counts[-2] if len(counts) > 2 else 0))
                value = shift = 0
    pixels = runs.size[0] * runs.size[1]
    if pixels > MAX_PIXELS or sum(counts) != pixels or min(counts) < 0:
        raise InputError(f"{origin}: its run-length mask does not add up to its size. Export it again.")
    return np.array(counts, np.int32)


def _drawn(runs: np.ndarray, shape: tuple[int, int], size: Size) -> np.ndarray:
    return to_frame(from_runs(runs).reshape(shape, order="F"), size)
