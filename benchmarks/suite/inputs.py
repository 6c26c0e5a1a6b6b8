"""The inputs: inputs.py KIND SIZE PATH. Long ones repeat a few rendered frames, so that they are quick to make."""

import math
import os
import shutil
import sys
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
import yaml

from gateseg.cli.main import app
from gateseg.io.images import load_image, save_image

GROUP = 6  # frames from one key frame to the next
DISTINCT = 4 * GROUP
NETWORKS = {500: "compact", 5000: "resnet10t"}  # by thousands of weights


def _flight(folder: Path) -> tuple[list[Path], list[list[str]]]:
    """Return 1280x720 pictures from a lap of figure8, in runs of GROUP, and the corners in each."""
    folder /= "rendered"
    pictures = [folder / f"{number}.jpg" for number in range(DISTINCT)]
    if not (folder / "corners.yaml").exists():
        from benchmarks.flight_bag import Flight, hall
        from gateseg import Camera
        from gateseg.geometry.tracks import Track
        from gateseg.render.raycast.tracer import render

        track, corners = Track.load("figure8"), []
        scene, flight = hall(track), Flight(track, 7.0, Camera.load("fpv").resized((1280, 720)), 0.0)
        for number, path in enumerate(pictures):
            shot = flight.shot(number // GROUP * 1.1 + number % GROUP / 30)
            save_image(path, render(scene, shot))
            labels = scene.labels(shot)
            corners.append([",".join(map(str, gate.ravel())) for gate in labels.corners[labels.visible.all(1)]])
        (folder / "corners.yaml").write_text(yaml.safe_dump(corners))
    return pictures, yaml.safe_load((folder / "corners.yaml").read_text())


def _stretch(path: Path, frames: Iterable[np.ndarray], group: int, count: int) -> None:
    """Write H.264 of `count` frames, by repeating each encoded group of these in its place."""
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "x264-params": f"keyint={group}:min-keyint={group}:scenecut=0:bframes=0"}
        stream, packets = container.add_stream("libx264", 30, options), []
        for frame in frames:
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            packets += stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24"))
        packets += stream.encode()
        for number in range(count):
            first = number // group * (len(packets) // group) // math.ceil(count / group) * group
            packet = av.Packet(bytes(packets[first + number % group]))
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 30), number % group == 0
            packet.pts, packet.dts, packet.duration = number, number, 1
            container.mux(packet)


def clip(path: Path, frames: int, shared: Path) -> None:
    _stretch(path, map(load_image, _flight(shared)[0]), GROUP, frames)


def stills(path: Path, count: int, shared: Path) -> None:
    pictures, corners = _flight(shared)
    path.mkdir()
    with (path / "corners.csv").open("w") as table:
        for number in range(count):
            shown = 5 * number % DISTINCT
            os.link(pictures[shown], path / f"{number:06d}.jpg")
            table.writelines(f"{number:06d}.jpg,{gate}\n" for gate in corners[shown] or [""])


def photo(path: Path, megapixels: int, shared: Path) -> None:
    width = round(math.sqrt(megapixels * 1e6 * 4 / 3))
    save_image(path, cv2.resize(load_image(_flight(shared)[0][0]), (width, width * 3 // 4)))


def board(path: Path, frames: int, shared: Path) -> None:
    """Each of 36 views of a checkerboard is held for a while."""
    from tests.calibration.test_calibrate import LENS, film

    group = 12 if frames >= 36 * 12 else 1
    _stretch(path, (view for view in film(LENS, 36) for _ in range(group)), group, frames)


def flight(path: Path, frames: int, shared: Path, distinct: int = GROUP) -> None:
    from benchmarks import flight_bag
    from gateseg.geometry.tracks import Track

    track = Track.load("figure8")
    lap = flight_bag.Flight(track, 7.0, flight_bag.CAMERA, 0.0)
    flight_bag.write_bag(path, flight_bag.hall(track), lap, frames, distinct=distinct)


def lap(path: Path, frames: int, shared: Path) -> None:
    """A flight with no repeated frame, so that its pictures agree with its poses."""
    flight(path, frames, shared, frames)


def track(path: Path, count: int, shared: Path) -> None:
    """A ring of gates, 6 m apart."""
    angles, radius = np.linspace(0, math.tau, count, endpoint=False).tolist(), 6 * count / math.tau
    gates = [
        {"position": [radius * math.sin(a), -radius * math.cos(a), 1.5], "yaw_deg": math.degrees(a)} for a in angles
    ]
    path.write_text(yaml.safe_dump({"gate": "square", "gates": gates}))


def twins(path: Path, count: int, shared: Path) -> None:
    sources = {"twins": {"count": count}}
    path.write_text(yaml.safe_dump({"gates": "square", "camera": "fpv", "size": [640, 360], "sources": sources}))


def _gateseg(*words: object) -> None:
    app([str(word) for word in words], standalone_mode=False)


def dataset(path: Path, count: int, shared: Path) -> None:
    _gateseg("data", "generate", "quickstart", "--count", count, "--out", path)


def views(path: Path, count: int, shared: Path) -> None:
    _gateseg("data", "generate", "hallways", "--count", count, "--out", path)


def network(path: Path, weights: int, shared: Path) -> None:
    """The bundled checkpoint, or a larger network after one step."""
    from gateseg.core.bundled import locate

    source = locate("checkpoint", "general")
    if NETWORKS[weights] != "compact":
        dataset(path.parent / "data", 20, shared)
        options = (
            f"--model.network {NETWORKS[weights]} --model.weights random --data.batch_size 2 --trainer.max_steps 1"
        )
        _gateseg("train", path.parent / "data", "--out", path.parent / "run", *options.split())
        source = path.parent / "run" / "detector.ckpt"
    shutil.copyfile(source, path)


MAKERS = {
    make.__name__: make for make in (clip, stills, photo, board, flight, lap, track, twins, dataset, views, network)
}

if __name__ == "__main__":
    kind, size, path = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    with TemporaryDirectory(dir=path.parent) as scratch:  # so that an interrupted one is not taken for whole
        MAKERS[Path(kind).stem](Path(scratch, kind), size, path.parent)
        Path(scratch, kind).rename(path)
