"""Beside Ultralytics' YOLO26n-pose at 256x256, untrained: a 1280x720 frame to gates on one core, and a whole video.

Ultralytics is AGPL, and no dependency of gateseg: install it yourself to run this. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from gateseg import Detector
from gateseg.deploy.latency import camera_frames, percentiles

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
SIZE = 256


def latency(detect, frames: list[np.ndarray], count: int = 200) -> float:
    """Return the median milliseconds of a call."""
    stamps = []
    for number in range(count + 20):
        detect(frames[number % len(frames)])
        stamps.append(time.perf_counter())
    return percentiles(np.diff(stamps[19:]))["p50_ms"]


def exported(folder: Path) -> dict[str, str]:
    """Return YOLO's files for each CPU back end."""
    from ultralytics import YOLO

    YOLO("yolo26n-pose.yaml").save(weights := folder / "yolo.pt")
    options = {"onnx": {"simplify": False}, "openvino": {}}
    return {kind: YOLO(weights).export(format=kind, imgsz=SIZE, **more) for kind, more in options.items()}


def one_core(models: dict[str, str]) -> dict[str, float]:
    from ultralytics import YOLO

    detector = Detector(camera="fpv", opening=1.5)
    frames = camera_frames(detector)
    result = {"gateseg": latency(lambda frame: detector(frame).gates, frames)}
    for kind, path in models.items():
        result[kind] = latency(partial(YOLO(path, "pose").predict, imgsz=SIZE), frames, 60)
    return result


def whole_video(model: str, video: Path, out: Path) -> dict[str, float]:
    """Return frames a second. Only ours includes starting Python, and writing masks and gates."""
    from ultralytics import YOLO

    start = time.perf_counter()
    command = [sys.executable, "-m", "gateseg", "predict", video, "--no-overlays", "--out", out, "--json"]
    ours = json.loads(subprocess.check_output(command))["frames"] / (time.perf_counter() - start)
    results = YOLO(model, "pose").predict(video, imgsz=SIZE, stream=True)
    next(results)
    start = time.perf_counter()
    return {"gateseg": round(ours), "yolo": round(sum(1 for _ in results) / (time.perf_counter() - start))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="720p H.264")
    parser.add_argument("--one-core", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    sys.modules["openvino_telemetry"] = None  # Ultralytics needs the converter, which does without it
    import openvino  # noqa: F401  (with its converter, which gateseg would leave out)

    if args.one_core:
        print(json.dumps(one_core(args.one_core)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        models = exported(Path(scratch))
        core = str(min(os.sched_getaffinity(0)))
        command = ["taskset", "-c", core, sys.executable, __file__, args.video, "--one-core", json.dumps(models)]
        milliseconds = json.loads(subprocess.check_output(command).splitlines()[-1])
        rates = whole_video(models[min(models, key=milliseconds.get)], args.video, Path(scratch, "out"))
    print(json.dumps({"one_core_ms": milliseconds, "video_frames_per_s": rates}))


if __name__ == "__main__":
    main()
