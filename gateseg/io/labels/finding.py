"""Telling label formats apart, and matching their entries to frames."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from gateseg.core.errors import InputError
from gateseg.core.files import find_files, read_json
from gateseg.core.progress import log
from gateseg.geometry.regions import Meaning
from gateseg.io.images import IMAGE_SUFFIXES
from gateseg.io.labels.alphapilot import read_alphapilot
from gateseg.io.labels.annotation import Annotation, LabelSet, normalise_name, required
from gateseg.io.labels.coco import read_coco
from gateseg.io.labels.collector import NO_CORNERS
from gateseg.io.labels.corner_csv import read_corner_csv
from gateseg.io.labels.cvat import VOC, read_cvat, root_tag
from gateseg.io.labels.labelme import read_labelme
from gateseg.io.labels.masks import VALID_MASKS, is_mask, read_masks
from gateseg.io.labels.yolo import is_label_file, is_yolo, read_yolo

_FORMATS = "a corner table, CVAT's XML, COCO, LabelMe, YOLO, AlphaPilot's JSON or masks"
_BOXES = "boxes.csv"


def corner_table(folder: Path) -> Path | None:
    """Return a folder's corners.csv, or else its boxes.csv."""
    files = {file.name.lower(): file for file in sorted(folder.iterdir(), reverse=True)} if folder.is_dir() else {}
    return files.get("corners.csv") or files.get(_BOXES)


def read_labels(path: Path, frames: Path, meaning: Meaning | None = None, category: str | None = None) -> LabelSet:
    """Read a label file, or a folder of them. `frames` is where the pictures are."""
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in (".yaml", ".yml"):  # the latter describes a YOLO data set
        return _read_folder(path, frames, meaning, category)
    if suffix in IMAGE_SUFFIXES:
        return read_masks([path], required(meaning, path))
    if suffix == ".txt" and is_yolo(path):
        return read_yolo([path], path, meaning, category)
    if suffix in (".zip", ".tar", ".gz", ".tgz", ".7z"):
        raise InputError(f"{path}: an archive. Unpack it, and give the folder.")
    if suffix == ".json":
        labels = _read_tree(read_json(path), path, meaning, category)
    elif suffix == ".xml":
        labels = read_cvat(path, meaning, category)
    else:
        labels, boxes = LabelSet(), path.name.lower() == _BOXES
        for name, gates in read_corner_csv(path, 2 if boxes else 4).items():
            annotation = labels.frames[name] = Annotation()
            for points in gates:
                (annotation.add_box if boxes else annotation.add_corners)(points)
            labels.skipped += Counter({NO_CORNERS: len(gates) * boxes})
    labels.files = [path]
    return labels


def _has(tree: Any, *keys: str) -> bool:
    return isinstance(tree, dict) and all(key in tree for key in keys)


def _read_tree(tree: Any, path: Path, meaning: Meaning | None, category: str | None) -> LabelSet:
    if _has(tree, "shapes"):
        return read_labelme({path: tree}, path, meaning, category)
    if _has(tree, "images") or _has(tree, "annotations"):
        return read_coco(tree, path, meaning, category)
    if not isinstance(tree, dict) or (tree and not any(isinstance(value, list) for value in tree.values())):
        raise InputError(f"{path}: not AlphaPilot, COCO or LabelMe labels. Export them as COCO.")
    return read_alphapilot(tree, path)


def _read_folder(origin: Path, frames: Path, meaning: Meaning | None, category: str | None) -> LabelSet:
    folder = origin if origin.is_dir() else origin.parent
    files = find_files(folder, IMAGE_SUFFIXES | {".json", ".txt", ".xml"})
    texts = list(filter(is_label_file, files))
    if texts and origin != folder:
        return read_yolo(texts, origin, meaning, category)
    trees = {path: read_json(path) for path in files if path.suffix.lower() == ".json"}
    if drawn := {path: tree for path, tree in trees.items() if _has(tree, "shapes")}:
        labels = read_labelme(drawn, folder, meaning, category)
        labels.files = list(drawn)
        return labels
    pictures = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and path.parent.name != VALID_MASKS]
    masks = [path for path in pictures if is_mask(path, folder)]
    roots = {path: root_tag(path) for path in files if path.suffix.lower() == ".xml"}
    if not (masks and meaning):
        cocos = (path for path, tree in trees.items() if _has(tree, "images", "annotations"))
        parts = {path: read_coco(trees[path], path, meaning, category) for path in cocos}
        cvats = (path for path, root in roots.items() if root == "annotations")
        if parts := parts or {path: read_cvat(path, meaning, category) for path in cvats}:
            return _merged(parts)
    if texts:
        return read_yolo(texts, folder, meaning, category)
    if masks := masks if frames.is_relative_to(folder) else pictures:
        return read_masks(masks, required(meaning, folder))
    if single := corner_table(folder) or (next(iter(trees)) if len(trees) == 1 else None):
        return read_labels(single, frames, meaning, category)
    if "annotation" in roots.values():
        raise InputError(f"{folder}: {VOC}")
    raise InputError(
        f"{folder}: no labels found in it. They may be {_FORMATS} (among the frames, those have 'mask' in their name "
        "or folder). Give the label file itself."
    )


