"""A navigator in other processes, and in its first frames. Each script has a fresh interpreter."""

import subprocess
import sys

import pytest

PRELUDE = """
import gc, multiprocessing, os, sys, time
import cv2, numpy as np, gateseg
frame = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), (640, 480))
"""
NOTHING_LOADS_IN_FLIGHT = """
from numba.core import event
navigator, modules = gateseg.Navigator(camera="hallway"), set(sys.modules)
with event.install_recorder("numba:compiler_lock") as compiled:  # which loading from the cache takes too
    for index in range(3):
        navigator.step(np.roll(frame, 8 * index, 1), (1, index, 0) if index else None)
assert not compiled.buffer and set(sys.modules) == modules, set(sys.modules) - modules
"""
WORKS_IN_POOLS = """
def velocity(navigator):
    navigator.reset()
    return navigator.step(frame).velocity
def inherited():
    return velocity(navigator)
def replaced():
    global navigator
    navigator = gateseg.Navigator(threads=2)
    gc.collect()
    return velocity(navigator)
if __name__ == "__main__":
    expected = replaced()
    time.sleep(0.3)  # its threads go to sleep
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for work in inherited, replaced:
            assert np.allclose(pool.apply_async(work).get(100), expected)
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert np.allclose(pool.apply_async(velocity, [navigator]).get(100), expected)
    if not (child := os.fork()):
        sys.exit(0)  # unlike a pool's worker, this frees every object
    assert os.waitpid(child, 0)[1] == 0 and np.allclose(velocity(navigator), expected)
"""


@pytest.mark.parametrize("script", [NOTHING_LOADS_IN_FLIGHT, WORKS_IN_POOLS], ids=["nothing loads in flight", "pools"])
def test_in_a_fresh_interpreter(tmp_path, script):
    (tmp_path / "script.py").write_text(PRELUDE + script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
