"""From a 1280x720 frame to gates, poses and the command, at 60 Hz and with another core busy.

In the same run: a ResNet-18 U-Net alone on every idle core, the time to the first command, and memory.
"""

import argparse
import json
import math
import resource
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from gateseg import Pilot
from gateseg.core.errors import ignoring_warnings
from gateseg.deploy.latency import camera_frames, measure_latency, percentiles

FIRST_COMMAND = """
import sys, time
start = time.perf_counter()
import gateseg, numpy
gateseg.Pilot(*sys.argv[3:]).step(numpy.zeros((int(sys.argv[1]), int(sys.argv[2]), 3), "uint8"))
print(time.perf_counter() - start)
"""


def unet_latency(runs: int) -> dict[str, float]:
    """Time segmentation_models_pytorch's U-Net at 256x256 in ONNX Runtime. Its weights make no difference to that."""
    import segmentation_models_pytorch as smp  # last, so that torch is no part of the memory measured
    import torch

    image = torch.rand(1, 3, 256, 256)
    with ignoring_warnings():
        program = torch.onnx.export(smp.Unet("resnet18", encoder_weights=None).eval(), (image,), verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cv2.getNumberOfCPUs()
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    stamps = []
    for _ in range(runs + 5):
        session.run(None, {session.get_inputs()[0].name: image.numpy()})
        stamps.append(time.perf_counter())
    return percentiles(np.diff(stamps[4:]))


def first_command(pilot: Pilot) -> list[float]:
    """Return the seconds from `import gateseg` to the first command, in each of five new processes."""
    shape = map(str, camera_frames(pilot)[0].shape[:2])
    command = [sys.executable, "-c", FIRST_COMMAND, *shape, pilot.detector.path, pilot.policy.path]
    return [round(float(subprocess.check_output(command)), 3) for _ in range(5)]


def memory(pilot: Pilot, frames: int) -> dict[str, object]:
    """Return the resident memory after each tenth of these frames. It needs Linux."""
    pictures, resident = camera_frames(pilot), []
    for _ in range(10):
        for number in range(frames // 10):
            pilot.step(pictures[number % len(pictures)])
        resident.append(round(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6, 2))
    return {"frames": frames // 10 * 10, "resident_mb": resident, "growth_mb": round(resident[-1] - resident[0], 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="the bundled detector by default")
    parser.add_argument("--policy", help="the bundled figure8 by default")
    parser.add_argument("--frames", type=int, default=1000, help="to time in each run")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--memory-frames", type=int, default=10_000, help="200000 takes about 8 minutes")
    parser.add_argument("--unet-runs", type=int, default=100)
    args = parser.parse_args()
    pilot = Pilot(args.model, args.policy)
    result = {"first_command_s": first_command(pilot)}
    runs = [measure_latency(pilot, frames=args.frames, seconds=math.inf, load=True) for _ in range(args.runs)]
    result["gateseg"] = median = sorted(runs, key=lambda run: run["p50_ms"])[len(runs) // 2]
    result["p99_ms_of_each_run"] = [run["p99_ms"] for run in runs]
    result["memory"] = memory(pilot, args.memory_frames)
    result["unet"] = unet_latency(args.unet_runs)
    print(json.dumps(result | {"ratio": round(result["unet"]["p50_ms"] / median["p50_ms"], 1)}))


if __name__ == "__main__":
    main()
