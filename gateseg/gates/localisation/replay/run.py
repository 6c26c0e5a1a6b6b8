"""What `predict --track` adds to each frame, and what it says of the flight at the end."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gateseg.core.bundled import locate
from gateseg.core.errors import InputError
from gateseg.core.files import atomic
from gateseg.core.progress import log
from gateseg.gates.detector import Detection
from gateseg.gates.localisation.localizer import TRACK_ERROR, Localizer
from gateseg.gates.localisation.propagation import MAX_SAMPLE_GAP
from gateseg.gates.localisation.replay.imu_check import GyroCheck
from gateseg.gates.localisation.replay.overlay import TrackMap, draw_localisation
from gateseg.gates.localisation.replay.timed_frames import TimedFrames
from gateseg.gates.localisation.tracker import Tracker
from gateseg.geometry.camera import Camera
from gateseg.inference.predict import Prediction, Writer
from gateseg.io.imu_log import read_imu
from gateseg.io.pose_log import TUM
from gateseg.io.video.files import Frame
from gateseg.io.video.live import LiveFrames

POSES = "poses.txt"
READ_AHEAD = 0.2  # s of samples past a frame, since the filter may find that the frames' clock is early
MIN_COVERED = 0.9  # share of the frames' time that the IMU should cover
MIN_LOCALISED = 0.5  # share of the frames with a gate, below which the likely causes are listed


class Replay:
    """Runs a tracker and a localiser along a recording or a stream."""

    def __init__(
        self,
        frames: TimedFrames | LiveFrames,
        track: str | Path,
        camera: Camera | None,
        mount: str | None = None,
        imu: Path | None = None,
        imu_topic: str | None = None,
        time_offset: float = 0.0,
        track_error: float | None = None,
    ) -> None:
        camera = camera or (frames.camera() if isinstance(frames, TimedFrames) else None)
        if not camera:
            raise InputError(f"{frames.source}: --track needs a calibration. Give one with --camera.")
        if not math.isfinite(time_offset):
            raise InputError(f"--time-offset must be a number of seconds, not {time_offset}.")
        self.localizer = Localizer(track, camera, mount, TRACK_ERROR if track_error is None else track_error)
        self.tracker, self.map = Tracker(), TrackMap(self.localizer.track)
        self.check = GyroCheck(camera, self.localizer.course.mount)
        self.time_offset, self.samples, self.inputs = time_offset, np.empty((0, 7)), [locate("track", track)]
        self._fed = self._with_gates = self._localised = 0
        if imu or imu_topic:
            if not isinstance(frames, TimedFrames):
                raise InputError("an IMU's log has no samples of a live source. Feed a gateseg.Localizer from Python.")
            self.imu = imu or frames.source
            self.samples = read_imu(self.imu, imu_topic)
            self.inputs.append(self.imu)
            self._check_overlap(*frames.span())

    def _check_overlap(self, first: float, last: float) -> None:
        shift, (start, end) = self.time_offset + self.localizer.time_shift, self.samples[[0, -1], 0]
        shared = min(end, last + shift) - max(start, first + shift)
        spans = (
            f"{self.imu}: its samples run from {start:,.2f} to {end:,.2f} s, and the frames from {first + shift:,.2f}"
        )
        spans += f" to {last + shift:,.2f} s" if last < math.inf else " s"
        if shared < 0:
            raise InputError(
                f"{spans}, so they are on different clocks. If both began together, give "
                f"--time-offset {start - first - self.localizer.time_shift:.3f}."
            )
        gaps = np.diff(self.samples[:, 0].clip(first + shift, last + shift))
        if last < math.inf and shared - gaps[gaps > 2 * MAX_SAMPLE_GAP].sum() < MIN_COVERED * (last - first):
            log.warning("%s. Frames outside them, or in a gap between them, are localised by corners alone.", spans)

    def extend(self, prediction: Prediction, detection: Detection) -> Prediction:
        """Add identities and the drone's state to a frame's line and overlay."""
        time = detection.time + self.time_offset
        shifted, imu_time = replace(detection, time=time), time + self.localizer.time_shift
        vars(shifted)["gates"] = detection.gates  # they are cached, and need not be read again
        if (
            len(self.samples)
            and self.samples[0, 0] < imu_time + READ_AHEAD
            and imu_time < self.samples[-1, 0] + READ_AHEAD
        ):
            start, end = np.searchsorted(self.samples[:, 0], [imu_time - 1, imu_time + READ_AHEAD]).tolist()
            new, self._fed = self.samples[self._fed or start : end], end
            self.localizer.add_imu(new[:, 0], new[:, 1:4], new[:, 4:])
        gates, estimate = self.tracker(shifted), self.localizer(shifted)
        self.map.add(estimate)
        if len(self.samples):
            self.check.add(detection, gates, imu_time)
        self._with_gates, self._localised = self._with_gates + bool(gates), self._localised + (not estimate.lost)
        for fields, tracked, number, metres in zip(
            prediction.fields["gates"], gates, estimate.gates, estimate.ranges, strict=True
        ):
            fields |= {"id": tracked.id, "track_gate": number, "range": metres and round(metres, 3)}
        return prediction._replace(
            fields=prediction.fields | {"drone": estimate.to_dict()},
            overlay=lambda: draw_localisation(prediction.overlay(), gates, estimate, self.map),
        )

    def writers(self) -> dict[str, Callable[[Path], AbstractContextManager[Writer]]]:
        """Return its own result's name, and what opens its writer."""
        return {POSES: _pose_writer}

    def finish(self) -> dict[str, Any]:
        """Warn of what went wrong, and return the summary."""
        if fault := len(self.samples) and self.check.fault(self.samples):
            log.warning("%s: the gyro does not match the pictures: %s.", self.imu, fault)
        elif self._localised < MIN_LOCALISED * self._with_gates:
            log.warning(
                "the drone was found in only %d frames, though %d show a gate. Check the track's positions, openings "
                "and start, --camera and --mount.%s",
                self._localised,
                self._with_gates,
                "" if len(self.samples) else " Without an IMU, it must see two gates close together in time.",
            )
        found = self.localizer.calibration
        if found:
            found["time_offset"] += self.time_offset
        return {"localised": self._localised, **{name: round(value, 4) for name, value in found.items()}}


@contextmanager
def _pose_writer(path: Path) -> Iterator[Writer]:
    with atomic(path) as partial, partial.open("w") as file:
        print("#", *TUM, file=file)

        def write(frame: Frame, prediction: Prediction) -> None:
            if not (drone := prediction.fields["drone"])["lost"]:
                quaternion = Rotation.from_matrix(drone["rotation"]).as_quat()
                print(*(f"{value:.6f}" for value in (drone["time"], *drone["position"], *quaternion)), file=file)

        yield write
