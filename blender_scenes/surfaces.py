"""gateseg's faces and materials as a Blender mesh, shaded by the same formulas as in `gateseg.render.baked.shading`."""

import bpy
import numpy as np
from blenderproc.api import material as bproc_material


def new_mesh(name: str, corners: np.ndarray, uv: np.ndarray) -> bpy.types.Object:
    """Add an object of loose triangles, (T, 3, 3), with texture coordinates, (T, 3, 2)."""
    mesh, count = bpy.data.meshes.new(name), len(corners)
    mesh.vertices.add(3 * count)
    mesh.loops.add(3 * count)
    mesh.polygons.add(count)
    mesh.vertices.foreach_set("co", corners.astype(np.float32).ravel())
    mesh.loops.foreach_set("vertex_index", np.arange(3 * count, dtype=np.int32))
    mesh.polygons.foreach_set("loop_start", np.arange(0, 3 * count, 3, dtype=np.int32))
    mesh.uv_layers.new().uv.foreach_set("vector", uv.astype(np.float32).ravel())
    mesh.update(calc_edges=True)
    mesh.shade_flat()
    obj = bpy.data.objects.new(name, mesh)
    bpy.context.scene.collection.objects.link(obj)
    return obj


class Graph:
    """Wires the nodes of a material."""

    def __init__(self, material: bpy.types.Material) -> None:
        self.tree = material.node_tree

    def node(self, kind: str, *inputs: object, **properties: object) -> bpy.types.NodeSocket:
        """Add a node whose first inputs are these sockets or values, and return its main output."""
        node = self.tree.nodes.new(f"ShaderNode{kind}")
        for name, value in properties.items():
            setattr(node, name, value)
        for socket, value in zip(node.inputs, inputs, strict=False):
            if isinstance(value, bpy.types.NodeSocket):
                self.tree.links.new(value, socket)
            else:
                socket.default_value = value
        return node.outputs[0]

    def finish(self, shader: bpy.types.NodeSocket) -> None:
        """Make a shader the material's surface."""
        self.tree.links.new(shader, self.tree.get_output_node("CYCLES").inputs["Surface"])


def _image(pixels: np.ndarray) -> bpy.types.Image:
    image = bpy.data.images.new("texture", pixels.shape[1], pixels.shape[0], alpha=True, is_data=True)
    image.alpha_mode = "CHANNEL_PACKED"
    image.pixels.foreach_set(pixels.astype(np.float32).ravel() / 255)
    return image


def _material(shading: dict, image: bpy.types.Image, cutout: bool, emissive: bool, gloss: float, roughness: float):
    material = bproc_material.create("face").blender_obj
    graph = Graph(material)
    node, decode = graph.node, shading["decode"]
    tint, base, gain = (node("Attribute", attribute_name=name) for name in ("tint", "base", "gain"))
    texel = node("TexImage", image=image)
    colour = node("VectorMath", texel, tint, base, operation="MULTIPLY_ADD")
    linear = node("VectorMath", colour, (decode[0],) * 3, (decode[1],) * 3, operation="MULTIPLY_ADD")
    linear = node("VectorMath", linear, colour, (decode[2],) * 3, operation="MULTIPLY_ADD")
    for factor in colour, gain:
        linear = node("VectorMath", linear, factor, operation="MULTIPLY")
    if emissive:
        shader = node("Emission", linear, 1.0)
    else:
        shader = node("BsdfDiffuse", node("VectorMath", linear, (shading["max_albedo"],) * 3, operation="MINIMUM"))
    if gloss:
        slant = node("LayerWeight", 0.5).node.outputs["Facing"]  # one minus the cosine
        rise, head_on = gloss * (1 - shading["head_on"]), gloss * shading["head_on"]
        fresnel = node("Math", node("Math", slant, 5.0, operation="POWER"), rise, head_on, operation="MULTIPLY_ADD")
        mirror = node("BsdfAnisotropic", (1, 1, 1, 1), roughness, distribution="BECKMANN")
        shader = node("MixShader", fresnel, shader, mirror)
    if cutout:
        shader = node("MixShader", texel.node.outputs["Alpha"], node("BsdfTransparent"), shader)
    graph.finish(shader)
    material.cycles.emission_sampling = "FRONT_BACK" if emissive else "NONE"
    return material


def add_triangles(
    corners: np.ndarray,
    uv: np.ndarray,
    texture: np.ndarray,
    tint: np.ndarray,
    base: np.ndarray,
    gain: np.ndarray,
    cutout: np.ndarray,
    emissive: np.ndarray,
    gloss: np.ndarray,
    roughness: np.ndarray,
    shading: dict,
    **images: np.ndarray,
) -> None:
    """Add triangles. The arrays have a row for each, except the pictures, which are named `image_<texture>`.

    `shading` holds the constants of gateseg's own shader, so that none is copied here.
    """
    mesh = new_mesh("faces", corners, uv).data
    for name, values in ("tint", tint), ("base", base), ("gain", gain):
        attribute = mesh.attributes.new(name, "FLOAT_VECTOR", "FACE")
        attribute.data.foreach_set("vector", values.astype(np.float32).ravel())
    kinds, kind_of = np.unique(np.column_stack([texture, cutout, emissive, gloss, roughness]), False, True, axis=0)
    pictures = {name: _image(pixels) for name, pixels in images.items()}
    for number, *kind in kinds:
        mesh.materials.append(_material(shading, pictures[f"image_{int(number)}"], *kind))
    mesh.polygons.foreach_set("material_index", kind_of.astype(np.int32).ravel())
