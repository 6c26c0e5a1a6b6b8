"""The client of the BlenderProc worker, which runs `gateseg_blender` in an environment of its own."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gateseg.core.errors import InputError
from gateseg.geometry.pose import Shot
from gateseg.render import srgb
from gateseg.render.blender.environment import blender_python
from gateseg.render.blender.triangles import triangulate
from gateseg.render.pbr_scene import HEAD_ON_REFLECTANCE, MAX_ALBEDO, PbrScene

Window = tuple[int, int, int, int]
"""Left, top, width and height, in pixels."""


class Blender:
    """One Blender scene. Pictures and light are linear RGB float32."""

    def __init__(self, process: subprocess.Popen[str], folder: Path) -> None:
        self.process, self._folder = process, folder

    def call(self, name: str, **arguments: Any) -> dict[str, np.ndarray]:
        """Run one of the worker's functions. Arrays go by file, and everything else as a line of JSON."""
        arrays: dict[str, Any] = {key: value for key, value in arguments.items() if isinstance(value, np.ndarray)}
        np.savez(self._folder / "arrays.npz", **arrays)
        plain = {key: value for key, value in arguments.items() if key not in arrays}
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):  # the missing answer reports it
            print(json.dumps([name, plain]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            log_tail = (self._folder / "log.txt").read_text(errors="replace").strip()[-800:]
            raise ChildProcessError(
                f"Blender stopped (exit code {self.process.wait()}). Finished shards are kept, so the same command "
                "goes on from there. If memory ran out, lower --workers; if a library is missing, see docs/twins.md. "
                f"It last said:\n{log_tail}"
            )
        if refusal := json.loads(answer):
            raise InputError(refusal)
        with np.load(self._folder / "arrays.npz") as results:
            return dict(results)

    def add(self, scene: PbrScene) -> None:
        """Add a scene's faces to Blender's."""
        corners, uv, owner = triangulate(scene.faces)
        materials, finishes = scene.materials[owner], scene.finishes[owner]
        mapping = materials["mapping"].reshape(-1, 2, 3)
        numbers = materials["texture"].astype(int)
        self.call(
            "add_triangles",
            corners=corners,
            uv=uv @ mapping[..., :2].transpose(0, 2, 1) + mapping[:, None, :, 2],
            texture=numbers,
            shading={"decode": srgb.DECODE_CUBIC, "head_on": HEAD_ON_REFLECTANCE, "max_albedo": MAX_ALBEDO},
            **{name: materials[name] for name in ("tint", "base", "cutout", "emissive")},
            **{name: finishes[name] for name in ("gain", "gloss", "roughness")},
            **{f"image_{number}": scene.atlas.image(number) for number in np.unique(numbers)},
        )

    def measure(self, points: np.ndarray, normals: np.ndarray, samples: int) -> np.ndarray:
        """Return the radiance, (N, 3), that a matt white surface would have at each point."""
        return self.call("measure", points=points, normals=normals, samples=samples)["light"]

    def trace(self, shot: Shot, samples: int, window: Window | None = None, denoise: bool = True) -> np.ndarray:
        """Path-trace a shot, or a window of it."""
        height, length = shot.camera.height, shot.exposure + shot.readout
        # Cycles times a row by its lower edge, and we by its middle.
        times = np.array([-0.5, 0, 0.5]) * length - shot.readout / (2 * height)
        turns = Rotation.from_rotvec(np.outer(times, shot.spin)).as_matrix()
        return self.call(
            "trace",
            lens=shot.camera.lens,
            positions=shot.pose.position + np.outer(times, shot.velocity),
            rotations=turns @ shot.pose.rotation,
            exposed_share=shot.exposure / length if length else 1.0,
            window=window or (0, 0, *shot.camera.size),
            samples=samples,
            denoise=denoise,
        )["radiance"]


@contextmanager
def start_blender(gpu: bool = True) -> Iterator[Blender]:
    """Start a worker with an empty scene. Blender leaks memory over long runs, so use one for each scene."""
    python, script = blender_python(), str(files("gateseg_blender") / "worker.py")
    with TemporaryDirectory(prefix="gateseg-blender-") as name, Path(name, "log.txt").open("w") as log:
        process = subprocess.Popen(
            [python, "-E", "-s", script, name, "gpu" if gpu else "cpu"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | {"TMPDIR": name},
        )
        try:
            yield Blender(process, Path(name))
        finally:
            process.kill()  # it holds nothing to save, and takes seconds to shut down
            with suppress(BrokenPipeError):
                process.communicate()
