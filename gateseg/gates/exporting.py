"""From a dataset to other tools' formats: YOLO pose, COCO and masks."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from gateseg.core.errors import InputError, suggest
from gateseg.core.files import atomic, remove, write_text
from gateseg.core.images import Size, size_of
from gateseg.core.outputs import output_folder
from gateseg.core.progress import track
from gateseg.data.sample import Sample
from gateseg.data.store import Dataset
from gateseg.geometry.edges import Labels
from gateseg.geometry.polylines import clip, closed, in_frame, join, split
from gateseg.geometry.raster import rasterise
from gateseg.io.images import save_image
from gateseg.io.labels.masks import VALID_MASKS

CORNERS = ["top_left", "top_right", "bottom_right", "bottom_left"]
MAX_BLACK_LEVEL = 24  # the brightest grey level that a JPEG makes of black
BOX_MARGIN = 0.025  # of the frame's longer side
ON_CORNER_PIXELS = 0.5
MAX_BULGE = 0.1  # of its side, by which a rectangular opening's edges may bend; a ring's stray by 0.2
# What each format writes besides the pictures
FORMATS = {"yolo-pose": ("labels", "data.yaml"), "coco": ("annotations.json",), "masks": ("masks", VALID_MASKS)}
_DATA_YAML = """\
train: images/train
val: images/{val}
names: {{0: gate}}
kpt_shape: [4, 3]  # the opening's top left, top right, bottom right and bottom left
flip_idx: [1, 0, 3, 2]
"""


class _Instance(NamedTuple):
    """A gate as detectors take it, in pixels from the picture's corner."""

    box: np.ndarray
    """Left, top, width, height."""
    keypoints: np.ndarray
    """(4, 3): x, y and 2 for seen, 1 for hidden or off the frame, 0 for unknown."""
    polygon: np.ndarray
    """The opening, (N, 2). It is empty if that is not known."""


def export(dataset: Dataset, kind: str, out: Path, line_width: float = 2.0, overwrite: bool = False) -> dict[str, int]:
    """Write a dataset in a format, and return the counts.

    Other tools treat an image without labels as a negative, so unlabelled ones go to the folder `unlabelled`.
    """
    kind = {"yolo": "yolo-pose", "mask": "masks"}.get(kind.lower(), kind.lower().replace("_", "-"))
    if kind not in FORMATS:
        raise InputError(f"--format: no format is called '{kind}'. {suggest(kind, FORMATS)}")
    dataset.verify()
    results = ["images", "unlabelled", *FORMATS[kind]]
    with output_folder(out, "data export") as folder:
        folder.claim(results, overwrite)
        stage = out / ".partial-0-export"  # a staging folder, so that an interrupted export leaves no results
        remove([stage])
        try:
            counts = _write(dataset, kind, stage, line_width)
            folder.clear(["images", "unlabelled", *chain(*FORMATS.values())])  # another format's labels would be stale
            for name in results:
                for file in sorted((stage / name).rglob("*.*")) if (stage / name).is_dir() else stage.glob(name):
                    with atomic(out / file.relative_to(stage), durable=False) as partial:
                        file.rename(partial)
        finally:
            remove([stage])
    return counts


def _write(dataset: Dataset, kind: str, out: Path, line_width: float) -> dict[str, int]:
    held = {int(index) for _, validation in dataset.split().values() for index in validation}
    counts, parts = Counter(labelled=0, negative=0, unlabelled=0), set()
    images: list[dict[str, Any]] = []
    shapes: list[dict[str, Any]] = []
    for index, name in enumerate(track(list(_file_names(dataset)), "exporting")):
        sample, part = dataset[index], "val" if index in held else "train"
        labels, size = sample.labels, size_of(sample.image)
        gates = list(_instances(labels, size)) if labels and kind != "masks" else []
        # Only masks can say that a frame has lines but no gate, or parts that nobody has labelled.
        partly_known = sample.valid is not None and not sample.valid.all()
        if labels is None or (
            kind != "masks" and (_has_unlabelled_part(sample, gates) if gates else len(labels.edges) or partly_known)
        ):
            save_image(out / "unlabelled" / f"{name}.jpg", sample.image)
            counts["unlabelled"] += 1
            continue
        counts["labelled" if len(labels.edges) else "negative"] += 1
        parts.add(part)
        picture = f"images/{part}/{name}.jpg" if kind == "yolo-pose" else f"images/{name}.jpg"
        save_image(out / picture, sample.image)
        if kind == "yolo-pose":
            with atomic(out / "labels" / part / f"{name}.txt", durable=False) as partial:
                partial.write_text("".join(_yolo_line(gate, size) for gate in gates))
        elif kind == "coco":
            images.append({"id": index + 1, "file_name": picture, "width": size[0], "height": size[1], "split": part})
            for gate in gates:
                shapes.append({"id": len(shapes) + 1, "image_id": index + 1, **_coco_shape(gate)})
        else:
            mask = rasterise(labels.edges, size, line_width) >= 0.5
            save_image(out / "masks" / f"{name}.png", mask * np.uint8(255))
            if sample.valid is not None:
                save_image(out / VALID_MASKS / f"{name}.png", sample.valid * np.uint8(255))
    if kind == "yolo-pose":
        val = "val" if "val" in parts else "train  # the dataset is one sequence, so nothing is held out"
        write_text(out / "data.yaml", _DATA_YAML.format(val=val))
    elif kind == "coco":
        skeleton = [[1, 2], [2, 3], [3, 4], [4, 1]]
        category = {"id": 1, "name": "gate", "supercategory": "gate", "keypoints": CORNERS, "skeleton": skeleton}
        tree = {"info": {"description": "Exported by gateseg"}, "licenses": [], "categories": [category]}
        write_text(out / "annotations.json", json.dumps(tree | {"images": images, "annotations": shapes}))
    return dict(counts)


