"""Predictions as labels for a person to correct: a LabelMe file beside each frame, and one file for CVAT."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from gateseg.core.files import atomic
from gateseg.core.images import size_of
from gateseg.inference.predict import Prediction, Writer
from gateseg.io.images import save_image
from gateseg.io.video.files import Frame

LABEL = "gate"


@contextmanager
def prelabel_writer(folder: Path) -> Iterator[Writer]:
    """Yield a function that adds a frame, with a polygon for each gate's opening."""
    cvat = Element("annotations")
    SubElement(cvat, "version").text = "1.1"

    def write(frame: Frame, prediction: Prediction) -> None:
        gates = [gate["corners"] for gate in prediction.fields["gates"]]
        picture, (width, height) = folder / f"{frame.name}.jpg", size_of(frame.rgb)
        save_image(picture, frame.rgb)
        if not gates:  # an empty entry would say that there is none, when the model may only have missed it
            return
        # Both tools measure from a pixel's edge.
        polygons = [[[round(x + 0.5, 2), round(y + 0.5, 2)] for x, y in corners] for corners in gates]
        shapes: list[dict[str, object]] = [
            {"label": LABEL, "points": points, "shape_type": "polygon", "group_id": None, "flags": {}}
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
                "polygon",
                label=LABEL,
                source="auto",
                occluded="0",
                points=";".join(f"{x},{y}" for x, y in points),
            )

    yield write
    with atomic(folder / "cvat.xml") as partial:
        ElementTree(cvat).write(partial, "utf-8", xml_declaration=True)
