"""Pose logs: TUM and CSV files, and bag topics."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gateseg.core.errors import InputError
from gateseg.geometry.pose import Pose
from gateseg.io.bags.containers import open_container
from gateseg.io.bags.messages import FOXGLOVE, field, stamp
from gateseg.io.tables import first_data_row, number_at, read_rows, refuse_thousands

POSE_KINDS = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
    "tf2_msgs/msg/TFMessage",
    *(FOXGLOVE + name for name in ("PoseInFrame", "Odometry", "FrameTransform", "FrameTransforms")),
)
TUM = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")
ROTORS = ("rotor1", "rotor2", "rotor3", "rotor4")
_ANGLES = ("yaw", "pitch", "roll")
_MATRIX = tuple(f"drone_rot[{number}]" for number in range(9))  # TII's, column by column
_UNITS = {"s": 1, "sec": 1, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "usec": 1e-6, "ns": 1e-9, "nsec": 1e-9}
_UNITS |= {
    "m": 1,
    "cm": 1e-2,
    "mm": 1e-3,
    "rad": 1,
    "deg": math.pi / 180,
    "degrees": math.pi / 180,
    "rpm": math.pi / 30,
}
# The column that each quantity is in, by its name with only letters and digits, from the surest name to the least
_NAMES = {
    "time": [".*headerstamp", "(time)?stamp", "t|time|ts", "elapsedtime"],
    **{a: [f"(t|p|pos|drone|prsr|.*position|.*translation)?{a}", f"{a}pos(ition)?"] for a in "xyz"},
    **{f"q{a}": [f"(q|qrs|.*quat|.*quaternion|.*orientation|.*rotation){a}"] for a in "xyzw"},
    **{angle: [f"(drone)?{angle}"] for angle in _ANGLES},
    **{cell: [f"dronerot{number}"] for number, cell in enumerate(_MATRIX)},
    **{rotor: [f"(rotor|motor|omega)(speed)?{rotor[-1]}"] for rotor in ROTORS},
}
MAX_MEDIAN_SPEED = 150  # m/s; a faster log is in other units


@dataclass(frozen=True)
class Motion:
    """A camera's poses and rates at some times, a row for each, in world axes."""

    positions: np.ndarray
    rotations: np.ndarray
    velocities: np.ndarray
    spins: np.ndarray

    def take(self, rows: list[int]) -> "Motion":
        """Return it at some of its times."""
        return Motion(self.positions[rows], self.rotations[rows], self.velocities[rows], self.spins[rows])


@dataclass(frozen=True)
class PoseLog:
    """Where a body was, at rising times."""

    times: np.ndarray
    positions: np.ndarray
    rotations: Rotation
    others: np.ndarray
    """Any further columns."""

    @classmethod
    def from_rows(cls, rows: np.ndarray, origin: str | Path) -> "PoseLog":
        """Take rows in TUM's order. Those in which the tracker had lost the body are left out."""
        norms = np.linalg.norm(rows[:, 4:8], axis=1)
        tracked = np.isfinite(rows).all(1) & (norms > 0)
        if (odd := np.flatnonzero(tracked & (np.abs(norms - 1) > 0.02))).size:
            raise InputError(
                f"{origin}: the quaternion of pose {odd[0] + 1} has the length {norms[odd[0]]:.3g}, not 1. "
                f"Without a header, the columns must be {' '.join(TUM)}."
            )
        every = rows[tracked]
        rows = every[np.unique(every[:, 0], return_index=True)[1]]
        if 2 * len(rows) < len(every) and 2 * len(rows) < len(np.unique(every[:, :8], axis=0)):
            raise InputError(
                f"{origin}: its {len(every):,} poses have only {len(rows):,} different times. Give the log of one "
                "body, with every digit of its times: a spreadsheet saves only those that it shows."
            )
        if len(rows) < 2:
            raise InputError(f"{origin}: fewer than 2 poses with different times. Check that it is the right log.")
        speed = np.median(np.linalg.norm(np.diff(rows[:, 1:4], axis=0), axis=1) / np.diff(rows[:, 0]))
        if speed > MAX_MEDIAN_SPEED:
            raise InputError(
                f"{origin}: in metres and seconds, the body moves at {speed:,.0f} m/s. "
                "For other units, give a table whose columns are named x_mm, ... or x_cm, ..."
            )
        return cls(rows[:, 0], rows[:, 1:4], Rotation.from_quat(rows[:, 4:8]), rows[:, 8:])

    def covers(self, times: np.ndarray, longest_gap: float) -> np.ndarray:
        """Return which times have a pose on either side, no further apart than `longest_gap`."""
        slack = 1e-6  # Unix times in seconds are no finer
        before = np.searchsorted(self.times, times + slack, "right") - 1
        after = np.searchsorted(self.times, times - slack)
        inside = (before >= 0) & (after < len(self.times))
        return inside & (self.times.take(after, mode="clip") - self.times[before] <= longest_gap)

    def at(self, times: np.ndarray) -> tuple[np.ndarray, Rotation]:
        """Interpolate positions linearly and attitudes by slerp. Beyond the log's ends, extrapolate."""
        before = (np.searchsorted(self.times, times, "right") - 1).clip(0, len(self.times) - 2)
        share = ((times - self.times[before]) / (self.times[before + 1] - self.times[before]))[:, None]
        start, end = self.rotations[before], self.rotations[before + 1]
        positions = (1 - share) * self.positions[before] + share * self.positions[before + 1]
        return positions, start * Rotation.from_rotvec(share * (start.inv() * end).as_rotvec())

    @cached_property
    def period(self) -> float:
        """The usual seconds between two poses."""
        return float(np.median(np.diff(self.times)))

    def motion(self, times: np.ndarray, mount: Pose, span: float) -> Motion:
        """Return the motion of a camera that has this pose on the body. Its rates are means over `span` seconds."""

        def camera_at(times: np.ndarray) -> tuple[np.ndarray, Rotation]:
            positions, attitudes = self.at(times)
            return positions + attitudes.apply(mount.position), attitudes * Rotation.from_matrix(mount.rotation)

        (start, before), (positions, turns), (end, after) = (camera_at(times + side * span / 2) for side in (-1, 0, 1))
        return Motion(positions, turns.as_matrix(), (end - start) / span, (after * before.inv()).as_rotvec() / span)


