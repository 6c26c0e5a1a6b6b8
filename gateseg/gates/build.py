"""The main job: from a recipe to a trained, exported, scored and timed detector."""

from collections.abc import Sequence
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
from gateseg.data.recipe import Recipe
from gateseg.deploy.latency import has_spare_core, measure_latency
from gateseg.deploy.onnx_export import export_onnx
from gateseg.gates.detector import Detector
from gateseg.gates.report.next_steps import BuildCommand, next_steps
from gateseg.gates.report.page import write_report
from gateseg.gates.report.verdict import judge
from gateseg.gates.scoring.edges import TOLERANCE
from gateseg.gates.scoring.evaluate import SHOWN, Score, evaluate
from gateseg.gates.scoring.frame_sets import FrameSet, open_sets
from gateseg.gates.sources.recordings import Recordings
from gateseg.gates.task import TASK
from gateseg.io.images import save_image
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.fit import CHECKPOINT, DATASET, GENERATION_SHARE, SHORTEST_SECONDS, FitSettings, clear_run, fit
from gateseg.training.loading import VALIDATION_SAMPLES
from gateseg.training.module import Segmenter
from gateseg.training.presets import preset

MODEL, REPORT, TO_LABEL = "detector.onnx", "report.html", "to-label"
SCORED_SAMPLES = 200  # of each source's validation samples
UNLABELLED_FRAMES = 200  # of the footage, among which those to label are chosen
BENCH_SECONDS, QUANTISING_SECONDS = 3, 5
PICTURE_SECONDS = 1  # to put one set's pictures in the report
TRIAL_FRAMES = 12


def build(
    recipe: Recipe,
    out: Path,
    minutes: float | None = None,
    eval_data: Path | None = None,
    tolerance: float = TOLERANCE,
    overwrite: bool = False,
    started: float | None = None,
    loaded_from: tuple[str, Sequence[str]] | None = None,
    **labelling: Any,
) -> dict[str, Any]:
    """Build a detector in `out`, or go on with an interrupted build, within `minutes` of `started` (or of now).

    `loaded_from` is what `Recipe.load` was given, with which the report can suggest the next build.
    `labelling` says where the labels of `eval_data` are, as for `open_sets`.
    """
    if recipe.task != TASK.name:
        raise InputError(f"this recipe is not for gates. Use `gateseg {recipe.task} train`.")
    with output_folder(out, "build") as folder:
        minutes = minutes or recipe.train.minutes
        budget = Budget(60 * minutes if minutes else None, started=started)
        command = BuildCommand(out, loaded_from, minutes, eval_data, tolerance, labelling)
        return _build(recipe, folder, command, overwrite, budget)


def _build(
    recipe: Recipe, folder: OutputFolder, command: BuildCommand, overwrite: bool, budget: Budget
) -> dict[str, Any]:
    out, minutes, eval_data = folder.path, command.minutes, command.eval_data
    checkpoint, model, report = out / CHECKPOINT, out / MODEL, out / REPORT

    # Whatever can be refused is refused before the long work starts.
    resuming = checkpoint.exists() and not overwrite
    labellers = [getattr(source, "model", None) for source in recipe.sources.values()]
    inputs = [recipe.train.weights, recipe.train.teacher, eval_data, *labellers, *_recordings(recipe)]
    keep_inputs(inputs, [checkpoint, model, out / DATASET, out / TO_LABEL])
    if resuming:
        read_checkpoint(checkpoint)
    folder.claim([REPORT, MODEL, TO_LABEL, *[CHECKPOINT] * (not resuming)], overwrite)
    given_sets = open_sets(eval_data, unlabelled=UNLABELLED_FRAMES, **command.labelling) if eval_data else []
    general = Detector()
    finishing = _finishing_seconds(recipe, resuming, given_sets, general)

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
    latency = measure_latency(detector, seconds=BENCH_SECONDS, load=has_spare_core())
    given = [evaluate(detector, frames, command.tolerance, baseline=general, shown=SHOWN) for frames in given_sets]
    # On frames generated for this very gate, beating `general` would say nothing.
    validation = [
        evaluate(detector, frames, baseline=general if frames.real else None, shown=SHOWN)
        for frames in open_sets(dataset.folder, dataset.manifest.digest, SCORED_SAMPLES)
    ]
    verdict = judge(given, latency, trained_on=_trains_on(recipe, eval_data))
    to_label = _save_frames_to_label(folder, given)
    steps = next_steps(command, model, to_label, verdict, dataset.manifest.counts)
    history = read_checkpoint(checkpoint)["gateseg"]["history"]
    write_report(report, verdict, given, validation, steps, dataset, history, latency, difference)
    return {
        "model": str(model),
        "checkpoint": str(checkpoint),
        "report": str(report),
        "samples": dataset.manifest.counts,
        "scores": [score.figures() for score in given + validation if score.images],
        "verdict": verdict.figures(),
        "to_label": [str(path) for path in to_label],
        "latency": latency,
        "minutes": round(budget.tick() / 60, 2),
    }


