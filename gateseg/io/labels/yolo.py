"""YOLO labels: a text file for each picture, with coordinates from 0 to 1."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.config import read_yaml
from gateseg.core.errors import InputError
from gateseg.core.files import read_text
from gateseg.core.progress import log
from gateseg.geometry.regions import Meaning
from gateseg.io.labels.annotation import UNIT, Annotation, LabelSet
from gateseg.io.labels.collector import KEYPOINTS, Collector, bounds
from gateseg.io.labels.keypoints import inner_points
from gateseg.io.tables import to_number

ORIENTED = "with only an oriented box"
_NOT_LABELS = re.compile(r"_?classes|labels|(readme|license)(\..*)?|train|val|valid|validation|test")
_DOTA = re.compile(r"imagesource:|(-?[\d.]+ +){8}[^\d\s.+-]")  # a header, or 4 points in pixels and a class's name
_MAX_NORMALISED = 8  # frame widths; beyond that, the numbers are pixels
_RECTANGLE_TOLERANCE = 0.002  # by which a rectangle's written corners may miss it
_ASPECTS = np.geomspace(1 / 3, 3, 221)  # that a picture may have


def is_label_file(path: Path) -> bool:
    """Return whether a file is a picture's labels, and not one of the lists that lie among them."""
    return path.suffix.lower() == ".txt" and not _NOT_LABELS.fullmatch(path.stem.lower())


def is_yolo(path: Path) -> bool:
    """Return whether a text file starts as YOLO's or DOTA's do, and not as a corner table."""
    text = read_text(path) + "\n"
    return bool(re.match(r"\d+( +-?[01](\.\d+)?(e-\d+)?){4}\s", text) or _DOTA.match(text))


def _description(origin: Path) -> tuple[dict[str, Any], list[Path]]:
    """Return what the given YAML file, or else a data.yaml or list of classes nearby, says of the data set."""
    given = [origin] if origin.suffix.lower() in (".yaml", ".yml") else []
    for place in _places(origin):
        for path in *given, place / "data.yaml", place / "dataset.yaml":
            if path.is_file() and isinstance(tree := read_yaml(path), dict):
                return tree, [path]
        for path in place / "classes.txt", place / "obj.names", place / "_darknet.labels":
            if path.is_file():
                return {"names": [line.strip() for line in read_text(path).splitlines()]}, [path]
    return {}, []


def _places(origin: Path) -> list[Path]:
    """Return the labels' folder and the two above it."""
    return [place for place in (origin, *origin.parents) if place.is_dir()][:3]


def _rows(path: Path) -> list[tuple[str, int, np.ndarray]]:
    rows = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        numbers = [to_number(cell) for cell in text.split()]
        if None in numbers and _DOTA.match(text):
            raise InputError(
                f"{path}: DOTA's labels are oriented boxes, which do not give a gate's edges. "
                "If they are the openings' corners, export them as YOLOv8's oriented boxes and add --masks opening."
            )
        if None in numbers or 0 < len(numbers) < 5:
            raise InputError(f"{path}, line {line}: expected a class, then a box and keypoints, or a polygon.")
        if numbers:
            values = np.array(numbers, float)
            if np.abs(values[1:]).max() > _MAX_NORMALISED:
                raise InputError(f"{path}, line {line}: these are pixels. Divide them by the picture's size.")
            rows.append((f"{path}, line {line}", int(values[0]), values[1:]))
    return rows


def _is_rectangle(corners: np.ndarray) -> bool:
    """Return whether four points are a rectangle in a picture of some aspect ratio."""
    if np.abs(corners[0] + corners[2] - corners[1] - corners[3]).max() > _RECTANGLE_TOLERANCE:
        return False
    (ax, ay), (bx, by) = corners[1] - corners[0], corners[2] - corners[1]
    lengths = np.hypot(ax * _ASPECTS, ay) * np.hypot(bx * _ASPECTS, by)
    return bool((np.abs(ax * bx * _ASPECTS**2 + ay * by) <= 0.02 * lengths).any())


