"""The command line of `train.py` and `gateseg train`: Lightning's own parser, which fills in `FitSettings`."""

from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from gateseg.core.config import validate
from gateseg.core.errors import ignoring_warnings
from gateseg.data.recipe import Augmentation, Training
from gateseg.training.fit import TRAINER_DEFAULTS, FitSettings

# A recipe's `train` keys, and the options that override them
_OPTIONS: dict[str, tuple[str, Any, str]] = {
    "network": ("model.network", str, "compact, swinv2-b, vgg16-dilated, or the name of a timm encoder."),
    "weights": ("model.weights", str, "pretrained, random, a gateseg checkpoint, or a timm weights file."),
    "teacher": ("model.teacher", str, "A checkpoint or model to distil from."),
    "size": ("model.size", tuple[int, int], "The input's width and height, each a multiple of 32."),
    "learning_rate": ("model.learning_rate", float, "The schedule's peak."),
    "crop": ("data.crop", int, "Side of the training crops; 0 trains on whole frames."),
    "batch_size": ("data.batch_size", int, "Samples in a step, in each process."),
    "accumulate": ("trainer.accumulate_grad_batches", int, "Batches of gradient accumulation in each step."),
    "gradient_clip": ("trainer.gradient_clip_val", float, "The largest norm of the gradient."),
    "epochs": ("trainer.max_epochs", int, "Passes over the dataset."),
    "minutes": ("minutes", float, "Wall time that the schedule is fitted to."),
}
_SWITCHES = {group: f"data.augmentation.{group}" for group in Augmentation.model_fields}


def _parser() -> LightningArgumentParser:
    description = "Train on a dataset. An interrupted run continues when given the same command."
    parser = LightningArgumentParser(prog="gateseg train", description=description)
    parser.add_argument("-c", "--config", action="config", help="Options, as YAML.")
    parser.add_argument("dataset", type=str, help="A folder made by `gateseg data`.")
    parser.add_argument("--out", type=str, required=True, help="Folder for the checkpoint and TensorBoard's logs.")
    parser.add_argument("--overwrite", action="store_true", help="Replace a run that is already in the folder.")
    parser.add_argument("--seed_everything", type=int, default=0, help="The seed of the weights and the samples.")
    parser.add_argument("--data.augment", type=bool, default=True, help="Whether to augment the training samples.")
    parser.add_argument("--data.workers", type=int | None, help="Loading processes, for each training process.")
    ours: set[Any] = {option.removeprefix("trainer.") for option, *_ in _OPTIONS.values()}
    parser.add_class_arguments(Trainer, "trainer", skip=ours, fail_untyped=False, instantiate=False, sub_configs=True)
    parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
    for option, kind, meaning in _OPTIONS.values():
        parser.add_argument(f"--{option}", type=kind | None, help=meaning)
    for group, option in _SWITCHES.items():
        parser.add_argument(f"--{option}", type=bool | None, help=Augmentation.model_fields[group].description)
    return parser


def parse_settings(args: list[str]) -> FitSettings:
    """Read the command line. Classes that it names, such as callbacks, are instantiated."""
    with ignoring_warnings():  # Lightning's own use of jsonargparse
        parser = _parser()
        config = parser.instantiate_classes(parser.parse_args(args))
    given = {key: config.pop(option) for key, (option, *_) in _OPTIONS.items()}
    if switches := {group: config[option] for group, option in _SWITCHES.items() if config[option] is not None}:
        given["augmentation"] = switches
    return FitSettings(
        Path(config.dataset),
        Path(config.out),
        validate(Training, {key: value for key, value in given.items() if value is not None}, "training settings"),
        config.seed_everything,
        config.data.augment,
        config.data.workers,
        {key: value for key, value in vars(config.trainer).items() if not key.startswith("__")},
        config.overwrite,
    )
