"""CVAT's XML, for images and for video. It counts from a picture's corner, half a pixel before our origin."""

import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from gateseg.core.errors import InputError
from gateseg.core.files import read_text
from gateseg.core.images import MAX_PIXELS, Size
from gateseg.geometry.regions import Meaning
from gateseg.io.labels.annotation import MAX_COORDINATE, UNKNOWN_BOX, Annotation, LabelSet
from gateseg.io.labels.collector import Collector, bounds
from gateseg.io.labels.drawings import Shape, add_shapes, ellipse, turned
from gateseg.io.labels.masks import Patch

VOC = "Pascal VOC labels are boxes, which do not give a gate's edges. Label the opening's corners, as a polygon."
_Frames = dict[str, tuple[Size | None, list[tuple[str, Element]]]]
"""Each frame's size, and its shapes with their classes."""


def root_tag(path: Path) -> str | None:
    """Return the name of an XML file's root, without parsing it: CVAT's is annotations, and VOC's annotation."""
    with path.open("rb") as file:
        found = re.search(rb"<(\w+)", file.read(4096))
    return found[1].decode() if found else None


def read_cvat(path: Path, meaning: Meaning | None, category: str | None) -> LabelSet:
    """Read a file. A listed picture with no shape is a negative, but a video's frame with none has no entry."""
    root = _parse(path)
    frames = _images(root, path) | _tracks(root, path)
    classes = {name for _, shapes in frames.values() for name, shape in shapes if shape.tag != "tag"}
    joints: dict[str, list[str]] = defaultdict(list)
    for label in root.iterfind("meta//labels/label"):
        if parent := label.findtext("parent"):
            joints[parent].append(label.findtext("name", ""))
        elif label.findtext("type") != "tag":
            classes.add(label.findtext("name", ""))
    collector = Collector(classes, category, meaning, path)
    for frame, (size, shapes) in frames.items():
        origin, drawn = f"{path}: {frame}", []
        collector.labels.frames[frame] = annotation = Annotation(size)
        for name, shape in shapes:
            if shape.tag == "tag":  # it may say that there is a gate, or that the frame is still to do
                annotation.has_shapes = True
                annotation.has_gates |= name in collector.gates
            elif shape.tag == "skeleton":
                names, points = _skeleton(shape, joints[name], origin)
                box = bounds(points[:, :2]) if points[:, 2].all() else UNKNOWN_BOX
                if collector.accepts(annotation, name, box):
                    collector.add_keypoints(annotation, points, box, names, origin)
            else:
                drawn.append(_shape(name, shape, origin))
        add_shapes(collector, annotation, drawn, origin)
    return collector.finish()


def _parse(path: Path) -> Element:
    try:
        root = fromstring(read_text(path))
    except ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}). Export it again.") from None
    except DefusedXmlException:
        raise InputError(f"{path}: it declares XML entities, which CVAT never does. Export it again.") from None
    if root.tag != "annotations":
        cause = f"not CVAT's XML, whose root is <annotations>, but <{root.tag}>. Export as 'CVAT for images 1.1'."
        raise InputError(f"{path}: {VOC if root.tag == 'annotation' else cause}")
    return root


def _size(width: str | None, height: str | None) -> Size | None:
    sides = [int(side) for side in (width, height) if side and re.fullmatch(r"\s*0*[1-9]\d{0,8}\s*", side)]
    return (sides[0], sides[1]) if len(sides) == 2 else None


def _is_shown(shape: Element) -> bool:
    """A skeleton has left the frame when all its points have."""
    joints = shape.findall("points")
    return shape.get("outside") != "1" and (not joints or any(joint.get("outside") != "1" for joint in joints))


def _video(root: Element) -> str:
    """Return the name of the task's video, which tells it from others in the same folder."""
    return PureWindowsPath(root.findtext("meta//source", "")).stem


def _images(root: Element, path: Path) -> _Frames:
    frames: _Frames = {}
    is_video = root.findtext("meta//mode") == "interpolation"  # every frame is listed, even unreviewed ones
    for image in root.iterfind("image"):
        if not (name := image.get("name")):
            raise InputError(f"{path}: an <image> has no name. Export it again.")
        folder = _video(root) if is_video and "task_id" not in image.attrib else image.get("subset")  # of a project
        name = f"{folder}/{name}" if folder else name
        if name in frames:
            raise InputError(f"{path}: it lists '{name}' twice. Export each task by itself.")
        shapes = [(shape.get("label", ""), shape) for shape in image if _is_shown(shape)]
        if shapes or not is_video:
            frames[name] = _size(image.get("width"), image.get("height")), shapes
    return frames


