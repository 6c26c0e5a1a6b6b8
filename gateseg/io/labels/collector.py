"""What the formats with classes share: choosing the gate's class, and keeping account of the shapes left out."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from gateseg.core.errors import InputError
from gateseg.geometry.regions import Meaning
from gateseg.io.labels.annotation import UNKNOWN_BOX, Annotation, LabelSet, normalise_name
from gateseg.io.labels.keypoints import inner_points, opening_columns

OTHER_CLASS, NO_CORNERS, FEW_POINTS = "of another class", "with only a box", "with fewer than 4 points"
KEYPOINTS = "a gate has 4 keypoints, the corners of its opening, or 8, its outer and inner corners"


def class_key(name: str) -> str:
    """Normalise a class's name for comparison, also dropping spaces, dots, hyphens and underscores."""
    return re.sub(r"[\s._-]+", "", normalise_name(name))


def _is_outer(name: str) -> bool:
    """Return whether a class is named as a gate's outer outline."""
    return bool(re.search("outer|outside|gateout$|^outgate", class_key(name)))


def gate_classes(names: Collection[str], wanted: str | None, origin: Path) -> set[str]:
    """Return the classes that are gates: the one asked for, those whose names say so best, or the only one."""
    if wanted:
        chosen = {name for name in names if class_key(name) == class_key(wanted)}
    else:
        possible = [name for name in names if not re.search(r"\bno[nt]?[\W_]*gate", normalise_name(name))]
        gates = [name for name in possible if "gate" in class_key(name) and not _is_outer(name)]
        # The last word says what a thing is: a round gate is a gate, and a gate post is not.
        hints = "inner|inside|opening", "gates?$", ""
        found = ({name for name in gates if re.search(hint, class_key(name))} for hint in hints)
        chosen = next(filter(None, found), set(possible) if len(set(map(class_key, names))) == 1 else set())
    if names and not chosen:
        listed = ", ".join(sorted(names)[:20])
        raise InputError(f"{origin}: say which class is the gate (--category, or 'category' in a recipe): {listed}.")
    return chosen


def bounds(points: np.ndarray) -> np.ndarray:
    """Return the box round points, (2, 2)."""
    return np.array([points.min(0), points.max(0)])


class Collector:
    """Gathers shapes into a `LabelSet`."""

    def __init__(self, classes: Collection[str], category: str | None, meaning: Meaning | None, origin: Path) -> None:
        self.gates = gate_classes(classes, category, origin)
        self.category, self.meaning = category, meaning
        self.labels = LabelSet()
        self._poses: dict[tuple[int, tuple[str, ...]], list[tuple[Annotation, np.ndarray, np.ndarray, str]]]
        self._poses = defaultdict(list)

    def accepts(self, annotation: Annotation, name: str, box: np.ndarray) -> bool:
        """Note a shape of this class in this box, and return whether it is a gate."""
        annotation.has_shapes = True
        if name in self.gates:
            annotation.has_gates = True
            return True
        self.labels.skipped[OTHER_CLASS] += 1
        if not self.category:  # the class was only guessed from its name, so ignore this region
            annotation.boxes.append(box)
        return False

    def skip(self, annotation: Annotation, box: np.ndarray, reason: str = NO_CORNERS) -> None:
        """Note a gate whose edges are not given."""
        annotation.add_box(box)
        self.labels.skipped[reason] += 1

    def add_keypoints(
        self, annotation: Annotation, points: np.ndarray, box: np.ndarray, names: Sequence[str], origin: str
    ) -> None:
        """Add keypoints, (N, 3), flagged as in COCO. Which are the opening's is settled by `finish`, from them all."""
        if len(points) not in (4, 8):
            raise InputError(f"{origin}: {KEYPOINTS}, but this has {len(points)}.")
        if points[:, 2].any():
            self._poses[len(points), tuple(names)].append((annotation, points, box, origin))
        else:
            self.skip(annotation, box)

    def add_points(self, annotation: Annotation, points: np.ndarray, origin: str | Path, grouped: bool) -> None:
        """Add points that were clicked in any order. Eight that nothing groups may be of two gates."""
        if len(points) < 4:
            self.skip(annotation, UNKNOWN_BOX, FEW_POINTS)
        elif len(points) == 4:
            annotation.add_corners(points)
        elif len(points) == 8 and grouped and (inner := inner_points(points)):
            annotation.add_corners(points[list(inner)])
        else:
            raise InputError(
                f"{origin}: a gate is 4 points, or 4 outer and 4 inner ones, but a group has {len(points)} that are "
                "neither. Give each gate's points a group id of their own."
            )

    def finish(self) -> LabelSet:
        """Return the labels."""
        for (_, names), poses in self._poses.items():
            found = opening_columns([points for _, points, _, _ in poses], names)
            if found is None:
                raise InputError(
                    f"{poses[0][3]}: {KEYPOINTS}, but in these labels 4 of the 8 do not lie inside the others. "
                    "Put 'inner' in the names of the opening's keypoints, or export only those."
                )
            for (annotation, points, box, _), columns in zip(poses, found, strict=True):
                if points[list(columns), 2].any():
                    annotation.add_keypoints(points[list(columns)], box)
                else:
                    self.skip(annotation, box)
        return self.labels
