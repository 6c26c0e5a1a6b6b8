"""Write a rendered flight to a ROS 1 bag, as a drone with a RealSense would record it under motion capture.

    python benchmarks/flight_bag.py --out flight --frames 600 --check

This gives flight/flight.bag (frames, calibration, poses) and flight/track.yaml. With --check the bag is imported,
labelled from its poses, and the labels are measured against those of the true, continuous motion.
"""

import argparse
import json
import math
import tempfile
import time
from itertools import cycle
from pathlib import Path
from random import Random

import numpy as np
import yaml
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.interpolate import make_interp_spline
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from gateseg.core.files import atomic, write_text
from gateseg.gates.scenes.gate_materials import add_gate
from gateseg.gates.sources.footage import Footage
from gateseg.gates.sources.importing import import_footage
from gateseg.geometry.camera import Camera
from gateseg.geometry.faces import box
from gateseg.geometry.polylines import clip
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.tracks import Track
from gateseg.io.images import encode_image
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material
from gateseg.render.textures.library import TextureLibrary

CAMERA = Camera("pinhole", 640, 480, 385.0, 384.6, 322.4, 243.1, distortion=(-0.056, 0.066, -0.0006, 0.0009, -0.021))
MOUNT = (0.08, 0.0, 0.03, 25.0)  # x, y, z and tilt
FRAME_RATE, POSE_RATE = 30, 120
EPOCH = 1_700_000_000 * 10**9
LATENCY = 0.021  # seconds from a frame's exposure to its arrival in the bag
EXPOSURE = 0.004


class Flight:
    """Laps of a track at a steady pace, leaning as a quadrotor must."""

    def __init__(self, track: Track, speed: float, camera: Camera, readout: float) -> None:
        points = [gate.pose.apply(np.array([x, 0, 0])) for gate in track.placed() for x in (-0.7, 0.7)]
        points = np.array([*points, points[0]])
        times = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))) / speed
        # Quintic, since a cubic's jerk jumps at each knot, and with it the body rates, as no airframe's can.
        self.line = make_interp_spline(times, points, 5, bc_type="periodic")
        self.camera, self.readout = camera, readout
        self.mount = Pose(np.array(MOUNT[:3]), rotation(pitch=-math.radians(MOUNT[3])) @ CAMERA_IN_BODY)

    def body(self, t: float) -> Pose:
        up = self.line(t, 2) + 0.4 * self.line(t, 1) + [0, 0, 9.81]
        left = np.cross(up, self.line(t + 0.6) - self.line(t))
        up, left = up / np.linalg.norm(up), left / np.linalg.norm(left)
        return Pose(self.line(t), np.column_stack([np.cross(left, up), left, up]))

    def shot(self, t: float) -> Shot:
        step = 1e-4
        before, now, after = (self.body(t + side * step / 2) @ self.mount for side in (-1, 0, 1))
        spin = Rotation.from_matrix(after.rotation @ before.rotation.T).as_rotvec() / step
        return Shot(self.camera, now, (after.position - before.position) / step, spin, EXPOSURE, self.readout)


def hall(track: Track, seed: int = 0) -> Scene:
    """Return the track in a plain hall, with nothing in front of any gate but the others."""
    rng = Random(seed)
    library = TextureLibrary(rng)
    scene = Scene(library.atlas, ambient=(0.7, 0.7, 0.7))
    for gate in track.placed():
        add_gate(_Plain(seed), scene, library, gate)
    x, y, z = np.abs([gate.position for gate in track.gates]).max(0) + np.array([6, 6, 5])
    textures = [*rng.sample(library.photos, 4), rng.choice(library.trusses), rng.choice(library.surfaces)]
    scene.add(box((-x, -y, 0), (x, y, z)), [material(texture, mapping=(3, 0, 0, 0, 2, 0)) for texture in textures])
    scene.light((0, 0, z - 1), (0.6, 0.6, 0.55), x)
    return scene


class _Plain(Random):
    """Leaves out the boards and curtains that some gates are given by chance, of which a track file knows nothing."""

    def random(self) -> float:
        return 0.4 + 0.6 * super().random()


def frame_time(number: int) -> float:
    """Frames fall between the poses, and drift against them."""
    return 0.1037 + number / FRAME_RATE * 1.001