def _are_oriented_boxes(rows: list[np.ndarray], description: dict[str, Any], origin: Path) -> bool:
    """Oriented boxes are written just as polygons of 4 points are, but corners in perspective are seldom rectangles."""
    if {len(values) for values in rows} - {4} != {8}:
        return False
    notes = [place / "README.roboflow.txt" for place in _places(origin)]
    if description.get("task") == "obb" or any(note.is_file() and b"Oriented" in note.read_bytes() for note in notes):
        return True
    quads = [values.reshape(4, 2) for values in rows if len(values) == 8]
    uncut = [quad for quad in quads if not np.isin(quad, (0, 1)).any()] or quads
    return 2 * sum(map(_is_rectangle, uncut)) > len(uncut)


def _flagless(rows: list[np.ndarray], meaning: Meaning | None) -> bool:
    """Return whether rows are a box and keypoints without flags. A set of polygons is never all hexagons."""
    lengths = {len(values) for values in rows} - {4}
    nested = (inner_points(values[4:].reshape(8, 2)) for values in rows if len(values) == 20)
    return meaning is None and (lengths == {12} or (lengths == {20} and any(nested)))


def _keypoints(values: np.ndarray, shape: Any, flagless: bool, origin: str) -> np.ndarray | None:
    """Return a row's keypoints with COCO's flags, or None if it is a polygon. `shape` is the set's `kpt_shape`."""
    numbers = values[4:]
    if len(numbers) % 3 == 0 and len(numbers) >= 12 and np.isin(numbers[2::3], (0, 1, 2)).all():
        return numbers.reshape(-1, 3) - [0.5, 0.5, 0]
    if len(numbers) in (8, 16) and (shape or flagless):
        points = numbers.reshape(-1, 2)
        return np.column_stack([points - 0.5, 2 * points.any(1)])
    if shape:
        raise InputError(
            f"{origin}: {KEYPOINTS}, each x, y and perhaps a flag of 0, 1 or 2. "
            f"This has {len(numbers)} numbers after its box, and kpt_shape is {shape}."
        )
    if len(values) % 2:
        raise InputError(f"{origin}: a number is left over from its x and y pairs. If it is a confidence, remove it.")
    return None


def _by_class(listed: Any) -> dict[Any, Any]:
    return dict(enumerate(listed)) if isinstance(listed, list) else listed if isinstance(listed, dict) else {}


def read_yolo(paths: list[Path], origin: Path, meaning: Meaning | None, category: str | None) -> LabelSet:
    """Read label files. An empty one is a negative. `origin` is the folder or file that the user gave."""
    description, sources = _description(origin)
    names, keypoint_names = _by_class(description.get("names")), _by_class(description.get("kpt_names"))
    files = {path: _rows(path) for path in paths}
    classes = {number: str(names.get(number, number)) for rows in files.values() for _, number, _ in rows}
    if category and category.isdigit():
        category = str(names.get(int(category), category))
    collector = Collector({*classes.values(), *map(str, names.values())}, category, meaning, origin)
    gates = [values for rows in files.values() for _, number, values in rows if classes[number] in collector.gates]
    shape, flagless = description.get("kpt_shape"), _flagless(gates, meaning)
    oriented = meaning != "opening" and _are_oriented_boxes(gates, description, origin)
    if oriented:
        log.warning("%s: these are oriented boxes. If they are the openings' corners, add --masks opening.", origin)
    for path, rows in files.items():
        collector.labels.frames[str(path.with_suffix(""))] = annotation = Annotation(UNIT)
        for line, number, values in rows:
            points = None if len(values) == 4 else _keypoints(values, shape, flagless, line)
            polygon = values.reshape(-1, 2) - 0.5 if points is None and len(values) > 4 else None
            box = values[:2] + np.outer([-0.5, 0.5], values[2:4]) - 0.5 if polygon is None else bounds(polygon)
            if not collector.accepts(annotation, classes[number], box):
                continue
            if points is not None:
                joints = [str(name) for name in _by_class(keypoint_names.get(number)).values()]
                collector.add_keypoints(annotation, points, box, joints, line)
            elif polygon is None:
                collector.skip(annotation, box)
            elif oriented:
                collector.skip(annotation, box, ORIENTED)
            else:
                annotation.add_polygons([polygon], meaning, line)
    collector.labels.files = paths + sources
    return collector.finish()
