"""The paper's test on real RGB-D frames: does a model tell which pixels are farther than a threshold?"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.stats import rankdata

from gateseg.core.errors import InputError
from gateseg.core.files import find_files
from gateseg.core.images import resize, same_shape, size_of
from gateseg.core.progress import track
from gateseg.hallway.maps import RANGE
from gateseg.inference.backends import Backend
from gateseg.io.images import find_images, folder_bits, load_image, open_image

THRESHOLDS_METRES = np.linspace(1, 4, 13)
MIN_CLASS_SHARE = 0.05  # of a frame's known pixels, that each side of a threshold needs for its AUC
LEVELS = 256  # of the range map, swept for precision and recall
RECALLS = np.linspace(0.02, 1, 50)


def pair_frames(folder: Path) -> list[tuple[Path, Path]]:
    """Return each picture under `images`, with the PNG of the same name under `depth`."""
    depths = {
        path.relative_to(folder / "depth").with_suffix(""): path for path in find_files(folder / "depth", [".png"])
    }
    pairs = []
    for image in find_images(folder / "images"):
        if not (depth := depths.get(name := image.relative_to(folder / "images").with_suffix(""))):
            raise InputError(f"{image}: has no depth. Save that as {folder / 'depth' / name}.png, in millimetres.")
        pairs.append((image, depth))
    return pairs


def _load_depth(path: Path) -> np.ndarray:
    with open_image(path) as image:
        mode, depth = image.mode, np.asarray(image)
    if not mode.startswith("I"):
        raise InputError(f"{path}: not a depth image. It must be a 16-bit grey PNG of millimetres, with 0 for unknown.")
    return depth / 1000


def areas_under_roc(guess: np.ndarray, truth: np.ndarray) -> list[float]:
    """Return the AUC of "farther than t" for each threshold that splits these pixels well enough."""
    ranks, areas = rankdata(guess), []
    for far in truth > THRESHOLDS_METRES[:, None]:
        count = int(far.sum())
        if count and MIN_CLASS_SHARE <= count / len(far) <= 1 - MIN_CLASS_SHARE:
            areas.append(float(ranks[far].mean() - (count + 1) / 2) / (len(far) - count))
    return areas


def score_depth(backend: Backend, pairs: list[tuple[Path, Path]]) -> dict[str, Any]:
    """Return the mean AUC over thresholds and then frames, and the mean over thresholds of precision against recall."""
    areas, by_row, counts = [], [], np.zeros((len(THRESHOLDS_METRES) + 1, LEVELS))
    bits = folder_bits(image for image, _ in pairs)
    for image_path, depth_path in track(pairs, "RGB-D frames", len(pairs)):
        image, depth = load_image(image_path, bits=bits.get(image_path.parent)), _load_depth(depth_path)
        if not same_shape(size_of(image), size_of(depth)):
            raise InputError(f"{depth_path}: has another aspect ratio than {image_path}. Register it to the picture.")
        seen = backend.run(resize(image, (backend.info.width, backend.info.height)))[RANGE]
        shares, known = cv2.resize(seen, size_of(depth)), depth > 0
        if own := areas_under_roc(shares[known], depth[known]):
            areas.append(np.mean(own))
            by_row.append(np.mean(areas_under_roc(-np.nonzero(known)[0], depth[known])))
        np.add.at(
            counts, (np.searchsorted(THRESHOLDS_METRES, depth[known]), (shares[known] * (LEVELS - 1)).astype(int)), 1
        )
    if not areas:
        raise InputError(f"{pairs[0][1].parent}: no frame has depths on both sides of 1 to 4 m. Are they millimetres?")
    called = counts[:, ::-1].cumsum(1)  # by true depth, the pixels predicted free as the decision threshold falls
    curves = [
        (free / called.sum(0).clip(1))[np.searchsorted(free / free[-1], RECALLS)]
        for free in (called[beyond:].sum(0) for beyond in range(1, len(called)))
        if free[-1]
    ]
    return {
        "frames": len(pairs),
        "auc": round(float(np.mean(areas)), 4),
        "auc_from_row": round(float(np.mean(by_row)), 4),
        "average_precision": round(float(np.mean(curves)), 4),
        "recall": RECALLS.round(2).tolist(),
        "precision": np.mean(curves, 0).round(4).tolist(),
    }
