"""The main job: from a recipe to a trained, exported, scored and timed detector."""

from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from timeit import repeat, timeit
from typing import Any

import torch

from gateseg.core.budget import Budget
from gateseg.core.errors import InputError
from gateseg.core.files import keep_inputs
from gateseg.core.outputs import OutputFolder, output_folder
from gateseg.core.progress import log
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe, Training
from gateseg.deploy.latency import measure_latency
from gateseg.deploy.onnx_export import export_onnx
from gateseg.gates.detector import Detector
from gateseg.gates.report import write_report
from gateseg.gates.scoring.edges import TOLERANCE
from gateseg.gates.scoring.evaluate import evaluate
from gateseg.gates.scoring.frame_sets import FrameSet, open_sets
from gateseg.gates.task import TASK
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.fit import CHECKPOINT, DATASET, GENERATION_SHARE, SHORTEST_SECONDS, FitSettings, clear_run, fit
from gateseg.training.loading import VALIDATION_SAMPLES
from gateseg.training.module import Segmenter
from gateseg.training.presets import preset

MODEL, REPORT = "detector.onnx", "report.html"
SCORED_SAMPLES = 200  # of each source's validation samples
BENCH_SECONDS = 2
TRIAL_FRAMES = 12


def build(
    recipe: Recipe,
    out: Path,
    minutes: float | None = None,
    eval_data: Path | None = None,
    tolerance: float = TOLERANCE,
    overwrite: bool = False,
    started: float | None = None,
    **labelling: Any,
) -> dict[str, Any]:
    """Build a detector in `out`, or go on with an interrupted build, within `minutes` of `started` (or of now).

    `labelling` says where the labels of `eval_data` are, as for `open_sets`.
    """
    if recipe.task != TASK.name:
        raise InputError(f"this recipe is not for gates. Use `gateseg {recipe.task} train`.")
    with output_folder(out, "build") as folder:
        minutes = minutes or recipe.train.minutes
        budget = Budget(60 * minutes if minutes else None, started=started)
        return _build(recipe, folder, minutes, eval_data, tolerance, overwrite, budget, labelling)


def _build(
    recipe: Recipe,
    folder: OutputFolder,
    minutes: float | None,
    eval_data: Path | None,
    tolerance: float,
    overwrite: bool,
    budget: Budget,
    labelling: dict[str, Any],
) -> dict[str, Any]:
    out = folder.path
    checkpoint, model, report = out / CHECKPOINT, out / MODEL, out / REPORT

    # Whatever can be refused is refused before the long work starts.
    resuming = checkpoint.exists() and not overwrite
    labellers = [getattr(source, "model", None) for source in recipe.sources.values()]
    keep_inputs([recipe.train.weights, recipe.train.teacher, eval_data, *labellers], [checkpoint, model, out / DATASET])
    if resuming:
        read_checkpoint(checkpoint)
    folder.claim([REPORT, MODEL, *[CHECKPOINT] * (not resuming)], overwrite)
    given_sets = open_sets(eval_data, **labelling) if eval_data else []
    finishing = _finishing_seconds(recipe.train, resuming, given_sets, len(recipe.sources))

    # Once training has begun, its dataset must stay the size that it is.
    cutoff = budget.deadline(GENERATION_SHARE)
    clear = partial(_clear, folder) if overwrite else None
    dataset = generate(recipe, out / DATASET, None, overwrite, cutoff, extend=not resuming, before_replacing=clear)
    wanted = sum(source.count for source in recipe.sources.values())
    if len(dataset) < wanted:
        log.info("Training on %d samples, of the %d that the recipe asks for.", len(dataset), wanted)

    if budget.left() - finishing < SHORTEST_SECONDS:
        log.warning("%g minutes leave next to no time to train, and may be overrun. Give more --minutes.", minutes)
    train = recipe.train.model_copy(update={"minutes": minutes})
    fit(
        FitSettings(dataset.folder, out, train, trainer={"devices": 1}),
        budget.deadline(reserve=finishing),
        finished_ok=True,
    )
    difference = export_onnx(checkpoint, model, dataset.folder)

    detector = Detector(model)
    latency = measure_latency(detector, seconds=BENCH_SECONDS)
    scores = [evaluate(detector, frames, tolerance) for frames in given_sets]
    scores += [
        evaluate(detector, frames) for frames in open_sets(dataset.folder, dataset.manifest.digest, SCORED_SAMPLES)
    ]
    write_report(report, dataset, read_checkpoint(checkpoint)["gateseg"]["history"], scores, latency, difference)
    return {
        "model": str(model),
        "checkpoint": str(checkpoint),
        "report": str(report),
        "samples": dataset.manifest.counts,
        "scores": [score.figures() for score in scores if score.images],
        "latency": latency,
        "minutes": round(budget.tick() / 60, 2),
    }


def _clear(folder: OutputFolder) -> None:
    folder.clear([REPORT, MODEL])
    clear_run(folder)


def _finishing_seconds(settings: Training, resuming: bool, sets: list[FrameSet], sources: int) -> float:
    """Estimate the seconds of export, scoring and report by timing samples. Missing weights or frames fail here."""
    defaults = preset(settings.network)
    weights = "random" if resuming else settings.weights or defaults["weights"]
    module = Segmenter(settings.network, weights, settings.size, defaults["learning_rate"], settings.teacher).eval()
    with torch.inference_mode():
        forward = min(repeat(lambda: module(torch.zeros(1, 3, *settings.size[::-1])), number=1, repeat=3))
    stand_in = Detector()
    stand_in.warm_up()  # compiles now, and not after the deadline
    seconds = 3 + 0.08 * len(list(module.modules())) + BENCH_SECONDS + 4  # export, benchmark, report
    seconds += sources * (SCORED_SAMPLES + VALIDATION_SAMPLES) * (forward + 0.006)
    for frames in sets:
        trial = replace(frames, count=TRIAL_FRAMES, samples=partial(islice, frames.samples(), TRIAL_FRAMES))
        seconds += frames.count * (
            timeit(partial(evaluate, stand_in, trial, quiet=True), number=1) / TRIAL_FRAMES + forward
        )
    return seconds
