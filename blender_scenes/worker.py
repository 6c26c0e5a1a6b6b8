"""The BlenderProc worker: `python worker.py FOLDER gpu|cpu`, in the environment that gateseg makes for it.

It answers one line of JSON with another until its input closes. Arrays go both ways in FOLDER/arrays.npz.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

import numpy as np


def start(folder: Path, gpu: bool) -> None:
    """Do what `blenderproc run` and `bproc.init()` do, less the steps that need a Blender installation."""
    os.environ.update(
        OPENCV_IO_ENABLE_OPENEXR="1",
        IMAGEIO_NO_INTERNET="1",
        GIT_PYTHON_REFRESH="quiet",
        OUTSIDE_OF_THE_INTERNAL_BLENDER_PYTHON_ENVIRONMENT_BUT_IN_RUN_SCRIPT="1",
    )
    bpy = import_module("bpy")  # first, since it brings mathutils
    from blenderproc.api import renderer
    from blenderproc.python.utility.GlobalStorage import GlobalStorage
    from blenderproc.python.utility.Initializer import _Initializer, clean_up
    from blenderproc.python.utility.SetupUtility import SetupUtility

    bpy.context.preferences.filepaths.use_scripts_auto_execute = False
    SetupUtility.setup_utility_paths(str(folder))
    clean_up(clean_up_camera=True)
    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    renderer.set_render_devices(use_only_cpu=not gpu)
    _Initializer.set_default_parameters()
    GlobalStorage.add("bproc_init_complete", True)

    renderer.set_denoiser(None)
    renderer.set_noise_threshold(0)
    renderer.toggle_light_tree(True)  # in a hall, twice the time buys a sixth of the variance
    renderer.set_world_background([0.0, 0.0, 0.0])
    renderer.set_light_bounces(diffuse_bounces=3, glossy_bounces=2, max_bounces=4, transmission_bounces=4)
    renderer.set_output_format("OPEN_EXR", 32, view_transform="Standard")
    scene.use_nodes = scene.cycles.caustics_reflective = scene.cycles.caustics_refractive = False
    scene.cycles.debug_use_spatial_splits = False
    scene.cycles.pixel_filter_type = "BOX"
    scene.render.image_settings.exr_codec = "NONE"


def main() -> None:
    """Serve calls. The answer is null, or what is wrong with the user's input."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Blender prints to standard output
    folder = Path(sys.argv[1])
    start(folder, sys.argv[2] == "gpu")
    from camera import trace
    from light_probes import measure
    from surfaces import add_triangles
    from venue import BadVenue, load_venue

    calls = {call.__name__: call for call in (add_triangles, load_venue, measure, trace)}
    for line in sys.stdin:
        name, arguments = json.loads(line)
        with np.load(folder / "arrays.npz") as arrays:
            arguments |= dict(arrays)
        try:
            np.savez(folder / "arrays.npz", **calls[name](**arguments) or {})
            print("null", file=answers, flush=True)
        except BadVenue as error:
            print(json.dumps(str(error)), file=answers, flush=True)


if __name__ == "__main__":
    main()
