"""The one-page report of a build."""

import io
from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gateseg.core.files import write_text
from gateseg.data.store import Dataset, spread
from gateseg.gates.scoring.evaluate import SHOWN, Picture, Score
from gateseg.gates.templates import fill
from gateseg.io.drawing import annotate
from gateseg.io.images import encode_image


def _jpeg(image: np.ndarray) -> str:
    return f"data:image/jpeg;base64,{b64encode(encode_image(image, quality=85)).decode()}"


def _curves(history: list[dict[str, float]], real: set[str]) -> str:
    figure = Figure(figsize=(10, 3), layout="constrained")
    loss, accuracy = figure.subplots(1, 2)
    for name in dict.fromkeys(key for record in history for key in record if key != "step"):
        steps, values = zip(*((record["step"], record[name]) for record in history if name in record), strict=True)
        measure, _, source = name.partition("/")
        label = f"{measure.replace('_f1', 's')}, {source} ({'real' if source in real else 'generated'})"
        (accuracy if source else loss).plot(steps, values, marker=".", label=label)
    loss.set(title="Training loss", xlabel="step")
    accuracy.set(title="Validation F1", xlabel="step", ylim=(0, 1))
    if accuracy.lines:
        accuracy.legend(loc="lower right")
    for axes in loss, accuracy:
        axes.grid(alpha=0.3)
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Creator": None, "Date": None})
    return f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}"


def write_report(
    path: Path,
    dataset: Dataset,
    history: list[dict[str, float]],
    scores: list[Score],
    latency: dict[str, Any],
    export_difference: float,
) -> None:
    """Write a page that needs no other file."""
    manifest, samples = dataset.manifest, {}
    for source in manifest.sources:
        shown = [dataset[index] for index in spread(dataset.indices(source), 2 * SHOWN)]
        samples[source] = [Picture(sample.name, annotate(sample.image, sample.labels)) for sample in shown]
    page = fill(
        "report.html",
        jpeg=_jpeg,
        manifest=manifest,
        samples=samples,
        curves=_curves(history, {name for name, source in manifest.sources.items() if source.real}),
        scores=scores,
        has_real_score=any(score.real and score.images for score in scores),
        latency=latency,
        export_difference=export_difference,
    )
    write_text(path, page)
