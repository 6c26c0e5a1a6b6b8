"""The shapes that people draw in LabelMe and CVAT, and what each says of a gate."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gateseg.geometry.polylines import closed
from gateseg.io.labels.annotation import Annotation, required
from gateseg.io.labels.collector import Collector, bounds
from gateseg.io.labels.masks import Patch, paste


class Shape(NamedTuple):
    """One drawn shape, in our coordinates."""

    name: str
    """The name of its class."""
    kind: Literal["polygon", "ellipse", "line", "points", "mask", "box"]
    points: np.ndarray
    group: int | str | None = None
    patch: Patch | None = None


def turned(offsets: np.ndarray, degrees: float) -> np.ndarray:
    """Turn points clockwise about the origin."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return offsets @ np.array([[cos, sin], [-sin, cos]])


def ellipse(centre: np.ndarray, radii: np.ndarray, degrees: float = 0) -> np.ndarray:
    """Return points round an ellipse."""
    angles = np.pi / 4 + np.arange(64) * np.pi / 32
    return centre + turned(radii * np.column_stack([np.cos(angles), np.sin(angles)]), degrees)


def add_shapes(collector: Collector, annotation: Annotation, shapes: Iterable[Shape], origin: str | Path) -> None:
    """Add one frame's shapes."""
    clicks: dict[int | str | None, list[np.ndarray]] = defaultdict(list)
    parts: dict[int | str, list[np.ndarray]] = defaultdict(list)
    for name, kind, points, group, patch in shapes:
        if not collector.accepts(annotation, name, bounds(points)):
            continue
        if patch:
            annotation.masks.append((partial(paste, patch, annotation.size), required(collector.meaning, origin)))
        elif kind == "polygon" and len(points) > 2 and group is not None and collector.meaning == "frame":
            parts[group].append(points)
        elif kind == "polygon" and len(points) > 2:
            annotation.add_polygons([points], collector.meaning, origin)
        elif kind == "ellipse":
            annotation.outlines.append(closed(points))
        elif kind == "line" and len(points) > 3 and (points[0] == points[-1]).all():
            annotation.add_polygons([points], "opening", origin)
        elif kind == "line" and len(points) > 1:
            annotation.lines.append(points)
        elif kind == "points" and len(points) >= 4:
            collector.add_points(annotation, points, origin, grouped=True)
        elif kind == "points":
            clicks[group].extend(points)
        else:
            collector.skip(annotation, bounds(points))
    for polygons in parts.values():
        annotation.add_polygons(polygons, collector.meaning, origin)
    for group, clicked in clicks.items():
        collector.add_points(annotation, np.array(clicked), origin, grouped=group is not None)
