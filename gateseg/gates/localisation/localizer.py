"""The drone's pose in a track, from detected gates and, if there is one, an IMU."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.images import rescale_points
from gateseg.core.progress import log
from gateseg.flight.commands import GRAVITY
from gateseg.gates.detector import Detection
from gateseg.gates.localisation import state as layout
from gateseg.gates.localisation.filter import Course, Filter
from gateseg.gates.localisation.gate_pose import load_pose_kernels
from gateseg.gates.localisation.measurement import CORNER_COLUMNS, ERROR_SCALE, ROW, SEEN
from gateseg.gates.localisation.search import MIN_DETECTIONS, Expectation, Hypothesis, Search
from gateseg.gates.sources.pose_labels import Mount
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import Pose, rotation
from gateseg.geometry.tracks import Track
from gateseg.io.imu_log import check_units

TRACK_ERROR = 0.06  # m: a gate is then about 0.1 m off
MAX_SAMPLES = 2**14  # of the IMU that are kept. At least half as many of the newest always are.
MAX_DISORDER = 0.05  # s by which a frame may be older than the last, and still be used
MAX_COAST_SECONDS = 10.0  # between two frames, or of prediction
MAX_CLOCK_GAP = 5.0  # s from a frame to the nearest IMU sample
CHECKED_SECONDS = 1.0  # of the IMU's first samples, whose units are checked
# It is lost when its expected error passes these, in gate sides and radians,
MAX_POSITION_ERROR, MAX_ATTITUDE_ERROR = 1.0, 0.7
# or when the running share of frames with a whole gate in which it names none does. It starts to search sooner.
LOST_DOUBT, SEARCH_DOUBT, DOUBT_SECONDS, MAX_DOUBT_STEP = 0.75, 0.6, 0.4, 0.35
UNAIDED_DOUBT_SECONDS = 0.1  # without an IMU, a filter that has gone astray soon fits some other gate
WHOLE_CORNERS = 3
USUAL_CONFIDENCE, ERROR_GROWTH = 0.9, 3.0  # corner errors grow by this share of the usual, per unit of confidence lost
START_ERROR = 0.7, 0.3  # of the track's start, in gate sides and radians
STATED_START_ERROR, AT_START_DEVIATIONS = 0.2, 2.0  # gate sides along each axis, of a `start` that the track states
START_SECONDS = 1.0  # from the first detection, for which the drone is expected there
# There it is at rest, to this many m/s, while the IMU's means over this many seconds stay within these rad/s and m/s².
REST_SPEED, REST_SECONDS, REST_RATE, REST_FORCE = 0.1, 0.1, 0.1, 0.7
GIVEN_ERROR = 0.2, 0.1  # of a pose that is given to `reset`, in gate sides and radians
MAX_DRIFT = 30.0  # gate sides of expected error, beyond which no pose is given


@dataclass(frozen=True)
class Estimate:
    """The drone's state in the track's axes."""

    time: float
    """On the IMU's clock."""
    lost: bool = True
    """Whether it does not know where it is. Any pose is then dead reckoning from the last fix."""
    pose: Pose | None = None
    """Of the body, whose axes are the IMU's."""
    velocity: np.ndarray | None = None
    covariance: np.ndarray | None = field(default=None, repr=False)
    """(9, 9): of the position, a small rotation about the track's axes, and the velocity."""
    gates: tuple[int | None, ...] = ()
    """For each of the detection's gates, its index in the track, or None."""
    ranges: tuple[float | None, ...] = ()
    """Metres from the body to each of those."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as `gates.jsonl` has it."""
        values = {"position": self.pose and self.pose.position, "rotation": self.pose and self.pose.rotation}
        values |= {"velocity": self.velocity, "covariance": self.covariance}
        return {"time": self.time, "lost": self.lost} | {
            name: np.round(value, 9 if name == "covariance" else 4).tolist() if isinstance(value, np.ndarray) else None
            for name, value in values.items()
        }


