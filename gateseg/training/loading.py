"""From a dataset to batches."""

import os
import signal
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Sampler, default_collate

from gateseg.core.errors import InputError
from gateseg.core.images import Size
from gateseg.core.signals import termination_signals
from gateseg.data.recipe import Training
from gateseg.data.store import Dataset, spread
from gateseg.training.augment import random_jpeg
from gateseg.training.objective import objective_of
from gateseg.training.photometric.pipeline import Pipeline

VALIDATION_SAMPLES = 128  # of each source
MIN_EPOCH_BATCHES = 50  # so that a tiny dataset is not validated after every step
WORKER_GRACE_SECONDS = 300  # longer than any step

Draw = tuple[int, int | None]
"""A sample's index, and the seed of its augmentation if it gets any."""


class Examples(torch.utils.data.Dataset):
    """Samples as a network sees them, with the targets of the dataset's task."""

    def __init__(self, dataset: Dataset, size: Size, window: Size, validation: bool = False, jpeg: float = 0) -> None:
        """`jpeg` is the share of the augmented samples to compress."""
        self.dataset, self.size, self.window, self.validation, self.jpeg = dataset, size, window, validation, jpeg
        self.objective = objective_of(dataset.manifest.task)

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        index, seed = draw
        example = self.objective.example(self.dataset[index], self.size, self.window, seed, self.validation)
        if seed is None:
            return example
        # The seed goes as text, which stays on the host when the batch moves to the device.
        return example | {"image": random_jpeg(example["image"], self.jpeg, seed), "seed": str(seed)}


def _augmented(photometric: Pipeline, batch: dict[str, Any]) -> dict[str, Any]:
    """Augment a batch by its samples' seeds, if it still has them."""
    if seeds := batch.pop("seed", None):
        photometric(batch, [int(seed) for seed in seeds])
    return batch


def _collate_augmented(photometric: Pipeline, examples: list[dict[str, Any]]) -> dict[str, Any]:
    return _augmented(photometric, default_collate(examples))


class WeightedSampler(Sampler[Draw]):
    """A distributed, resumable sampler that weights the sources. Its order depends only on the seed and the epoch."""

    def __init__(
        self, sources: list[tuple[np.ndarray, float]], length: int, seed: int, augment: bool, rank: int, ranks: int
    ):
        self.sources, self.length, self.seed, self.augment = sources, length // ranks * ranks, seed, augment
        self.rank, self.ranks, self.epoch = rank, ranks, 0
        self.resumed_at = 0, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def resume(self, epoch: int, done: int) -> None:
        """Start in this epoch, after this many of its draws. Loader workers begin before Lightning sets the epoch."""
        self.epoch, self.resumed_at = epoch, (epoch, done)

    def __len__(self) -> int:
        return self.length // self.ranks

    def __iter__(self) -> Iterator[Draw]:
        rng = np.random.default_rng([self.seed, self.epoch])
        ends = np.cumsum([0, *(weight for _, weight in self.sources)])
        counts = np.diff((ends / ends[-1] * self.length).round().astype(int))
        drawn = [
            np.resize(rng.permutation(indices), count) for (indices, _), count in zip(self.sources, counts, strict=True)
        ]
        order = rng.permutation(np.concatenate(drawn)).tolist()
        seeds = rng.integers(2**62, size=self.length).tolist() if self.augment else [None] * self.length
        done = self.resumed_at[1] if self.epoch == self.resumed_at[0] else 0
        return iter(list(zip(order, seeds, strict=True))[self.rank :: self.ranks][done:])


def _exit_later(*_: Any) -> None:
    timer = threading.Timer(WORKER_GRACE_SECONDS, os._exit, [0])
    timer.daemon = True  # the trainer shuts its workers down sooner
    timer.start()


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # A signal often goes to the whole process group. The trainer needs its batches until it has saved a checkpoint.
    for number in termination_signals():
        signal.signal(number, _exit_later)


class DataModule(LightningDataModule):
    """A dataset's training and validation batches."""

    def __init__(self, dataset: Dataset, train: Training, augment: bool = True, workers: int | None = None) -> None:
        """`workers` is the number of loading processes for each training process."""
        super().__init__()
        assert train.batch_size
        dataset.verify()
        self.dataset, self.size, self.batch_size = dataset, train.size, train.batch_size
        self.augment, self.workers = augment, workers
        self.photometric = objective_of(dataset.manifest.task).photometric.without(train.augmentation.off)
        self.window = (min(train.crop, self.size[0]), min(train.crop, self.size[1])) if train.crop else self.size
        self.split = self.dataset.split()
        if train.teacher:  # its predictions replace missing labels, so unlabelled samples are used too
            sequences = np.array(self.dataset.column("sequence"))
            for source, (_, held) in self.split.items():
                indices = self.dataset.indices(source)
                self.split[source] = indices[~np.isin(sequences[indices], sequences[held])], held
        if not any(len(indices) for indices, _ in self.split.values()):
            raise InputError(f"{dataset.folder}: no labelled sample to train on.")
        self.validated = [source for source, (_, held) in self.split.items() if len(held)]

    def setup(self, stage: str) -> None:
        """Share the cores between loading and, without a GPU, the network."""
        assert self.trainer
        cores = max(1, cv2.getNumberOfCPUs() // self.trainer.num_devices)
        on_cpu = self.trainer.strategy.root_device.type == "cpu"
        if self.workers is None:
            # Loading takes a third of the work for small crops or the compact network, and otherwise next to none.
            small = self.window != self.size or self.trainer.lightning_module.hparams["network"] == "compact"
            self.workers = ((cores + 1) // 3 if small else 0) if on_cpu else min(cores - 1, 16)
        if on_cpu:
            torch.set_num_threads(max(1, cores - self.workers))

    def train_dataloader(self) -> DataLoader:
        assert self.trainer
        entries, ranks = self.dataset.manifest.sources, self.trainer.world_size
        indices = {source: train for source, (train, _) in self.split.items() if len(train)}
        total = sum(map(len, indices.values()))
        sources = [(train, entries[name].weight * len(train)) for name, train in indices.items()]
        length = max(total, MIN_EPOCH_BATCHES * self.batch_size * ranks)
        draws = WeightedSampler(sources, length, torch.initial_seed(), self.augment, self.trainer.global_rank, ranks)
        epoch, batches = self.trainer.current_epoch, self.trainer.fit_loop.epoch_loop.batch_progress
        draws.resume(*(epoch + 1, 0) if batches.is_last_batch else (epoch, batches.current.ready * self.batch_size))
        device = self.trainer.strategy.root_device.type
        return DataLoader(
            Examples(self.dataset, self.size, self.window, jpeg=self.photometric.jpeg),
            self.batch_size,
            sampler=draws,
            drop_last=True,
            num_workers=self.workers or 0,
            persistent_workers=bool(self.workers),
            worker_init_fn=_start_worker,
            # On a CPU the loader's workers augment, so that the training step does not wait for it.
            collate_fn=partial(_collate_augmented, self.photometric) if device == "cpu" else None,
            pin_memory=device == "cuda",
        )

    def val_dataloader(self) -> list[DataLoader]:
        examples = Examples(self.dataset, self.size, self.size, validation=True)
        held = [spread(self.split[source][1], VALIDATION_SAMPLES) for source in self.validated]
        return [DataLoader(examples, self.batch_size, sampler=[(index, None) for index in indices]) for indices in held]

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Augment a training batch on its device, unless the loader has, and convert the images to floats."""
        batch = _augmented(self.photometric, batch)
        return batch | {"image": batch["image"].float().mul_(1 / 255).permute(0, 3, 1, 2)}
