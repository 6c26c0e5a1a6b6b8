"""What each source of data, and each group of randomisation, adds on real frames.

`groups` trains a short start with every group off, so that its weights have seen none, and continues it equally for
each row. `venue` continues a built detector, with and without frames of the venue. Each run prints a line of JSON.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from gateseg import Detector
from gateseg.data.generate import generate
from gateseg.data.recipe import Augmentation, Recipe, Training
from gateseg.deploy.onnx_export import export_onnx
from gateseg.gates.scenes import gate_materials, halls, layouts
from gateseg.gates.scenes.scenery import Scenery
from gateseg.gates.scoring.evaluate import evaluate_path
from gateseg.render.scene import MAPPING, TEXTURE, TINT, Scene, material
from gateseg.training.fit import FitSettings, fit

ADDED_SHARE = 0.15  # of the draws, for a source that is added to them
TWINS = 200


def without_gate_variation(recipe: Recipe) -> list[Any]:
    """Gates as the recipe gives them: one depth, walls of their own colour, no boards, nothing behind."""
    add_gate, walls = layouts.add_gate, gate_materials._walls

    def as_given(*args: Any) -> None:
        add_gate(*args[:-1], args[-1] if recipe.random_gates else replace(args[-1], gate=recipe.gates[0]))

    return [
        patch.object(layouts, "add_gate", as_given),
        patch.object(layouts, "add_backing", lambda *_: None),
        patch.object(gate_materials, "_walls", lambda *args: walls(*args[:-1], "same")),
        patch.object(gate_materials, "_boards", lambda *_: ([], [])),
    ]


def without_lighting(recipe: Recipe) -> list[Any]:
    """Even white light on everything."""
    original = halls._Distractors.surface_material

    def plain(distractors: Any, width: float, height: float, photo_share: float, brightness: float) -> Any:
        surface = original(distractors, width, height, photo_share, 1.0)
        is_photo = surface[TEXTURE] in distractors.library.photos
        return material(int(surface[TEXTURE]), mapping=surface[MAPPING:TINT]) if is_photo else surface

    return [
        patch.object(halls, "Scene", lambda atlas, ambient: Scene(atlas)),
        patch.object(Scene, "light", lambda *_: None),
        patch.object(halls._Distractors, "surface_material", plain),
        patch.object(gate_materials, "_printed", lambda rng, texture, mirrored=False: material(texture)),
    ]


def added(kind: str, count: int, composites: int, **keys: Any) -> list[str]:
    """Return the setting that adds a source."""
    weight = round(ADDED_SHARE / (1 - ADDED_SHARE) * composites / count, 2)
    return [f"sources.{kind}={json.dumps({'count': count, 'weight': weight, **keys}, default=str)}"]


Switch = Callable[[Recipe], list[Any]]
PROCEDURAL = ["sources.composites.backgrounds=null", "sources.composites.rooms=null"]
SCENERY = {group: f"sources.composites.scenery.{group}=false" for group in Scenery.model_fields}
VIDEO = {group: f"train.augmentation.{group}=false" for group in Augmentation.model_fields}
SWITCHES = [without_gate_variation, without_lighting]
GROUPS: dict[str, tuple[list[str], list[Switch]]] = {
    "everything": ([], []),
    "nothing": ([*PROCEDURAL, *SCENERY.values(), *VIDEO.values()], SWITCHES),
    "without_photographs": (PROCEDURAL, []),
    **{switch.__name__: ([], [switch]) for switch in SWITCHES},
    "without_video_chain": ([*VIDEO.values()], []),
    **{f"without_{group}": ([setting], []) for group, setting in (SCENERY | VIDEO).items()},
    "with_random_designs": (["random_gates=true"], []),
}


def run(
    args: argparse.Namespace, name: str, start: str | Path, settings: list[str], switches: Sequence[Switch] = ()
) -> Path:
    """Generate, train and score one row, or take what an earlier call left of it. Return its checkpoint."""
    seed = 100 if name == "start" else args.seed
    out = args.out / f"{name}-{seed}"
    recipe = Recipe.load(args.recipe, [f"sources.composites.count={args.count}", f"seed={seed}", *settings])
    train = Training(weights=str(start), learning_rate=0.002 if args.part == "venue" else 0.008)
    trainer = {"max_steps": args.steps, "limit_val_batches": 0}
    with ExitStack() as stack:
        for change in (change for switch in switches for change in switch(recipe)):
            stack.enter_context(change)
        dataset = generate(recipe, out / "dataset", workers=1).folder
        # No loader workers: the patches hold in this process only.
        checkpoint = fit(FitSettings(dataset, out, train, seed, workers=0, trainer=trainer), finished_ok=True)
    if name != "start":
        export_onnx(checkpoint, out / "detector.onnx")
        detector = Detector(out / "detector.onnx")
        scores = [
            evaluate_path(detector, Path(path), float(tolerance), rest_negative=path in args.rest_negative)["sets"][0]
            for path, tolerance in args.eval
        ]
        print(json.dumps({"run": name, "seed": seed, "scores": scores}), flush=True)
    return checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["groups", "venue"])
    parser.add_argument("recipe", help="with photographs: `general`'s, or one that `gateseg init` wrote")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--eval", nargs=2, action="append", required=True, metavar=("FRAMES", "TOLERANCE"))
    parser.add_argument("--rest-negative", nargs="+", default=[], metavar="FRAMES", help="as for `gateseg eval`")
    parser.add_argument("--count", type=int, default=2000, help="the composites of each run")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", nargs="+", help="run only these")
    parser.add_argument("--built", type=Path, help="venue: the folder of the recipe's build")
    parser.add_argument("--labelled", type=Path, help="venue: a folder of JPEG frames with a corners.csv")
    parser.add_argument("--unlabelled", type=Path, help="venue: a folder of JPEG frames")
    args = parser.parse_args()
    if args.part == "groups":
        start = run(args, "start", "random", *GROUPS["nothing"])
        rows = GROUPS | {"with_twins": (added("twins", TWINS, args.count), [])}
    elif args.built and args.labelled and args.unlabelled:
        labelled, unlabelled = (len(list(folder.glob("*.jpg"))) for folder in (args.labelled, args.unlabelled))
        start, model = args.built / "detector.ckpt", args.built / "detector.onnx"
        rows = {
            "control": ([], []),
            "labelled": (added("recordings", labelled, args.count, inputs=[args.labelled]), []),
            "self_labelled": (
                added("self-labelled", unlabelled, args.count, inputs=[args.unlabelled], model=model),
                [],
            ),
            "venue": (added("venue", args.count // 4, args.count, inputs=[args.unlabelled]), []),
        }
    else:
        parser.error("venue needs --built, --labelled and --unlabelled")
    if unknown := set(args.rows or ()) - rows.keys():
        parser.error(f"no such row: {', '.join(sorted(unknown))}. The rows are {', '.join(rows)}")
    for name in args.rows or rows:
        run(args, name, start, *rows[name])


if __name__ == "__main__":
    main()
