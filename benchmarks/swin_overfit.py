"""Overfit full-size SwinV2-B on one small batch through `train.py`, then export, predict and bench its checkpoint.

Usage: python benchmarks/swin_overfit.py OUT [--steps N]. It exits 1 under an edge F1 of 0.8.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from gateseg import Detector
from gateseg.core.files import write_text
from gateseg.core.images import size_of
from gateseg.data.store import Dataset
from gateseg.gates.scoring.edges import EdgeCounts, count_edges, labelled_lines
from gateseg.io.drawing import annotate, contact_sheet
from gateseg.io.images import save_image

# Four views of one scene are one sequence, so none is held out.
RECIPE = """\
gates: square
camera: fpv
size: 64
sources: {composites: {count: 4}}
train: {network: swinv2-b, weights: random, size: 64, batch_size: 4, accumulate: 1, learning_rate: 0.001}
"""
LEAST_F1 = 0.8


def python(*args: object) -> str:
    return subprocess.run([sys.executable, *map(str, args)], check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=150)
    args = parser.parse_args()
    out, gateseg = args.out, ("-m", "gateseg")
    data, model = out / "dataset", out / "detector.onnx"
    write_text(out / "recipe.yaml", RECIPE)
    python(*gateseg, "data", "generate", out / "recipe.yaml", "--out", data)
    train = Path(__file__).parents[1] / "train.py"
    python(train, data, "--out", out, "--data.augment=false", f"--trainer.max_steps={args.steps}")
    exported = json.loads(python(*gateseg, "export", out / "detector.ckpt", "--out", out, "--json"))

    detector, samples = Detector(model), list(Dataset(data))
    masks = [detector(sample.image).mask for sample in samples]
    scores = {}
    for tolerance in 4, 1:  # the usual 4 px is lenient in so small a frame
        counts = EdgeCounts()
        for sample, mask in zip(samples, masks, strict=True):
            lines = labelled_lines(sample.labels.edges, size_of(sample.image))
            counts = counts.plus(count_edges(mask, lines, tolerance))
        scores[f"edge_f1_{tolerance}px"] = round(counts.figures()["edge_f1"], 3)
    pictures = [annotate(sample.image, sample.labels, mask) for sample, mask in zip(samples, masks, strict=True)]
    save_image(out / "overfit.jpg", contact_sheet(pictures))

    for sample in samples:
        save_image(out / "frames" / f"{sample.name}.png", sample.image)
    python(*gateseg, "predict", out / "frames", "--model", model, "--out", out / "predicted")
    bench = json.loads(python(*gateseg, "bench", "--model", model, "--frames=20", "--budget-ms=10000", "--json"))
    result = {"steps": args.steps, **scores, "export_difference": exported["difference"], "p50_ms": bench["p50_ms"]}
    print(json.dumps(result | {"predicted_masks": len(list((out / "predicted" / "masks").iterdir()))}))
    sys.exit(min(scores.values()) < LEAST_F1)


if __name__ == "__main__":
    main()
