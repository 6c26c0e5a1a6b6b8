"""`gateseg survey`: from a recording and its pose log to a track, a mount and a report."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import model_validator

from gateseg.core.bundled import locate
from gateseg.core.errors import InputError
from gateseg.core.files import write_text
from gateseg.core.outputs import output_folder
from gateseg.core.progress import log
from gateseg.data.recordings.base import Entry
from gateseg.data.recordings.finding import find_recordings
from gateseg.gates.sources.logged_footage import LoggedFootage, ModelReference
from gateseg.gates.survey.estimate import Flight
from gateseg.gates.survey.fit import Fit, Given
from gateseg.gates.survey.recording import DEFAULT_MODEL, survey_recording
from gateseg.gates.survey.results.plot import draw_survey
from gateseg.gates.survey.results.route import Route, route
from gateseg.gates.survey.results.summary import errors_by_log, summarise
from gateseg.geometry.gates import GateReference
from gateseg.io.figures import save_figure

FORMAT_VERSION = 1
TRACK, MOUNT, SUMMARY, RESIDUALS, PICTURE = RESULTS = (
    "track.yaml",
    "mount.yaml",
    "survey.json",
    "residuals.csv",
    "track.png",
)


class Survey(LoggedFootage):
    """What to survey. The track, the mount and the time offset are rough, and each may be left out."""

    gate: GateReference | None = None
    """The gates' design, where there is no track."""
    model: ModelReference | None = None

    @model_validator(mode="after")
    def _one_design(self) -> "Survey":
        if self.gate and self.track:
            raise ValueError("a track names its gates' design. Give --track or --gate, not both")
        return self

    def fit(self) -> tuple[Fit, list[Entry]]:
        """Return the fit, and the frames that it numbers."""
        recording, *others = find_recordings(self.path, self.topic)
        if others:
            raise InputError(f"{self.path}: it holds {len(others) + 1} recordings. A survey takes one: name it.")
        skipped: list[str] = []
        if not (entries := recording.entries(skipped)):
            raise InputError(skipped[0] if skipped else f"{self.path}: it has no frames.")
        for message in skipped:
            log.warning("%s", message)
        if not (camera := self.camera or recording.camera()):
            raise InputError(f"{self.path}: a survey needs its calibration. Give it with --camera.")
        poses, covered, times = self.on_log(recording, entries)
        if len(covered) < len(entries):
            log.warning("%s: %d frames have no pose, and are left out.", self.path, len(entries) - len(covered))
        design = self.gate and self.gate.model_copy(update={"rows": 1, "columns": 1})  # each opening is found alone
        given = Given(self.track, self.mount.pose if self.mount else None, design)
        flight, model = Flight(poses, times, camera, self.readout), self.model or locate("model", DEFAULT_MODEL)
        fit, entries, _ = survey_recording(recording, [entries[number] for number in covered], flight, given, model)
        if not len(fit.matches.gate):
            raise InputError(
                f"{self.path}: none of the {len(fit.seen):,} detections lies near a gate of the track. Check that the "
                "track is in the log's world frame, and give a --model that finds these gates."
            )
        return fit, entries


def run_survey(survey: Survey, out: Path, overwrite: bool = False, inputs: Sequence[str | None] = ()) -> dict[str, Any]:
    """Write a survey's files, and return its summary. `inputs` are files that it was read from, which must stay."""
    with output_folder(out, "survey", survey.path) as folder:
        folder.claim(RESULTS, overwrite, [survey.poses, *inputs])
        fit, entries = survey.fit()
        flown = route(fit)
        summary = {"format_version": FORMAT_VERSION, **summarise(fit, flown, survey.whole_offset)}
        _write_yaml(out / TRACK, flown.track.model_dump(mode="json", exclude_defaults=True))
        _write_yaml(out / MOUNT, summary["mount"] | {"time_shift": summary["time_offset"]})
        write_text(out / RESIDUALS, _residuals(fit, flown, entries))
        save_figure(draw_survey(fit, flown), out / PICTURE)
        write_text(out / SUMMARY, json.dumps(summary, indent=2))
    return {"out": str(out), **summary}


def _write_yaml(path: Path, tree: dict[str, Any]) -> None:
    write_text(path, yaml.safe_dump(tree, default_flow_style=None, sort_keys=False))


def _residuals(fit: Fit, flown: Route, entries: list[Entry]) -> str:
    numbers = {opening: number for number, openings in enumerate(flown.openings, 1) for opening in openings}
    seen, text = fit.seen[fit.matches.sighting], io.StringIO()
    figures = np.column_stack([seen.confidence, np.nanmean(errors_by_log(fit), 1), np.nanmean(fit.errors, 1)])
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["frame", "time", "gate", "confidence", "by_log_px", "corrected_px"])
    for frame, gate, row in zip(seen.frame, fit.matches.gate, figures.round(2).tolist(), strict=True):
        time = fit.flight.times[frame] + fit.solution.estimate.offset
        table.writerow([entries[frame].name, f"{time:.4f}", numbers[gate], *row])
    return text.getvalue()