class Localizer:
    """Names each detected gate, and estimates the drone's motion. The IMU may be fed from another thread."""

    def __init__(
        self,
        track: Track | str | Path,
        camera: Camera | str | Path,
        mount: Any = None,
        track_error: float = TRACK_ERROR,
    ) -> None:
        """`mount` is the camera's pose on the body: a `Pose`, or as `--mount` takes it. By default it looks ahead.

        `track_error` is the standard deviation of each coordinate of a gate's surveyed position, in metres.
        """
        self.track = track if isinstance(track, Track) else Track.load(track)
        self.camera = camera if isinstance(camera, Camera) else Camera.load(camera)
        if not 0 <= track_error < math.inf:
            raise InputError(f"the track's error must be 0 or more metres, not {track_error}.")
        self.time_shift = 0.0
        """The mount's: seconds that are added to each frame's time."""
        if not isinstance(mount, Pose):
            given = validate(Mount, str(mount) if isinstance(mount, Path) else mount or {}, "the mount")
            mount, self.time_shift = given.pose, given.time_shift
        self.course = Course.of(self.track, self.camera, mount, track_error)
        self._lock = Lock()
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    def reset(self, pose: Pose | None = None) -> None:
        """Forget the flight and its IMU samples. `pose` is the body's at the next frame, if that is known."""
        with self._lock:
            self._buffer, self._count, self._checked = np.empty((0, 7)), 0, False
        self._filter: Filter | None = None
        self._search = Search(self.course, self.camera)
        self._resting: list[Filter] = []
        self._rested = -math.inf
        self._time, self._doubt, self._fixed, self._given = -math.inf, 0.0, False, pose
        start, self._first_sight = self.track.starting_point(), math.inf
        x, y, _ = self.course.openings[0].pose.position - start
        facing = Pose(start, rotation(math.atan2(y, x)) @ _level(self.course))
        self._start: Expectation | None = Expectation(facing, START_ERROR[0] * self.course.side, START_ERROR[1])

    def warm_up(self) -> None:
        """Compile or load every kernel, so that no frame waits for one."""
        load_pose_kernels(self.camera)
        trial = Filter(self.course, 0.0, Pose(), 1.0, 1.0, np.zeros(3), False)
        trial.propagate(np.empty((0, 7)), 0.0)
        trial.correct(np.empty((0, 4, CORNER_COLUMNS)), 0.0)
        trial.deviations()
        trial.observe_position(np.zeros(3), 1.0)
        self.camera.project([0, 0, 1])

    def add_imu(self, time: ArrayLike, gyro: ArrayLike, accel: ArrayLike) -> None:
        """Take one sample, or N: seconds, rad/s and m/s², in the body's axes. At rest, `accel` is 9.81 upwards.

        Samples that are no newer than the last are left out.
        """
        rows = _imu_rows(time, gyro, accel)
        with self._lock:
            newest = self._buffer[self._count - 1, 0] if self._count else -math.inf
            if len(rows) != 1 or rows[0, 0] <= newest:
                rows = rows[rows[:, 0] > np.maximum.accumulate(np.append(newest, rows[:-1, 0]))[: len(rows)]]
            if self._count + len(rows) > len(self._buffer):  # a new array, since a frame may be reading the old one
                kept = self._buffer[max(self._count - MAX_SAMPLES // 2, 0) : self._count]
                self._buffer, self._count = np.empty((max(MAX_SAMPLES, len(kept) + len(rows)), 7)), len(kept)
                self._buffer[: len(kept)] = kept
            self._buffer[self._count : self._count + len(rows)] = rows
            self._count += len(rows)
            if (
                not self._checked
                and self._count
                and self._buffer[self._count - 1, 0] - self._buffer[0, 0] >= CHECKED_SECONDS
            ):
                self._checked = True
                check_units(self._buffer[: self._count], "the IMU", "Give rad/s and m/s².")
                if self._buffer[: self._count, 4:].mean(0) @ self.course.rig["thrust"][0] < 0:
                    log.warning(
                        "the accelerometer reads gravity's reaction towards the bottom of the picture. Its axes may be "
                        "forward, right, down: give the camera's mount in them, as 0,0,0,-TILT,0,180."
                    )

    def _samples(self) -> np.ndarray:
        with self._lock:
            return self._buffer[: self._count]

    def update(self, detection: Detection) -> Estimate:
        """Take in a frame, however late it comes. Return the state when it was taken."""
        time, samples = float(detection.time) + self.time_shift, self._samples()
        corners, interval = self._corners(detection), time - self._time
        self._check_clock(time, samples)
        if interval < -MAX_COAST_SECONDS:
            raise InputError(f"this frame is {-interval:,.0f} s older than the last. For a new flight, call reset().")
        if interval < -MAX_DISORDER or interval == 0:
            return self._estimate(self._filter, time, [-1] * len(corners))
        if interval > MAX_COAST_SECONDS:
            self._filter, self._fixed, self._search.hypotheses = None, False, []
        if self._given:
            metres, radians = GIVEN_ERROR[0] * self.course.side, GIVEN_ERROR[1]
            self._filter = Filter(
                self.course, time, self._given, metres, radians, self._given.position, len(samples) > 0
            )
            self._fixed, self._given = True, None
        self._time, interval = max(time, self._time), abs(interval)
        named = self._follow(corners, time, interval, samples)
        if self._fixed and self._doubt <= SEARCH_DOUBT:
            self._search.hypotheses = []
        elif len(corners):
            named = self._relocalise(corners, time, interval, samples) or named
        if self._resting and time - self._rested >= REST_SECONDS:
            self._hold_at_rest(time, samples)
        return self._estimate(self._filter, time, named)

    __call__ = update

    def predict(self, time: float | None = None) -> Estimate:
        """Return the state at a time after the last frame's, by default the newest IMU sample's. Nothing is changed."""
        samples, ahead = self._samples(), self._filter and self._filter.copy()
        time = float(time if time is not None else samples[-1, 0] if len(samples) else self._time)
        if not ahead or not time - ahead.time < MAX_COAST_SECONDS:
            return Estimate(time)
        ahead.propagate(samples, time)
        return self._estimate(ahead, time, [])

    @property
    def calibration(self) -> dict[str, float]:
        """What the flight has shown so far: `time_offset` and `readout` in seconds, and `corner_error` as a share."""
        if not self._filter:
            return {}
        return {
            "time_offset": self.time_shift + self._filter.time_offset,
            "readout": float(self._filter.state[layout.READOUT]),
            "corner_error": float(self._filter.nominal["corner_error"][0]),
        }

    def _check_clock(self, time: float, samples: np.ndarray) -> None:
        if not math.isfinite(time):
            raise InputError(f"a frame's time must be a number of seconds, not {time}.")
        if len(samples) and not self._filter and not self._search.hypotheses and self._start:
            first, last = samples[0, 0], samples[-1, 0]
            if not first - MAX_CLOCK_GAP < time < last + MAX_CLOCK_GAP:
                raise InputError(
                    f"a frame's time is {time:,.3f} s, and the IMU's samples run from {first:,.3f} to {last:,.3f} s. "
                    "Give both in seconds on one clock, as in detector(frame, time=...)."
                )

    def _corners(self, detection: Detection) -> np.ndarray:
        """Return the detected corners as the filter takes them."""
        gates, camera = detection.gates, self.camera
        corners = np.empty((4 * len(gates), CORNER_COLUMNS))
        if gates:
            pixels = np.concatenate([gate.corners for gate in gates])
            if detection.frame_size != camera.size:
                camera.check_frame(detection.frame_size)
                pixels = rescale_points(pixels, detection.frame_size, camera.size)
            corners[:, :ROW], valid = camera.unproject(pixels)
            corners[:, ROW] = (pixels[:, 1] + 0.5) / camera.height - 0.5
            corners[:, SEEN] = valid & np.concatenate([gate.visible for gate in gates])
            scales = [1 + ERROR_GROWTH * (USUAL_CONFIDENCE - gate.confidence) for gate in gates]
            corners[:, ERROR_SCALE] = np.repeat(scales, 4)
        return corners.reshape(-1, 4, CORNER_COLUMNS)

    def _is_sure(self, estimate: Filter) -> bool:
        metres, radians = estimate.deviations()
        return metres < MAX_POSITION_ERROR * self.course.side and radians < MAX_ATTITUDE_ERROR

    def _follow(self, corners: np.ndarray, time: float, interval: float, samples: np.ndarray) -> list[int]:
        """Move the filter on to a frame, and correct it if it is sure enough to name gates alone."""
        named, current = [-1] * len(corners), self._filter
        if not current:
            return named
        current.propagate(samples, time + current.time_offset)
        astray = not current.inertial and self._doubt > SEARCH_DOUBT
        if self._fixed and (astray or not self._is_sure(current)):  # from here on it has to compete
            self._fixed = False
            self._search.hypotheses.append(Hypothesis(current.copy(), 0.0, current.gates, [-1], MIN_DETECTIONS))
        if not self._fixed:
            if not current.deviations()[0] < MAX_DRIFT * self.course.side:
                self._filter = None
        elif len(corners):
            named = current.correct(corners, time)[0]
            self._weigh_doubt(current, corners, named, interval)
        return named

    def _weigh_doubt(self, current: Filter, corners: np.ndarray, named: list[int], interval: float) -> None:
        if current.inertial:
            missed, seen, seconds = max(named) < 0, corners[..., SEEN].sum(1).max(), DOUBT_SECONDS
        else:  # it can follow a window for seconds, so it must explain the most confident detection
            surest = int(corners[:, 0, ERROR_SCALE].argmin())
            missed, seen, seconds = named[surest] < 0, corners[surest, :, SEEN].sum(), UNAIDED_DOUBT_SECONDS
        if not missed or seen >= WHOLE_CORNERS:
            self._doubt += min(interval / seconds, MAX_DOUBT_STEP) * (missed - self._doubt)

    def _relocalise(self, corners: np.ndarray, time: float, interval: float, samples: np.ndarray) -> list[int] | None:
        self._first_sight = min(self._first_sight, time)
        start = self._start if time - self._first_sight < START_SECONDS else None
        best = self._search.update(corners, time, interval, samples, start)
        if start and self.track.start and time == self._first_sight:  # one gate says little of where one is beside it
            deviation = STATED_START_ERROR * self.course.side
            for one in self._search.hypotheses:
                apart = math.dist(one.filter.pose.position, start.pose.position)
                if apart < AT_START_DEVIATIONS * math.hypot(deviation, one.filter.deviations()[0]):
                    one.filter.observe_position(start.pose.position, deviation)
                    self._resting.append(one.filter)
        if not best or not self._is_sure(best.filter):
            return None
        if len(best.gates) < min(self._gates_needed(best), len(self.course.openings)):
            return None
        self._filter, self._fixed, self._doubt, self._start, self._search.hypotheses = best.filter, True, 0.0, None, []
        return best.named

    def _hold_at_rest(self, time: float, samples: np.ndarray) -> None:
        """Give a zero-velocity update to the filters that began at the stated start. It tells them where up is."""
        self._rested, recent = time, samples[np.abs(samples[:, 0] - time) < REST_SECONDS / 2]
        if time - self._first_sight > START_SECONDS or not _is_still(recent):
            self._resting = []
        for one in self._resting:
            one.observe_rest(REST_SPEED)

    def _gates_needed(self, best: Hypothesis) -> int:
        """Return how many gates a hypothesis must have named to become the fix."""
        if self._fixed and self._filter:
            # Any window is some gate from somewhere, and with one true gate it makes two. That cannot outweigh an IMU
            # that has carried the drone from one gate to another.
            return 3 if self._filter.inertial and len(self._filter.gates) > 1 else 2
        return 1 if best.filter.inertial else 2  # one gate looks like any other, unless an IMU tells where to expect it

    def _estimate(self, current: Filter | None, time: float, named: list[int]) -> Estimate:
        gates = tuple(self.course.numbers[number] if number >= 0 else None for number in named)
        if not current:
            return Estimate(time, gates=gates, ranges=(None,) * len(gates))
        pose, openings = current.pose, self.course.openings
        ranges = tuple(math.dist(pose.position, openings[n].pose.position) if n >= 0 else None for n in named)
        lost = not self._fixed or self._doubt > LOST_DOUBT or not self._is_sure(current)
        return Estimate(current.time, lost, pose, current.velocity, current.motion_covariance(), gates, ranges)


def _is_still(samples: np.ndarray) -> bool:
    if not len(samples):
        return False
    rate, force = np.linalg.norm(samples[:, 1:].mean(0).reshape(2, 3), axis=1).tolist()
    return bool(rate < REST_RATE and abs(force - GRAVITY) < REST_FORCE)


def _level(course: Course) -> np.ndarray:
    """Return the attitude of a hovering body whose camera looks along x."""
    up = course.rig["thrust"][0]
    left = np.cross(up, course.mount.rotation[:, 2])
    left = left / np.linalg.norm(left) if left.any() else -course.mount.rotation[:, 0]
    return np.array([np.cross(left, up), left, up])


def _imu_rows(time: ArrayLike, gyro: ArrayLike, accel: ArrayLike) -> np.ndarray:
    with suppress(TypeError, ValueError):
        rows = np.empty((np.size(time), 7))
        if np.shape(gyro)[-1:] == np.shape(accel)[-1:] == (3,) and np.size(gyro) == np.size(accel) == 3 * len(rows):
            rows[:, 0], rows[:, 1:4], rows[:, 4:] = time, gyro, accel
            if np.isfinite(rows).all():
                return rows
    raise InputError("an IMU sample is a time, three body rates and three accelerations, all finite numbers.")
