"""Pipes, cloth, LEDs, ladders and supports: how they are named, drawn, labelled and flown into."""

import json
from collections import Counter
from random import Random

import cv2
import numpy as np
import pytest

from gateseg import Camera, InputError
from gateseg.core.bundled import bundled
from gateseg.gates.scenes.designs import random_design
from gateseg.gates.scenes.gate_materials import add_gate
from gateseg.gates.scenes.layouts import add_gates
from gateseg.gates.scenes.leds import random_bloom
from gateseg.gates.scenes.twin import Twin, place_gates
from gateseg.gates.sources.pose_labels import Mount, pose_labellers
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.outlines import OUTLINES
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.tracks import Track
from gateseg.io.pose_log import PoseLog
from gateseg.racing.sim.collisions import hits, in_opening, pack_solids
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene
from gateseg.render.textures.library import TextureLibrary

CAMERA = Camera("pinhole", 256, 256, 300, 300, 127.5, 127.5)
CENTRE = np.array([0, 0, 2.0])
PIPE = {"frame": "pipe", "opening": 1, "border": 0.08, "depth": 0.08, "support": "none"}
PANEL = {"opening": 1, "border": 0.2, "depth": 0.02}


@pytest.fixture(scope="module")
def library():
    return TextureLibrary(Random(0), [np.zeros((8, 8, 3), np.uint8)])


def scene_of(library, gate):
    scene = Scene(library.atlas)
    add_gate(Random(0), scene, library, PlacedGate(gate, Pose(CENTRE)))
    return scene


def view(bearing=0.0, distance=2.0):
    return Shot(CAMERA, Pose(CENTRE - distance * rotation(bearing)[:, 0], rotation(bearing) @ CAMERA_IN_BODY))


def pixels(points):
    return tuple(points[~np.isnan(points[:, 0])].round().astype(int).T[::-1])


@pytest.mark.parametrize("shape", OUTLINES)
@pytest.mark.parametrize("bearing", [0, 0.6, np.pi - 0.3])
def test_a_pipes_whole_label_lies_on_the_edge_of_its_opening(library, shape, bearing):
    scene = scene_of(library, Gate(**PIPE, shape=shape, color="white"))
    labels, empty = scene.labels(view(bearing)), render(scene, view(bearing)).max(2) < 40
    opening = cv2.connectedComponents(empty.astype(np.uint8), connectivity=4)[1]
    opening = (opening == opening[128, 128]).astype(np.uint8)
    off_edge = sum(cv2.distanceTransform(side, cv2.DIST_L2, 5) for side in (opening, 1 - opening))
    assert not opening[0, 0] and labels.visible.all() and np.isnan(labels.edges[:, 0]).sum() == 1
    assert off_edge[pixels(labels.edges)].max() <= 3 and off_edge[pixels(labels.corners[0])].max() <= 3


def test_a_pipe_is_shaded_and_has_its_sides_elbows_and_tape(library):
    gate = Gate(**PIPE, side_colors=["red", "lime"], elbow_color="blue", tape_color="blue")
    image = render(scene_of(library, gate), view()).astype(int)
    top, right = image[46, 45:210].argmax(1), image[45:210, 209].argmax(1)
    assert set(top) == {0, 2} and set(right) == {1, 2} and top[0] == top[-1] == 2 and 2 in top[40:-40]
    column = 45 + np.flatnonzero(top == 0)[3]
    assert np.ptp(image[43:51, column, 0]) > 20


def test_cloth_sags_in_the_picture_the_label_and_the_simulator(library):
    gate = Gate(**PANEL | {"depth": 0.001}, frame="cloth", sag=0.2, support="none", color="white")
    scene = scene_of(library, gate)
    labels, image = scene.labels(view()), render(scene, view())
    rows, columns = pixels(labels.edges)
    assert labels.corners[0] == pytest.approx(127.5 + 75 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), abs=0.1)
    assert rows[np.abs(columns - 127.5) < 3].min() == pytest.approx(127.5 - 45, abs=1)
    assert image[80, 128].min() > 50 and image[85, 128].max() == 0
    [solid] = pack_solids(scene.gates, 0.1)
    assert in_opening(solid, 0.0, 0.35) < 0 < in_opening(solid, 0.0, 0.25)
    assert in_opening(solid, 0.44, 0.4) > 0  # under a corner, above the middle of the top


@pytest.mark.parametrize("design", [PIPE, PANEL])
def test_each_opening_of_a_ladder_is_labelled_whole(library, design):
    scene = scene_of(library, Gate(**design | {"support": "feet"}, rows=3, columns=2))
    labels, pitch = scene.labels(view(0.3, 9)), 1 + design["border"]
    places = [(0, -column * pitch, CENTRE[2] + row * pitch) for row in range(3) for column in range(2)]
    assert np.array([one.pose.position for one in scene.gates]) == pytest.approx(np.array(places), abs=1e-3)
    assert [one.gate.support for one in scene.gates] == ["feet"] * 2 + ["none"] * 4
    assert labels.visible.shape == (6, 4) and labels.visible.all() and np.isnan(labels.edges[:, 0]).sum() == 6


def test_a_pose_log_labels_both_openings_of_a_tracks_double_gate():
    track = Track(gate="double", gates=[{"position": (9, 0, 1.5)}], cyclic=False)
    log = PoseLog.from_rows(np.array([(time, 0, 0, 2, 0, 0, 0, 1.0) for time in (0, 1)]), "log")
    [labeller] = pose_labellers(log, np.array([0.5]), Mount(), track, 0.0)
    assert labeller.label(CAMERA.size, CAMERA)[0].visible.sum(1).tolist() == [4, 4]


