"""What the clicking page shows: a photo with its proposals, and what some marks make of it."""

import base64
from contextlib import suppress
from typing import Annotated, Any, get_args

import numpy as np
from pydantic import Field

from gateseg.core.config import Settings
from gateseg.core.errors import InputError, sentence
from gateseg.gates.project.choices import GATE_KEYS
from gateseg.gates.project.marks import MAX_COORDINATE, Marks, split_marks
from gateseg.gates.project.photo import Plane
from gateseg.gates.project.preview import head_on
from gateseg.gates.project.subject import Subject
from gateseg.geometry.corners import sort_corners
from gateseg.geometry.gates import MOST_OPENINGS, Gate
from gateseg.geometry.outlines import OUTLINES
from gateseg.io.images import encode_image

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class Draft(Settings):
    """The marks and choices on the page."""

    step: int
    """Which photo they are for."""
    points: Annotated[list[tuple[Coordinate, Coordinate]], Field(max_length=8)]
    choices: dict[str, Any]
    dragging: bool = False
    """Whether only the outlines are wanted, which is quick."""


def menus() -> dict[str, list[Any]]:
    """Return the values that the page offers for each choice. None leaves it to the photo."""
    kinds = {key: [None, *get_args(Gate.model_fields[key].annotation)] for key in ("frame", "leds", "support")}
    counts = [*range(1, MOST_OPENINGS + 1)]
    return {"shape": [*OUTLINES], **kinds, "rows": counts, "columns": counts}


def describe(subject: Subject, proposals: list[Marks]) -> dict[str, Any]:
    """Return a photo's name and size, its choices with no marks, and each proposal's marks and choices."""

    def choices(of: Subject) -> dict[str, Any]:
        keys = {key: values[0] for key, values in menus().items()} | of.choices.given()
        return {key: keys[key] for key in GATE_KEYS} | {"through_camera": of.through_camera}

    return {
        "name": subject.path.name,
        "size": subject.photo.size,
        "back": subject.back,
        "fits_camera": subject.fits_camera,
        "blank": {"points": [], "choices": choices(subject)},
        "proposals": [{"points": one.points.tolist(), "choices": choices(subject.proposed(one))} for one in proposals],
    }


def review(subject: Subject, draft: Draft) -> dict[str, Any]:
    """Return a draft's outlines, the outer first, and then its face or why the command would refuse it."""
    points, result = np.array(draft.points), dict[str, Any](outlines=[])
    try:
        subject = subject.choosing(draft.choices)
        if len(points) == 8:
            result["options"] = subject.options(points)
            result["outlines"] = [_outline(subject, corners) for corners in split_marks(points)]
        elif len(points) >= 4:
            with suppress(InputError):  # the first four may be from both outlines
                result["outlines"] = [_outline(subject, sort_corners(points[:4]))]
        if len(points) == 8 and not draft.dragging:
            design = subject.design(points)
            face = base64.b64encode(encode_image(head_on(design))).decode()
            result |= {"face": f"data:image/jpeg;base64,{face}", "summary": design.describe()}
    except InputError as error:
        result["error"] = sentence(str(error))
    return result


def _outline(subject: Subject, corners: np.ndarray) -> dict[str, Any]:
    outline = OUTLINES[subject.choices.shape or "rectangle"]
    outline = outline.from_behind if subject.back else outline
    line = Plane.through(subject.seen(), outline, corners).pixels(-outline.resampled(96)[0])
    return {"corners": corners.tolist(), "line": line[np.isfinite(line).all(1)].round(2).tolist()}