def _has_unlabelled_part(sample: Sample, gates: list[_Instance]) -> bool:
    """Return whether a gate that nobody has labelled may be in view, which other tools would learn as background."""
    if sample.valid is None:
        return False
    unknown = (~sample.valid & (sample.image.max(2) > MAX_BLACK_LEVEL)).astype(
        np.uint8
    )  # skip reprojection's black border
    margin = BOX_MARGIN * max(unknown.shape)
    for gate in gates:
        box = np.cumsum(gate.box.reshape(2, 2), 0) + np.array([[-margin], [margin]])
        (left, top), (right, bottom) = box.clip(0).astype(int)
        unknown[top : bottom + 1, left : right + 1] = 0
    return bool(cv2.erode(unknown, np.ones((9, 9), np.uint8)).any())


def _file_names(dataset: Dataset) -> Iterator[str]:
    """Yield a name for each sample that is safe as a file's, and differs from the others even without case."""
    taken = set()
    for index, given in enumerate(dataset.column("name")):
        name = re.sub(r"[^\w.-]+", "_", given).lstrip(".")[-60:] or f"{index:06d}"
        while name.casefold() in taken:
            name += f"-{index}"
        taken.add(name.casefold())
        yield name


def _instances(labels: Labels, size: Size) -> Iterator[_Instance]:
    lines = split(labels.edges)
    owners = [_owner(line, labels.corners) for line in lines]
    for number, (corners, visible) in enumerate(zip(labels.corners, labels.visible, strict=True)):
        known = np.isfinite(corners).all(1)
        # A lens bends the sides out of the corners' own box, so the gate's edges count too.
        own = [line for line, owner in zip(lines, owners, strict=True) if owner == number]
        points = clip(join([closed(corners), *own]), size, max(size)) + 0.5
        if len(points) and (extent := np.nanmax(points, 0) - np.nanmin(points, 0)).min() > 0:
            keypoints = np.column_stack([corners + 0.5, 1 + visible])
            is_quad = not len(labels.shapes) or labels.shapes[number] == "rectangle"
            box = np.append(np.nanmin(points, 0), extent)
            yield _Instance(box, np.where(known[:, None], keypoints, 0), _opening(corners, own, is_quad) + 0.5)


def _owner(line: np.ndarray, corners: np.ndarray) -> int | None:
    """Return the gate whose corners a line runs through. A near gate's edge may also cross a far one's corner."""
    # To its pieces and not its points, since an octagon's corners are in the middle of its sides
    offsets, pieces = corners - line[:, None, None], np.diff(line, axis=0, append=line[-1:])[:, None, None]
    along = ((offsets * pieces).sum(-1) / np.maximum((pieces**2).sum(-1), 1e-9)).clip(0, 1)
    gaps = np.nan_to_num(np.abs(offsets - along[..., None] * pieces).max(-1).min(0), nan=np.inf)
    return int(np.minimum(gaps, ON_CORNER_PIXELS).sum(1).argmin()) if (gaps < ON_CORNER_PIXELS).any() else None


def _opening(corners: np.ndarray, lines: list[np.ndarray], may_be_quad: bool) -> np.ndarray:
    """Return the four corners if the edges follow their sides, or else the rim if all of it is seen."""
    if may_be_quad and np.isfinite(corners).all():
        quad = corners.astype(np.float32)
        strays = (abs(cv2.pointPolygonTest(quad, point, True)) for line in lines for point in line.tolist())
        if max(strays, default=0) <= MAX_BULGE * np.sqrt(cv2.contourArea(quad)):
            return corners
    whole = len(lines) == 1 and np.abs(lines[0][0] - lines[0][-1]).max() < ON_CORNER_PIXELS
    return lines[0][:-1] if whole else np.empty((0, 2))


def _yolo_line(gate: _Instance, size: Size) -> str:
    """Ultralytics discards a picture with a point off the frame, so those are written as unknown, as TII has them."""
    box = np.append(gate.box[:2] + gate.box[2:] / 2, gate.box[2:]) / (size * 2)
    points = gate.keypoints * in_frame(gate.keypoints[:, :2] - 0.5, size)[:, None] + 0.0
    cells = [f"{value:.6f}" for value in box.clip(0, 1)]
    cells += [f"{x / size[0]:.6f} {y / size[1]:.6f} {flag:.0f}" for x, y, flag in points]
    return f"0 {' '.join(cells)}\n"


def _coco_shape(gate: _Instance) -> dict[str, Any]:
    box, known = gate.box.astype(float).round(2), gate.keypoints[:, 2] > 0
    points = [[round(float(x), 2), round(float(y), 2), int(flag)] for x, y, flag in gate.keypoints]
    return {
        "category_id": 1,
        "iscrowd": 0,
        "bbox": box.tolist(),
        "area": round(box[2] * box[3], 2),
        "keypoints": [value for point in points for value in point],
        "num_keypoints": int(known.sum()),
        "segmentation": [gate.polygon.astype(float).round(2).ravel().tolist()] if len(gate.polygon) else [],
    }
