"""Predictions as labels for a person to correct: a LabelMe file beside each frame, and one file for CVAT."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from gateseg.core.files import atomic
from gateseg.core.images import size_of
from gateseg.gates.detected import DetectedGate
from gateseg.gates.outputs import OTHER_SHAPE
from gateseg.geometry.polylines import closed
from gateseg.inference.predict import Prediction, Writer
from gateseg.io.images import save_image
from gateseg.io.video.files import Frame

LABEL = "gate"
OUTLINE_POINTS = 16  # few enough to correct by hand


def _points(gate: dict[str, Any]) -> np.ndarray:
    """Return a rectangle's corners, or another shape's outline as a closed line, which imports as an opening."""
    corners = np.array(gate["corners"])
    if gate["shape"] in ("rectangle", OTHER_SHAPE):
        return corners
    return closed(DetectedGate(corners, np.ones(4, bool), 1, shape=gate["shape"]).outline(OUTLINE_POINTS))


@contextmanager
def prelabel_writer(folder: Path) -> Iterator[Writer]:
    """Yield a function that adds a frame, with a shape for each gate's opening."""
    cvat = Element("annotations")
    SubElement(cvat, "version").text = "1.1"

    def write(frame: Frame, prediction: Prediction) -> None:
        gates = prediction.fields["gates"]
        picture, (width, height) = folder / f"{frame.name}.jpg", size_of(frame.rgb)
        save_image(picture, frame.rgb)
        if not gates:  # an empty entry would say that there is none, when the model may only have missed it
            return
        # Both tools measure from a pixel's edge.
        polygons = [(_points(gate) + 0.5).round(2).tolist() for gate in gates]
        shapes: list[dict[str, object]] = [
            {
                "label": LABEL,
                "points": points,
                "shape_type": "polygon" if len(points) == 4 else "linestrip",
                "group_id": None,
                "flags": {},
            }
            for points in polygons
        ]
        labelme: dict[str, object] = {
            "version": "5.0.0",
            "flags": {},
            "shapes": shapes,
            "imagePath": picture.name,
            "imageData": None,
        }
        with atomic(folder / f"{frame.name}.json", durable=False) as partial:  # a durable one lists the whole folder
            partial.write_text(json.dumps(labelme | {"imageWidth": width, "imageHeight": height}))
        image = SubElement(
            cvat, "image", id=str(len(cvat) - 1), name=f"{frame.name}.jpg", width=str(width), height=str(height)
        )
        for points in polygons:
            SubElement(
                image,
                "polygon" if len(points) == 4 else "polyline",
                label=LABEL,
                source="auto",
                occluded="0",
                points=";".join(f"{x},{y}" for x, y in points),
            )

    yield write
    with atomic(folder / "cvat.xml") as partial:
        ElementTree(cvat).write(partial, "utf-8", xml_declaration=True)