def test_a_twin_puts_a_stacked_gate_above_the_whole_ladder_below_it():
    track = {"gate": "square", "gates": [{"position": (0, 0, 1.2)}, {"position": (0, 0, 3.3)}]}
    lower, upper = place_gates(Random(0), Twin(track=track, hall={}), [Gate.load("ladder")])
    assert upper.pose.position[2] - lower.openings()[-1].pose.position[2] >= 0.8 + 2 * 0.07


@pytest.mark.parametrize("design", [PIPE, PANEL | {"color": "black"}])
def test_leds_are_blown_out_and_their_halo_has_their_colour(library, design):
    lit = {}
    for leds in "strip", "dots":
        scene = scene_of(library, Gate(**design, leds=leds, led_colors=["lime"]))
        bloom = random_bloom(Random(1), scene, CAMERA.size)
        sharp = render(scene, view(), hits=bloom.hits)
        halo = bloom.around(sharp)[60:195, 60:195].reshape(-1, 3)  # in the opening
        assert not sharp[60:195, 60:195].any() and halo[:, 1].max() > 5 and not halo[:, [0, 2]].any()
        lit[leds] = (sharp[..., 1] == 255).sum()
    assert 0 < lit["dots"] < 0.7 * lit["strip"]
    assert random_bloom(Random(1), scene_of(library, Gate(**design)), CAMERA.size) is None


def test_cords_go_straight_up_from_a_pitched_gate(library):
    scene, gate = Scene(library.atlas), Gate(**PIPE | {"support": "hanging"})
    add_gate(Random(0), scene, library, PlacedGate(gate, Pose(CENTRE, rotation(0.4, 1.2))))
    cords = scene.faces[scene.faces[:, 5] > 5]
    assert len(cords) == 6 and not cords[:, 3:5].any()
    assert np.linalg.norm(cords[:, :3] - CENTRE, axis=1) == pytest.approx(0.58 * 2**0.5, abs=0.01)


@pytest.mark.parametrize(("support", "y", "z"), [("posts", 0.72, 1.15), ("tripod", 0.3, -1.8)])
def test_a_drone_hits_posts_above_the_frame_and_a_tripods_struts(support, y, z):
    for name, expected in (support, True), ("pole", False):
        [solid] = pack_solids([PlacedGate(Gate(**PANEL, support=name, leg_width=0.04), Pose(CENTRE))], 0.05)
        assert hits(solid, (-0.01, y, z), (0.01, y, z), 0.05) == expected


def test_random_designs_cover_every_kind_and_lay_out(library):
    rng = Random(0)
    designs = [random_design(rng, library) for _ in range(300)]
    shapes = Counter(gate.shape for gate in designs)
    assert len(shapes) == 6 and 120 < shapes["rectangle"] < 195 and 55 < shapes["round"] < 95
    assert [len({getattr(gate, key) for gate in designs}) for key in ("frame", "support", "leds")] == [4, 6, 3]
    assert all(any(getattr(gate, key) > least for gate in designs) for key, least in (("sag", 0), ("rows", 2)))
    pitched = 0
    for main in designs[:100]:
        scene = Scene(library.atlas)
        add_gates(rng, scene, library, main, designs)
        assert len(scene.faces) == len(scene.materials) and np.isfinite(scene.faces).all()
        assert all(one.pose.apply(one.gate.rim())[:, 2].min() > 0 for one in scene.gates)
        pitched += sum(not one.upright for one in scene.gates)
    assert pitched > 5


@pytest.mark.parametrize("name", bundled("gate"))
def test_a_bundled_gate_survives_its_record_and_is_labelled(library, name):
    gate = Gate.load(name)
    assert Gate.model_validate(json.loads(json.dumps(gate.model_dump(mode="json")))) == gate
    assert scene_of(library, gate).labels(view(0.3, 9)).visible.sum() == 4 * gate.rows


def test_a_plain_gates_record_is_what_stored_files_have():
    keys = "shape frame opening measured border depth support color front back"
    assert list(Gate.load("square").model_dump()) == keys.split()


def test_init_keeps_every_part_of_a_design(cli, tmp_path):
    assert cli("init", tmp_path / "p", "--shape", "ladder").code == 0
    assert Gate.load(tmp_path / "p" / "gate.yaml") == Gate.load("ladder")


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        (PANEL | {"sag": 0.1}, "only a rectangle of cloth"),
        (PANEL | {"frame": "cloth", "sag": 0.3}, "to 0.25 m"),
        (PANEL | {"elbow_color": "red"}, "is for 'frame: pipe'"),
        (PANEL | {"led_colors": ["red"]}, "needs 'leds"),
        (PANEL | {"leds": "dots", "led_colors": ["redd"]}, "no colour"),
        (PANEL | {"leg_width": 0.3}, "0.2 at most"),
        (PANEL | {"support": "posts", "columns": 2}, "next column"),
        (PANEL | {"rows": 0}, "rows"),
        (PIPE | {"depth": 0.3}, "widest 'border', 0.08"),
        (PIPE | {"front": "g.yaml"}, "no flat face"),
    ],
)
def test_an_impossible_design_is_refused_with_its_cause(tmp_path, design, cause):
    (tmp_path / "g.yaml").write_text(json.dumps(design))
    with pytest.raises(InputError, match=cause):
        Gate.load(tmp_path / "g.yaml")