def _tracks(root: Element, path: Path) -> _Frames:
    """CVAT writes a track's shape on each of its frames, so there is nothing to interpolate."""
    tracks = root.findall("track")
    if tracks and len(root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{path}: a project's tracks are numbered across its videos. Export each task by itself.")
    if tracks and root.findtext("meta//mode") == "annotation":
        raise InputError(f"{path}: its task is of pictures, which tracks do not name. Export as 'CVAT for images 1.1'.")
    size = _size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    video = _video(root)
    frames: _Frames = {}
    for track in tracks:
        for shape in filter(_is_shown, track):
            if shape.tag != "attribute":
                name = f"frame_{int(_numbers(shape, 'frame', str(path))[0]):06d}"
                frame = frames.setdefault(f"{video}/{name}" if video else name, (size, []))
                frame[1].append((track.get("label", ""), shape))
                shape.set("group_id", track.get("group_id", ""))
    return frames


def _list(shape: Element, key: str, origin: str) -> np.ndarray:
    """Return the numbers in one attribute."""
    try:
        numbers = np.array(re.split("[,;]", shape.get(key, "").strip(",; ")), float)
    except ValueError:
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InputError(f"{origin}: the '{key}' of a <{shape.tag}> is missing or not numbers. Export it again.")
    return numbers


def _numbers(shape: Element, keys: str, origin: str) -> np.ndarray:
    """Return one number for each of these attributes."""
    return np.array([_list(shape, key, origin)[0] for key in keys.split()]).clip(-1e9, 1e9)


def _points(shape: Element, origin: str) -> np.ndarray:
    numbers = _list(shape, "points", origin)
    if len(numbers) % 2:
        raise InputError(f"{origin}: the points of a <{shape.tag}> are not pairs of x and y. Export it again.")
    return (numbers.reshape(-1, 2) - 0.5).clip(-MAX_COORDINATE, MAX_COORDINATE)


def _skeleton(shape: Element, declared: list[str], origin: str) -> tuple[list[str], np.ndarray]:
    """Return the names of a skeleton's points, and the points with COCO's flags. Their order in the file varies."""
    joints = {joint.get("label", str(number)): joint for number, joint in enumerate(shape.iterfind("points"))}
    names = list(dict.fromkeys([*declared, *sorted(joints, key=lambda name: name.zfill(9) * name.isdigit())]))
    points = np.zeros((len(names), 3))
    for number, name in enumerate(names):
        if name in joints and _is_shown(joints[name]):
            points[number] = *_points(joints[name], origin)[0], 1 if joints[name].get("occluded") == "1" else 2
    return names, points


def _shape(name: str, shape: Element, origin: str) -> Shape:
    group = None if shape.get("group_id", "") in ("", "0") else shape.get("group_id")
    degrees = _numbers(shape, "rotation", origin)[0] if shape.get("rotation") else 0
    if shape.tag == "polygon":
        return Shape(name, "polygon", _points(shape, origin), group)
    if shape.tag == "polyline":
        return Shape(name, "line", _points(shape, origin))
    if shape.tag == "points":
        return Shape(name, "points", _points(shape, origin), group)
    if shape.tag == "ellipse":
        centre, radii = _numbers(shape, "cx cy rx ry", origin).reshape(2, 2)
        return Shape(name, "ellipse", ellipse(centre - 0.5, radii, degrees))
    if shape.tag == "box":
        start, end = _numbers(shape, "xtl ytl xbr ybr", origin).reshape(2, 2) - 0.5
        offsets = (end - start) / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        return Shape(name, "box", (start + end) / 2 + turned(offsets, degrees))
    if shape.tag == "mask":
        left, top, width, height = map(int, _numbers(shape, "left top width height", origin))
        runs = _list(shape, "rle", origin)
        whole = runs.min() >= 0 and not (runs % 1).any() and min(width, height) > 0
        if not whole or not runs.sum() == width * height <= MAX_PIXELS:
            raise InputError(f"{origin}: its run-length mask does not add up to its size. Export it again.")
        box = np.array([[left, top], [left + width, top + height]]) - 0.5
        return Shape(name, "mask", box, patch=Patch(runs.astype(np.int32), left, top, width))
    return Shape(name, "box", UNKNOWN_BOX)
