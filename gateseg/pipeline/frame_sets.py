"""The frames that a detector is judged on: datasets, folders with a corner table, and unlabelled footage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from gateseg.core.images import size_of
from gateseg.core.progress import log
from gateseg.data.labels.finding import corner_table, match_frames, read_labels
from gateseg.data.sample import Sample
from gateseg.data.store import MANIFEST, Dataset, spread
from gateseg.geometry.corners import labels_from_corners
from gateseg.runtime.video import Frames

UNLABELLED_SHOWN = 16


@dataclass(frozen=True)
class FrameSet:
    """Frames to judge a detector on."""

    name: str
    real: bool
    count: int
    samples: Callable[[], Iterator[Sample]]
    skipped: Callable[[], list[str]] = list
    """Gives a message for each frame that could not be read, once the samples are spent."""


def open_sets(path: Path, trained_on: str | None = None, most: int | None = None) -> list[FrameSet]:
    """Open a dataset (a set for each source), a folder of images with a `corners.csv`, or unlabelled frames.

    Of the dataset whose digest is `trained_on`, only the validation samples are taken, and `most` of each source.
    """
    if not (path / MANIFEST).exists():
        return [_files(path)]
    dataset = Dataset(path)
    dataset.verify()
    split = dataset.split() if dataset.manifest.digest == trained_on else None
    sets = []
    for source, entry in dataset.manifest.sources.items():
        indices = split[source][1] if split else dataset.indices(source)
        chosen = spread(indices, most or len(indices))
        if chosen:
            name = f"{source} (validation)" if split else source
            sets.append(FrameSet(name, entry.real, len(chosen), partial(map, dataset.__getitem__, chosen)))
    return sets


def _files(path: Path) -> FrameSet:
    frames = Frames(path)
    table = corner_table(path)
    if not table:
        step = max(1, frames.count // UNLABELLED_SHOWN)
        # Read now: decoding a long video takes time that a build has to know of.
        chosen = islice(frames, step // 2, step * UNLABELLED_SHOWN, step)
        shown = [Sample(frame.rgb, None, name=frame.name) for frame in chosen]
        return FrameSet(path.name, True, len(shown), shown.__iter__)

    entries = match_frames(read_labels(table, path), frames.paths, table)
    gates = {frames.names[number]: [quad[:, :2] for quad in entry.quads] for number, entry in entries.items()}
    if len(gates) < frames.count:
        log.info("%d images have no row in %s, and count as showing no gate.", frames.count - len(gates), table)

    def samples() -> Iterator[Sample]:
        for frame in frames:
            yield Sample(frame.rgb, labels_from_corners(gates.get(frame.name, []), size_of(frame.rgb)), name=frame.name)

    return FrameSet(path.resolve().name, True, frames.count, samples, lambda: frames.skipped)
