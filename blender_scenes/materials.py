"""Reading a Blender material as a picture times a colour, which covers glTF, OBJ and scans."""

from dataclasses import dataclass, field, replace

import bpy
import cv2
import numpy as np
from surfaces import Graph

MAX_TEXTURE_SIDE = 4096
MATT_ROUGHNESS = 0.45  # a rougher surface is drawn without reflections


@dataclass
class MaterialInfo:
    """The parameters of a Blender material that gateseg's own renderer can draw."""

    number: int
    colour: np.ndarray = field(default_factory=lambda: np.ones(3))
    """Linear. It multiplies the picture and the vertex colours."""
    image: bpy.types.Image | None = None
    uv_layer: str = ""
    mapping: np.ndarray = field(default_factory=lambda: np.eye(2, 3))
    vertex_colours: str | None = None
    """The name of the vertex colours that it uses; an empty name means the first."""
    emissive: bool = False
    gloss: float = 0.0
    roughness: float = 1.0
    opacity: float = 1.0
    cutout: bool = False
    """Whether the picture's alpha lets light through."""
    needs_tracing: bool = False
    """Whether it has nodes that these fields cannot express."""
    source: bpy.types.NodeSocket | None = None
    """Where its colour comes from."""
    alpha: bpy.types.NodeSocket | None = None


def _upstream(socket: bpy.types.NodeSocket) -> bpy.types.Node | None:
    node = socket.links[0].from_node if socket.is_linked else None
    return _upstream(node.inputs[0]) if node and node.type == "REROUTE" else node


def _read_coordinates(socket: bpy.types.NodeSocket, info: MaterialInfo) -> None:
    node = _upstream(socket)
    if node and node.type == "MAPPING" and node.vector_type == "POINT":
        (x, y, _), (_, _, angle), (width, height, _) = (node.inputs[i].default_value for i in (1, 2, 3))
        cos, sin = np.cos(angle), np.sin(angle)
        info.mapping = info.mapping @ [[cos * width, -sin * height, x], [sin * width, cos * height, y], [0, 0, 1]]
        _read_coordinates(node.inputs[0], info)
    elif node and node.type == "UVMAP":
        info.uv_layer = node.uv_map
    elif node and not (node.type == "TEX_COORD" and socket.links[0].from_socket.name == "UV"):
        info.needs_tracing = True


def _read_colour(socket: bpy.types.NodeSocket, info: MaterialInfo) -> None:
    node = _upstream(socket)
    if node is None or node.type == "RGB":
        info.colour = info.colour * (node.outputs[0] if node else socket).default_value[:3]
    elif node.type == "TEX_IMAGE" and node.image and not info.image and node.projection == "FLAT":
        info.image = node.image
        _read_coordinates(node.inputs["Vector"], info)
    elif node.type in ("VERTEX_COLOR", "ATTRIBUTE"):
        info.vertex_colours = node.layer_name if node.type == "VERTEX_COLOR" else node.attribute_name
    elif node.type in ("MIX", "MIX_RGB") and node.blend_type == "MULTIPLY":
        share, *factors = (each for each in node.inputs if each.enabled)
        if share.is_linked or share.default_value != 1 or factors[0].type != "RGBA":
            info.needs_tracing = True
        else:
            for factor in factors:
                _read_colour(factor, info)
    else:
        info.needs_tracing = True


def _read_principled(inputs: bpy.types.NodeInputs, info: MaterialInfo) -> bpy.types.NodeSocket:
    emission, strength = inputs["Emission Color"], inputs["Emission Strength"].default_value
    info.emissive = strength > 0 and (emission.is_linked or max(emission.default_value[:3]) > 0)
    info.alpha, info.cutout = inputs["Alpha"], inputs["Alpha"].is_linked
    info.opacity = 1.0 if info.cutout else inputs["Alpha"].default_value
    info.opacity *= 1 - inputs["Transmission Weight"].default_value
    if info.emissive:
        info.colour *= strength
        return emission
    if not inputs["Roughness"].is_linked and inputs["Roughness"].default_value < MATT_ROUGHNESS:
        info.roughness = inputs["Roughness"].default_value
        info.gloss = min(2 * inputs["Specular IOR Level"].default_value, 1)
    return inputs["Base Color"]


def read_material(material: bpy.types.Material, number: int) -> MaterialInfo:
    """Describe a material."""
    info = MaterialInfo(number)
    if not material.use_nodes:
        colour, material.use_nodes = tuple(material.diffuse_color), True
        graph = Graph(material)
        graph.finish(graph.node("BsdfDiffuse", colour))
    output = material.node_tree.get_output_node("CYCLES")
    shader = output and _upstream(output.inputs["Surface"])
    while (
        shader
        and shader.type == "MIX_SHADER"
        and getattr(_upstream(shader.inputs[1]), "type", "") == "BSDF_TRANSPARENT"
    ):
        if getattr(_upstream(shader.inputs[0]), "type", "") != "LIGHT_PATH":  # which is how glTF says "unlit"
            info.alpha, info.cutout = shader.inputs[0], shader.inputs[0].is_linked
            info.opacity = 1.0 if info.cutout else shader.inputs[0].default_value
        shader = _upstream(shader.inputs[2])
    kind = shader.type if shader else ""
    if kind == "BSDF_PRINCIPLED":
        info.source = _read_principled(shader.inputs, info)
    elif kind in ("EMISSION", "BSDF_DIFFUSE"):
        info.source, info.emissive = shader.inputs["Color"], kind == "EMISSION"
        info.colour *= shader.inputs["Strength"].default_value if info.emissive else 1
    else:
        return replace(info, needs_tracing=True, opacity=float(kind not in ("BSDF_GLASS", "BSDF_TRANSPARENT", "")))
    _read_colour(info.source, info)
    info.needs_tracing |= info.cutout and not info.image
    return info


def make_emissive(material: bpy.types.Material, info: MaterialInfo) -> MaterialInfo:
    """Make a scan's material emit its colour, which already holds the venue's light."""
    if info.source is None:
        return info

    def value(socket: bpy.types.NodeSocket) -> object:
        return socket.links[0].from_socket if socket.is_linked else socket.default_value

    graph = Graph(material)
    shader = graph.node("Emission", value(info.source), 1.0)
    if info.cutout or info.opacity < 1:
        opacity = value(info.alpha) if info.cutout else info.opacity
        shader = graph.node("MixShader", opacity, graph.node("BsdfTransparent"), shader)
    graph.finish(shader)
    material.cycles.emission_sampling = "NONE"
    return read_material(material, info.number)


def read_pixels(image: bpy.types.Image, gamma: float) -> np.ndarray:
    """Return a picture as sRGB bytes, RGBA, with its row for v = 0 first. A linear one is encoded by `gamma`."""
    pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    if max(pixels.shape[:2]) > MAX_TEXTURE_SIDE:
        pixels = cv2.resize(pixels, (MAX_TEXTURE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    if image.is_float or image.colorspace_settings.is_data:  # these are linear
        pixels[..., :3] = pixels[..., :3].clip(0) ** (1 / gamma)
    image.buffers_free()
    return (pixels.clip(0, 1) * 255 + 0.5).astype(np.uint8)
