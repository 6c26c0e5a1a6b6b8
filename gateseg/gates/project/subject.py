"""One photo that `init` was given, and the gate that some marks make of it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.config import validate
from gateseg.core.errors import InputError, sentence
from gateseg.core.images import same_shape
from gateseg.gates.project.choices import GATE_KEYS, Choices
from gateseg.gates.project.design import Design, design_gate
from gateseg.gates.project.frame import GOOD_PIXELS, MIN_PIXELS
from gateseg.gates.project.marks import Marks, format_corners, split_marks
from gateseg.gates.project.photo import Photo
from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import Gate


@dataclass(frozen=True)
class Subject:
    """A photo, with all that the command says of it."""

    path: Path
    photo: Photo
    choices: Choices
    camera: Camera | None = None
    opening: tuple[float, float] | None = None
    back: bool = False

    @property
    def fits_camera(self) -> bool:
        """Whether the calibrated camera could have taken it."""
        return bool(self.camera and same_shape(self.photo.size, self.camera.size))

    @property
    def through_camera(self) -> bool:
        """Whether it did. Unless the user says, only a photo of its very size did: a phone's may have its shape."""
        if self.choices.through_camera is not None:
            return self.choices.through_camera
        return bool(self.camera and self.camera.size == self.photo.size)

    def seen(self) -> Photo:
        """Return the photo with its lens."""
        return self.photo.through(self.camera if self.through_camera else None)

    def choosing(self, choices: dict[str, Any]) -> "Subject":
        """Return it with some of its choices changed."""
        return replace(self, choices=validate(Choices, self.choices.model_dump() | choices, "gate"))

    def marks(self, points: np.ndarray) -> Marks:
        """Return eight points in any order as marks, of the chosen shape."""
        choices = self.choices
        return Marks(*split_marks(points), choices.shape or "rectangle", choices.rows or 1, choices.columns or 1)

    def proposed(self, marks: Marks) -> "Subject":
        """Return it with a proposal's shape and openings, where the user has chosen none."""
        keys = {"shape": marks.shape, "rows": marks.rows, "columns": marks.columns}
        return self.choosing(keys | self.choices.given())

    def behind(self, front: Gate) -> "Subject":
        """Return it as the back of this gate."""
        return self.choosing(_keys(front))

    def check(self, points: np.ndarray | None) -> None:
        """Refuse what no marks could mend, and then these marks if there are any."""
        if min(self.seen().size) < MIN_PIXELS:
            raise InputError(
                "it is only {}x{} pixels, too small to use. Take a photo in which the gate is {} pixels across or "
                "more".format(*self.photo.size, GOOD_PIXELS)
            )
        if points is not None and not self.back:  # a back's shape is not known until its front's is
            self.design(points)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Put the photo's path before the message of any `InputError`."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: {sentence(str(error))}") from None

    def design(self, points: np.ndarray) -> Design:
        """Return the gate that eight points mark."""
        return design_gate(self.seen(), self.marks(points), self.choices, self.opening, self.back)

    def options(self, points: np.ndarray, design: Design | None = None) -> str:
        """Return the options that give these marks without the page, and their design's keys or the chosen ones."""
        marks, prefix = self.marks(points), "--back-" if self.back else "--"
        words = [f'{prefix}outer "{format_corners(marks.outer)}" {prefix}inner "{format_corners(marks.inner)}"']
        keys = _keys(design.gate) if design else self.choices.given()
        if not self.back:
            words += [f"--{key} {shlex.quote(str(value))}" for key, value in keys.items()]
        if self.fits_camera:
            words.append("--through-camera" if self.through_camera else "--not-through-camera")
        return " ".join(words)


def _keys(gate: Gate) -> dict[str, object]:
    return {key: getattr(gate, key) for key in GATE_KEYS}
