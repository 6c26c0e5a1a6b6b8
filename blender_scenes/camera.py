"""Path tracing through any of gateseg's lenses, with motion blur and rolling shutter."""

from pathlib import Path

import bpy
import cv2
import numpy as np
from blenderproc.api import camera as bproc_camera
from blenderproc.api import renderer
from blenderproc.python.utility.Utility import Utility
from cycles import osl
from mathutils import Matrix

# The layout of `Camera.lens`
NAMES = "WIDTH HEIGHT FX FY CX CY XI ALPHA BETA K1 K2 K3 K4 D1 D2 D3 P1 P2 EQUIDISTANT TANGENTIAL_LAST MIN_COS LIMIT"
NAMES += " JOIN_ANGLE JOIN_COS GROWTH"

# A copy of `gateseg.geometry.lens.unproject_pixel`, held to it by a test
SHADER = """
vector distort(vector p)
{
    float r2 = dot(p, p);
    float gain = (1 + r2 * (K1 + r2 * (K2 + r2 * (K3 + r2 * K4)))) / (1 + r2 * (D1 + r2 * (D2 + r2 * D3)));
    vector q = TANGENTIAL_LAST > 0 ? p * gain : p;
    return p * gain + vector(2 * P1 * q[0] * q[1] + P2 * (r2 + 2 * q[0] * q[0]),
                             2 * P2 * q[0] * q[1] + P1 * (r2 + 2 * q[1] * q[1]), 0);
}

vector joint(float azimuth)
{
    float sine = sin(JOIN_ANGLE), shifted = XI + JOIN_COS;
    float radius = sine / (ALPHA * sqrt(BETA * sine * sine + shifted * shifted) + (1 - ALPHA) * shifted);
    return distort(vector(cos(azimuth), sin(azimuth), 0) * (EQUIDISTANT > 0 ? JOIN_ANGLE : radius));
}

shader camera(output point position = 0.0, output vector direction = 0.0, output color throughput = 1.0)
{
    point raster = camera_shader_raster_position();
    vector goal = vector((raster[0] * WIDTH - 0.5 - CX) / FX, ((1 - raster[1]) * HEIGHT - 0.5 - CY) / FY, 0);
    if (GROWTH > 0) {
        float azimuth = atan2(goal[1], goal[0]);
        for (int i = 0; i < 8; i++) {
            vector at = joint(azimuth);
            azimuth += atan2(at[0] * goal[1] - at[1] * goal[0], dot(at, goal));
        }
        float angle = JOIN_ANGLE + (length(goal) / length(joint(azimuth)) - 1) / GROWTH;
        if (angle > JOIN_ANGLE) {
            direction = vector(sin(angle) * cos(azimuth), -sin(angle) * sin(azimuth), cos(angle));
            return;
        }
    }
    vector p = goal * min(1.0, 0.9 * LIMIT / max(length(goal), 1e-9));
    int valid = 0;
    for (int i = 0; i < 50 && !valid; i++) {
        vector at = distort(p), miss = goal - at;
        valid = length(miss) < 3e-6 * (1 + length(goal));
        if (!valid) {
            vector a = (distort(p + vector(1e-3, 0, 0)) - at) * 1e3, b = (distort(p + vector(0, 1e-3, 0)) - at) * 1e3;
            vector move = vector(b[1] * miss[0] - b[0] * miss[1], a[0] * miss[1] - a[1] * miss[0], 0);
            move /= a[0] * b[1] - b[0] * a[1];
            for (int k = 0; k < 40 && length(p + move) >= LIMIT; k++)
                move /= 2;
            p += move;
        }
    }
    float r2 = dot(p, p), r = sqrt(r2);
    if (EQUIDISTANT > 0) {
        direction = p * (r > 0 ? sin(r) / r : 1.0) + vector(0, 0, cos(r));
    } else {
        float disc = 1 - (2 * ALPHA - 1) * BETA * r2;
        float z = (1 - BETA * ALPHA * ALPHA * r2) / (ALPHA * sqrt(max(disc, 0.0)) + 1 - ALPHA);
        float reach = z * z + (1 - XI * XI) * r2;
        direction = (p + vector(0, 0, z)) * (z * XI + sqrt(max(reach, 0.0))) / (z * z + r2) - vector(0, 0, XI);
        valid = valid && disc >= 0 && reach >= 0;
    }
    direction[1] = -direction[1];
    if (!valid)
        throughput = 0;
}
"""


