"""A flight from a Betaflight blackbox log, in SI units at a fixed rate."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d

from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.core.files import require_file
from gateseg.core.progress import log
from gateseg.flight.commands import GRAVITY
from gateseg.flight.links.betaflight import MIN_VERSION

INTERVAL = 0.002  # s, to which a flight is resampled
MAX_BYTES, MAX_FLIGHT_BYTES = 512 * 2**20, 32 * 2**20  # of a file, and of the part of one flight that is decoded
LONGEST_INTERVAL, LONGEST_GAP = 0.0051, 0.02  # s between frames: as a rule, and before some count as lost
SETTLING = 0.5  # s that are not used after take-off, before landing, and around lost frames
FLYING_THROTTLE = 0.1  # the flight runs from the first time that it is passed to the last
LEAST_SECONDS = 20
_GYRO, _SETPOINTS = [f"gyroADC[{i}]" for i in range(3)], [f"setpoint[{i}]" for i in range(4)]


@dataclass(frozen=True)
class Flight:
    """N samples, `INTERVAL` apart, from take-off to landing."""

    source: str
    version: tuple[int, ...]
    header: dict[str, str]
    setpoints: np.ndarray
    """(N, 3) rad/s, after RC smoothing."""
    gyro: np.ndarray
    throttle: np.ndarray
    """From 0 to 1, as it enters the mixer."""
    lift: np.ndarray | None
    """The accelerometer's z in m/s², if it was logged."""
    usable: np.ndarray

    def using(self, first: float, last: float) -> "Flight":
        """Return the flight with only the samples between two shares of its length usable."""
        place = np.linspace(0, 1, len(self.usable), endpoint=False)
        return replace(self, usable=self.usable & (first <= place) & (place < last))


def read_flight(path: Path, number: int | None = None) -> Flight:
    """Read one flight of a .bbl or .bfl file: by its number from 1, or else the longest."""
    decoder = require("betaflight_chirp_core.decoder", "policy")
    if require_file(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a blackbox log.")
    raw = path.read_bytes()
    if not (spans := decoder.split_sessions(raw)):
        cause = "an export as CSV" if b"loopIteration" in raw[:20_000] else "not a blackbox log"
        raise InputError(f"{path}: {cause}. Give the .bbl or .bfl file that the flight controller wrote, unzipped.")
    if number is None:  # erased flash reads as 0xFF, and a whole chip's follows its last flight
        number = 1 + int(np.argmax([len(raw[start:end].rstrip(b"\xff\0")) for start, end in spans]))
        if len(spans) > 1:
            log.info("%s has %d flights. Using the longest, --flight %d.", path, len(spans), number)
    if not 1 <= number <= len(spans):
        raise InputError(f"{path}: it has no flight {number}. They are numbered from 1 to {len(spans)}.")
    data = raw[slice(*spans[number - 1])].rstrip(b"\xff")[:MAX_FLIGHT_BYTES]
    if data.partition(b"\n")[0].endswith(b"\r"):
        raise InputError(f"{path}: it was copied as text, which changed its bytes. Copy it again as a binary file.")
    lines = re.findall(r"^H ([^:\n]+):(.*)$", data[:20_000].decode("latin-1"), re.MULTILINE)
    header = dict(reversed(lines))
    version, parser = _version(header, path), decoder.FlightLogParser(data)
    try:
        parser.parse_header()
        parser.parse_data()
    except (ValueError, LookupError, TypeError, ZeroDivisionError) as error:
        raise InputError(f"{path}: flight {number} is damaged ({error}). Download it again.") from None
    names = parser.main_field_names
    columns = dict(zip(names, np.array(parser.main_frames, float).reshape(-1, len(names)).T, strict=True))
    return _resampled(columns, header, version, str(path))


def _version(header: dict[str, str], path: Path) -> tuple[int, ...]:
    firmware = header.get("Firmware revision", "an unnamed firmware")
    match = re.match(r"Betaflight (\d+)\.(\d+)\.(\d+)", firmware)
    if not match or (version := tuple(map(int, match.groups()))) < MIN_VERSION:
        raise InputError(
            f"{path}: written by {firmware[:60]}. Betaflight {MIN_VERSION[0]}.{MIN_VERSION[1]} or later is needed."
        )
    return version


def _resampled(columns: dict[str, np.ndarray], header: dict[str, str], version: tuple[int, ...], source: str) -> Flight:
    if missing := [name for name in ("time", *_GYRO, *_SETPOINTS) if name not in columns]:
        raise InputError(
            f"{source}: it lacks {', '.join(missing)}. Set blackbox_disable_gyro and blackbox_disable_setpoint to OFF, "
            "and fly again."
        )
    times, throttle = columns["time"] / 1e6, columns["setpoint[3]"] / 1000
    if len(times) > 1 and (interval := np.median(np.diff(times))) > LONGEST_INTERVAL:
        raise InputError(
            f"{source}: it was logged at {1 / interval:.0f} Hz. Raise blackbox_sample_rate to give 250 Hz."
        )
    flying = times[throttle > FLYING_THROTTLE]
    grid = np.arange(flying[0], flying[-1], INTERVAL) if len(flying) else np.empty(0)
    after = np.searchsorted(times, grid, "right").clip(1, max(len(times) - 1, 1))
    lost = times[after] - times[after - 1] > LONGEST_GAP
    usable = ~maximum_filter1d(lost, 2 * round(SETTLING / INTERVAL), mode="constant", cval=True)
    if (seconds := usable.sum() * INTERVAL) < LEAST_SECONDS:
        raise InputError(
            f"{source}: it has {seconds:.0f} s of unbroken flight, and the fit needs {LEAST_SECONDS} s. "
            "Choose another --flight, or log a longer one, at a rate at which no frames are lost."
        )

    def sampled(names: list[str]) -> np.ndarray:
        return np.column_stack([np.interp(grid, times, columns[name]) for name in names])

    per_degree = 10 if header.get("blackbox_high_resolution") == "1" else 1
    setpoints, gyro = (np.radians(sampled(names) / per_degree) for names in (_SETPOINTS[:3], _GYRO))
    one_g = header.get("acc_1G", "")
    has_lift = "accSmooth[2]" in columns and one_g.isdecimal() and int(one_g) and columns["accSmooth[2]"].any()
    lift = sampled(["accSmooth[2]"])[:, 0] * GRAVITY / int(one_g) if has_lift else None
    return Flight(source, version, header, setpoints, gyro, np.interp(grid, times, throttle), lift, usable)
