"""The report's page: one file that loads nothing."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

from gateseg.core.files import write_text
from gateseg.data.store import Dataset, spread
from gateseg.gates.report.next_steps import Step
from gateseg.gates.report.pictures import curves, jpeg_url, picture
from gateseg.gates.report.verdict import Verdict
from gateseg.gates.scoring.evaluate import Score
from gateseg.gates.scoring.gate_f1 import MIN_IOU, MIN_SIDE
from gateseg.gates.templates import fill
from gateseg.io.drawing import annotate

TRAINING_SAMPLES = 12  # shown of each source


def write_report(
    path: Path,
    verdict: Verdict,
    given: list[Score],
    validation: list[Score],
    steps: list[Step],
    dataset: Dataset,
    history: list[dict[str, float]],
    latency: dict[str, Any],
    export_difference: float,
) -> None:
    """Write the page. `given` are the scores of the user's frames, and `validation` those of the dataset's."""
    manifest, samples = dataset.manifest, {}
    for source in manifest.sources:
        shown = [dataset[index] for index in spread(dataset.indices(source), TRAINING_SAMPLES)]
        samples[source] = [(sample.name, jpeg_url(annotate(sample.image, sample.labels))) for sample in shown]
    script = fill("report.js")
    page = fill(
        "report.html",
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),  # no other script may run
        picture=picture,
        min_iou=MIN_IOU,
        min_side=MIN_SIDE,
        verdict=verdict,
        real=[score for score in given if score.real],
        validation=[score for score in given if not score.real] + validation,
        steps=steps,
        manifest=manifest,
        samples=samples,
        curves=curves(history, {name for name, source in manifest.sources.items() if source.real}),
        latency=latency,
        export_difference=export_difference,
    )
    write_text(path, page)
