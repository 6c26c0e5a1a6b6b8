"""How the drone that flies differs from its airframe and camera files: ranges, and one flight's draw from them."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from gateseg.core.config import Settings, repeated
from gateseg.core.jit import inlined, kernel
from gateseg.geometry.pose import turn, vector_at
from gateseg.racing.sim.betaflight import D, F, I


def _within(least: float, most: float) -> AfterValidator:
    def check(span: tuple[float, float]) -> tuple[float, float]:
        if not least <= span[0] <= span[1] <= most:
            raise ValueError(f"give one number or [low, high], from {least:g} to {most:g}")
        return span

    return AfterValidator(check)


Range = Annotated[tuple[float, float], repeated(2)]
Factor = Annotated[Range, _within(0.2, 5)]
Gain = Annotated[Range, _within(0, 5)]
Angle = Annotated[Range, _within(-20, 20)]


class Mismatch(Settings):
    """Each is a number, or a range from which every flight draws uniformly. The defaults change nothing."""

    betaflight_share: Annotated[float, Field(ge=0, le=1)] | None = None
    """Of the flights that are behind Betaflight's loop: by default all if the airframe has a tune, and else none."""
    rate_gain: Factor = (1.0, 1.0)
    """On `rate_gains`, or on all of Betaflight's gains. Yaw draws apart from roll and pitch."""
    integral: Gain = (1.0, 1.0)
    derivative: Gain = (1.0, 1.0)
    feedforward: Gain = (1.0, 1.0)
    smoothing: Factor = (1.0, 1.0)
    """On the lag of Betaflight's RC smoothing."""
    motor_lag: Factor = (1.0, 1.0)
    inertia: Factor = (1.0, 1.0)
    thrust: Factor = (1.0, 1.0)
    thrust_curve: Annotated[Range, _within(-0.5, 0.5)] = (0.0, 0.0)
    """The share by which the thrust map is off at `max_thrust_command`, when it is right at a hover."""
    sag: Annotated[Range, _within(0, 1)] = (0.0, 0.0)
    """Added to the airframe's."""
    rotor_drag: Annotated[Range, _within(0, 2)] = (0.0, 0.0)
    """Added linear drag, in m/s² for each m/s. The body's z draws apart from its x and y."""
    camera_tilt_deg: Angle = (0.0, 0.0)
    camera_roll_deg: Angle = (0.0, 0.0)
    camera_yaw_deg: Angle = (0.0, 0.0)
    camera_offset: Annotated[Range, _within(-0.2, 0.2)] = (0.0, 0.0)
    """Metres, drawn for each axis."""
    focal_length: Annotated[Range, _within(0.7, 1.4)] = (1.0, 1.0)
    video_delay: Annotated[Range, _within(-0.1, 0.1)] = (0.0, 0.0)
    """Seconds added to the race's."""
    command_delay: Annotated[Range, _within(-0.05, 0.05)] = (0.0, 0.0)

    def widened(self, estimated: Iterable[str]) -> "Mismatch":
        """Return ranges that also cover the error of these estimated keys of an airframe, about their own middles."""
        spans = {}
        for name, error in dict(ESTIMATE_ERRORS[key] for key in estimated).items():
            own, is_factor = getattr(self, name), Mismatch.model_fields[name].default[0] == 1
            # A factor's range is about its geometric mean. Drag and sag only add to their least.
            centre = math.sqrt(own[0] * own[1]) if is_factor else own[0] if error[0] == 0 else sum(own) / 2
            low, high = (centre * end if is_factor else centre + end for end in error)
            spans[name] = min(own[0], low), max(own[1], high)
        return self.model_copy(update=spans)