def _clear(folder: OutputFolder) -> None:
    folder.clear([REPORT, MODEL, TO_LABEL])
    clear_run(folder)


def _recordings(recipe: Recipe, kind: str | None = None) -> list[Path]:
    """Return the inputs of the sources of real frames, or of one kind of them."""
    sources = [source for source in recipe.sources.values() if isinstance(source, Recordings) and source.count]
    return [footage.path for source in sources if kind in (None, source.kind) for footage in source.inputs]


def _trains_on(recipe: Recipe, frames: Path | None) -> bool:
    """Tell whether these frames hold, or are among, those that the recipe trains on with their labels."""
    if frames is None:
        return False
    path = frames.resolve()
    return any(path.is_relative_to(other) or other.is_relative_to(path) for other in _recordings(recipe, "recordings"))


def _save_frames_to_label(folder: OutputFolder, scores: list[Score]) -> list[Path]:
    folder.clear([TO_LABEL])  # an interrupted build may have chosen others
    cases = [case for score in scores if score.footage for case in score.footage.to_label]
    names = (f"{rank:02d}-{case.name.rpartition('/')[2]}.jpg" for rank, case in enumerate(cases, 1))
    paths = [folder.path / TO_LABEL / name for name in names]
    for path, case in zip(paths, cases, strict=True):
        save_image(path, case.picture)
    return paths


def _finishing_seconds(recipe: Recipe, resuming: bool, sets: list[FrameSet], general: Detector) -> float:
    """Estimate the seconds of export, scoring and report by timing samples. Missing weights or frames fail here."""
    settings = recipe.train
    defaults = preset(settings.network)
    weights = "random" if resuming else settings.weights or defaults["weights"]
    module = Segmenter(settings.network, weights, settings.size, defaults["learning_rate"], settings.teacher).eval()
    with torch.inference_mode():
        forward = min(repeat(lambda: module(torch.zeros(1, 3, *settings.size[::-1])), number=1, repeat=3))
    general.warm_up()  # compiles now, and not after the deadline
    comparison = min(repeat(general.model.run_blank, number=1, repeat=3)) + 0.006
    seconds = 3 + 0.08 * len(list(module.modules())) + QUANTISING_SECONDS + BENCH_SECONDS + 4  # and the report
    for source in recipe.sources.values():
        seconds += (SCORED_SAMPLES + VALIDATION_SAMPLES) * (forward + 0.006) + source.real * SCORED_SAMPLES * comparison
    for frames in sets:
        count = min(TRIAL_FRAMES, frames.count)
        trial = replace(frames, count=count, samples=partial(islice, frames.samples(), count))
        # `general` also stands in for the detector, which does not exist yet.
        taken = timeit(partial(evaluate, general, trial, quiet=True, baseline=general, shown=SHOWN), number=1)
        seconds += PICTURE_SECONDS + frames.count * (taken / count + forward)
    return seconds
