"""CAD2RL's training: free space first, then rounds that each fit the values of the last round's policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gateseg.core.budget import Budget
from gateseg.core.errors import InputError
from gateseg.core.files import atomic, keep_inputs, remove
from gateseg.core.outputs import output_folder
from gateseg.core.progress import log
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.data.store import dataset_files
from gateseg.deploy.onnx_export import export_onnx
from gateseg.hallway.task import TASK
from gateseg.training.fit import CHECKPOINT, DATASET, GENERATION_SHARE, FitSettings, clear_run, fit
from gateseg.training.presets import preset

MODEL = "hallway.onnx"
TIME_GROWTH = 1.5  # each round's time over the last one's: later rounds have a better policy's data
RATE_DECAY = 0.75  # each round's learning rate over the last one's
EXPORT_SECONDS = 10


def train_hallway(recipe: Recipe, out: Path, rounds: int, overwrite: bool = False) -> dict[str, Any]:
    """Train in `out`, or go on with an interrupted run. Round 0 learns free space, and `rounds` more learn values."""
    if recipe.task != TASK.name:
        raise InputError("this recipe is for gates. Use `gateseg build`, or give one like the bundled hallways.")
    if not recipe.train.minutes:
        raise InputError("the recipe has no train.minutes. Give --minutes.")
    budget = Budget(60 * recipe.train.minutes)
    with output_folder(out, "hallway train") as folder:
        earlier = [path for path in out.glob("round-*") if path.is_dir() and path.name[6:].isdecimal()]
        inputs = [recipe.train.weights, *(source.policy for source in recipe.sources.values())]
        keep_inputs(inputs, [out / MODEL, *earlier])
        folder.claim([MODEL], overwrite)
        if overwrite:
            for path in earlier:
                _clear_round(path)
            folder.clear([MODEL])
        last = _rounds(recipe, out, rounds, budget)
        with atomic(out / MODEL) as partial:
            partial.write_bytes((last / MODEL).read_bytes())
    return {
        "model": str(out / MODEL),
        "checkpoint": str(last / CHECKPOINT),
        "rounds": rounds,
        "minutes": round(budget.tick() / 60, 2),
    }


def _clear_round(path: Path) -> None:
    with output_folder(path, "hallway train") as folder:
        folder.claim([MODEL, CHECKPOINT], overwrite=True)
        folder.clear([MODEL])
        clear_run(folder)
        remove(dataset_files(path / DATASET))


def _rounds(recipe: Recipe, out: Path, rounds: int, budget: Budget) -> Path:
    """Run every round, and return the last one's folder."""
    folders, shares = (
        [out / f"round-{number}" for number in range(rounds + 1)],
        [TIME_GROWTH**n for n in range(rounds + 1)],
    )
    for number, folder in enumerate(folders):
        # Later rounds share any overrun, but do not get the time of rounds that were finished before a resume.
        seconds = shares[number] * min(budget.seconds / sum(shares), budget.left() / sum(shares[number:]))
        log.info("Round %d of %d: %s.", number, rounds, "action values" if number else "free space")
        _round(_recipe_for(recipe, folders[:number]), folder, seconds)
    return folders[-1]


def _recipe_for(recipe: Recipe, earlier: Sequence[Path]) -> Recipe:
    """Return the recipe of the round after these: new buildings, and the last one's policy and weights."""
    if not earlier:
        return recipe
    settings, last = recipe.train, earlier[-1].resolve()
    rate = (settings.learning_rate or preset(settings.network, TASK.name)["learning_rate"]) * RATE_DECAY ** len(earlier)
    flown = {"policy": last / MODEL, "follows": "value" if len(earlier) > 1 else "free"}
    changes = {
        "seed": 1000 * recipe.seed + len(earlier),
        "sources": {name: source.model_copy(update=flown) for name, source in recipe.sources.items()},
        "train": settings.model_copy(update={"weights": str(last / CHECKPOINT), "learning_rate": rate}),
    }
    return recipe.model_copy(update=changes)


def _round(recipe: Recipe, folder: Path, seconds: float) -> None:
    """Generate, train and export, or do what is left of that. A finished round is only checked against the recipe."""
    budget, begun = Budget(seconds), (folder / CHECKPOINT).exists()
    with output_folder(folder, "hallway train") as results:
        if not begun:
            results.claim([MODEL], overwrite=False)
        dataset = generate(recipe, folder / DATASET, deadline=budget.deadline(GENERATION_SHARE), extend=not begun)
        settings = FitSettings(dataset.folder, folder, trainer={"devices": 1})
        checkpoint = fit(settings, budget.deadline(reserve=EXPORT_SECONDS), finished_ok=True)
        if not (folder / MODEL).exists():
            results.claim([MODEL], overwrite=False)
            export_onnx(checkpoint, folder / MODEL, dataset.folder)
