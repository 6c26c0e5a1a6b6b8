"""Users' venues: loading one as static meshes, and describing it to gateseg."""

import math
from pathlib import Path

import bpy
import numpy as np
from blenderproc.api import renderer
from camera import render_frame
from materials import MaterialInfo, make_emissive, read_material, read_pixels
from mathutils import Matrix

MAX_TRIANGLES = 5_000_000
SKY_SIZE = 256, 128


class BadVenue(Exception):
    """A fault in the user's file."""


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
    return {obj for obj in layer.collection.objects if not obj.hide_render}.union(*map(_shown, layer.children))


def _make_static(path: Path, source: bpy.types.Scene, placement: Matrix) -> list[bpy.types.Object]:
    """Replace what is in a scene by copies with no modifiers or animation, so that labels and renders agree."""
    scene, layer = bpy.context.scene, source.view_layers[0]
    shown, copies, triangles = _shown(layer.layer_collection), [], 0
    with bpy.context.temp_override(scene=source, view_layer=layer):
        for instance in bpy.context.evaluated_depsgraph_get().object_instances:
            obj, owner = instance.object, (instance.parent or instance.object).original
            # A curve or a text is listed twice: as itself, and as the mesh that it makes.
            if owner in shown and instance.show_self and obj.type in ("MESH", "LIGHT"):
                data = bpy.data.meshes.new_from_object(obj) if obj.type == "MESH" else obj.original.data.copy()
                copies.append((data, placement @ instance.matrix_world))
                triangles += len(data.loops) - 2 * len(data.polygons) if obj.type == "MESH" else 0
            if triangles > MAX_TRIANGLES:
                raise BadVenue(f"{path}: more than the limit of {MAX_TRIANGLES:,} triangles. Decimate it.")
    if not triangles:
        raise BadVenue(f"{path}: it has no visible surfaces. Export the venue as a mesh, not as points.")
    bpy.data.batch_remove([obj for obj in bpy.data.objects if obj != scene.camera])
    objects = []
    for data, matrix in copies:
        data.animation_data_clear()
        objects.append(bpy.data.objects.new("venue", data))
        if objects[-1].type == "MESH":
            data.transform(matrix)
        else:
            objects[-1].matrix_world, objects[-1].visible_camera = matrix, False
    return objects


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


def _triangles(mesh: bpy.types.Mesh, infos: dict[bpy.types.Material, MaterialInfo]) -> list[np.ndarray]:
    """Return corners, texture coordinates, mean vertex colours and the material's number, for each triangle."""
    loops = _read(mesh.loop_triangles, "loops", 3, np.int32)
    vertices = _read(mesh.loop_triangles, "vertices", 3, np.int32)
    slots = _read(mesh.loop_triangles, "material_index", 1, np.int32)[:, 0].clip(max=len(mesh.materials) - 1)
    uv, colours = np.zeros((len(loops), 3, 2), np.float32), np.ones((len(loops), 3), np.float32)
    for slot, material in enumerate(mesh.materials):
        info, chosen = infos[material], slots == slot
        if info.image and mesh.uv_layers:
            layer = mesh.uv_layers.get(info.uv_layer) or next(uv for uv in mesh.uv_layers if uv.active_render)
            uv[chosen] = _read(layer.uv, "vector", 2)[loops[chosen]] @ info.mapping[:, :2].T + info.mapping[:, 2]
        if info.vertex_colours is not None and mesh.color_attributes:
            attribute = mesh.color_attributes.get(info.vertex_colours) or mesh.color_attributes[0]
            where = vertices if attribute.domain == "POINT" else loops
            colours[chosen] = _read(attribute.data, "color", 4)[where[chosen], :3].mean(1)
    numbers = np.array([infos[material].number for material in mesh.materials])
    return [_read(mesh.vertices, "co", 3)[vertices], uv, colours, numbers[slots]]


def _fill_slots(mesh: bpy.types.Mesh, plain: bpy.types.Material, coloured: bpy.types.Material) -> None:
    """Give faces with no material one, which shows their vertex colours if they have any."""
    if not mesh.materials:
        mesh.materials.append(None)
    for slot, material in enumerate(mesh.materials):
        mesh.materials[slot] = material or (coloured if mesh.color_attributes else plain)


def _default_materials() -> list[bpy.types.Material]:
    materials = [bpy.data.materials.new(name) for name in ("plain", "coloured")]
    for material in materials:
        material.use_nodes = True
    tree = materials[1].node_tree
    tree.links.new(tree.nodes.new("ShaderNodeVertexColor").outputs[0], tree.nodes["Principled BSDF"].inputs[0])
    return materials


def _choose_light(infos: list[MaterialInfo], has_lamps: bool) -> str:
    emissive = [info.emissive for info in infos]
    if has_lamps or (any(emissive) and not all(emissive)):
        return "own"
    return "scan" if any(info.image or info.vertex_colours is not None for info in infos) else "added"


def load_venue(path: str, up: str, placement: np.ndarray, light: str, seed: int, gamma: float) -> dict[str, np.ndarray]:
    """Load a venue into an empty scene. `placement` is 4x4, and `light` is as in a twin's `model` section."""
    scene, source = bpy.context.scene, _open(Path(path), up)
    objects = _make_static(Path(path), source, Matrix(placement))
    meshes, lamps = ([obj.data for obj in objects if obj.type == kind] for kind in ("MESH", "LIGHT"))
    defaults = _default_materials()
    for mesh in meshes:
        _fill_slots(mesh, *defaults)
    materials = dict.fromkeys(material for mesh in meshes for material in mesh.materials)
    infos = {material: read_material(material, number) for number, material in enumerate(materials)}
    images = list(dict.fromkeys(info.image for info in infos.values() if info.image))
    for image in images:
        if not image.size[0]:
            missing = bpy.path.abspath(image.filepath, library=image.library) or image.name
            raise BadVenue(f"{path}: its texture {missing} is missing or unreadable. Put it there, or export a .glb.")

    light = _choose_light(list(infos.values()), bool(lamps)) if light == "auto" else light
    if light == "own" and source.world:
        scene.world = source.world
    elif light == "scan":
        renderer.set_world_background([0.2, 0.2, 0.2])  # seen through its holes
        infos = {material: make_emissive(material, info) for material, info in infos.items()}
    sky, rng = _sky(), np.random.default_rng(seed)
    for lamp in lamps:
        lamp.energy *= rng.uniform(0.5, 1.5) * (light == "own")
        lamp.color = np.array(lamp.color) * rng.uniform(0.8, 1, 3)
    for obj in objects:
        scene.collection.objects.link(obj)

    parts = zip(*(_triangles(mesh, infos) for mesh in meshes), strict=True)
    pictures = {image: number for number, image in enumerate(images)} | {None: -1}
    fields = "colour", "emissive", "gloss", "roughness", "opacity", "cutout"
    return {
        **dict(zip(("corners", "uv", "colours", "material_of"), map(np.concatenate, parts), strict=True)),
        **{f"image_{number}": read_pixels(image, gamma) for number, image in enumerate(images)},
        **{name: np.array([getattr(info, name) for info in infos.values()], np.float32) for name in fields},
        "picture": np.array([pictures[info.image] for info in infos.values()]),
        "needs_tracing": np.array([material.name for material, info in infos.items() if info.needs_tracing], str),
        "files": np.array([bpy.path.abspath(i.filepath, library=i.library) for i in images if not i.packed_file], str),
        "light": np.array(light),
        "sky": sky,
    }
