"""Whether a detector's confidence is a probability: the share of its gates that are right, in bands of confidence."""

import argparse
import json
from pathlib import Path

import numpy as np

from gateseg import Detector
from gateseg.core.images import size_of
from gateseg.gates.outputs import CONFIDENCE, CORNERS
from gateseg.gates.scoring.frame_sets import open_sets
from gateseg.gates.scoring.gate_f1 import box_corners, count_gates

BANDS = 0.9, 0.7, 0.5, 0.3, 0.1  # their lower ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, help="labelled frames or datasets, which are pooled")
    parser.add_argument("--model")
    args = parser.parse_args()
    detector, totals = Detector(args.model), np.zeros((len(BANDS), 2), int)
    for sample in (sample for path in args.sets for frames in open_sets(path) for sample in frames.samples()):
        if sample.labels is None and sample.boxes is None:
            continue
        size, outputs = size_of(sample.image), detector(sample.image).outputs
        corners = (outputs[CORNERS][0] * size - 0.5).astype(np.float32)
        labels = sample.labels.corners if sample.labels else box_corners(sample.boxes)
        for band, low in enumerate(BANDS):
            counts = count_gates(list(corners[outputs[CONFIDENCE][0] >= low]), labels, size, not sample.labels)
            totals[band] += counts.found, counts.false
    for low, (right, false) in zip(BANDS, np.diff(totals, axis=0, prepend=0).tolist(), strict=True):
        print(json.dumps({"from": low, "gates": right + false, "right": round(right / max(right + false, 1), 2)}))


if __name__ == "__main__":
    main()
