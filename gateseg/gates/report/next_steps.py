"""The commands that the report suggests, quoted for a POSIX shell."""

import json
import shlex
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from gateseg.gates.report.verdict import MIN_FRAMES, Verdict
from gateseg.gates.scoring.edges import TOLERANCE

LABELLED_SHARE = 0.15  # of the training samples, for a few labelled frames
LONGER = 3  # times the minutes, for a second try
_Word = str | Path


class Step(NamedTuple):
    """Something to do, and its command line."""

    text: str
    command: str


@dataclass(frozen=True)
class BuildCommand:
    """What a build was given."""

    out: Path
    recipe: tuple[str, Sequence[str]] | None = None
    """The recipe's name and its `--set` changes, unless it was made in Python."""
    minutes: float | None = None
    eval_data: Path | None = None
    tolerance: float = TOLERANCE
    labelling: Mapping[str, Any] = field(default_factory=dict)

    def scoring_options(self) -> list[_Word]:
        """Return the options that say how `eval_data` is labelled and scored."""
        words: list[_Word] = []
        for name, value in self.labelling.items():
            if value:
                option = f"--{name.replace('_', '-')}"
                words += [option] if value is True else [option, value if isinstance(value, Path) else str(value)]
        return words + ["--tolerance", f"{self.tolerance:g}"] * (self.tolerance != TOLERANCE)

    def again(self, text: str, *changes: str) -> list[Step]:
        """Return the step of building again into a new folder, if the recipe has a name."""
        if not self.recipe:
            return []
        name, settings = self.recipe
        base = self.out if self.out.name not in ("", "..") else self.out.resolve()
        out = next(path for number in count(2) if not (path := Path(f"{base}-{number}")).exists())
        words: list[_Word] = ["build", Path(name), "--out", out]
        words += ["--minutes", f"{self.minutes:g}"] if self.minutes else []
        words += ["--eval", self.eval_data, *self.scoring_options()] if self.eval_data else []
        return [_step(text, *words, *(word for change in (*settings, *changes) for word in ("--set", change)))]


def _step(text: str, *words: _Word) -> Step:
    """A path that starts with a dash must not be taken for an option."""
    spelled = (f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word) for word in words)
    return Step(text, shlex.join(["gateseg", *spelled]))


def _prelabel(text: str, frames: Path, out: Path) -> Step:
    text += f" Then correct them: open {out / 'prelabels'} in LabelMe, and save each frame."
    return _step(text, "predict", frames, "--model", "general-large", "--prelabels", "--out", out)


def _unused(name: str, taken: Container[str]) -> str:
    return next(new for number in count(1) if (new := f"{name}-{number}".removesuffix("-1")) not in taken)


def next_steps(
    build: BuildCommand, model: Path, to_label: Sequence[Path], verdict: Verdict, samples: Mapping[str, int]
) -> list[Step]:
    """Return what to do next, the most useful first. `samples` counts the training samples by source."""
    steps, using = [], ("--model", model)
    if to_label:
        labelled = build.out / "labelling" / "prelabels"
        text = f"Draft labels for the {len(to_label)} frames most worth labelling."
        steps.append(_prelabel(text, to_label[0].parent, labelled.parent))
        text = "Score this detector on them. They are its hardest frames, so expect a low score."
        steps.append(_step(text, "eval", labelled, "--labels", labelled, *using))
        weight = max(1, round(LABELLED_SHARE / (1 - LABELLED_SHARE) * sum(samples.values()) / len(to_label)))
        source = {"kind": "recordings", "inputs": [str(labelled)], "labels": str(labelled), "count": len(to_label)}
        change = f"sources.{_unused('labelled', samples)}={json.dumps(source | {'weight': weight}, ensure_ascii=False)}"
        text = "Build again, training on them too. From then on, scores on the flight that they came from are too good."
        steps += build.again(text, change)
    if verdict.accurate is None:
        frames, out = Path("test-frames"), build.out / "test-labelling"
        text = (
            f"To get an answer, put {MIN_FRAMES} or more frames of a flight that is not trained on in a folder "
            f"called {frames}, and draft their labels."
        )
        steps.append(_prelabel(text, frames, out))
        labelled = out / "prelabels"
        text = "Score this detector on them. Compare its first line (recall is gates found) with the limits above."
        steps.append(_step(text, "eval", labelled, "--labels", labelled, *using))
    elif build.eval_data:
        if not verdict.accurate and build.minutes:
            steps += replace(build, minutes=LONGER * build.minutes).again(f"Train {LONGER} times as long.")
        if verdict.corners_scored:
            text = "See how it does under blur, darkness, noise and compression."
            steps.append(_step(text, "eval", build.eval_data, *build.scoring_options(), *using, "--robustness"))
    footage = build.eval_data if build.eval_data and build.eval_data.is_file() else None
    text = f"Watch its gates in {'the whole video' if footage else 'a video of yours, here called flight.mp4'}."
    steps.append(_step(text, "predict", footage or "flight.mp4", *using, "--out", build.out / "predictions"))
    text = "Time it on the computer that will fly" + ("." if verdict.fast else ", with nothing else running.")
    return [*steps, _step(text, "bench", *using)]
