"""CAD2RL's training: free space first, then rounds that each fit the values of the last round's policy."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gateseg.core.errors import InputError
from gateseg.core.files import atomic, keep_inputs, protect, remove
from gateseg.core.progress import log
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.deploy.onnx_export import export_onnx
from gateseg.models.presets import preset
from gateseg.models.training import CHECKPOINT, train
from gateseg.pipeline.build import DATASET, GENERATION_SHARE
from gateseg.runtime.model_info import HALLWAY

MODEL = "hallway.onnx"
GROWTH = 1.5  # each round is this much longer than the last, whose policy was worse
COOLING = 0.75  # and learns at this share of its rate
EXPORT_SECONDS = 10


def train_hallway(recipe: Recipe, out: Path, rounds: int, overwrite: bool = False) -> dict[str, Any]:
    """Train in `out`, or go on with an interrupted run. Round 0 learns free space, and `rounds` more learn values."""
    started, minutes = time.monotonic(), recipe.train.minutes
    if recipe.task != HALLWAY:
        raise InputError("this recipe is for gates. Use `gateseg build`, or give one like the bundled hallways.")
    if not minutes:
        raise InputError("the recipe has no train.minutes. Give --minutes.")
    results = [out / MODEL, *out.glob("round-[0-9]*")]
    keep_inputs([recipe.train.weights, *(source.policy for source in recipe.sources.values())], results)
    protect([out / MODEL], overwrite)
    if overwrite:
        remove(results)
    folders, shares = [out / f"round-{number}" for number in range(rounds + 1)], [GROWTH**n for n in range(rounds + 1)]
    for number, folder in enumerate(folders):
        # Its share, less a part of what earlier rounds overran. It gains nothing from those that an earlier run did.
        left = 60 * minutes - (time.monotonic() - started)
        seconds = shares[number] * min(60 * minutes / sum(shares), left / sum(shares[number:]))
        log.info("Round %d of %d: %s.", number, rounds, "action values" if number else "free space")
        _round(_recipe_for(recipe, folders[:number]), folder, seconds)
    with atomic(out / MODEL) as partial:
        partial.write_bytes((folders[-1] / MODEL).read_bytes())
    return {
        "model": str(out / MODEL),
        "checkpoint": str(folders[-1] / CHECKPOINT),
        "rounds": rounds,
        "minutes": round((time.monotonic() - started) / 60, 2),
    }


def _recipe_for(recipe: Recipe, earlier: Sequence[Path]) -> Recipe:
    """Return the recipe of the round after these: new buildings, and the last one's policy and weights."""
    if not earlier:
        return recipe
    settings, last = recipe.train, earlier[-1].resolve()
    rate = (settings.learning_rate or preset(settings.network, HALLWAY)["learning_rate"]) * COOLING ** len(earlier)
    flown = {"policy": last / MODEL, "follows": "value" if len(earlier) > 1 else "free"}
    changes = {
        "seed": 1000 * recipe.seed + len(earlier),
        "sources": {name: source.model_copy(update=flown) for name, source in recipe.sources.items()},
        "train": settings.model_copy(update={"weights": str(last / CHECKPOINT), "learning_rate": rate}),
    }
    return recipe.model_copy(update=changes)


def _round(recipe: Recipe, folder: Path, seconds: float) -> None:
    """Generate, train and export, or do what is left of that. A finished round is only checked against the recipe."""
    started, begun = time.monotonic(), (folder / CHECKPOINT).exists()
    dataset = generate(recipe, folder / DATASET, deadline=started + seconds * GENERATION_SHARE, extend=not begun)
    options = [str(dataset.folder.resolve()), f"--out={folder}", "--trainer.devices=1"]
    checkpoint = train(options, started + seconds - EXPORT_SECONDS, finished_ok=True)
    if not (folder / MODEL).exists():
        export_onnx(checkpoint, folder / MODEL)
