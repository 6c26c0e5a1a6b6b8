from random import Random

import cv2
import numpy as np
import pytest

from gateseg import Camera
from gateseg.core.errors import InputError
from gateseg.data.sources import Context
from gateseg.gates.scenes import scenery
from gateseg.gates.scenes.backdrops import MOST_MAGNIFICATION, motion_blurred, random_crop, render_over
from gateseg.gates.scenes.halls import open_hall
from gateseg.gates.scenes.rooms import furnished_room
from gateseg.gates.scenes.scenery import Scenery, random_scenery
from gateseg.gates.scenes.views import random_camera, random_shot
from gateseg.gates.sources.composites import Composites
from gateseg.geometry.faces import ELLIPSE, face
from gateseg.geometry.gates import Gate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot
from gateseg.render.fixtures import FIXTURES, Fixtures, RoomTextures
from gateseg.render.furniture import Furniture
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas

SIZE = 64, 64
PINHOLE = Camera("pinhole", 128, 128, 100, 100, 63.5, 63.5)
AHEAD = Pose(rotation=CAMERA_IN_BODY)
GREEN = 0, 200, 0


@pytest.fixture(scope="module")
def library():
    return RoomTextures(Random(0))


@pytest.fixture
def rooms(tmp_path):
    cv2.imwrite(str(tmp_path / "room.png"), np.full((60, 80, 3), GREEN, np.uint8))
    return tmp_path


def samples(count, **keys):
    _, (job,) = Composites(count=count, **keys).plan(Context("composites", [Gate.load("square")], None, SIZE, 0))
    return list(job.make([]))


def green_share(sample):
    return (sample.image == GREEN).all(-1).mean()


def disc_ahead(radius, y=0.0, z=0.0):
    scene = Scene(Atlas())
    scene.add([face((4, y - radius, z - radius), (0, 2 * radius, 0), (0, 0, 2 * radius), ELLIPSE)], material())
    return scene


def test_gates_stand_in_front_of_rooms_and_few_frames_have_none(rooms):
    made = samples(300, rooms=rooms)
    assert 0.25 < np.mean([green_share(s) > 0.3 and len(s.labels.corners) > 0 for s in made]) < 0.55
    bare = [s for s in made if green_share(s) == 1]
    assert 0.02 < len(bare) / len(made) < 0.12
    assert not any(len(s.labels.corners) for s in bare)
    assert np.mean([s.labels.visible.all(1).any() for s in made]) > 0.6


def test_without_backdrops_no_photograph_fills_a_frame(rooms):
    assert max(map(green_share, samples(40, rooms=rooms, scenery={"backdrops": False}))) < 1


def test_rooms_are_an_input_of_the_dataset(rooms):
    context = Context("composites", [Gate.load("square")], None, SIZE, 0)
    before, _ = Composites(count=1, rooms=rooms).plan(context)
    cv2.imwrite(str(rooms / "room.png"), np.zeros((60, 80, 3), np.uint8))
    assert Composites(count=1, rooms=rooms).plan(context)[0][str(rooms)] != before[str(rooms)]


def test_a_folder_of_unreadable_rooms_is_an_error(tmp_path):
    (tmp_path / "room.jpg").write_text("not a picture")
    with pytest.raises(InputError, match=r"room\.jpg"):
        samples(1, rooms=tmp_path)


@pytest.mark.parametrize(
    ("switch", "builder"),
    [("furnished", "furnished_room"), ("props", "add_course_props"), ("distractors", "add_distractors")],
)
def test_a_switch_turns_its_group_off(library, monkeypatch, switch, builder):
    calls, build = [], getattr(scenery, builder)
    monkeypatch.setattr(scenery, builder, lambda *args: calls.append(1) or build(*args))
    for on in False, True:
        for seed in range(8):
            random_scenery(Random(seed), library, [Gate.load("square")], Scenery(**{switch: on}), backdrop=False)
        assert bool(calls) == on


