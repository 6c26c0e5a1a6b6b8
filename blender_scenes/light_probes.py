"""Baking the light at chosen points. Each probe is a tiny matt white triangle, hidden from rays, and one baked texel.

That leaves the scene as it is, so it needs no unwrapping and may have any materials.
"""

import math

import bpy
import numpy as np
from blenderproc.api import material as bproc_material
from blenderproc.api import renderer
from surfaces import Graph, new_mesh

PROBE_SIZE = 0.001  # metres
IN_TEXEL = np.array([[0.05, 0.05], [0.98, 0.3], [0.3, 0.98]])  # around the centre of one texel, and of no other


def measure(points: np.ndarray, normals: np.ndarray, samples: int) -> dict[str, np.ndarray]:
    """Return the radiance of matt white at each point, facing along its normal."""
    count, side = len(points), math.isqrt(len(points)) + 1
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    corners = np.stack([points, points + PROBE_SIZE * across, points + PROBE_SIZE * np.cross(normals, across)], 1)
    texels = np.column_stack(np.divmod(np.arange(count), side)[::-1])
    probes = new_mesh("light probes", corners, (texels[:, None] + IN_TEXEL) / side)
    for ray in "diffuse", "glossy", "transmission", "volume_scatter", "shadow":  # hidden from all, it is not baked
        setattr(probes, f"visible_{ray}", False)

    image = bpy.data.images.new("light", side, side, float_buffer=True, is_data=True)
    material = bproc_material.create("light probe").blender_obj
    graph = Graph(material)
    graph.finish(graph.node("BsdfDiffuse", (1, 1, 1, 1)))
    graph.tree.nodes.active = graph.node("TexImage", image=image).node
    probes.data.materials.append(material)

    bpy.context.view_layer.update()
    bpy.ops.object.select_all(action="DESELECT")
    probes.select_set(True)
    bpy.context.view_layer.objects.active = probes
    renderer.set_max_amount_of_samples(samples)
    bpy.context.scene.cycles.use_denoising = False
    bpy.context.scene.render.use_persistent_data = False  # or an earlier render's scene is baked, which has no probes
    bpy.ops.object.bake(type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT"}, margin=0)
    light = np.empty((side * side, 4), np.float32)
    image.pixels.foreach_get(light.ravel())
    bpy.data.objects.remove(probes)
    bpy.context.scene.render.use_persistent_data = True
    return {"light": light[:count, :3]}
