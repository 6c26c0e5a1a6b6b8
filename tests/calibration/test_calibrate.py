import math
from random import Random

import numpy as np
import pytest

from gateseg.geometry.camera import Camera
from gateseg.geometry.faces import box, face
from gateseg.geometry.pose import Pose, Shot, rotation
from gateseg.io.images import save_image
from gateseg.io.video.files import video_writer
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas

# Off centre and with pixels that are not square, so that no starting guess is right
LENS = Camera("double-sphere", 640, 360, 231.0, 233.5, 324.2, 176.1, xi=-0.2, alpha=0.58)


def film(camera, count, reach=0.85, tilt=0.6, seed=0):
    """Yield noisy frames of a board of 10x7 squares, anywhere within `reach` of the way to the picture's edge."""
    rng, noise = Random(seed), np.random.default_rng(seed)
    squares = [face((x - 5, y - 3.5, 0), (1, 0, 0), (0, 1, 0)) for x in range(10) for y in range(7) if (x + y) % 2]
    side = math.ceil(math.sqrt(count))
    for index in range(count):
        spot = np.array([index % side, index // side % side]) / (side - 1) * 2 - 1
        ray = camera.unproject((1 + reach * spot) * camera.size / 2)[0][0]
        facing = rotation(pitch=math.atan2(ray[0], ray[2]), roll=-math.asin(ray[1])) if tilt else np.eye(3)
        turn = rotation(rng.uniform(-0.5, 0.5), rng.uniform(-tilt, tilt), rng.uniform(-tilt, tilt))
        pose = Pose(ray * rng.uniform(0.03, 0.045) / camera.pixel_angle * 640 / camera.width, facing @ turn)
        scene = Scene(Atlas())
        scene.add(squares, material(tint=(0.1, 0.1, 0.1)), pose)
        scene.add([face((-6, -4.5, 0.001), (12, 0, 0), (0, 9, 0))], material(tint=(0.9, 0.9, 0.9)), pose)
        scene.add(box((-99, -99, -99), (99, 99, 99)), material(tint=(0.4, 0.45, 0.5)))
        frame = render(scene, Shot(camera, Pose(), spin=np.array([0.1, 0.2, 0]), exposure=0.008))
        yield (frame + noise.normal(0, 2, (*frame.shape[:2], 1))).clip(0, 255).astype(np.uint8)


def save_video(path, frames):
    with video_writer(path, 30) as write:
        for frame in frames:
            write(frame)
    return path


def lens_error(found, true):
    """Return the furthest that any pixel's ray lands from that pixel."""
    rays = true.rays()[::3, ::3].reshape(-1, 3)
    return np.linalg.norm(found.project(rays)[0] - true.project(rays)[0], axis=1).max()


def test_a_video_gives_the_lens_to_half_a_pixel_everywhere(cli, tmp_path):
    video, out = save_video(tmp_path / "board.mp4", film(LENS, 49)), tmp_path / "camera.yaml"
    result = cli("calibrate", video, "--out", out, "--json")
    assert result.code == 0, result.err
    found = Camera.load(out)
    assert (found.model, found.size, found.fx) == ("double-sphere", LENS.size, result.json["fx"])
    assert lens_error(found, LENS) < 0.5
    assert result.json["rms_px"] < 0.3
    assert "already exists" in cli("calibrate", video, "--out", out).err


@pytest.mark.parametrize(
    ("frames", "advice"),
    [
        (lambda: film(LENS, 16, reach=0.15), "at the top left, top right"),
        (lambda: film(LENS, 25, tilt=0), "tilted by 30 to 45 degrees"),
        (lambda: [next(film(LENS, 4, reach=0.2))] * 12, "1 different views"),
        (lambda: [np.full((90, 160, 3), 128, np.uint8)], "no checkerboard found"),
    ],
    ids=["centre only", "never tilted", "held still", "no board"],
)
def test_a_poor_video_is_refused_with_what_to_film(cli, tmp_path, frames, advice):
    result = cli("calibrate", save_video(tmp_path / "board.mp4", frames()), "--out", tmp_path / "camera.yaml")
    assert result.code == 2
    assert advice in result.err
    assert not (tmp_path / "camera.yaml").exists()


def test_pictures_of_two_sizes_are_refused(cli, tmp_path):
    for name, shape in ("a.png", (90, 160, 3)), ("b.png", (160, 90, 3)):
        save_image(tmp_path / name, np.zeros(shape, np.uint8))
    assert "160x90 and 90x160" in cli("calibrate", tmp_path, "--out", tmp_path / "camera.yaml").err


def test_the_output_must_be_a_yaml_file(cli, tmp_path):
    assert "one YAML file" in cli("calibrate", tmp_path / "board.mp4", "--out", tmp_path).err
