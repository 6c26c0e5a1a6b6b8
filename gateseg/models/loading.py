"""From a dataset to batches."""

import os
import signal
import threading
from collections.abc import Iterator
from random import Random
from typing import Any

import cv2
import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Sampler

from gateseg.core.errors import InputError
from gateseg.core.images import Size, rescale_points, resize, size_of
from gateseg.core.signals import termination_signals
from gateseg.data.hidden import maybe_hidden
from gateseg.data.recipe import Training
from gateseg.data.scoring import labelled_lines
from gateseg.data.store import Dataset, spread
from gateseg.geometry.edges import Labels
from gateseg.geometry.raster import rasterise
from gateseg.models.augment import light_chain, random_window, video_chain
from gateseg.models.networks import OUTPUT_STRIDE
from gateseg.runtime.hallway_maps import unpack_maps
from gateseg.runtime.model_info import HALLWAY

VALIDATION_SAMPLES = 128  # of each source
SHORTEST_EPOCH = 50  # batches, so that a tiny dataset is not validated after every step
WORKER_GRACE_SECONDS = 3

Draw = tuple[int, int | None]
"""A sample's index, and the seed of its augmentation if it gets any."""


class Examples(torch.utils.data.Dataset):
    """Samples as a network sees them. Masks are drawn after augmentation, so that thin lines never break."""

    def __init__(self, dataset: Dataset, size: Size, window: Size, with_truth: bool = False) -> None:
        self.dataset, self.size, self.window, self.with_truth = dataset, size, window, with_truth
        self.chain = light_chain() if dataset.manifest.task == HALLWAY else video_chain()

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        index, seed = draw
        sample = self.dataset[index]
        if sample.target is not None:
            return self._with_maps(resize(sample.image, self.size), *unpack_maps(sample.target), seed)
        labels, frame = sample.labels or Labels(), size_of(sample.image)
        image, edges = resize(sample.image, self.size), rescale_points(labels.edges, frame, self.size)
        valid: np.ndarray = np.ones(image.shape[:2], np.uint8)
        if sample.valid is not None:
            valid = cv2.resize(sample.valid.astype(np.uint8), self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        if not self.with_truth:
            valid[maybe_hidden(labels, frame, self.size)] = 0
        if seed is not None:
            rng = Random(seed)
            transform = random_window(rng, edges, self.size, self.window)
            edges = edges @ transform[:, :2].T + transform[:, 2]
            valid = cv2.warpAffine(valid, transform, self.window, flags=cv2.INTER_NEAREST)
            image = self._filmed(cv2.warpAffine(image, transform, self.window), seed, rng)
        valid = valid[::OUTPUT_STRIDE, ::OUTPUT_STRIDE]
        target = rasterise(rescale_points(edges, size_of(image), size_of(valid)), size_of(valid))
        example: dict[str, Any] = {"image": image, "target": target[None], "valid": valid[None].astype(np.float32)}
        example |= {"labelled": sample.labels is not None, "complete": sample.valid is None}
        return example | {"truth": labelled_lines(edges, self.size)} if self.with_truth else example

    def _filmed(self, image: np.ndarray, seed: int, rng: Random) -> np.ndarray:
        self.chain.set_random_state(np.random.default_rng(seed), rng)
        return self.chain(image=image)["image"]

    def _with_maps(self, image: np.ndarray, target: np.ndarray, known: np.ndarray, seed: int | None) -> dict[str, Any]:
        """A bin is a direction, so the frame may be mirrored but never cropped."""
        if seed is not None:
            rng = Random(seed)
            if rng.random() < 0.5:
                image, target, known = cv2.flip(image, 1), target[..., ::-1].copy(), known[..., ::-1].copy()
            image = self._filmed(image, seed, rng)
        return {"image": image, "target": target, "valid": known}


class Draws(Sampler[Draw]):
    """One process's share of an epoch, with the sources weighted. It depends on the seed and the epoch alone."""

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


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # A signal often goes to the whole process group. The trainer needs its batches until it has saved a checkpoint.
    for number in termination_signals():
        signal.signal(number, lambda *_: threading.Timer(WORKER_GRACE_SECONDS, os._exit, [0]).start())


class GateData(LightningDataModule):
    """A dataset's training and validation batches."""

    def __init__(self, dataset: Dataset, train: Training, augment: bool = True, workers: int | None = None) -> None:
        """`workers` is the number of loading processes for each training process."""
        super().__init__()
        assert train.batch_size
        dataset.verify()
        self.dataset, self.size, self.batch_size = dataset, train.size, train.batch_size
        self.augment, self.workers = augment, workers
        self.window = (min(train.crop, self.size[0]), min(train.crop, self.size[1])) if train.crop else self.size
        self.split = self.dataset.split()
        if train.teacher:  # it stands in for missing labels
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
        length = max(total, SHORTEST_EPOCH * self.batch_size * ranks)
        draws = Draws(sources, length, torch.initial_seed(), self.augment, self.trainer.global_rank, ranks)
        epoch, batches = self.trainer.current_epoch, self.trainer.fit_loop.epoch_loop.batch_progress
        draws.resume(*(epoch + 1, 0) if batches.is_last_batch else (epoch, batches.current.ready * self.batch_size))
        return DataLoader(
            Examples(self.dataset, self.size, self.window),
            self.batch_size,
            sampler=draws,
            drop_last=True,
            num_workers=self.workers or 0,
            persistent_workers=bool(self.workers),
            worker_init_fn=_start_worker,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> list[DataLoader]:
        examples = Examples(self.dataset, self.size, self.size, with_truth=True)
        held = [spread(self.split[source][1], VALIDATION_SAMPLES) for source in self.validated]
        return [DataLoader(examples, self.batch_size, sampler=[(index, None) for index in indices]) for indices in held]

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return batch | {"image": batch["image"].permute(0, 3, 1, 2).float().div_(255)}