def _find_columns(cells: list[str]) -> dict[str, tuple[int, float | None]]:
    """Return the number of each quantity's column, and its unit where a header gives one."""
    cells = [cells[0].lstrip("#% "), *cells[1:]] if cells[0].strip("#% ") else cells[1:]
    cells = cells[0].split() if len(cells) == 1 else cells  # a comment, spaced as the rows are not
    names: list[list[str]] = []
    for cell in cells:
        words = re.findall(r"[^\W_]+", cell.casefold())
        if names and re.fullmatch(r"[\[(].*[\])]", cell):  # a unit, separated from its name by a space
            names[-1] += words
        else:
            names.append(words)
    units = [_UNITS[words.pop()] if len(words) > 1 and words[-1] in _UNITS else None for words in names]
    columns: dict[str, tuple[int, float | None]] = {}
    for quantity, patterns in _NAMES.items():
        for pattern in patterns:
            for number, words in enumerate(names):
                if re.fullmatch(pattern, "".join(words)):
                    columns.setdefault(quantity, (number, units[number]))
    return columns


def read_pose_file(path: Path, others: tuple[str, ...] = ()) -> PoseLog:
    """Read TUM's 8 columns, or a table whose header names a time, a position and an attitude."""
    rows = read_rows(path)
    if (start := first_data_row(rows)) is None:
        raise InputError(f"{path}: no poses in it. Give rows of {' '.join(TUM)}, or a CSV file with such a header.")
    above, rows = rows[:start], rows[start:]
    headers = [cells for _, cells in above if len(_find_columns(cells)) > 2]
    if headers:
        below = [cell.strip("[]()").casefold() for cell in above[-1][1]]  # perhaps a row of units
        stated = {number: _UNITS.get(cell) for number, cell in enumerate(below)}
        columns = {name: (n, unit or stated.get(n)) for name, (n, unit) in _find_columns(headers[-1]).items()}
    elif len(rows[0][1]) == len(TUM) and not (above and len(above[-1][1]) == len(TUM) and above[-1][1][0][:1] != "#"):
        columns = {quantity: (number, None) for number, quantity in enumerate(TUM)}
    else:
        columns = {}
    # Angles come last: TII's are interpolated across ±π, and so point anywhere around each wrap.
    attitude = next(
        (form for form in (TUM[4:], _MATRIX) if form[-1] in columns), _ANGLES if "yaw" in columns else TUM[4:]
    )
    wanted = (*TUM[:4], *attitude, *others)
    if missing := [quantity for quantity in wanted if quantity not in columns]:
        raise InputError(
            f"{path}: cannot tell which column is {', '.join(missing)}. "
            f"Give it a header with {', '.join(TUM)} (or roll, pitch, yaw){', '.join(('', *others))}."
        )
    numbers = [columns[quantity][0] for quantity in wanted]
    kept = [(line, cells) for line, cells in rows if not cells[0].startswith("#") and cells not in headers]
    refuse_thousands(path, kept, digits=3)
    table = np.array([[number_at(path, line, cells, number) for number in numbers] for line, cells in kept])
    units = [columns[quantity][1] for quantity in wanted]
    units[0] = units[0] or epoch_unit(table[0, 0])
    table *= [unit or 1 for unit in units]
    if attitude == _MATRIX:
        table = table[np.isfinite(table).all(1) & table[:, 4:13].any(1)]
        table = np.column_stack([table[:, :4], _quaternions(path, table[:, 4:13]), table[:, 13:]])
    elif attitude == _ANGLES:
        table = table[np.isfinite(table).all(1)]
        if not all(units[4:7]) and np.abs(table[:, 4:7]).max(initial=0) > 2 * math.pi + 0.01:
            raise InputError(
                f"{path}: its angles are too large for radians. For degrees, name the columns yaw_deg, ..."
            )
        table = np.column_stack([table[:, :4], Rotation.from_euler("ZYX", table[:, 4:7]).as_quat(), table[:, 7:]])
    return PoseLog.from_rows(table, path)


