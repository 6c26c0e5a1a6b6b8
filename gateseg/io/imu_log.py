"""IMU logs: tables and bag topics, as rows of seconds, three body rates in rad/s and three specific forces in m/s²."""

import math
import re
from pathlib import Path

import numpy as np

from gateseg.core.errors import InputError
from gateseg.io.bags.containers import is_bag, open_container
from gateseg.io.bags.messages import stamp
from gateseg.io.pose_log import epoch_unit
from gateseg.io.tables import first_data_row, number_at, read_rows, refuse_thousands

IMU_KINDS = ("sensor_msgs/msg/Imu",)
COLUMNS = ("time", "gyro_x", "gyro_y", "gyro_z", "accel_x", "accel_y", "accel_z")
STANDARD_GRAVITY = 9.80665
MAX_RATE = 40.0  # rad/s: the full scale of a flight controller's gyro is 35
FORCE_RANGE = 5.0, 60.0  # m/s², of the median reading at rest or in flight
MAX_INTERVAL = 0.051  # s between samples
# Patterns for a column's name and for its unit, with only their letters and digits
_GYRO = r"(imu)?(g|w|wrss|omega|gyro?(scope|adc|rad)?|.*ang(ular)?(vel(ocity)?|rate))"
_ACCEL = r"(imu)?(a|arss|acc(el(erometer|eration)?|smooth)?(ms2)?|.*lin(ear)?acc(el(eration)?)?)"
_TIMES = ".*headerstamp", "(time)?stamp", "t|time|ts", "elapsedtime"
_TIME_UNITS = {"s|sec|seconds": 1.0, "ms": 1e-3, "us|μs|usec": 1e-6, "ns|nsec": 1e-9}
_GYRO_UNITS = {"rad(s1?|sec)?|rps": 1.0, "deg(s1?|sec)?|dps": math.pi / 180}
_ACCEL_UNITS = {"ms2|mss|mps2": 1.0, "g": STANDARD_GRAVITY, "mg": STANDARD_GRAVITY / 1000}
_ADVICE = "State its units in the header, as in time [ms], gyro_x [deg/s] and accel_x [g]."


def read_imu(path: Path, topic: str | None = None) -> np.ndarray:
    """Return the samples of a table or of a bag's topic, (N, 7), at rising times."""
    if is_bag(path):
        rows, origin = _read_topic(path, topic)
        advice = "Record sensor_msgs/Imu in rad/s and m/s², or give a table whose header states its units."
    elif topic:
        raise InputError(f"{path}: not a bag, so it has no topic {topic}. Give the bag with --imu.")
    else:
        rows, origin, advice = _read_table(path), str(path), _ADVICE
    every = rows[np.isfinite(rows).all(1)]
    rows = every[np.unique(every[:, 0], return_index=True)[1]]
    if 2 * len(rows) < len(np.unique(every, axis=0)):
        raise InputError(
            f"{origin}: its {len(every):,} samples have only {len(rows):,} different times. Give every digit of the "
            "times: a spreadsheet saves only those that it shows."
        )
    if len(rows) < 3:
        raise InputError(f"{origin}: fewer than 3 IMU samples with different times. Check that it is the right log.")
    check_units(rows, origin, advice)
    for name, readings in ("gyro", rows[:, 1:4]), ("accelerometer", rows[:, 4:]):
        if not np.ptp(readings, axis=0).any():
            raise InputError(
                f"{origin}: the {name}'s readings never change. Check that it was running, or leave the IMU out."
            )
    return rows


def check_units(rows: np.ndarray, origin: str, advice: str) -> None:
    """Refuse samples that cannot be a drone's, in seconds, rad/s and m/s²."""
    interval = float(np.median(np.diff(rows[:, 0])))
    rate, force = np.percentile(np.abs(rows[:, 1:4]).max(1), 99), np.median(np.linalg.norm(rows[:, 4:], axis=1))
    if interval > MAX_INTERVAL:
        cause = f"its samples are {interval:,.3g} s apart: they are not timed in seconds, or come at under 20 Hz"
    elif (
        force < FORCE_RANGE[0]
        and np.median(np.linalg.norm(rows[:, 1:4], axis=1)) > 0.9 * STANDARD_GRAVITY
        and rate < FORCE_RANGE[1]
    ):
        cause, advice = "its gyro and accelerometer seem to be swapped", f"The order is {', '.join(COLUMNS)}."
    elif force < FORCE_RANGE[0]:
        cause = f"its accelerometer typically reads {force:.2g}, so it is in g, or gravity was taken out of it"
    elif force > FORCE_RANGE[1]:
        cause = f"its accelerometer typically reads {force:,.0f}, so it is in mg or in raw counts, and not in m/s²"
    elif rate > MAX_RATE:
        cause = f"its gyro reaches {rate:,.0f}, so it is in degrees a second or in raw counts, and not in rad/s"
    else:
        return
    raise InputError(f"{origin}: {cause}. {advice}")