ESTIMATE_ERRORS = {
    "inertia": ("inertia", (0.7, 1.4)),
    "motor_time_constant": ("motor_lag", (0.5, 2.0)),
    "max_motor_thrust": ("thrust", (0.8, 1.2)),
    "motor_curve": ("thrust_curve", (-0.15, 0.15)),
    "sag": ("sag", (0.0, 0.3)),
    "rotor_drag": ("rotor_drag", (0.0, 0.4)),
    "rate_gains": ("rate_gain", (0.5, 2.0)),
    "smoothing_hz": ("smoothing", (0.3, 3.0)),
    "camera_offset": ("camera_offset", (-0.05, 0.05)),
}
"""For each figure that an airframe may list as `estimated`: the range that it widens, and to what. Our assumptions."""
RANGES = [name for name in Mismatch.model_fields if name != "betaflight_share"]
MISMATCH = np.dtype([("betaflight_share", "f8"), *[(name, "f8", 2) for name in RANGES]])


def pack_mismatch(mismatch: Mismatch, has_tune: bool) -> np.void:
    """Return a `MISMATCH` record."""
    share = has_tune if mismatch.betaflight_share is None else mismatch.betaflight_share
    return np.array([(share, *(getattr(mismatch, name) for name in RANGES))], MISMATCH)[0]


@kernel
def draw(rng: Any, span: np.ndarray) -> float:
    """Draw from a range. One of no width takes no random number, so that it leaves a seed's flights as they were."""
    return span[0] + (span[1] - span[0]) * rng.random() if span[1] > span[0] else span[0]


@inlined
def _vary_loop(ranges: Any, drone: Any, rng: Any) -> None:
    loop, share = drone.loop, ranges.betaflight_share
    loop.enabled = share >= 1 or (share > 0 and rng.random() < share)
    level, yaw = draw(rng, ranges.rate_gain), draw(rng, ranges.rate_gain)
    integral, derivative = draw(rng, ranges.integral), draw(rng, ranges.derivative)
    feedforward, smoothing = draw(rng, ranges.feedforward), draw(rng, ranges.smoothing)
    for axis, gain in enumerate((level, level, yaw)):
        drone.variation.rate_gains[axis] = gain
        for term in range(4):
            loop.gains[axis, term] *= gain
        loop.gains[axis, I] *= integral
        loop.gains[axis, D] *= derivative
        loop.gains[axis, F] *= feedforward
    for channel in range(4):
        loop.smoothing_lags[channel] *= smoothing


@inlined
def _vary_camera(rules: Any, drone: Any, rng: Any) -> None:
    ranges = rules.mismatch
    roll, tilt = draw(rng, ranges.camera_roll_deg), draw(rng, ranges.camera_tilt_deg)
    error = math.radians(roll), -math.radians(tilt), math.radians(draw(rng, ranges.camera_yaw_deg))
    for i in range(3):
        x, y, z = turn(vector_at(rules.mount, 3 * i), error, 1.0)
        drone.mount[3 * i], drone.mount[3 * i + 1], drone.mount[3 * i + 2] = x, y, z
        drone.camera_offset[i] = rules.camera_offset[i] + draw(rng, ranges.camera_offset)
    drone.focal_length = draw(rng, ranges.focal_length)


@kernel
def vary(rules: Any, drone: Any, rng: Any) -> None:
    """Draw a `DRONE`'s mismatch, on top of the paper's randomisation that it already has."""
    ranges, variation = rules.mismatch, drone.variation
    drone.loop = rules.loop
    _vary_loop(ranges, drone, rng)
    _vary_camera(rules, drone, rng)
    variation.motor_lag = draw(rng, ranges.motor_lag)
    variation.thrust *= draw(rng, ranges.thrust)
    inertia, across, up = draw(rng, ranges.inertia), draw(rng, ranges.rotor_drag), draw(rng, ranges.rotor_drag)
    for i, drag in enumerate((across, across, up)):
        variation.inertia[i] *= inertia
        variation.linear_drag[i] = rules.linear_drag[i] + rules.mass * drag
    drone.thrust_curve, drone.sag = draw(rng, ranges.thrust_curve), rules.sag + draw(rng, ranges.sag)
    drone.video_delay += draw(rng, ranges.video_delay)
    drone.command_delay += draw(rng, ranges.command_delay)