def _quaternions(path: Path, cells: np.ndarray) -> np.ndarray:
    matrices = cells.reshape(-1, 3, 3).transpose(0, 2, 1)
    skewed = np.abs(matrices @ matrices.transpose(0, 2, 1) - np.eye(3)).max((1, 2)) > 0.05
    if (odd := np.flatnonzero(skewed | (np.linalg.det(matrices) < 0))).size:
        raise InputError(f"{path}: {_MATRIX[0]} to {_MATRIX[-1]} of pose {odd[0] + 1} are no rotation. Check them.")
    return Rotation.from_matrix(matrices).as_quat() if len(cells) else np.empty((0, 4))


def read_pose_topic(path: Path, wanted: str | None) -> PoseLog:
    """Read a bag's topic of poses, odometry or transforms. `/tf:drone` picks a transform by its child frame."""
    bag = open_container(path)
    topics = [name for name, topic in bag.topics.items() if topic.kind in POSE_KINDS and "tf_static" not in name]
    if wanted is None and len(topics) != 1:
        raise InputError(
            f"{path}: choose a pose topic (--pose-topic, or 'pose_topic' in a recipe): {', '.join(topics)}."
            if topics
            else f"{path}: no poses in it. Give a pose log with --poses ('poses' in a recipe)."
        )
    name, _, child = (wanted or topics[0]).partition(":")
    topic = bag.choose(name, POSE_KINDS, "pose")
    bodies: dict[str, list[list[float]]] = {}
    for recorded, message in bag.messages(topic):
        try:
            for part in field(message, "transforms", default=[message]):
                body = "" if hasattr(part, "pose") else field(part, "child_frame_id", default="").strip("/")
                bodies.setdefault(body, []).append([stamp(part, recorded), *_pose(part)])
        except (AttributeError, TypeError, ValueError) as error:
            raise bag.malformed(topic, error) from None
    if child.strip("/") not in bodies and (child or len(bodies) != 1):
        listed = ", ".join(f"{topic}:{body}".rstrip(":") for body in bodies)
        raise InputError(f"{path}: choose the drone's poses (--pose-topic, or 'pose_topic' in a recipe): {listed}.")
    return PoseLog.from_rows(np.array(bodies.get(child.strip("/")) or next(iter(bodies.values()))), f"{path}, {topic}")


def _pose(message: Any) -> tuple[float, ...]:
    while inner := field(message, "pose", "transform"):
        message = inner
    p, q = (
        (message.position, message.orientation)
        if hasattr(message, "position")
        else (message.translation, message.rotation)
    )
    # JSON may leave out a zero.
    return tuple(float(getattr(vector, axis, 0)) for vector, axes in ((p, "xyz"), (q, "xyzw")) for axis in axes)


def epoch_unit(stamp: float) -> float | None:
    """Return the seconds in one unit of a Unix time from 1980 to 2100, or None if the number is no such time."""
    return next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if 3.1e8 < stamp * unit < 4.2e9), None)