def write_bag(path: Path, scene: Scene, flight: Flight, frames: int, distinct: int | None = None) -> None:
    """Write the frames. After `distinct` of them the pictures repeat, which is quicker, and will do for timing."""
    store, camera = get_typestore(Stores.ROS1_NOETIC), flight.camera
    renders = (encode_image(render(scene, flight.shot(frame_time(n)))) for n in range(distinct or frames))
    jpegs = cycle(renders) if distinct else renders

    def make(kind: str, *fields: object) -> object:
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(t: float) -> object:
        return make("std_msgs/Header", 0, make("builtin_interfaces/Time", *divmod(EPOCH + round(t * 1e9), 10**9)), "")

    def pose(t: float) -> object:
        body = flight.body(t)
        attitude = make("geometry_msgs/Quaternion", *Rotation.from_matrix(body.rotation).as_quat())
        placed = make("geometry_msgs/Pose", make("geometry_msgs/Point", *body.position), attitude)
        return make("geometry_msgs/PoseStamped", header(t), placed)

    def image(t: float) -> object:
        jpeg = np.frombuffer(next(jpegs), np.uint8)
        return make("sensor_msgs/CompressedImage", header(t), "rgb8; jpeg compressed bgr8", jpeg)

    def info(t: float) -> object:
        k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
        matrices = np.array(camera.distortion), k.ravel(), np.eye(3).ravel(), np.pad(k, ((0, 0), (0, 1))).ravel()
        whole = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        return make("sensor_msgs/CameraInfo", header(t), *camera.size[::-1], "plumb_bob", *matrices, 0, 0, whole)

    topics = {pose: "/mocap/drone/pose", image: "/camera/color/image_raw/compressed", info: "/camera/color/camera_info"}
    events = [(n / POSE_RATE, n / POSE_RATE, pose) for n in range(round((frame_time(frames) + 0.1) * POSE_RATE))]
    events += [(frame_time(n) + LATENCY, frame_time(n), kind) for n in range(frames) for kind in (info, image)]
    with atomic(path) as partial, Writer(partial) as writer:
        connections = {}
        for arrival, t, kind in sorted(events, key=lambda event: event[0]):
            message = kind(t)
            if kind not in connections:
                connections[kind] = writer.add_connection(topics[kind], message.__msgtype__, typestore=store)
            raw = store.serialize_ros1(message, message.__msgtype__)
            writer.write(connections[kind], EPOCH + round(arrival * 1e9), raw)


def check(bag: Path, track: Track, scene: Scene, flight: Flight) -> dict[str, float]:
    """Return how far the labels from the bag's poses lie from the true ones, in pixels, both ways."""
    footage = Footage(path=bag, track=track, mount=MOUNT, readout=flight.readout, refine=False)
    distances, corners, mismatched = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        dataset = import_footage(footage, Path(folder), workers=1)
        cost = (time.process_time() - start) / len(dataset)
        for number, sample in enumerate(dataset):
            truth = scene.labels(flight.shot(frame_time(number)))
            ours, true = (clip(labels.edges, flight.camera.size, 0.1) for labels in (sample.labels, truth))
            ours, true = (points[np.isfinite(points[:, 0])] for points in (ours, true))
            if len(ours) and len(true):
                distances += [KDTree(true).query(ours)[0], KDTree(ours).query(true)[0]]
            if len(truth.corners) == len(sample.labels.corners):
                corners.append(np.linalg.norm(truth.corners - sample.labels.corners, axis=-1)[truth.visible])
            else:
                mismatched += 1
    distances, corners = np.concatenate(distances), np.concatenate(corners)
    return {
        "frames": len(dataset),
        "frames_with_another_gate_count": mismatched,
        "corner_max_px": float(corners.max()),
        "edge_mean_px": float(distances.mean()),
        "edge_p99.9_px": float(np.percentile(distances, 99.9)),
        "edge_max_px": float(distances.max()),
        "fastest_turn_rad_s": max(float(np.linalg.norm(flight.shot(frame_time(n)).spin)) for n in range(len(dataset))),
        "import_cpu_ms_per_frame": 1000 * cost,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--track", default="figure8")
    parser.add_argument("--speed", type=float, default=7.0, help="m/s")
    parser.add_argument("--readout", type=float, default=0.0, help="seconds, for a rolling shutter")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--overwrite", action="store_true")
    args = parser.parse_args()
    bag, track_file, track = args.out / "flight.bag", args.out / "track.yaml", Track.load(args.track)
    if not args.overwrite and (bag.exists() or track_file.exists()):
        parser.error(f"{bag} or its track exists. Add --overwrite.")
    scene, flight = hall(track, args.seed), Flight(track, args.speed, CAMERA, args.readout)
    write_text(
        track_file, yaml.safe_dump(track.model_dump(mode="json", exclude_defaults=True), default_flow_style=None)
    )
    write_bag(bag, scene, flight, args.frames)
    result = {"path": str(bag), "track": str(track_file), "mount": MOUNT, "readout": args.readout}
    print(json.dumps(result | (check(bag, track, scene, flight) if args.check else {})))


if __name__ == "__main__":
    main()
