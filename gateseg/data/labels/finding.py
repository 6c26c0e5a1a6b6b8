"""Telling label formats apart, and matching their entries to frames."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from gateseg.core.errors import InputError
from gateseg.core.files import find_files, read_json
from gateseg.core.images import IMAGE_SUFFIXES
from gateseg.core.progress import log
from gateseg.data.labels.annotation import Annotation, LabelSet, folded, required
from gateseg.data.labels.corner_csv import read_corner_csv
from gateseg.data.labels.json_formats import read_alphapilot, read_coco, read_labelme
from gateseg.data.labels.masks import VALID_MASKS, is_mask, read_masks
from gateseg.data.labels.yolo import is_label_file, read_yolo
from gateseg.geometry.regions import Meaning


def corner_table(folder: Path) -> Path | None:
    """Return a folder's corners.csv."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((file for file in files if file.name.lower() == "corners.csv"), None)


def read_labels(path: Path, frames: Path, meaning: Meaning | None = None, category: str | None = None) -> LabelSet:
    """Read a label file, or a folder with one for each picture. `frames` is where the pictures are."""
    if path.is_dir():
        return _read_folder(path, frames, meaning, category)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return read_masks([path], required(meaning, path))
    if path.suffix.lower() in (".yaml", ".yml"):  # a YOLO data set's description
        return _read_folder(path.parent, frames, meaning, category)
    if path.suffix.lower() == ".json":
        tree = read_json(path)
        if not isinstance(tree, dict):
            raise InputError(f"{path}: not AlphaPilot, COCO or LabelMe labels, each of which is a JSON object.")
        if "shapes" in tree:
            labels = read_labelme({path: tree}, path, meaning, category)
        elif "images" in tree or "annotations" in tree:
            labels = read_coco(tree, path, meaning, category)
        else:
            labels = read_alphapilot(tree, path)
    else:
        labels = LabelSet()
        for name, quads in read_corner_csv(path).items():
            labels.frames[name] = Annotation()
            for quad in quads:
                labels.frames[name].add_corners(quad)
    labels.files = [path]
    return labels


def _read_folder(folder: Path, frames: Path, meaning: Meaning | None, category: str | None) -> LabelSet:
    files = find_files(folder, IMAGE_SUFFIXES | {".json", ".txt"})
    trees = {path: read_json(path) for path in files if path.suffix.lower() == ".json"}
    if drawn := {path: tree for path, tree in trees.items() if isinstance(tree, dict) and "shapes" in tree}:
        labels = read_labelme(drawn, folder, meaning, category)
        labels.files = list(drawn)
        return labels
    if texts := list(filter(is_label_file, files)):
        return read_yolo(texts, folder, meaning, category)
    pictures = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and path.parent.name != VALID_MASKS]
    if masks := [path for path in pictures if is_mask(path, folder)] if frames.is_relative_to(folder) else pictures:
        return read_masks(masks, required(meaning, folder))
    if single := corner_table(folder) or (next(iter(trees)) if len(trees) == 1 else None):
        return read_labels(single, frames, meaning, category)
    raise InputError(
        f"{folder}: no YOLO or LabelMe files in it, and no masks (among the frames, those have 'mask' in their "
        "name or folder). Give the label file itself."
    )


def _parts(name: str | Path) -> tuple[str, tuple[str, ...]]:
    """Return a picture's stem and folders, however its path is spelled."""
    path = PureWindowsPath(folded(str(name)))
    return path.stem if path.suffix in IMAGE_SUFFIXES else path.name, path.parent.parts


def _without_prefix(stem: str) -> str:
    """Return what img_20, mask_20 and 20_mask have in common."""
    return re.sub(r"^\D+|[\W_]*masks?$", "", stem) or re.sub(r"^masks?[\W_]*|[\W_]*masks?$", "", stem) or stem


def match_frames(labels: LabelSet, frames: Sequence[Path], origin: Path) -> dict[int, Annotation]:
    """Return the entries by frame number. Warn of those that name no frame.

    An entry matches by its path from `origin`'s folder, else by stem, and among equal stems by the folders in common.
    """
    parts = [_parts(frame) for frame in frames]
    by_path, by_stem, by_number = defaultdict(list), defaultdict(list), defaultdict(list)
    for number, (stem, folders) in enumerate(parts):
        by_path[stem, folders].append(number)
        by_stem[stem].append(number)
        if labels.masks:
            by_number[_without_prefix(stem)].append(number)
    best: dict[int, tuple[int, str]] = {}
    home = _parts(origin / "_" if origin.is_dir() else origin)[1]
    for name in labels.frames:
        stem, folders = _parts(name)
        if (stem, home + folders) in by_path:
            folders = home + folders
        candidates = by_path.get((stem, folders)) or by_stem.get(stem) or by_number.get(_without_prefix(stem), [])
        ranked = sorted(((len({*folders} & {*parts[number][1]}), number) for number in candidates), reverse=True)
        if not ranked:
            continue
        score, number = ranked[0]
        tied = [frames[other] for shared, other in ranked if shared == score]
        if len(tied) > 1:
            tied = [frame for frame in tied if frame.name.casefold() == PureWindowsPath(name).name.casefold()] or tied
            if len(tied) > 1:
                raise InputError(f"{origin}: '{name}' could be {tied[0]} or {tied[1]}. Give it with its folder.")
            number = next(other for _, other in ranked if frames[other] == tied[0])
        if number in best and best[number][0] == score:
            raise InputError(f"{origin}: '{best[number][1]}' and '{name}' both name {frames[number]}. Keep one.")
        best[number] = max(best.get(number, (-1, "")), (score, name))
    if labels.frames and not best:
        raise InputError(
            f"{origin}: none of its entries, such as '{PureWindowsPath(next(iter(labels.frames))).name}', names a "
            f"frame, such as '{frames[0].name}'. Check that these labels are for these frames."
        )
    used = {name for _, name in best.values()}
    if unused := [name for name in labels.frames if name not in used]:
        log.warning("%s: %d entries name no frame, such as %s.", origin, len(unused), ", ".join(map(repr, unused[:5])))
    return {number: labels.frames[name] for number, (_, name) in best.items()}