def _merged(parts: dict[Path, LabelSet]) -> LabelSet:
    """Join the files of a data set's splits, which lie among their pictures or are named after their folder."""
    labels = LabelSet(files=list(parts))
    for path, part in parts.items():
        labels.skipped += part.skipped
        split = re.split("[_.]", path.stem)[-1]  # as in instances_train.json
        for name, annotation in part.frames.items():
            key = str(path.parent / name if (path.parent / name).exists() else path.parent / split / name)
            if key in labels.frames:
                raise InputError(f"{path}: another file beside it also labels '{name}'. Give the label file itself.")
            labels.frames[key] = annotation
    return labels


def _parts(name: str | Path) -> tuple[str, tuple[str, ...]]:
    """Return a picture's stem and folders, however its path is spelled."""
    path = PureWindowsPath(normalise_name(str(name)))
    while path.suffix in IMAGE_SUFFIXES:  # pre-labels call a.png a.png.jpg if there is an a.jpg too
        path = path.with_suffix("")
    return path.name, path.parent.parts


def _is_named(frame: Path, name: str) -> bool:
    """Return whether a name has a frame's own suffix, which tells a.jpg from a.png."""
    ours, theirs = normalise_name(frame.name), normalise_name(PureWindowsPath(name).name)
    return f"{ours}.".startswith(f"{theirs}.") or f"{theirs}.".startswith(f"{ours}.")


def _without_prefix(stem: str) -> str:
    """Return what img_20, mask_20 and 20_mask have in common."""
    return re.sub(r"^\D+|[\W_]*masks?$", "", stem) or re.sub(r"^masks?[\W_]*|[\W_]*masks?$", "", stem) or stem


def match_frames(labels: LabelSet, frames: Sequence[Path], origin: Path) -> dict[int, Annotation]:
    """Return the entries by frame number. Warn of those that name no frame.

    An entry matches by its path from `origin`'s folder, else by stem, and among equal stems by the folders in common.
    A recording's frames also answer to the names that CVAT gives them, such as frame_000012.
    """
    parts = [_parts(frame) for frame in frames]
    by_path, by_stem = defaultdict(list), defaultdict(list)
    by_number, by_index = defaultdict(list), defaultdict(list)
    for number, (stem, folders) in enumerate(parts):
        by_path[stem, folders].append(number)
        by_stem[stem].append(number)
        if labels.masks:
            by_number[_without_prefix(stem)].append(number)
        if frames[number].suffix.lower() not in IMAGE_SUFFIXES and (found := re.fullmatch(r"(.+)_(\d{6,})", stem)):
            by_index[f"frame_{found[2]}"].append(number)
            parts[number] = stem, (*folders, found[1])
    best: dict[int, tuple[int, str]] = {}
    home = _parts(origin / "_" if origin.is_dir() else origin)[1]
    for name in labels.frames:
        stem, folders = _parts(name)
        if (stem, home + folders) in by_path:
            folders = home + folders
        candidates = by_path.get((stem, folders)) or by_stem.get(stem) or by_index.get(stem)
        candidates = candidates or by_number.get(_without_prefix(stem), [])
        ranked = sorted(((len({*folders} & {*parts[number][1]}), number) for number in candidates), reverse=True)
        if not ranked:
            continue
        score, number = ranked[0]
        tied = [frames[other] for shared, other in ranked if shared == score]
        if len(tied) > 1:
            tied = [frame for frame in tied if _is_named(frame, name)] or tied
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
