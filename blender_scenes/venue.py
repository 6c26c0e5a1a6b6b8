"""Users' venues: loading one as still meshes, and describing it to gateseg."""

import math
from pathlib import Path

import bpy
import numpy as np
from blenderproc.api import renderer
from camera import render_frame
from looks import Look, make_glow, read_look, read_pixels
from mathutils import Matrix

MAX_TRIANGLES = 5_000_000
SKY_SIZE = 256, 128


class BadVenue(Exception):
    """Something that the user has to put right."""


def _open(path: Path, up: str) -> bpy.types.Scene:
    """Return a scene that holds the file. A .blend is appended, so its scripts and render settings stay inert."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".blend":
            with bpy.data.libraries.load(str(path)) as (available, wanted):
                wanted.scenes = available.scenes
            return max(wanted.scenes, key=lambda scene: len(scene.objects))
        if suffix == ".obj":
            bpy.ops.wm.obj_import(
                filepath=str(path), up_axis=up.upper(), forward_axis={"y": "NEGATIVE_Z", "z": "Y"}[up]
            )
        else:
            bpy.ops.import_scene.gltf(filepath=str(path))
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(error).strip().splitlines()[-1].rstrip(".")
        raise BadVenue(f"{path}: Blender 4.5 cannot read it ({cause}). Export it again as glTF.") from None
    return bpy.context.scene


def _shown(layer: bpy.types.LayerCollection) -> set[bpy.types.Object]:
    if layer.exclude or layer.collection.hide_render:
        return set()
    return {thing for thing in layer.collection.objects if not thing.hide_render}.union(*map(_shown, layer.children))


def _freeze(path: Path, source: bpy.types.Scene, placement: Matrix) -> list[bpy.types.Object]:
    """Replace what is in a scene by copies with no modifiers or animation, so that labels and renders agree."""
    scene, layer = bpy.context.scene, source.view_layers[0]
    shown, copies, triangles = _shown(layer.layer_collection), [], 0
    with bpy.context.temp_override(scene=source, view_layer=layer):
        for instance in bpy.context.evaluated_depsgraph_get().object_instances:
            thing, owner = instance.object, (instance.parent or instance.object).original
            # A curve or a text is listed twice: as itself, and as the mesh that it makes.
            if owner in shown and instance.show_self and thing.type in ("MESH", "LIGHT"):
                data = bpy.data.meshes.new_from_object(thing) if thing.type == "MESH" else thing.original.data.copy()
                copies.append((data, placement @ instance.matrix_world))
                triangles += len(data.loops) - 2 * len(data.polygons) if thing.type == "MESH" else 0
            if triangles > MAX_TRIANGLES:
                raise BadVenue(f"{path}: more than the limit of {MAX_TRIANGLES:,} triangles. Decimate it.")
    if not triangles:
        raise BadVenue(f"{path}: it has no visible surfaces. Export the venue as a mesh, not as points.")
    bpy.data.batch_remove([thing for thing in bpy.data.objects if thing != scene.camera])
    things = []
    for data, matrix in copies:
        data.animation_data_clear()
        things.append(bpy.data.objects.new("venue", data))
        if things[-1].type == "MESH":
            data.transform(matrix)
        else:
            things[-1].matrix_world, things[-1].visible_camera = matrix, False
    return things


def _sky() -> np.ndarray:
    """Render the still empty scene as a panorama: z is up, and its middle column looks along +x."""
    scene = bpy.context.scene
    scene.camera.data.type, scene.camera.data.panorama_type = "PANO", "EQUIRECTANGULAR"
    scene.camera.rotation_euler = math.pi / 2, 0, -math.pi / 2
    scene.render.resolution_x, scene.render.resolution_y = SKY_SIZE
    renderer.set_max_amount_of_samples(2)
    empty = bpy.data.objects.new("empty", bpy.data.meshes.new("empty"))  # BlenderProc insists on one mesh
    scene.collection.objects.link(empty)
    return render_frame()


def _read(collection: bpy.types.bpy_prop_collection, name: str, width: int, kind: type = np.float32) -> np.ndarray:
    values = np.empty((len(collection), width), kind)
    collection.foreach_get(name, values.ravel())
    return values


def _triangles(mesh: bpy.types.Mesh, looks: dict[bpy.types.Material, Look]) -> list[np.ndarray]:
    """Return corners, texture coordinates, mean vertex colours and the number of the look, for each triangle."""
    loops = _read(mesh.loop_triangles, "loops", 3, np.int32)
    vertices = _read(mesh.loop_triangles, "vertices", 3, np.int32)
    slots = _read(mesh.loop_triangles, "material_index", 1, np.int32)[:, 0].clip(max=len(mesh.materials) - 1)
    uv, colours = np.zeros((len(loops), 3, 2), np.float32), np.ones((len(loops), 3), np.float32)
    for slot, material in enumerate(mesh.materials):
        look, chosen = looks[material], slots == slot
        if look.image and mesh.uv_layers:
            layer = mesh.uv_layers.get(look.uv_layer) or next(uv for uv in mesh.uv_layers if uv.active_render)
            uv[chosen] = _read(layer.uv, "vector", 2)[loops[chosen]] @ look.mapping[:, :2].T + look.mapping[:, 2]
        if look.painted is not None and mesh.color_attributes:
            paint = mesh.color_attributes.get(look.painted) or mesh.color_attributes[0]
            where = vertices if paint.domain == "POINT" else loops
            colours[chosen] = _read(paint.data, "color", 4)[where[chosen], :3].mean(1)
    numbers = np.array([looks[material].number for material in mesh.materials])
    return [_read(mesh.vertices, "co", 3)[vertices], uv, colours, numbers[slots]]


def _fill_slots(mesh: bpy.types.Mesh, plain: bpy.types.Material, painted: bpy.types.Material) -> None:
    """Give faces with no material one, which shows their vertex colours if they have any."""
    if not mesh.materials:
        mesh.materials.append(None)
    for slot, material in enumerate(mesh.materials):
        mesh.materials[slot] = material or (painted if mesh.color_attributes else plain)


def _default_materials() -> list[bpy.types.Material]:
    materials = [bpy.data.materials.new(name) for name in ("plain", "painted")]
    for material in materials:
        material.use_nodes = True
    tree = materials[1].node_tree
    tree.links.new(tree.nodes.new("ShaderNodeVertexColor").outputs[0], tree.nodes["Principled BSDF"].inputs[0])
    return materials


def _choose_light(looks: list[Look], has_lamps: bool) -> str:
    glowing = [look.glows for look in looks]
    if has_lamps or (any(glowing) and not all(glowing)):
        return "own"
    return "scan" if any(look.image or look.painted is not None for look in looks) else "added"


def load_venue(path: str, up: str, placement: np.ndarray, light: str, seed: int) -> dict[str, np.ndarray]:
    """Load a venue into an empty scene. `placement` is 4x4, and `light` is as in a twin's `model` section."""
    scene, source = bpy.context.scene, _open(Path(path), up)
    things = _freeze(Path(path), source, Matrix(placement))
    meshes, lamps = ([thing.data for thing in things if thing.type == kind] for kind in ("MESH", "LIGHT"))
    defaults = _default_materials()
    for mesh in meshes:
        _fill_slots(mesh, *defaults)
    materials = dict.fromkeys(material for mesh in meshes for material in mesh.materials)
    looks = {material: read_look(material, number) for number, material in enumerate(materials)}
    images = list(dict.fromkeys(look.image for look in looks.values() if look.image))
    for image in images:
        if not image.size[0]:
            missing = bpy.path.abspath(image.filepath, library=image.library) or image.name
            raise BadVenue(f"{path}: its texture {missing} is missing or unreadable. Put it there, or export a .glb.")

    light = _choose_light(list(looks.values()), bool(lamps)) if light == "auto" else light
    if light == "own" and source.world:
        scene.world = source.world
    elif light == "scan":
        renderer.set_world_background([0.2, 0.2, 0.2])  # seen through its holes
        looks = {material: make_glow(material, look) for material, look in looks.items()}
    sky, rng = _sky(), np.random.default_rng(seed)
    for lamp in lamps:
        lamp.energy *= rng.uniform(0.5, 1.5) * (light == "own")
        lamp.color = np.array(lamp.color) * rng.uniform(0.8, 1, 3)
    for thing in things:
        scene.collection.objects.link(thing)

    parts = zip(*(_triangles(mesh, looks) for mesh in meshes), strict=True)
    pictures = {image: number for number, image in enumerate(images)} | {None: -1}
    rows = [
        [pictures[look.image], *look.colour, look.glows, look.gloss, look.roughness, look.opacity, look.cutout]
        for look in looks.values()
    ]
    return {
        **dict(zip(("corners", "uv", "colours", "look_of"), map(np.concatenate, parts), strict=True)),
        **{f"image_{number}": read_pixels(image) for number, image in enumerate(images)},
        "looks": np.array(rows, np.float32),
        "intricate": np.array([material.name for material, look in looks.items() if look.intricate], str),
        "files": np.array([bpy.path.abspath(i.filepath, library=i.library) for i in images if not i.packed_file], str),
        "light": np.array(light),
        "sky": sky,
    }
