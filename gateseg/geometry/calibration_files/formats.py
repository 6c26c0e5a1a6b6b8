"""Reading a camera's fields from the files of Kalibr, Basalt, ROS, OpenCV, RealSense and Gyroflow."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.config import read_yaml
from gateseg.core.errors import InputError, suggest
from gateseg.core.files import read_json
from gateseg.core.images import Size
from gateseg.core.progress import log
from gateseg.geometry.calibration_files.gyroflow import read_profile
from gateseg.geometry.calibration_files.npz import read_npz

Fields = dict[str, Any]
PINHOLE = ("fx", "fy", "cx", "cy")

# Kalibr's name -> ours, and the parameters that come before fx, fy, cx, cy
KALIBR_MODELS = {
    "pinhole": ("pinhole", ()),
    "ds": ("double-sphere", ("xi", "alpha")),
    "eucm": ("eucm", ("alpha", "beta")),
    "omni": ("omni", ("xi",)),
}
_BASALT_MODELS = {"ds": "double-sphere", "eucm": "eucm", "ucm": "eucm", "kb4": "equidistant"}
_BASALT_MODELS |= {"pinhole": "pinhole", "pinhole-radtan8": "pinhole"}
# What each tool calls a distortion, with case and punctuation dropped -> our model
_DISTORTIONS = {
    **dict.fromkeys(["none", "radtan", "plumbbob", "rationalpolynomial", "brownconrady", "pinhole"], "pinhole"),
    **dict.fromkeys(["equidistant", "equi", "fisheye", "kannalabrandt4", "kannalabrandt"], "equidistant"),
    **dict.fromkeys(["inversebrownconrady", "modifiedbrownconrady"], "realsense"),
}
_MATRIX_KEYS: tuple[str, ...] = ("cameramatrix", "cammatrix", "mtx", "k", "cameramtx", "cammtx", "intrinsicmatrix")
_MATRIX_KEYS += ("calibrationmatrix",)
_COEFFICIENT_KEYS: tuple[str, ...] = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff")
_COEFFICIENT_KEYS += ("distcoef", "dist", "d", "distcoefs", "distcoefficients", "distortioncoeff", "distortion")
_SIZE_KEYS = ("imagesize", "imgsize", "framesize", "resolution", "dim", "size", "imageshape", "imgshape", "shape")


def _plain(word: Any) -> str:
    return "".join(filter(str.isalnum, str(word).lower()))


def _choose(what: str, word: Any, table: dict[str, Any]) -> Any:
    if (key := str(word).strip().lower()) not in table:
        raise InputError(f"unsupported {what} '{word}'. {suggest(str(word), table)}")
    return table[key]


def model_for_distortion(name: Any) -> Any:
    """Return our model for a pinhole camera with a distortion as Kalibr, ROS or librealsense names it."""
    return _choose("distortion model", _plain(str(name).rpartition(".")[2]), _DISTORTIONS)


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(np.array(value["data"] if isinstance(value, dict) else value, float).ravel().tolist())


def _kalibr(entry: Fields) -> Fields:
    model, extra = _choose("camera model", entry["cameramodel"], KALIBR_MODELS)
    names, values = (*extra, *PINHOLE), _numbers(entry["intrinsics"])
    if len(values) != len(names):
        raise InputError(f"a {model} camera's intrinsics are [{', '.join(names)}], but {len(values)} are given")
    coefficients = _numbers(entry.get("distortioncoeffs") or [])
    if model == "pinhole" and any(coefficients) and _plain(entry.get("distortionmodel")) in ("", "none"):
        raise InputError("its coefficients fit two lens models. Add 'distortion_model: equidistant' or 'radtan'")
    distorted = model_for_distortion(entry.get("distortionmodel") or "none")
    if model != "pinhole" and distorted != "pinhole":
        raise InputError(f"{distorted} distortion goes with the pinhole model only")
    return dict(zip(names, values, strict=True)) | {
        "model": distorted if model == "pinhole" else model,
        "distortion": coefficients,
        "size": entry.get("resolution"),
    }


def _basalt(entry: Fields, size: Any) -> Fields:
    model, values = _choose("camera type", entry["camera_type"], _BASALT_MODELS), entry["intrinsics"]
    order = ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]
    fields = {key: float(values[key]) for key in (*PINHOLE, "xi", "alpha", "beta") if key in values}
    return fields | {"model": model, "size": size, "distortion": tuple(float(values[k]) for k in order if k in values)}


def _realsense(entry: Fields) -> Fields:
    fields = dict(zip(PINHOLE, _numbers([entry[key] for key in ("fx", "fy", "ppx", "ppy")]), strict=True))
    model = model_for_distortion(entry["model"])
    return fields | {"model": model, "size": (entry["width"], entry["height"]), "distortion": _numbers(entry["coeffs"])}


def _opencv_size(entry: Fields, cx: float, cy: float) -> Any:
    sides = [entry.get(f"image{side}", entry.get(side)) for side in ("width", "height")]
    if all(sides):
        return sides
    for key in _SIZE_KEYS:
        if isinstance(entry.get(key), list) and len(entry[key]) in (2, 3):
            # Scripts save a width and a height or an array's shape under any of these names, and a board's size too.
            a, b = _numbers(entry[key])[:2]
            width, height = min((a, b), (b, a), key=lambda size: abs(size[0] - 2 * cx) + abs(size[1] - 2 * cy))
            if 0.25 * width < cx < 0.75 * width and 0.25 * height < cy < 0.75 * height:
                return width, height
    return None


def _opencv(entry: Fields) -> Fields:
    matrix = _numbers(next(entry[key] for key in _MATRIX_KEYS if key in entry))
    if len(matrix) != 9:
        raise InputError(f"the camera matrix has {len(matrix)} numbers; it should be [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
    fx, skew, cx, _, fy, cy, *last_row = matrix
    if skew or any(last_row[:2]):
        raise InputError("the camera matrix has skew or is transposed; it should be [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
    coefficients = [entry[key] for key in _COEFFICIENT_KEYS if key in entry]
    if not coefficients:
        raise InputError("no distortion coefficients found. Name them 'distortion_coefficients'; [] means none")
    distortion = _numbers(coefficients[0])
    named = entry.get("distortionmodel") or ("fisheye" if entry.get("fisheyemodel") else None)
    if not named and len(distortion) == 4 and {"dim", "k", "d"} <= entry.keys():  # the usual cv2.fisheye script's names
        named = "fisheye"
    if not named and len(distortion) == 4 and any(distortion) and "fisheyemodel" not in entry:
        raise InputError("4 coefficients fit two lens models. Add 'distortion_model: equidistant' or 'plumb_bob'")
    fields = {"model": model_for_distortion(named or "radtan"), "size": _opencv_size(entry, cx, cy)}
    return fields | {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "distortion": distortion}


def _entries(tree: Any, size: Size | None, name: str = "") -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """Find the cameras anywhere in a file: each one's name, reader and the reader's arguments."""
    if not isinstance(tree, dict):
        return
    entry = {_plain(key): value for key, value in tree.items()}
    if "fisheye_params" in tree:
        yield "cam0", read_profile, (tree, size)
    elif "cameramodel" in entry and "intrinsics" in entry:
        yield name or "cam0", _kalibr, (entry,)
    elif isinstance(entry.get("intrinsics"), list) and "timucam" in entry:
        sizes = entry["resolution"] if isinstance(entry.get("resolution"), list) else []
        for i, camera in enumerate(entry["intrinsics"]):
            yield f"cam{i}", _basalt, (camera, sizes[i] if i < len(sizes) else None)
    elif "ppx" in entry:
        yield name or "cam0", _realsense, (entry,)
    elif any(key in entry for key in _MATRIX_KEYS):
        yield name or str(entry.get("cameraname", "cam0")), _opencv, (entry,)
    else:
        for key, child in tree.items():
            yield from _entries(child, size, f"{name}/{key}" if name else str(key))


def _read_tree(path: Path) -> Any:
    suffix, save = path.suffix.lower(), "np.savez(file, mtx=camera_matrix, dist=coefficients)"
    if suffix in (".npy", ".pkl", ".pickle", ".p"):
        cause = "an .npy file holds one array" if suffix == ".npy" else "a pickle, and unpickling can run code"
        raise InputError(f"{path}: {cause}. Save the calibration with {save}.")
    if suffix != ".npz":
        return read_json(path) if suffix in (".json", ".gyroflow") else read_yaml(path)
    arrays, unread = read_npz(path)
    found = {_plain(name) for name in arrays}
    for keys in _MATRIX_KEYS, _COEFFICIENT_KEYS:
        for name, cause in unread.items():
            if found.isdisjoint(keys) and (_plain(name) in keys or not arrays):
                raise InputError(f"{path}: its '{name}' {cause}. Save plain arrays, with {save}.")
    if found.isdisjoint(_MATRIX_KEYS):
        # np.savez(file, [ret,] mtx, dist) names them by their order, and a stereo script marks each camera's.
        for matrix, coefficients in ("arr_0", "arr_1"), ("arr_1", "arr_2"):
            if np.shape(arrays.get(matrix, [])) == (3, 3) and np.ndim(arrays.get(coefficients, 0)) == 1:
                return {"mtx": arrays[matrix], "dist": arrays[coefficients]}
        if cameras := _stereo(arrays):
            return cameras
        names = ", ".join([*arrays, *unread][:12]) or "none"
        raise InputError(f"{path}: none of its arrays ({names}) is named as a camera matrix. Save it with {save}.")
    return arrays


def _stereo(arrays: Fields) -> Fields:
    """Group arrays such as K1, D1, K2, D2 or mtx_left, dist_left by camera. Each gets the unmarked ones too."""
    plain, cameras = {_plain(name): value for name, value in arrays.items()}, {}
    for mark in "left", "right", "l", "r", "0", "1", "2":
        own = {name.removesuffix(mark): value for name, value in plain.items() if name.endswith(mark)}
        own |= {name.removeprefix(mark): value for name, value in plain.items() if name.startswith(mark)}
        if "m" in own:  # OpenCV's stereo sample has M1, D1, M2 and D2
            own.setdefault("k", own["m"])
        if any(np.shape(own.get(key, [])) == (3, 3) for key in _MATRIX_KEYS):
            cameras[mark] = plain | own
    return cameras


def find_camera(path: Path, name: str | None, size: Size | None) -> tuple[str, Callable[[], Fields]]:
    """Choose a file's camera, a colour one if any is. Return its name, and what reads the fields of its `Camera`.

    Those have `size` for a width and a height, and `frame` too if the camera's frames are stretched from that size.
    """
    cameras = {key: partial(reader, *arguments) for key, reader, arguments in _entries(_read_tree(path), size)}
    if not cameras:
        raise InputError(
            f"{path}: no camera in it. Give a Kalibr, Basalt, ROS, OpenCV, RealSense or Gyroflow calibration."
        )
    matches = [key for key in cameras if name is None or name in (key, *key.split("/"))]
    if not matches:
        raise InputError(f"{path}: no camera is named '{name}'. {suggest(str(name), cameras)}")
    chosen = min(matches, key=lambda key: (not re.search("colou?r|rgb", key, re.IGNORECASE), "depth" in key.lower()))
    if len(matches) > 1:
        log.info("%s holds several cameras (%s); using %s.", path, ", ".join(matches), chosen)
    return chosen, cameras[chosen]
