"""What a dataset holds, in figures and in pictures."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.images import size_of
from gateseg.core.outputs import output_folder
from gateseg.data.store import Dataset, spread
from gateseg.io.drawing import annotate, contact_sheet
from gateseg.io.images import save_image

PREVIEWS = "previews"
SHEET_SAMPLES = 24
PERCENTILES = {"min": 0, "p5": 5, "median": 50, "p95": 95, "max": 100}


def source_figures(dataset: Dataset, source: str) -> dict[str, Any]:
    """Count a source's samples and measure its gates, without decoding a picture.

    Each sample is one of `labelled` (it shows a gate), `negative` (it is known to show none) and `unlabelled`.
    """
    counts = Counter(labelled=0, negative=0, unlabelled=0)
    sequences, sizes = set(), [np.empty(0)]
    for batch in dataset.batches(source):
        known = np.asarray(batch["labelled"])
        shows = np.asarray(batch["target"].is_valid())
        for name in "edges", "corners":
            shows = shows | (np.asarray(batch[name].value_lengths()) > 0)
        for name, rows in ("labelled", known & shows), ("negative", known & ~shows), ("unlabelled", ~known):
            counts[name] += int(rows.sum())
        sequences.update(batch["sequence"].to_pylist())
        corners = np.asarray(batch["corners"].flatten()).reshape(-1, 4, 2)
        sizes.append(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=-1).mean(1))
    sides = np.concatenate(sizes)
    whole = sides[np.isfinite(sides)]  # a lens cannot project every corner of a gate that is being flown through
    spans = {name: round(float(np.percentile(whole, at)), 1) for name, at in PERCENTILES.items() if len(whole)}
    return {"count": counts.total(), **counts, "sequences": len(sequences), "gates": len(sides), "gate_side_px": spans}


def inspect_dataset(folder: Path, out: Path | None = None, overwrite: bool = False) -> dict[str, Any]:
    """Verify a dataset, describe each source, and draw a contact sheet of each into `out`.

    The default `out` is a folder in the dataset, which is redrawn each time.
    """
    dataset = Dataset(folder)
    if out is None:
        return _inspect(dataset, folder / PREVIEWS)
    with output_folder(out, "data info") as results:
        results.claim([f"{name}.jpg" for name in dataset.manifest.sources], overwrite)
        return _inspect(dataset, out)


def _inspect(dataset: Dataset, out: Path) -> dict[str, Any]:
    folder, manifest = dataset.folder, dataset.manifest
    sheets = {name: out / f"{name}.jpg" for name in manifest.sources}
    dataset.verify()
    sources = {}
    for name, entry in manifest.sources.items():
        samples = (dataset[index] for index in spread(dataset.indices(name), SHEET_SAMPLES))
        tiles = [(size_of(sample.image), annotate(sample.image, sample.labels)) for sample in samples]
        if tiles:
            save_image(sheets[name], contact_sheet([tile for _, tile in tiles]))
        sources[name] = source_figures(dataset, name) | {
            **entry.model_dump(),
            "size": list(tiles[0][0]) if tiles else None,
            "bytes": sum((folder / shard.file).stat().st_size for shard in manifest.shards if shard.source == name),
            "contact_sheet": str(sheets[name]) if tiles else None,
        }
    return {
        "dataset": str(folder),
        "count": len(dataset),
        "shards": len(manifest.shards),
        "digest": manifest.digest,
        "sources": sources,
        "skipped": manifest.skipped,
    }
