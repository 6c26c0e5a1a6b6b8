"""Training a network on a dataset. `train.py`, `gateseg build` and hallway training all call `fit`."""

import logging
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import TensorBoardLogger

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.files import checksum, keep_inputs, remove
from gateseg.core.outputs import OutputFolder, output_folder
from gateseg.core.progress import log
from gateseg.data.recipe import Training
from gateseg.data.store import Dataset, Manifest
from gateseg.training.checkpoints import CheckpointFiles, check_same_run, read_checkpoint, without_folders
from gateseg.training.cpu.allocator import keep_freed_memory
from gateseg.training.encoders import LARGE
from gateseg.training.loading import DataModule
from gateseg.training.module import Segmenter
from gateseg.training.muon import has_fast_bf16
from gateseg.training.presets import preset
from gateseg.training.schedule import Schedule

CHECKPOINT, LOGS, DATASET = "detector.ckpt", "tensorboard", "dataset"
GENERATION_SHARE = 0.2  # of the wall time of a command that generates and trains, at most
LOG_SUFFIX = ".gateseg"  # tells our event files from others in the folder
SHORTEST_SECONDS = 3
TRAINER_DEFAULTS = {
    "enable_checkpointing": False,  # `Schedule` checkpoints and shows progress
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 25,
}
_LIGHTNING_WARNINGS = (
    ".*does not have many workers",
    ".*ended before the epoch",
    ".*LeafSpec",
    "Total length of `list`",
    ".*in eval mode",
)


@dataclass(frozen=True)
class FitSettings:
    """A training run."""

    dataset: Path
    out: Path
    train: Training = field(default_factory=Training)
    """The keys that it was given override those of the dataset's recipe, which override the network's defaults."""
    seed: int = 0
    augment: bool = True
    workers: int | None = None
    """Loading processes, for each training process."""
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """More arguments of Lightning's `Trainer`."""
    overwrite: bool = False


def is_finished(checkpoint: dict[str, Any]) -> bool:
    """Tell whether a checkpoint's run came to its end."""
    return checkpoint["callbacks"]["Schedule"]["progress"] >= 1


def fit(settings: FitSettings, deadline: float | None = None, finished_ok: bool = False) -> Path:
    """Train, or continue an interrupted run, ending by `deadline` (on `time.monotonic`). Return the checkpoint.

    With `finished_ok`, a finished run of the same dataset and settings is taken as it is.
    """
    dataset, checkpoint = Dataset(settings.dataset), settings.out / CHECKPOINT
    train = _resolve(settings, dataset.manifest)
    provenance = _provenance(dataset.manifest, train)
    keep_inputs([train.weights, train.teacher], [checkpoint])
    schedule = Schedule(checkpoint, train.minutes and 60 * train.minutes)
    with _quiet_lightning():
        trainer = _trainer(settings, train, schedule)
        # With DDP every process runs this function, and only the first one writes.
        with output_folder(settings.out, "train") if trainer.is_global_zero else nullcontext() as folder:
            resuming = checkpoint.exists() and not settings.overwrite
            if resuming and _already_finished(checkpoint, provenance):
                if folder and not finished_ok:  # which passes only if a signal came as the run was ending
                    folder.claim([CHECKPOINT], overwrite=False)
                return checkpoint
            if folder and resuming:
                folder.adopt(CHECKPOINT)
            elif folder:
                folder.claim([CHECKPOINT], settings.overwrite)
            seed_everything(settings.seed, workers=True, verbose=False)
            weights = "random" if resuming else train.weights  # the checkpoint brings its own
            assert weights and train.learning_rate
            if train.network == LARGE and train.weights == "random":
                raise InputError(f"the network '{LARGE}' freezes its first layers. For random weights, give resnet18.")
            module = Segmenter(
                train.network, weights, train.size, train.learning_rate, train.teacher, dataset.manifest.task
            )
            module.provenance = provenance
            data = DataModule(dataset, train, settings.augment, settings.workers)
            if folder and settings.overwrite:
                clear_run(folder)
            if deadline is not None:
                schedule.seconds = max(deadline - time.monotonic(), SHORTEST_SECONDS)
            keep_freed_memory()
            schedule.run(trainer, module, data, resuming)
    return checkpoint


def clear_run(folder: OutputFolder) -> None:
    """Delete an earlier run's checkpoint and logs."""
    folder.clear([CHECKPOINT])
    remove(list((folder.path / LOGS).glob(f"events.out.tfevents.*{LOG_SUFFIX}")))


