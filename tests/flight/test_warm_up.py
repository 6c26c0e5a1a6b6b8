import subprocess
import sys
from pathlib import Path

# In a process of its own, since other tests have loaded the kernels in this one.
SCRIPT = """
import sys
import numpy as np
from numba.core import event
from standins import picture
import gateseg
from gateseg.geometry.pose import Pose, rotation
from gateseg.racing.fly import _observer
from gateseg.io.video.feed import FreezeDetector

pilot = gateseg.Pilot(policy=sys.argv[1])
draw, still, modules = _observer(pilot.policy), FreezeDetector(), set(sys.modules)
with event.install_recorder("numba:compiler_lock") as compiled:  # which loading from the cache takes too
    for index in range(3):
        still(frame := picture(index, (1280, 720)))
        assert pilot.see(frame).max() > 128
        pilot.step(frame)
    assert draw(Pose(np.array([0.0, 3, 1]), rotation(0.1, 0.1, 0.1))).max() > 128
print(len(compiled.buffer), *set(sys.modules) - modules)
"""


def test_the_first_gate_leaves_nothing_to_compile_or_import_in_flight(policy_file):
    run = subprocess.run([sys.executable, "-c", SCRIPT, policy_file], cwd=Path(__file__).parent, capture_output=True)
    assert (run.returncode, run.stdout.strip()) == (0, b"0"), run.stderr.decode()
