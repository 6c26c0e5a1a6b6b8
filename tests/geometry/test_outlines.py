"""A shape that is only an entry in `OUTLINES` works everywhere. Qhull and OpenCV give the expected geometry."""

from random import Random

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial import ConvexHull, HalfspaceIntersection

from gateseg import Camera, InputError
from gateseg.data.recipe import Recipe
from gateseg.gates.fitting.gates import find_gates
from gateseg.gates.scenes.gate_materials import across_panel, add_gate
from gateseg.geometry.edges import project_gates
from gateseg.geometry.faces import TRIANGLE, as_faces, to_planes
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.outlines import OUTLINES, polygon
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.geometry.raster import rasterise
from gateseg.racing.sim.collisions import clearance, hits, in_opening, pack_solids
from gateseg.racing.sim.observer import Observer
from gateseg.render.blender.triangles import triangulate
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas
from gateseg.render.textures.library import TextureLibrary

ARC = np.linspace(0, np.pi, 21)
# (right, up), in metres. The triangle is lopsided, so that a mirrored one fails.
SHAPES = {
    "triangle": np.array([(-1, -0.8), (1, -0.8), (0.4, 0.8)]),
    "arch": np.array([(-1, -0.8), (1, -0.8), *zip(np.cos(ARC), 0.8 * np.sin(ARC), strict=True)]),
    "diamond": np.array([(-1, 0), (0, 0.8), (1, 0), (0, -0.8)]),
}
SHAPES |= {
    f"listed-{name}": outline.vertices * [-1, 0.8]
    for name, outline in OUTLINES.items()
    if outline.face_kind == TRIANGLE
}
BORDER, FOCAL = 0.2, 200
CAMERA = Camera("pinhole", 256, 256, FOCAL, FOCAL, 127.5, 127.5)


@pytest.fixture(params=SHAPES)
def shape(request, monkeypatch):
    monkeypatch.setitem(OUTLINES, request.param, polygon(SHAPES[request.param]))
    return request.param


def gate_of(shape, **changes):
    return Gate(**{"shape": shape, "opening": (2, 1.6), "border": BORDER, "depth": 0.001, "support": "none"} | changes)


def edge(shape, border=0.0):
    """Return the polygon whose sides are `border` outside the opening's."""
    points = HalfspaceIntersection(ConvexHull(SHAPES[shape]).equations - [0, 0, border], np.zeros(2)).intersections
    return points[ConvexHull(points).vertices].astype(np.float32)


def inside(ring, points):
    """Return how far inside a polygon each point is."""
    return np.array([cv2.pointPolygonTest(ring, point, True) for point in points.tolist()])


def in_frame(shape, points):
    return np.minimum(-inside(edge(shape), points), inside(edge(shape, BORDER), points))


def head_on(back=False):
    """Return a shot from 4 m in front of or behind a gate at the origin."""
    return Shot(CAMERA, Pose(np.array([4.0 if back else -4.0, 0, 0]), rotation(np.pi * back) @ CAMERA_IN_BODY))


def on_gate(pixels, back=False, distance=4):
    return (pixels - 127.5) * [-1 if back else 1, -1] * distance / FOCAL


PIXELS = np.stack(np.meshgrid(np.arange(256), np.arange(256)), -1).reshape(-1, 2)


@pytest.mark.parametrize("back", [False, True])
def test_rendered_pixels_and_labels_lie_on_the_polygon(shape, back):
    scene = Scene(Atlas(), gates=[PlacedGate(gate_of(shape), Pose())])
    scene.add(scene.gates[0].faces(), material())
    image, labels = render(scene, head_on(back))[..., 0].ravel(), scene.labels(head_on(back))
    depth = in_frame(shape, on_gate(PIXELS, back))
    assert image[depth > 0.015].min() == 255 and image[depth < -0.015].max() == 0
    points = on_gate(labels.edges[:-1], back)
    assert np.abs(inside(edge(shape), points)).max() < 1e-3
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).sum() == pytest.approx(ConvexHull(SHAPES[shape]).area, 1e-3)
    corners = on_gate(labels.corners[0])
    assert labels.visible.all() and np.abs(inside(edge(shape), on_gate(labels.corners[0], back))).max() < 1e-3
    assert corners / np.abs(corners[:, :1]) == pytest.approx(np.array([[-1, 0.8], [1, 0.8], [1, -0.8], [-1, -0.8]]))


def test_one_picture_spans_the_whole_front(shape):
    gate, atlas = gate_of(shape), Atlas()
    ramps = np.dstack([*np.meshgrid(np.arange(256), np.arange(256)), np.zeros((256, 256))]).astype(np.uint8)
    scene = Scene(atlas)
    scene.add(gate.panel(0), across_panel(gate, material(atlas.add(ramps))))
    image, points, outer = render(scene, head_on()).reshape(-1, 3), on_gate(PIXELS), edge(shape, BORDER)
    expected = 255 * (points - (outer[:, 0].min(), outer[:, 1].max())) / np.ptp(outer, axis=0) * [1, -1]
    well_inside = in_frame(shape, points) > 0.05
    assert np.abs(image[well_inside, :2] - expected[well_inside]).max() < 4