def _read_topic(path: Path, wanted: str | None) -> tuple[np.ndarray, str]:
    bag = open_container(path)
    topics = [name for name, topic in bag.topics.items() if topic.kind in IMU_KINDS]
    if wanted is None and len(topics) != 1:
        raise InputError(
            f"{path}: choose an IMU topic with --imu-topic: {', '.join(topics)}."
            if topics
            else f"{path}: no sensor_msgs/Imu topic in it. Give a table with --imu, or leave the IMU out."
        )
    topic, rows = bag.choose(wanted or topics[0], IMU_KINDS, "IMU"), []
    for recorded, message in bag.messages(topic):
        try:
            vectors = message.angular_velocity, message.linear_acceleration
            # JSON may leave out a zero.
            rows.append(
                [stamp(message, recorded), *(float(getattr(one, axis, 0)) for one in vectors for axis in "xyz")]
            )
        except (AttributeError, TypeError, ValueError) as error:
            raise bag.malformed(topic, error) from None
    return np.array(rows), f"{path}, {topic}"


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold().replace("°", "deg").replace("²", "2"))


def _names(cells: list[str]) -> list[str]:
    cells = cells if cells[0].strip("#% ") else cells[1:]
    names: list[str] = []
    for cell in cells[0].lstrip("#% ").split() if len(cells) == 1 else cells:
        if names and cell.startswith(("[", "(")):  # a unit, separated from its name by a space
            names[-1] += _letters(cell)
        else:
            names.append(_letters(cell))
    return names


def _find_columns(names: list[str]) -> dict[str, tuple[int, float | None]]:
    """Return the number of each quantity's column, and its unit where the header gives one."""
    wanted = [("time", pattern, _TIME_UNITS) for pattern in _TIMES]
    for sensor, pattern, units in ("gyro", _GYRO, _GYRO_UNITS), ("accel", _ACCEL, _ACCEL_UNITS):
        wanted += [(f"{sensor}_{a}", f"{pattern}[{a}{n}]|{a}{pattern}", units) for n, a in enumerate("xyz")]
    columns: dict[str, tuple[int, float | None]] = {}
    for quantity, pattern, units in wanted:
        for number, name in enumerate(names):
            for unit, factor in {"": None, **units}.items():
                if re.fullmatch(f"({pattern})({unit})", name):
                    columns.setdefault(quantity, (number, factor))
    return columns


def _read_table(path: Path) -> np.ndarray:
    rows = read_rows(path)
    if (start := first_data_row(rows)) is None:
        raise InputError(f"{path}: no IMU samples in it. Give a table with the columns {', '.join(COLUMNS)}.")
    above, rows = [cells for _, cells in rows[:start]], rows[start:]
    header = max(above, key=lambda cells: len(_find_columns(_names(cells))), default=["#"])
    names = _names(header)
    columns = _find_columns(names)
    if above and above[-1] is not header:  # perhaps a row of units
        columns |= _find_columns([name + _letters(unit) for name, unit in zip(names, above[-1], strict=False)])
    if not columns and len(rows[0][1]) == len(COLUMNS) and len(names) != len(COLUMNS):
        columns = {quantity: (number, None) for number, quantity in enumerate(COLUMNS)}
    if missing := [quantity for quantity in COLUMNS if quantity not in columns]:
        raise InputError(
            f"{path}: cannot tell which column is {', '.join(missing)}. Give it a header with {', '.join(COLUMNS)}."
        )
    kept = [(line, cells) for line, cells in rows if not cells[0].startswith("#") and cells not in above]
    refuse_thousands(path, kept, digits=3)
    table = np.array([[number_at(path, line, cells, columns[name][0]) for name in COLUMNS] for line, cells in kept])
    factors = [columns[name][1] for name in COLUMNS]
    factors[0] = factors[0] or epoch_unit(table[0, 0])
    return table * [factor or 1 for factor in factors]
