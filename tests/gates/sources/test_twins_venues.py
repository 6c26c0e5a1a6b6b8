"""Users' own venues: a room in which a pillar hides the left half of a gate, saved by Blender in each format."""

import shutil
import subprocess
from random import Random

import cv2
import numpy as np
import pytest

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.data.sources import Context
from gateseg.gates.scenes.twin import Twin, bake_lighting, build_twin_scene
from gateseg.gates.sources.twins import Twins
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot
from gateseg.render.blender.client import start_blender
from gateseg.render.blender.environment import blender_python
from gateseg.render.blender.triangles import triangulate
from gateseg.render.blender.venues import Model, load_venue
from gateseg.render.film import auto_exposure, camera_response
from gateseg.render.textures.atlas import Atlas
from gateseg.render.textures.library import TextureLibrary

TRACK = {"gate": "square", "gates": [{"position": [3, 0, 1.5]}]}
SHOT = Shot(Camera("pinhole", 64, 48, 40, 40, 31.5, 23.5), Pose(np.array([-1, 0, 1.5]), CAMERA_IN_BODY))
MAKE_ROOM = """
import os, bpy
bpy.ops.wm.read_factory_settings(use_empty=True)

def cube(location, scale):
    bpy.ops.mesh.primitive_cube_add(location=location)
    bpy.context.object.scale = scale
    material = bpy.data.materials.new("paint")
    material.use_nodes = True
    bpy.context.object.data.materials.append(material)
    return material.node_tree, material.node_tree.nodes["Principled BSDF"].inputs["Base Color"]

tree, colour = cube((0, 0, 2.5), (8, 6, 2.5))
picture = tree.nodes.new("ShaderNodeTexImage")
picture.image = bpy.data.images.load(os.path.abspath("wall.png"))
tree.links.new(picture.outputs[0], colour)
pillar, paint = cube((1, 0.5, 2.5), (0.05, 0.5, 2.5))
paint.default_value = 0.8, 0.05, 0.05, 1
bpy.ops.export_scene.gltf(filepath="room.glb")
bpy.ops.wm.obj_export(filepath="room.obj", path_mode="STRIP")
bpy.ops.wm.obj_export(filepath="bare.obj", export_materials=False, up_axis="Z", forward_axis="Y")

script = bpy.data.texts.new("script.py")  # one that Blender would run on opening, and a driver that it would evaluate
script.from_string(f"open({os.path.abspath('ran')!r}, 'w')")
script.use_module = True
bpy.context.object.driver_add("color", 0).driver.expression = f"open({os.path.abspath('ran')!r}, 'w').write('x')"
cube((1, -0.5, 2.5), (0.05, 0.5, 2.5))
bpy.context.object.hide_render = True
bpy.ops.object.light_add(type="POINT", location=(-2, -2, 4))
bpy.context.object.data.energy = 500
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("room.blend"))
pillar.links.new(pillar.nodes.new("ShaderNodeTexNoise").outputs[1], paint)
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("procedural.blend"))
os._exit(0)
"""


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    tiles = np.random.default_rng(0).integers(60, 230, (24, 24, 3), np.uint8)
    cv2.imwrite(str(folder / "wall.png"), cv2.resize(tiles, (256, 256), interpolation=cv2.INTER_NEAREST))
    subprocess.run([blender_python(), "-c", MAKE_ROOM], cwd=folder, check=True, capture_output=True)
    (folder / "ran").unlink(missing_ok=True)
    return folder


@pytest.mark.parametrize("model", ["room.glb", "room.obj", "room.blend", {"file": "bare.obj", "up": "z"}], ids=str)
def test_a_venue_hides_labels_and_is_drawn_as_cycles_draws_it(rooms, model):
    rng, twin = Random(1), validate(Twin, {"track": TRACK, "model": model}, "twin", rooms)
    with start_blender() as blender:
        scene = build_twin_scene(rng, blender, TextureLibrary(rng, [np.zeros((4, 4, 3), np.uint8)]), twin, [])
        baked, traced = bake_lighting(blender, scene, [SHOT], 16).draw(SHOT), blender.trace(SHOT, 32)
    labels, gain = scene.labels(SHOT), auto_exposure(traced)
    assert labels.visible.tolist() == [[False, True, True, False]]
    assert np.nanmin(labels.edges[:, 0]) == pytest.approx(31.5, abs=0.1)
    assert camera_response(traced, gain).std() > 15
    assert cv2.PSNR(camera_response(baked, gain), camera_response(traced, gain)) > 30
    assert not (rooms / "ran").exists()


def test_a_model_is_scaled_then_turned_then_moved(rooms):
    model = Model(file=rooms / "room.glb", scale=0.5, yaw_deg=90, offset=(10, 0, -1))
    with start_blender() as blender:
        venue = load_venue(blender, model, Atlas())
    corners = triangulate(venue.scene.faces)[0].reshape(-1, 3)
    assert [*corners.min(0), *corners.max(0)] == pytest.approx([7, -4, -1, 13, 4, 1.5], abs=1e-3)
    assert venue.light == "scan"


def test_procedural_materials_are_path_traced_and_textures_are_fingerprinted(rooms):
    source = validate(Twins, {"count": 1, "venues": {"track": TRACK, "model": "procedural.blend"}}, "recipe", rooms)
    context = Context("twins", [], None, (64, 48), 0)
    before, [job] = source.plan(context)
    assert job.make.func.__self__.quality == "traced"
    with (rooms / "wall.png").open("ab") as file:
        file.write(b"\0")
    assert source.plan(context)[0] != before


def test_broken_venues_are_named(rooms, tmp_path):
    for name in "room.obj", "room.mtl":
        shutil.copy(rooms / name, tmp_path)
    for name in "text.glb", "text.blend", "text.obj":
        (tmp_path / name).write_text("This is no model.\n")
    causes = {"text.glb": "cannot read", "text.blend": "cannot read", "text.obj": "no visible", "room.obj": "wall.png"}
    with start_blender() as blender:
        for name, cause in causes.items():
            with pytest.raises(InputError, match=f"{name}: .*{cause}"):
                load_venue(blender, Model(file=tmp_path / name), Atlas())
