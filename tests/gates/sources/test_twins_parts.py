"""The parts of the twins that need no Blender."""

from random import Random

import numpy as np
import pytest

from gateseg.core.errors import InputError
from gateseg.gates.scenes.flight_lines import FlightRanges, racing_shot
from gateseg.gates.scenes.gate_materials import add_gate
from gateseg.gates.scenes.twin import Twin, place_gates
from gateseg.gates.scenes.twin_halls import build_hall
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import project_gates
from gateseg.geometry.faces import box, face
from gateseg.geometry.gates import Gate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.render.baked.lightmaps import bake
from gateseg.render.baked.tracer import BakedRenderer
from gateseg.render.blender.triangles import triangle_faces, triangulate
from gateseg.render.bvh import FAR, build_bvh, free_distances
from gateseg.render.pbr_scene import PbrScene
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas
from gateseg.render.textures.library import TextureLibrary

CAMERA = Camera.load("fpv").resized((160, 90))
RANGES = FlightRanges(True, (3, 16), (0.003, 0.016), (0.005, 0.025))


@pytest.fixture(scope="module")
def hangar():
    rng, twin = Random(0), Twin.load("hangar")
    library, gates = TextureLibrary(rng), place_gates(rng, twin, [Gate.load("square")])
    scene = Scene(library.atlas)
    for gate in gates:
        add_gate(rng, scene, library, gate)
    return build_hall(rng, library, twin.hall, gates) + PbrScene.from_scene(scene)


def test_the_hierarchy_finds_the_nearest_of_many_triangles():
    rng = np.random.default_rng(0)
    corners = rng.uniform(-5, 5, (2000, 1, 3)) + rng.normal(size=(2000, 3, 3)) * rng.choice([0.1, 0.3, 2], (2000, 1, 1))
    ways, start = rng.normal(size=(64, 3)), np.array([0.5, 1, 7])
    a, b, c = corners.transpose(1, 0, 2)
    expected = []
    for way in ways:
        system = np.stack([b - a, c - a, np.broadcast_to(-way, a.shape)], -1)
        u, v, t = np.linalg.solve(system, (start - a)[..., None])[..., 0].T
        expected.append(t[(u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0)].min(initial=FAR))
    assert 15 < np.count_nonzero(np.array(expected) < FAR) < 64
    assert free_distances(build_bvh(triangle_faces(corners)), start, ways) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("name", "area"), [("square", 2.1**2 - 1.5**2), ("ring", np.pi * (1 - 0.75**2))])
def test_triangles_cover_a_gates_face_and_not_its_opening(name, area):
    corners, _, _ = triangulate(np.array(Gate.load(name).panel(0)))
    sides = corners[:, 1:] - corners[:, :1]
    assert np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / 2 == pytest.approx(area, rel=1e-3)


def test_labels_from_nearby_faces_equal_labels_from_all(hangar):
    rng, everything = Random(1), hangar.bvh.planes[hangar.finishes["occludes"] > 0]
    for _ in range(20):
        shot = racing_shot(rng, hangar, CAMERA, RANGES)
        np.testing.assert_array_equal(hangar.labels(shot).edges, project_gates(hangar.gates, everything, shot).edges)


def test_flights_look_where_they_go_and_mostly_see_gates(hangar):
    rng = Random(2)
    shots = [racing_shot(rng, hangar, CAMERA, RANGES) for _ in range(100)]
    speeds = np.array([np.linalg.norm(shot.velocity) for shot in shots])
    ahead = np.array([shot.velocity @ shot.pose.rotation[:, 2] for shot in shots]) / speeds
    assert min(shot.pose.position[2] for shot in shots) > 0.1
    assert 10 < speeds.max() <= 16
    assert np.median(ahead) > 0.8
    assert np.mean([len(hangar.labels(shot).corners) > 0 for shot in shots]) > 0.85


def test_a_track_with_no_room_is_refused():
    gates = place_gates(Random(0), Twin.load("mocap-lab"), [])
    scene = Scene(Atlas(), gates=gates)
    scene.add([face((-50, -50, z), (100, 0, 0), (0, 100, 0)) for z in np.arange(-5, 8, 0.1)], material())
    with pytest.raises(InputError, match="no room to fly"):
        racing_shot(Random(0), PbrScene.from_scene(scene), CAMERA, RANGES)


def test_large_gates_rise_clear_of_the_floor_and_of_each_other():
    gates = place_gates(Random(0), Twin.load("hangar"), [Gate(opening=2.4, border=0.4, depth=0.2)])
    upper, lower = gates[3], gates[4]
    assert lower.pose.position[2] == pytest.approx(1.62)
    assert upper.pose.position == pytest.approx(lower.pose.position + np.array([0, 0, 3.22]))
    assert (upper.gate.support, lower.gate.support) == ("none", "feet")


def test_baked_light_is_read_back_on_the_right_side_and_place():
    scene = Scene(Atlas())
    scene.add([face((-4, -4, 0), (8, 0, 0), (0, 8, 0))], material(tint=(0.5, 0.5, 0.5)))  # an albedo of 0.214
    pbr, camera = PbrScene.from_scene(scene), Camera("pinhole", 32, 32, 16, 16, 15.5, 15.5)
    above = Shot(camera, Pose(np.array([0, 0, 2.0]), np.diag([1.0, -1, -1])))
    below = Shot(camera, Pose(np.array([0, 0, -2.0])))

    def measure(points, normals):
        return np.column_stack([5 + points[:, 0], 5 + points[:, 1], 2 + normals[:, 2]])

    renderer = BakedRenderer(pbr, bake(pbr, BakedRenderer(pbr).coverage([above, below]), 4000, measure))
    assert renderer.draw(above)[7:9, 23:25].mean((0, 1)) == pytest.approx(0.214 * np.array([6, 6, 3]), rel=0.01)
    assert renderer.draw(below)[7:9, 23:25].mean((0, 1)) == pytest.approx(0.214 * np.array([6, 4, 1]), rel=0.01)


def test_a_glossy_floor_reflects_by_fresnels_law():
    floor, walls = Scene(Atlas()), Scene(Atlas())
    floor.add([face((-20, -20, 0), (40, 0, 0), (0, 40, 0))], material(tint=(0, 0, 0)))
    walls.add(box((-20, -20, -1), (20, 20, 20)), material(emissive=True))
    renderer = BakedRenderer(PbrScene.from_scene(floor, gloss=1, roughness=0.1) + PbrScene.from_scene(walls))
    for dip in 0.2, 1.5:
        pose = Pose(np.array([0, 0, 1.0]), rotation(pitch=dip) @ CAMERA_IN_BODY)
        radiance = renderer.draw(Shot(Camera("pinhole", 16, 16, 2000, 2000, 7.5, 7.5), pose))
        assert radiance.mean() == pytest.approx(0.04 + 0.96 * (1 - np.sin(dip)) ** 5, rel=0.02)
