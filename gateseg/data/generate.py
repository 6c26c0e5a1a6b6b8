"""From a recipe to a dataset. Each shard is a function of the recipe alone, so any of them can be made anywhere."""

import errno
import os
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from gateseg.core.errors import InputError
from gateseg.core.files import checksum, partial_files, remove
from gateseg.core.outputs import locked, not_ours
from gateseg.core.progress import log
from gateseg.data.progress import counted, source_progress
from gateseg.data.recipe import Recipe
from gateseg.data.sources import Job, SourceSettings
from gateseg.data.store import (
    MANIFEST,
    Dataset,
    Manifest,
    Shard,
    Source,
    dataset_files,
    describe_shard,
    shard_name,
    write_shard,
)
from gateseg.data.workers import RESUME, open_workers
from gateseg.io.images import load_image

MANIFEST_SAVE_SECONDS = 10  # the manifest grows with the dataset, so it is not saved after every shard


class ShardTask(NamedTuple):
    """A shard to make."""

    path: Path
    source: str
    job: Job


def generate(
    recipe: Recipe,
    out: Path,
    workers: int | None = None,
    overwrite: bool = False,
    deadline: float | None = None,
    extend: bool = True,
    scheduler: str | None = None,
    costs: dict[str, float] | None = None,
    before_replacing: Callable[[], None] | None = None,
) -> Dataset:
    """Make a recipe's dataset, or the part of it that is still missing. `scheduler` is a Dask cluster's address.

    After `deadline` (on `time.monotonic`) only each source's first shard is begun; the dataset is then usable, but
    smaller. Without `extend`, such a dataset stays as it is, except that damaged shards are made again.
    `costs` is filled with the CPU seconds that this run spent on each source's shards. `before_replacing` is
    called once the inputs have been checked, if no earlier run is continued.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, but a dataset is a folder. Choose another output folder.")
    manifest, tasks = _plan(recipe, out.resolve())
    with locked(out):
        earlier = _earlier_run(out, manifest, tasks, overwrite)
        if before_replacing and not earlier:
            before_replacing()
        _make_missing(
            out, manifest, tasks, earlier, workers, scheduler, deadline, extend, {} if costs is None else costs
        )
    if manifest.skipped:
        log.warning("Skipped %d unreadable inputs:\n%s", len(manifest.skipped), "\n".join(manifest.skipped[:20]))
    return Dataset(out)


def _make_missing(
    out: Path,
    manifest: Manifest,
    tasks: list[ShardTask],
    earlier: Manifest | None,
    workers: int | None,
    scheduler: str | None,
    deadline: float | None,
    extend: bool,
    costs: dict[str, float],
) -> None:
    """Make the shards that the earlier run has not, and complete the manifest."""
    kept = earlier.shards if earlier and earlier.complete and not extend else []
    if kept:
        listed = {shard.file for shard in kept}
        tasks, deadline = [task for task in tasks if task.path.name in listed], None
    done = _intact_shards(tasks, earlier) if earlier else {}
    pending = [task for task in tasks if task.path.name not in done]
    totals: Counter[str] = Counter()
    for task in tasks:
        totals[task.source] += task.job.count

    def record(complete: bool) -> None:
        if complete or not kept:  # a repair that is cut short must not forget which shards belong
            manifest.shards, manifest.complete = [done[name] for name in sorted(done)], complete
            manifest.save(out)

    try:
        if pending:
            with open_workers(workers, len(pending), scheduler) as run:
                # Only once the workers are up, so that a wrong scheduler address deletes nothing.
                remove([*partial_files(out), *([] if earlier else dataset_files(out))])
                record(complete=False)
                shards = _count_cpu_seconds(run(_calls(pending, deadline)), costs)
                _make_all(out, totals, done, shards, partial(record, complete=False))
        record(complete=True)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(f"{out}: the disk is full ({error.strerror}). Free some space. {RESUME}") from None
    remove(partial_files(out))


def _make_all(
    out: Path, totals: dict[str, int], done: dict[str, Shard], shards: Iterator[Shard], record: Callable[[], None]
) -> None:
    """Add shards to `done` as they come, recording their checksums now and then and however the run ends."""
    recorded = time.monotonic()
    try:
        with source_progress(out, totals, done.values()) as finish:
            for shard in shards:
                done[shard.file] = shard
                finish(shard)
                if time.monotonic() - recorded > MANIFEST_SAVE_SECONDS:
                    record()
                    recorded = time.monotonic()
    except BaseException:
        with suppress(OSError):  # do not hide the original error
            record()
        raise


def _calls(tasks: list[ShardTask], deadline: float | None) -> Iterator[Callable[[], tuple[Shard, float]]]:
    for task in tasks:
        if deadline is None or time.monotonic() <= deadline or task.path.name == shard_name(task.source, 0):
            yield partial(_make_shard, *task)


def _count_cpu_seconds(results: Iterator[tuple[Shard, float]], costs: dict[str, float]) -> Iterator[Shard]:
    for shard, seconds in results:
        costs[shard.source] = costs.get(shard.source, 0) + seconds
        yield shard


def _make_shard(path: Path, source: str, job: Job) -> tuple[Shard, float]:
    """Return the shard and its CPU seconds, with those of any process that it started, such as Blender."""
    if not path.with_name(MANIFEST).exists():  # or the shard would land on the worker's own disk
        raise InputError(
            f"{path.parent}: the worker on {socket.gethostname()} cannot see this folder. "
            "The inputs and the output must have the same paths on every machine."
        )
    skipped: list[str] = []
    start = sum(os.times()[:4])
    shard = write_shard(path, source, counted(job.make(skipped), path), skipped)
    return shard, sum(os.times()[:4]) - start


def _check_supplied(sources: dict[str, SourceSettings]) -> None:
    lines = []
    for name, source in sources.items():
        missing = {key: what for key, what in source.needs.items() if not getattr(source, key, None)}
        lines += [f"  {name} needs {what}: --set sources.{name}.{key}=PATH" for key, what in missing.items()]
    if lines:
        raise InputError(
            "the recipe has sources that you must supply, with --set or in a copy of its file:\n"
            + "\n".join(lines)
            + "\nTo leave a source out: --set sources.NAME.count=0"
        )


def _plan(recipe: Recipe, out: Path) -> tuple[Manifest, list[ShardTask]]:
    """Check every input, and interleave the shards so that any prefix of the list has the sources in proportion."""
    sources = {name: source for name, source in recipe.sources.items() if source.count}
    if not sources:
        raise InputError("every source in the recipe has a count of 0. Give one a count.")
    _check_supplied(sources)
    inputs, tasks, errors = {}, [], {}
    for picture in (path for gate in recipe.gates for path in (gate.front, gate.back) if path):
        load_image(picture)
        inputs[str(picture)] = checksum(picture)
    for name, source in sources.items():
        try:
            fingerprints, jobs = source.plan(recipe.context(name))
            if not jobs:
                raise InputError(f"the source '{name}' has no samples to give. Check its inputs.")
        except InputError as error:
            errors[name] = error
            continue
        inputs |= fingerprints
        tasks += [(i / len(jobs), ShardTask(out / shard_name(name, i), name, job)) for i, job in enumerate(jobs)]
    if len(errors) > 1:
        lines = "".join(f"\n  {name}: {error}" for name, error in errors.items())
        raise InputError(f"{len(errors)} sources cannot be made:{lines}")
    if errors:
        raise errors.popitem()[1]
    entries = {name: Source(real=source.real, weight=source.weight) for name, source in sources.items()}
    manifest = Manifest(task=recipe.task, recipe=recipe.model_dump(mode="json"), inputs=inputs, sources=entries)
    return manifest, [task for _, task in sorted(tasks, key=lambda pair: pair[0])]


def _flatten(tree: Any, key: str = "") -> dict[str, Any]:
    """Flatten a recipe, to dotted keys."""
    if not isinstance(tree, dict | list):
        return {key[1:]: tree}
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {name: leaf for part, child in children for name, leaf in _flatten(child, f"{key}.{part}").items()}


def _shard_settings(recipe: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that a recipe's shards depend on. A path counts by its name, since projects move."""
    sources = {name: section | {"weight": None} for name, section in recipe.get("sources", {}).items()}
    leaves = _flatten(recipe | {"sources": sources, "train": None})
    return {key: Path(leaf).name if _is_path(leaf) else leaf for key, leaf in leaves.items()}


