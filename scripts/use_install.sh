#!/usr/bin/env bash
# Use the gateseg on PATH as a user would, in the current folder: use_install.sh runtime|main|EXTRA...
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)

use_runtime() {
    python - <<'PYTHON'
import sys, av, cv2, gateseg, numpy
frame = cv2.rectangle(numpy.full((720, 1280, 3), 90, "uint8"), (500, 150), (800, 450), (255, 120, 0), 60)
print(sys.version, gateseg.__file__, gateseg.Pilot().step(frame))
assert len(gateseg.Detector(camera="fpv", opening=(1.5, 1.5))(frame).gates) == 1
with av.open("clip.mp4", "w") as video:
    stream = video.add_stream("libx264", 30, width=1280, height=720)
    for picture in [av.VideoFrame.from_ndarray(numpy.roll(frame, 4 * i, 1), "rgb24") for i in range(15)] + [None]:
        video.mux(stream.encode(picture))
PYTHON
    gateseg predict clip.mp4 | grep "^15 gates in 15 frames"
    gateseg export general --out cpu
    gateseg bench --model cpu/general.onnx --reference general --frames 20 --budget-ms 1000
}

# The rest need the clip that use_runtime leaves.
use_main() {
    gateseg build quickstart --out run --minutes "${MINUTES:-0.5}"
    test -s run/report.html
    gateseg predict clip.mp4 --model run/detector.onnx --out own | grep "in 15 frames"
}

use_flight() {
    gateseg fly --video clip.mp4
    python -c "import pymavlink.dialects.v20.common, serial"
}

use_bags() {
    python "$scripts/../benchmarks/flight_bag.py" --out flight --frames 5
    gateseg data import flight/flight.bag --out bag --track flight/track.yaml --mount 0.08,0,0.03,25 | grep ": 5 frames"
}

use_cluster() {
    python - <<'PYTHON'
import subprocess, distributed
with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None) as cluster:
    command = "gateseg data generate quickstart --count 20 --out shared --scheduler"
    subprocess.run([*command.split(), cluster.scheduler_address], check=True)
PYTHON
}

use_policy() {
    gateseg policy train --track figure8 --out policy --minutes 0.1
    gateseg policy eval --policy policy/policy.onnx --episodes 4
}

use_blender() {
    echo "{gates: square, camera: fpv, size: 64, sources: {twins: {count: 2, quality: traced, samples: 1}}}" > twins.yaml
    gateseg data generate twins.yaml --set sources.twins.venues=mocap-lab --out twins --workers 1 | grep ": 2 twins"
}

use_tensorrt-rtx() {
    gateseg export general --target rtx4090 --out rtx4090
    test -s rtx4090/general.engine
}

use_tensorrt() {
    python -c "import tensorrt, cuda.bindings.runtime; print('TensorRT', tensorrt.__version__)"
    if command -v nvidia-smi >/dev/null; then
        gateseg export general --target native --out native
        gateseg bench --model native/general.engine --budget-ms 1000
    else  # it builds only on the GPU itself, so all that can be seen is the refusal
        (gateseg export general --target native --out native 2>&1 || true) | grep "^gateseg: .*GPU"
    fi
}

for use; do
    echo "== $use"
    "use_$use"
done
