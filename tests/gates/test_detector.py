"""A detector in other processes, and in its first frames. Each script has a fresh interpreter."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from archives import unpack

from gateseg import Detector, InputError

PRELUDE = """
import gc, multiprocessing, os, sys, time
import cv2, numpy as np, gateseg
from gateseg.geometry.raster import rasterise
"""
POOLS = """
frame = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8), (1280, 720))
def results(detector, pilot):
    pilot.reset()
    return [detector(frame).mask.sum(), pilot.step(frame).thrust]
def make():
    global controller
    controller = gateseg.Detector(threads=2), gateseg.Pilot(gateseg.Detector(threads=2))
def inherited(_):
    return results(*controller)
def replaced(_):
    make(), gc.collect()
    return results(*controller)
if __name__ == "__main__":
    make()
    expected = results(*controller)
    time.sleep(0.3)  # its threads go to sleep
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for work in inherited, replaced:
            assert np.allclose(pool.apply_async(work, [0]).get(100), expected)
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert np.allclose(pool.apply_async(results, controller).get(100), expected)
            assert np.allclose(pool.apply_async(controller[0], [frame]).get(100).mask.sum(), expected[0])
    if not (child := os.fork()):
        sys.exit(0)  # unlike a pool's worker, this frees every object
    assert os.waitpid(child, 0)[1] == 0 and np.allclose(results(*controller), expected)
"""
WARM = """
from dataclasses import replace
from numba.core.dispatcher import Dispatcher
square = np.array([[30, 30], [90, 32], [92, 90], [28, 88], [30, 30]])
ring = 64 + 30 * np.exp(1j * np.linspace(0, 6.3, 60)).view(float).reshape(-1, 2)
masks = [rasterise(line, (128, 128)) for line in (square, ring, square[:4], square[:3])]
def loaded():
    return sum(len(kernel.overloads) for kernel in gc.get_objects() if isinstance(kernel, Dispatcher))
blank = np.zeros((480, 640, 3), np.uint8)
camera = gateseg.Camera("pinhole", 640, 480, 400, 400, 320, 240, distortion=[-0.3])
{warm_up}
before, found = loaded(), detector(blank)
corners, rows = np.tile(square[:4] / 128, (1, 16, 1, 1)), np.ones((1, 16, 7))
given = dict(corners=corners, confidence=np.eye(16)[:1], visible=rows[..., :4], shape=rows)
found = replace(found, outputs=found.outputs and given)
for mask in masks:
    frozen = mask.copy()
    frozen.flags.writeable = False
    for layout in mask, frozen, np.asfortranarray(mask), mask.astype(float), mask[::-1]:
        assert replace(found, mask=layout).gates
assert bool(replace(found, mask=masks[0]).gates[0].pose) == bool(detector.camera)
assert loaded() == before
"""


def run(folder, script):
    (folder / "script.py").write_text(script)
    done = subprocess.run([sys.executable, folder / "script.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_detectors_and_pilots_work_in_forked_and_spawned_workers(tmp_path):
    run(tmp_path, PRELUDE + POOLS)


@pytest.mark.parametrize(
    "warm_up",
    [
        "detector = gateseg.Detector(); assert not detector(blank).gates",
        "detector = gateseg.Detector(camera=camera, opening=np.array([1.5, 1.5])); detector(blank)",
        "detector = gateseg.Detector(camera=camera, opening=1.5); detector.warm_up()",
    ],
)
@pytest.mark.parametrize("released", [False, True])
def test_no_kernel_loads_after_warming_up_on_a_frame_with_no_gate(tmp_path, warm_up, released):
    old = unpack(Path(__file__).parents[1] / "release_files.tar.xz", tmp_path / "old") / "run/detector.onnx"
    warm_up = warm_up.replace("Detector(", f"Detector({str(old) if released else 'general'!r}, ")
    run(tmp_path, PRELUDE + WARM.format(warm_up=warm_up))


def test_masks_alone_need_no_numba(tmp_path):
    script = "import sys, numpy, gateseg; gateseg.Detector()(numpy.zeros((48, 64, 3), 'u1')).mask"
    run(tmp_path, script + "; assert 'numba' not in sys.modules")


def test_a_pickled_detection_is_little_more_than_its_mask():
    found = Detector(camera="fpv", opening=1.5)(np.zeros((72, 128, 3), np.uint8), time=2.0)
    found.outputs["corners"][0, 0] = [[0.39, 0.31], [0.61, 0.31], [0.61, 0.69], [0.39, 0.69]]
    found.outputs["confidence"][0, 0] = found.outputs["visible"][0, 0] = found.outputs["shape"][0, 0, 0] = 1
    stored = pickle.dumps(found)
    assert len(stored) < found.mask.nbytes + 4000
    copy = pickle.loads(stored)
    assert copy.time == 2 and copy.gates[0].pose
    assert [gate.to_dict() for gate in copy.gates] == [gate.to_dict() for gate in found.gates]


@pytest.mark.parametrize("opening", [1.5, np.float32(1.5), [1.5, 1.5], np.array([1.5, 1.5], np.float32)])
def test_an_opening_is_any_pair_or_number(opening):
    assert Detector(opening=opening).opening == (1.5, 1.5)


@pytest.mark.parametrize("opening", [0, (), (1, -1), (1, 2, 3), np.array([1, np.nan]), "1.5x1.5", {"w": 1}])
def test_a_wrong_opening_is_refused(opening):
    with pytest.raises(InputError, match="the opening must be a width and a height"):
        Detector(opening=opening)