def test_it_hides_what_is_behind_its_frame_in_labels_and_in_the_policys_mask(shape):
    height = 3.5 if shape == "listed-rounded" else 2.2  # so that the far rim runs behind the near frame
    far = PlacedGate(gate_of("rectangle", opening=(3.6, height)), Pose(np.array([4.0, 0, 0])))
    gates = [far, PlacedGate(gate_of(shape), Pose())]
    occluders = to_planes(np.concatenate([gate.faces() for gate in gates]))
    whole, shown = (project_gates([far], planes, head_on()).edges for planes in (occluders[:0], occluders))
    depth, mask = in_frame(shape, on_gate(whole[:-1])), rasterise(shown, CAMERA.size)
    drawn = mask[tuple(whole[:-1].round().astype(int).T[::-1])] > 0.5
    assert (depth > 0.04).sum() > 5 and not drawn[depth > 0.04].any() and drawn[depth < -0.01].all()

    mask = Observer(gates, CAMERA, 0, 256).draw(Pose(np.array([-4.0, 0, 0])))
    ring = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)]) * (3.6, height) / 4
    middles = np.concatenate([ring + (np.roll(ring, -1, 0) - ring) * share for share in np.arange(1, 8, 2) / 8])
    for points, visible in (middles, in_frame(shape, middles) < 0), (edge(shape), np.ones(len(edge(shape)), bool)):
        x, y = (127.5 + points * [1, -1] * FOCAL / 4).round().astype(int).T
        clear = np.abs(inside(edge(shape), points)) > 0.04 if points is middles else visible  # of the near gate's line
        # The mask has 16 segments, so it cuts a few corners of a polygon with more, by a pixel or so.
        lines = cv2.dilate(mask, None) if points is not middles and len(points) > 16 else mask
        assert ((lines[y, x] > 20) == visible)[clear].all()


def test_collisions_and_passes_follow_the_polygon(shape):
    [solid] = pack_solids([PlacedGate(gate_of(shape, depth=0.1), Pose(np.array([0, 0, 3.0])))], 0.1)
    points = np.random.default_rng(0).uniform(-1.6, 1.6, (400, 2))
    for (right, up), room, depth in zip(points, inside(edge(shape), points), in_frame(shape, points), strict=True):
        assert in_opening(solid, -right, up) == pytest.approx(room, abs=1e-5)
        assert clearance(solid, (0.35, -right, up)) == pytest.approx(np.hypot(0.3, min(depth, 0)), abs=1e-5)
        if abs(depth + 0.1) > 0.005:
            assert hits(solid, (-2.0, -right, up), (2.0, -right, up), 0.1) == (depth > -0.1)


@pytest.mark.parametrize("support", ["feet", "pole"])
def test_legs_reach_the_frame_and_stay_out_of_the_opening(shape, support):
    legs = gate_of(shape, depth=0.1, support=support).legs(2.0)
    assert len(legs) == (2 if support == "feet" else 1)
    for low, high in legs:
        tops = np.array([(-low[1], high[2]), (-high[1], high[2])])
        assert low[2] == -2 and np.abs(inside(edge(shape, BORDER), tops)).min() < 1e-5
        assert inside(edge(shape), tops).max() < 0


def test_blenders_triangles_tile_the_front(shape):
    corners = triangulate(as_faces(gate_of(shape).panel(0)))[0]
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum() / 2
    assert area == pytest.approx(cv2.contourArea(edge(shape, BORDER)) - cv2.contourArea(edge(shape)), rel=1e-4)
    assert in_frame(shape, corners.mean(1)[:, 1:] * [-1, 1]).min() > 0


def test_each_side_has_its_own_border(monkeypatch):
    monkeypatch.setitem(OUTLINES, "square", polygon([(0, 0), (0, 1), (1, 1), (1, 0)]))
    square, rectangle = (gate_of(name, border=(0.1, 0.2, 0.3, 0.4), support="feet") for name in ("square", "rectangle"))
    assert square.bounds == pytest.approx(rectangle.bounds)
    assert np.array(square.legs(2)) == pytest.approx(np.array(rectangle.legs(2)))


def test_a_recipe_names_it_and_scenes_give_each_face_a_material(shape, tmp_path):
    design = {"shape": shape.title(), "opening": 1.5, "border": 0.2, "depth": 0.1}
    (tmp_path / "r.yaml").write_text(yaml.dump({"gates": [design], "sources": {"composites": {"count": 1}}}))
    [gate], library = Recipe.load(tmp_path / "r.yaml").gates, TextureLibrary(Random(0))
    scene = Scene(library.atlas)
    for seed in range(8):
        add_gate(Random(seed), scene, library, PlacedGate(gate, Pose(np.array([0, 0, 2.0]))))
    assert gate.shape == shape and len(scene.faces) == len(scene.materials)


def test_the_mask_fitter_gives_no_pose_where_it_does_not_know_a_shape(shape):
    placed = PlacedGate(gate_of("rectangle"), Pose())
    mask = rasterise(project_gates([placed], to_planes(placed.faces()), head_on()).edges, CAMERA.size)
    none, [unsure], [sure] = (
        find_gates(mask, CAMERA.size, shapes, CAMERA, (2, 1.6))
        for shapes in ({shape}, {shape, "rectangle"}, {"rectangle"})
    )
    assert none == [] and unsure.pose is None and sure.pose


def test_an_unknown_shape_lists_the_known_ones(tmp_path):
    (tmp_path / "g.yaml").write_text("{shape: star, opening: 1, border: 0.1, depth: 0.1}")
    with pytest.raises(InputError, match="'rectangle' or 'round'"):
        Gate.load(tmp_path / "g.yaml")


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([(0, 0), (1, 1)], "from 3 to"),
        ([(0, 0), (2, 0), (1, 0.5), (1, 2)], "convex"),
        ([(0, 0), (1, 1), (1, 0), (0, 1)], "convex"),
        ([(0, 0), (2, 0), (1, 2), (0, 0)], "none twice"),
        ([(0, 0), (1, 0), (0, 1)], "centre"),
    ],
)
def test_an_impossible_outline_is_refused(points, cause):
    with pytest.raises(ValueError, match=cause):
        polygon(points)
