"""Calibration files: Kalibr, Basalt, ROS, OpenCV and RealSense."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import BeforeValidator, PositiveInt, ValidationInfo

from gateseg.core.bundled import locate
from gateseg.core.config import Settings, base_folder, read_yaml, validate
from gateseg.core.errors import InputError, sentence, suggest
from gateseg.core.files import read_json, write_text
from gateseg.core.images import Size
from gateseg.core.progress import log
from gateseg.geometry.camera import Camera

Fields = dict[str, Any]
_PINHOLE = ("fx", "fy", "cx", "cy")

# Kalibr's name -> ours, and the parameters that come before fx, fy, cx, cy
_KALIBR_MODELS = {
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
_MATRIX_KEYS = ("cameramatrix", "cammatrix", "mtx", "k")
_COEFFICIENT_KEYS = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distcoef", "dist", "d")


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
    model, extra = _choose("camera model", entry["cameramodel"], _KALIBR_MODELS)
    names, values = (*extra, *_PINHOLE), _numbers(entry["intrinsics"])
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
    fields = {key: float(values[key]) for key in (*_PINHOLE, "xi", "alpha", "beta") if key in values}
    return fields | {"model": model, "size": size, "distortion": tuple(float(values[k]) for k in order if k in values)}


def _realsense(entry: Fields) -> Fields:
    fields = dict(zip(_PINHOLE, _numbers([entry[key] for key in ("fx", "fy", "ppx", "ppy")]), strict=True))
    model = model_for_distortion(entry["model"])
    return fields | {"model": model, "size": (entry["width"], entry["height"]), "distortion": _numbers(entry["coeffs"])}


def _opencv(entry: Fields) -> Fields:
    fx, skew, cx, _, fy, cy, *_ = _numbers(next(entry[key] for key in _MATRIX_KEYS if key in entry))
    if skew:
        raise InputError("the camera matrix has skew or is transposed; it should be [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
    coefficients = [entry[key] for key in _COEFFICIENT_KEYS if key in entry]
    if not coefficients:
        raise InputError("no distortion coefficients found. Name them 'distortion_coefficients'; [] means none")
    distortion = _numbers(coefficients[0])
    named = entry.get("distortionmodel") or ("fisheye" if entry.get("fisheyemodel") else None)
    if not named and len(distortion) == 4 and any(distortion) and "fisheyemodel" not in entry:
        raise InputError("4 coefficients fit two lens models. Add 'distortion_model: equidistant' or 'plumb_bob'")
    size = [entry.get(f"image{side}", entry.get(side)) for side in ("width", "height")]
    fields = {"model": model_for_distortion(named or "radtan"), "size": size if all(size) else None}
    return fields | {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "distortion": distortion}


def _entries(tree: Any, name: str = "") -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """Find the cameras anywhere in a file: each one's name, reader and the reader's arguments."""
    if not isinstance(tree, dict):
        return
    entry = {_plain(key): value for key, value in tree.items()}
    if "cameramodel" in entry and "intrinsics" in entry:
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
            yield from _entries(child, f"{name}/{key}" if name else str(key))


def load_camera(source: str | Path, name: str | None = None, size: Size | None = None) -> Camera:
    """Read one camera from a calibration file; see `Camera.load`."""
    path = locate("camera", source)
    tree = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
    cameras = {key: (reader, arguments) for key, reader, arguments in _entries(tree)}
    if not cameras:
        raise InputError(f"{path}: no camera in it. Give a Kalibr, Basalt, ROS, OpenCV or RealSense calibration.")
    matches = [key for key in cameras if name is None or name in (key, *key.split("/"))]
    if not matches:
        raise InputError(f"{path}: no camera is named '{name}'. {suggest(str(name), cameras)}")
    chosen = matches[0]
    if len(matches) > 1:
        log.info("%s holds several cameras (%s); using %s.", path, ", ".join(matches), chosen)
    reader, arguments = cameras[chosen]
    try:
        fields = reader(*arguments)
        stated = fields.pop("size") or size
        if stated is None:
            raise InputError("it gives no image size. Give the calibrated width and height (--camera-size WxH)")
        width, height = map(int, stated)
        camera = Camera(width=width, height=height, name=chosen, **fields)
        if size and tuple(size) != camera.size:
            camera.check_frame(size)
            camera = camera.resized(size)
    except KeyError as error:
        raise InputError(f"{path}: camera {chosen} has no {error}.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: camera {chosen}: {sentence(str(error))}") from None
    return camera


def save_camera(camera: Camera, path: Path) -> None:
    """Write a camera in Kalibr's layout."""
    kalibr = {ours: (theirs, extra) for theirs, (ours, extra) in _KALIBR_MODELS.items()}
    model, extra = kalibr.get(camera.model, kalibr["pinhole"])
    distortions = {"equidistant": "equidistant", "realsense": "modified_brown_conrady"}
    entry = {
        "camera_model": model,
        "intrinsics": [float(getattr(camera, key)) for key in (*extra, *_PINHOLE)],
        "distortion_model": distortions.get(camera.model, "radtan" if camera.distortion else "none"),
        "distortion_coeffs": [float(value) for value in camera.distortion],
        "resolution": list(camera.size),
    }
    write_text(path, yaml.safe_dump({"cam0": entry}, default_flow_style=None, sort_keys=False, width=200))


class _CameraFile(Settings):
    file: Path
    name: str | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None


def _read_reference(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, Camera) or (isinstance(value, dict) and "fx" in value):
        return value
    reference = validate(_CameraFile, value if isinstance(value, dict) else {"file": value}, "camera")
    return load_camera(locate("camera", reference.file, base_folder(info)), reference.name, reference.size)


CameraReference = Annotated[Camera, BeforeValidator(_read_reference)]
"""A camera in a settings file: a path, a bundled name, or `{file, name, size}`."""
