#!/usr/bin/env bash
# Install the runtime as docs/deployment.md says, in a new environment, and use it: check_runtime.sh python3.10 [POLICY]
set -euo pipefail
python=$(command -v "$1") policy=${2:-figure8} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cd "$(dirname "$0")/.."
mkdir "$scratch/source"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$scratch/source"
cd "$scratch"
"$python" -m venv env
PATH=$scratch/env/bin:$PATH
pip install --quiet --no-compile -r source/export/runtime-requirements.txt
pip install --quiet --no-deps ./source
rm -r source

python - "$policy" <<'PYTHON'
import sys, av, cv2, gateseg, numpy
frame = cv2.rectangle(numpy.full((720, 1280, 3), 90, "uint8"), (500, 150), (800, 450), (255, 120, 0), 60)
print(sys.version, gateseg.Pilot(policy=sys.argv[1]).step(frame))
assert len(gateseg.Detector(camera="fpv", opening=(1.5, 1.5))(frame).gates) == 1
with av.open("clip.mp4", "w") as video:
    stream = video.add_stream("libx264", 30, width=1280, height=720)
    for picture in [av.VideoFrame.from_ndarray(numpy.roll(frame, 4 * i, 1), "rgb24") for i in range(15)] + [None]:
        video.mux(stream.encode(picture))
PYTHON
gateseg predict clip.mp4
gateseg fly --video clip.mp4 --policy "$policy"
gateseg export general --out cpu
gateseg bench --model cpu/general.onnx --reference general --policy "$policy" --frames 20 --budget-ms 1000
(gateseg build quickstart --out run 2>&1 || true) | grep "pip install \.$"