def test_a_furnished_room_encloses_its_gates_and_every_view(library):
    for seed in range(10):
        rng = Random(seed)
        bare, _ = open_hall(rng, library, [Gate.load("square"), Gate.load("ring")])
        hall = furnished_room(rng, library, bare.scene, bare.unit, rng.uniform(0.7, 3))
        for gate in hall.scene.gates:
            assert (hall.low < gate.pose.position).all()
            assert (gate.pose.position < hall.high).all()
        shot = random_shot(rng, hall, random_camera(rng, SIZE), (0, 0), (0, 0))
        clear = np.empty(SIZE, np.uint8)
        render(hall.scene, shot, clear=clear)
        assert not clear.any()


@pytest.mark.parametrize("kind", FIXTURES)
def test_a_fixture_stays_on_its_stretch_of_wall_and_cannot_be_seen_through(library, kind):
    for seed in range(10):
        rng, scene = Random(seed), Scene(library.atlas)
        width = rng.uniform(*FIXTURES[kind][1])
        getattr(Fixtures(Furniture(rng, scene, library, lambda _: material(), 3), library, 1), kind)(Pose(), width)
        origin, u, v = scene.faces[:, :9].reshape(-1, 3, 3).transpose(1, 0, 2)
        corners = np.concatenate([origin, origin + u + v])
        assert corners[:, 0].min() > -1e-6
        assert np.abs(corners[:, 1]).max() < width / 2 + 0.06
        assert corners[:, 2].max() <= 3
        eye = np.array([3, 0, (corners[:, 2].min() + corners[:, 2].max()) / 2])
        clear = np.empty((128, 128), np.uint8)
        render(scene, Shot(PINHOLE, Pose(eye, np.diag([-1, -1, 1]) @ CAMERA_IN_BODY)), clear=clear)
        assert not clear[63:65, 63:65].any()


def test_clear_is_what_the_scene_leaves_uncovered():
    clear = np.empty((128, 128), np.uint8)
    image = render(disc_ahead(1), Shot(PINHOLE, AHEAD), clear=clear)
    assert np.abs(image[..., 0].astype(int) + clear - 255).max() <= 1
    assert (1 - clear / 255).sum() == pytest.approx(np.pi * 25**2, rel=0.01)
    assert ((clear > 0) & (clear < 255)).sum() > 50  # the edge is antialiased


def test_a_backdrop_stays_inside_the_image_circle():
    camera = Camera("double-sphere", 128, 128, 20, 20, 63.5, 63.5, alpha=0.7)
    image = render_over(Random(0), disc_ahead(1), Shot(camera, AHEAD), np.full((128, 128, 3), GREEN, np.uint8), 10)
    assert not image[0, 0].any()
    assert tuple(image[64, 90]) == GREEN


@pytest.mark.parametrize(
    ("velocity", "spin"),
    [((0, 0, 0), (0, 4, 4)), ((0, 0, 0), (15, 0, 0)), ((60, 0, 0), (0, 0, 0)), ((0, 15, 0), (0, 4, 0))],
)
def test_a_backdrop_is_blurred_as_a_rendering_would_be(velocity, spin):
    scene = disc_ahead(0.12, 1, 0.7)
    shot = Shot(PINHOLE, AHEAD, np.array(velocity, float), np.array(spin, float), 0.012)
    still, moving = render(scene, Shot(PINHOLE, AHEAD), 16), render(scene, shot, 16).astype(int)
    assert np.abs(motion_blurred(still, shot, 4) - moving).sum() < 0.5 * np.abs(still - moving).sum()


def test_a_crop_is_upright_and_not_magnified_much():
    rng, photo = Random(0), np.broadcast_to(np.arange(213, dtype=np.uint8)[:, None, None], (213, 320, 3)).copy()
    for _ in range(30):
        crop = random_crop(rng, photo, (256, 256)).astype(int)
        assert (crop[-1] - crop[0]).min() >= 256 / MOST_MAGNIFICATION - 2
