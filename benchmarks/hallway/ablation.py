"""CAD2RL's ablation: the same pre-training on less and more random hallways, scored on real RGB-D frames."""

import argparse
import json
from pathlib import Path

from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.deploy.onnx_export import export_onnx
from gateseg.hallway.scoring.depth import pair_frames, score_depth
from gateseg.inference.backends import open_backend
from gateseg.training.fit import FitSettings, fit

ARMS = {
    "fixed_textures_3_plans": {"plans": 3, "randomise": False},
    "fixed_textures_9_plans": {"plans": 9, "randomise": False},
    "full_randomisation": {},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rgbd", type=Path, help="a folder with images/ and depth/")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--count", type=int, default=10000)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    args = parser.parse_args()
    for arm in args.arms:
        out, section = args.out / arm, ARMS[arm] | {"count": args.count}
        dataset = generate(Recipe.load("hallways", [f"sources.hallways={json.dumps(section)}"]), out / "dataset")
        checkpoint = fit(FitSettings(dataset.folder, out, trainer={"max_steps": args.steps}), finished_ok=True)
        export_onnx(checkpoint, out / "hallway.onnx")
        scores = score_depth(open_backend(out / "hallway.onnx"), pair_frames(args.rgbd))
        print(json.dumps({"arm": arm} | {name: scores[name] for name in ("auc", "average_precision")}), flush=True)


if __name__ == "__main__":
    main()
