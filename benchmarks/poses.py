"""How well a detector places gates, on rendered flights through its recipe's gates with the default FPV camera."""

import argparse
import json
from pathlib import Path
from random import Random

import numpy as np

from gateseg import Camera, Detector
from gateseg.data.recipe import Recipe
from gateseg.gates.scenes.scenery import Scenery, random_scenery
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.io.images import find_images, load_image
from gateseg.render.fixtures import RoomTextures
from gateseg.render.raycast.tracer import render

FRAMES = 20  # of each flight, from five gate widths away to one


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--model")
    parser.add_argument("--backgrounds", type=Path, help="photographs; procedural ones by default")
    parser.add_argument("--flights", type=int, default=20)
    args = parser.parse_args()
    rng, design = Random(1), Recipe.load(args.recipe).gates[0]
    camera = Camera.load("fpv").resized((640, 360))
    detector = Detector(args.model, camera, design.opening)
    library = RoomTextures(
        rng, [load_image(path) for path in find_images(args.backgrounds)[:100]] if args.backgrounds else []
    )
    errors, in_view = [], 0
    for _ in range(args.flights):
        hall = random_scenery(rng, library, [design], Scenery(), backdrop=False)
        gate, side, lean = hall.scene.gates[0], rng.uniform(-2, 2), rng.gauss(0, 0.3)
        for share in np.linspace(1, 0.2, FRAMES):  # a banked curve into the gate, at 3 gate widths a second
            position = gate.pose.apply(hall.unit * np.array([-5 * share, side * share**2, 0.2 * share]))
            attitude = gate.pose.rotation @ rotation(-np.arctan(0.4 * side * share), -0.1, lean)
            pose = Pose(position, attitude @ CAMERA_IN_BODY)
            shot = Shot(camera, pose, 3 * hall.unit * attitude[:, 0], np.array([0, 0, 0.2 * side]), 0.004, 0.01)
            truth = pose.inverse().apply(gate.nearest_rim(position).mean(0))
            labels = hall.scene.labels(shot)
            if not (
                len(labels.poses)
                and np.linalg.norm(labels.poses[0, :, 3] - truth) < hall.unit
                and labels.visible[0].all()
            ):
                continue
            in_view += 1
            found = [found for found in detector(render(hall.scene, shot)).gates if found.pose]
            if found:  # the match is by the picture, so that a bad pose cannot hide
                match = min(found, key=lambda other: np.abs(other.corners - labels.corners[0]).sum())
                errors.append(np.linalg.norm(match.pose.position - truth) / np.linalg.norm(truth))
    median, p90 = np.percentile(errors, [50, 90]).round(4).tolist()
    print(json.dumps({"gates_in_view": in_view, "with_pose": len(errors), "median_error_of_range": median, "p90": p90}))


if __name__ == "__main__":
    main()