def _resolve(settings: FitSettings, manifest: Manifest) -> Training:
    """Resolve each setting: the caller's, else the recipe's, else what suits the network."""
    given = settings.train.model_dump(exclude_unset=True, exclude_none=True)
    recipe = {key: value for key, value in manifest.recipe.get("train", {}).items() if value is not None}
    if given.get("network", recipe.get("network")) != recipe.get("network"):  # the rest suited another network
        recipe = {key: recipe[key] for key in ("size", "minutes", "teacher", "augmentation") if key in recipe}
    by_steps = settings.trainer.get("max_steps", -1) > 0
    if by_steps or given.keys() & {"epochs", "minutes"}:
        recipe = {key: value for key, value in recipe.items() if key not in ("epochs", "minutes")}
    chosen = recipe | given | {"augmentation": recipe.get("augmentation", {}) | given.get("augmentation", {})}
    defaults = preset(chosen.get("network", "compact"), manifest.task)
    if by_steps or "minutes" in chosen:
        del defaults["epochs"]
    if "teacher" in chosen:
        defaults["crop"] = 0  # a teacher is most accurate on the whole frames that it was trained for
    return validate(Training, defaults | chosen, "training settings")


def _provenance(manifest: Manifest, train: Training) -> dict[str, Any]:
    """Return what a run is made from. Files are given by name and checksum, since checkpoints get passed around."""
    gates = [] if manifest.recipe.get("random_gates") else manifest.recipe.get("gates", [])
    files = {"weights": train.weights, "teacher": train.teacher}
    settings = train.model_dump(mode="json", exclude={"epochs", "minutes", "augmentation"})
    if train.augmentation.off:  # and no key otherwise, so that a run from before the switches resumes
        settings["augmentation"] = dict.fromkeys(train.augmentation.off, False)
    return {
        "dataset_digest": manifest.digest,
        "samples": manifest.counts,
        "camera": manifest.recipe.get("camera"),
        "gates": [without_folders(gate) for gate in gates],
        "settings": without_folders(settings),
        "sha256": {key: checksum(Path(file)) for key, file in files.items() if file and Path(file).is_file()},
    }


def _already_finished(path: Path, provenance: dict[str, Any]) -> bool:
    """Return whether the run in this checkpoint is finished, after checking that it is the same run."""
    checkpoint = read_checkpoint(path)
    earlier = checkpoint["gateseg"].get("provenance", {})
    files = sorted(earlier.get("sha256", {}).keys() & provenance["sha256"].keys())  # the rest may have been deleted
    saved, wanted = (
        (without_folders(run.get("settings", {})), [run["sha256"][key] for key in files])
        for run in (earlier, provenance)
    )
    digests = earlier.get("dataset_digest"), provenance["dataset_digest"]
    check_same_run(path, {"another dataset": digests, "other settings": (saved, wanted)})
    if not is_finished(checkpoint):
        log.info("Continuing from step %d of %s.", checkpoint["global_step"], path)
    return is_finished(checkpoint)


def _trainer(settings: FitSettings, train: Training, schedule: Schedule) -> Trainer:
    options: dict[str, Any] = TRAINER_DEFAULTS | dict(settings.trainer)
    for key, ours in ("callbacks", schedule), ("plugins", CheckpointFiles()):
        given = options.get(key) or []
        options[key] = [*(given if isinstance(given, list) else [given]), ours]
    if options.get("logger") in (None, True):
        options["logger"] = TensorBoardLogger(
            settings.out, LOGS, version="", default_hp_metric=False, filename_suffix=LOG_SUFFIX
        )
    if options.get("precision") is None and torch.cuda.is_available() and options.get("accelerator") != "cpu":
        options["precision"] = "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    elif options.get("precision") is None and has_fast_bf16():
        options["precision"] = "bf16-mixed"
    options |= {"max_epochs": train.epochs or -1, "accumulate_grad_batches": train.accumulate or 1}
    options |= {"gradient_clip_val": train.gradient_clip, "default_root_dir": settings.out}
    return Trainer(**options)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    for name in "lightning.pytorch", "lightning.fabric":
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for message in _LIGHTNING_WARNINGS:
            warnings.filterwarnings("ignore", message)
        warnings.filterwarnings("ignore", category=DeprecationWarning)
        yield