def _is_path(leaf: Any) -> bool:
    return isinstance(leaf, str) and Path(leaf).is_absolute()


def _earlier_run(out: Path, manifest: Manifest, tasks: list[ShardTask], overwrite: bool) -> Manifest | None:
    """Return the manifest of a run to go on with, or None if the dataset in the folder may be replaced."""
    own = {path.name: path for path in dataset_files(out)}
    if overwrite and own:
        read = {
            Path(name).resolve() for name in (*manifest.inputs, *filter(_is_path, _flatten(manifest.recipe).values()))
        }
        if read & {out.resolve(), *(path.resolve() for path in own.values())}:
            raise InputError(f"{out} is also an input, which --overwrite would delete. Choose another output folder.")
    if overwrite or MANIFEST not in own:
        if not overwrite and (out / MANIFEST).exists():
            Manifest.load(out)  # says what is wrong with it
        for name in MANIFEST, *(task.path.name for task in tasks):
            if name not in own and os.path.lexists(out / name):
                raise not_ours(out / name, "it is no part of a dataset that this gateseg can read")
        return None
    earlier = Manifest.load(out)
    old, new = _shard_settings(earlier.recipe), _shard_settings(manifest.recipe)
    changes = [f"the recipe's '{key}'" for key in new | old if old.get(key) != new.get(key)]
    inputs = zip_longest(manifest.inputs.items(), earlier.inputs.items(), fillvalue=("", ""))
    changes += [
        name or old_name
        for (name, fingerprint), (old_name, old_fingerprint) in inputs
        if fingerprint != old_fingerprint
    ]
    if changes:
        raise InputError(
            f"{out} holds a dataset made from something else: {changes[0]} has changed. "
            "Choose another output folder, or add --overwrite."
        )
    return earlier


def _intact_shards(tasks: list[ShardTask], earlier: Manifest) -> dict[str, Shard]:
    """Return the shards that need not be made again, and delete the damaged ones.

    A shard that the manifest does not list yet is kept if it can be read, since shards are written atomically.
    """
    recorded, done = {shard.file: shard.sha256 for shard in earlier.shards}, {}
    for path, source, _ in tasks:
        with suppress(InputError):
            shard = describe_shard(path, source)
            if recorded.get(shard.file, shard.sha256) == shard.sha256:
                done[shard.file] = shard
        if path.name not in done and (path.exists() or path.name in recorded):
            log.warning("%s is missing or damaged, and is made again.", path)
            path.unlink(missing_ok=True)
    return done