def _set_lens(lens: np.ndarray) -> None:
    camera = bpy.context.scene.camera.data
    if list(camera.get("gateseg_lens", [])) == lens.tolist():
        return
    constants = zip(NAMES.split(), lens.clip(max=1e9), strict=True)
    script = bpy.data.texts.new("lens.osl")
    script.from_string("".join(f"#define {name} ({value:.9e})\n" for name, value in constants) + SHADER)
    # Blender's own way to set a shader needs `oslquery`, which the wheel lacks.
    compiled, _, bytecode, digest = osl.update_internal_script(print, script)
    if not compiled:
        raise RuntimeError("the lens shader did not compile")
    camera.type, camera.custom_mode = "CUSTOM", "INTERNAL"
    camera.custom_bytecode, camera.custom_bytecode_hash = bytecode, digest
    camera.clip_start, camera["gateseg_lens"] = 1e-4, lens.tolist()
    bproc_camera.set_resolution(int(lens[0]), int(lens[1]))
    if bpy.context.preferences.addons["cycles"].preferences.compute_device_type != "OPTIX":
        renderer.set_render_devices(use_only_cpu=True)  # no other GPU back end runs lens shaders


def _set_motion(positions: np.ndarray, rotations: np.ndarray) -> None:
    """Key frames 0, 1 and 2. BlenderProc's `add_camera_pose` keys Euler angles, which wrap under blur."""
    camera = bpy.context.scene.camera
    camera.animation_data_clear()
    camera.rotation_mode = "QUATERNION"
    for frame, (position, rotation) in enumerate(zip(positions, rotations, strict=True)):
        turn = Matrix(rotation * [1, -1, -1]).to_quaternion()  # Blender's camera looks along -z
        camera.location = position
        camera.rotation_quaternion = turn if turn.dot(camera.rotation_quaternion) >= 0 else -turn
        camera.keyframe_insert("location", frame=frame)
        camera.keyframe_insert("rotation_quaternion", frame=frame)


def render_frame() -> np.ndarray:
    """Render frame 1 as linear RGB."""
    scene = bpy.context.scene
    scene.frame_start, scene.frame_end = 1, 2
    scene.cycles.seed += 1  # or every frame has the same noise
    renderer.render(output_key=None, return_data=False, verbose=True)
    picture = cv2.imread(str(Path(Utility.get_temporary_directory(), "rgb_0001.exr")), cv2.IMREAD_UNCHANGED)
    return picture[..., 2::-1]


def trace(
    lens: np.ndarray,
    positions: np.ndarray,
    rotations: np.ndarray,
    exposed_share: float,
    window: list[int],
    samples: int,
    denoise: bool,
) -> dict[str, np.ndarray]:
    """Render a window of a frame. The poses are at the start, middle and end of its exposure and readout."""
    scene, (left, top, width, height) = bpy.context.scene, window
    _set_lens(lens)
    _set_motion(positions, rotations)
    renderer.enable_motion_blur(2.0, "TOP", exposed_share)
    renderer.set_max_amount_of_samples(samples)
    scene.cycles.use_denoising = bpy.context.view_layer.cycles.use_denoising = denoise
    scene.cycles.denoiser = "OPENIMAGEDENOISE"
    render = scene.render
    render.use_border = render.use_crop_to_border = (width, height) != (lens[0], lens[1])
    # A quarter pixel more, so that Blender's rounding down lands on the pixel that is meant
    render.border_min_x, render.border_max_x = (np.array([left, left + width]) + 0.25) / lens[0]
    render.border_min_y, render.border_max_y = 1 - (np.array([top + height, top]) - 0.25) / lens[1]
    return {"radiance": render_frame()}
