"""The training command line, which `train.py`, `gateseg train` and `gateseg build` all go through."""

import logging
import time
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.files import keep_inputs, protect, remove
from gateseg.core.progress import log
from gateseg.data.recipe import Training
from gateseg.data.store import Dataset
from gateseg.models.checkpoints import CheckpointFiles, read_checkpoint
from gateseg.models.loading import GateData
from gateseg.models.module import Segmenter
from gateseg.models.presets import preset
from gateseg.models.schedule import Schedule

CHECKPOINT, LOGS = "detector.ckpt", "tensorboard"
SHORTEST_SECONDS = 3

# A recipe's `train` keys, and the options that override them
_OPTIONS = {
    "network": "model.network",
    "weights": "model.weights",
    "teacher": "model.teacher",
    "size": "model.size",
    "learning_rate": "model.learning_rate",
    "crop": "data.crop",
    "batch_size": "data.batch_size",
    "accumulate": "trainer.accumulate_grad_batches",
    "gradient_clip": "trainer.gradient_clip_val",
    "epochs": "trainer.max_epochs",
    "minutes": "minutes",
}
_TRAINER_DEFAULTS = {
    "enable_checkpointing": False,  # `Schedule` checkpoints and shows progress
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 25,
}


def is_finished(checkpoint: dict[str, Any]) -> bool:
    """Tell whether a checkpoint's run came to its end."""
    return checkpoint["callbacks"]["Schedule"]["progress"] >= 1


class _Command(LightningCLI):
    """Train a detector on a dataset. An interrupted run continues when given the same command."""

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("dataset", type=str, help="A folder made by `gateseg data`.")
        parser.add_argument("--out", type=str, required=True, help="Folder for the checkpoint and TensorBoard's logs.")
        parser.add_argument("--minutes", type=float | None, help="Wall time that the schedule is fitted to.")
        parser.add_argument("--overwrite", action="store_true", help="Replace a run that is already in the folder.")
        parser.set_defaults({"trainer.accumulate_grad_batches": 0})  # not given
        parser.link_arguments("dataset", "data.path")
        parser.link_arguments("model.size", "data.size")
        parser.link_arguments("model.teacher", "data.unlabelled", bool)

    def before_instantiate_classes(self) -> None:
        """Settle each setting: the command line's, else the recipe's, else what suits the network."""
        config, self.out = self.config, Path(self.config.out)
        manifest = Dataset(config.dataset).manifest
        given = {key: config[option] for key, option in _OPTIONS.items() if config[option] is not None}
        if not given["accumulate"]:
            del given["accumulate"]
        recipe = {key: value for key, value in manifest.recipe.get("train", {}).items() if value is not None}
        if given.get("network", recipe.get("network")) != recipe.get("network"):
            recipe = {
                key: recipe[key] for key in ("size", "minutes", "teacher") if key in recipe
            }  # the rest suited another
        if given.keys() & {"epochs", "minutes"} or config.trainer.max_steps > 0:
            recipe = {key: value for key, value in recipe.items() if key not in ("epochs", "minutes")}
        chosen = recipe | given
        defaults = preset(chosen.get("network", "compact"), manifest.task)
        if "minutes" in chosen or config.trainer.max_steps > 0:
            del defaults["epochs"]
        if "teacher" in chosen:
            defaults["crop"] = 0  # it knows best on the whole frames that it was made for
        self.settings = validate(Training, defaults | chosen, "training settings")
        for key, option in _OPTIONS.items():
            config[option] = getattr(self.settings, key)
        config.data.size, config.data.unlabelled = self.settings.size, bool(self.settings.teacher)
        config.model.task = manifest.task
        config.trainer.max_epochs = self.settings.epochs or -1
        config.trainer.accumulate_grad_batches = self.settings.accumulate or 1
        if config.trainer.precision is None and torch.cuda.is_available() and config.trainer.accelerator != "cpu":
            config.trainer.precision = "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"

        self.provenance = {
            "dataset": str(Path(config.dataset).resolve()),
            "dataset_digest": manifest.digest,
            "samples": manifest.counts,
            "camera": manifest.recipe.get("camera"),
            "gates": [] if manifest.recipe.get("random_gates") else manifest.recipe.get("gates", []),
            "settings": self.settings.model_dump(mode="json", exclude={"epochs", "minutes"}),
        }
        keep_inputs([self.settings.weights, self.settings.teacher], [self.out / CHECKPOINT])
        self.finished = False
        self.resuming = (self.out / CHECKPOINT).exists() and not config.overwrite
        if self.resuming:
            self._check_resumable(self.out / CHECKPOINT)
            config.model.weights = "random"  # the checkpoint brings its own

    def _check_resumable(self, path: Path) -> None:
        checkpoint, advice = read_checkpoint(path), "Choose another output folder, or add --overwrite."
        for key, what in ("dataset_digest", "another dataset"), ("settings", "other settings"):
            if checkpoint["gateseg"]["provenance"][key] != self.provenance[key]:
                raise InputError(f"{path} is a run with {what}. {advice}")
        self.finished = is_finished(checkpoint)
        if not self.finished:
            log.info("Continuing from step %d of %s.", checkpoint["global_step"], path)

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        seconds = self.settings.minutes and 60 * self.settings.minutes
        self.schedule = Schedule(self.out / CHECKPOINT, seconds)
        self.trainer_defaults["callbacks"] = [self.schedule]
        if self.config.trainer.logger is None:
            kwargs["logger"] = TensorBoardLogger(self.out, LOGS, version="", default_hp_metric=False)
        return super().instantiate_trainer(plugins=[CheckpointFiles()], default_root_dir=self.out, **kwargs)


def train(args: list[str], deadline: float | None = None, finished_ok: bool = False) -> Path:
    """Train as the command line `args` says, ending by `deadline` (on `time.monotonic`). Return the checkpoint.

    With `finished_ok`, a finished run of the same dataset and settings is taken as it is.
    """
    for name in "lightning.pytorch", "lightning.fabric":
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for noise in (
            ".*args parameter is intended",
            ".*does not have many workers",
            ".*ended before the epoch",
            ".*LeafSpec",
            "Total length of `list`",
        ):
            warnings.filterwarnings("ignore", noise)
        warnings.filterwarnings("ignore", category=DeprecationWarning)  # Lightning's own use of jsonargparse
        command = _Command(
            Segmenter,
            GateData,
            args=args,
            run=False,
            save_config_callback=None,
            seed_everything_default=0,
            trainer_defaults=dict(_TRAINER_DEFAULTS),
            auto_configure_optimizers=False,
            parser_kwargs={"prog": "gateseg train", "description": _Command.__doc__},
        )
        checkpoint = command.out / CHECKPOINT
        if command.finished and finished_ok:
            return checkpoint
        protect([checkpoint] * command.finished, overwrite=False)
        if command.config.overwrite:
            rank_zero_only(remove)([checkpoint, command.out / LOGS])
        if deadline is not None:
            command.schedule.seconds = max(deadline - time.monotonic(), SHORTEST_SECONDS)
        command.model.provenance = command.provenance
        command.trainer.fit(
            command.model, datamodule=command.datamodule, ckpt_path=checkpoint if command.resuming else None
        )
    return checkpoint
