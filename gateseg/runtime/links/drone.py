"""The user's drone file: how commands become this drone's throttle and sticks."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from gateseg.core.config import Settings, Share, read_yaml, repeated, validate
from gateseg.core.errors import InputError
from gateseg.runtime.policy import GRAVITY

Degrees = Annotated[float, Field(ge=10, le=1998)]
_STICKS = np.linspace(0, 1, 1001)
# Betaflight takes a throttle under `min_check`, 5% by default, with full yaw as the gesture that arms.
LEAST_STICK_THROTTLE = 0.06
IDLE_MARGIN = 3.0  # m/s²: the map's first thrust is the least that is ever sent


class Rates(Settings):
    """Betaflight's "Actual" rates for roll, pitch and yaw, as its Configurator shows them."""

    center: Annotated[tuple[Degrees, Degrees, Degrees], repeated(3)]
    max: Annotated[tuple[Degrees, Degrees, Degrees], repeated(3)]
    expo: Annotated[tuple[Share, Share, Share], repeated(3)]

    @cached_property
    def curves(self) -> list[np.ndarray]:
        """Each axis's rad/s, from a centred stick to a full one."""
        x = _STICKS
        return [
            np.radians(center * x + max(0, most - center) * x * (expo * x**5 + (1 - expo) * x))
            for center, most, expo in zip(self.center, self.max, self.expo, strict=True)
        ]

    def sticks(self, rates: np.ndarray) -> list[float]:
        """Return the deflections, -1 to 1, that give these rates in rad/s."""
        return [
            math.copysign(np.interp(abs(rate), curve, _STICKS), rate)
            for rate, curve in zip(rates, self.curves, strict=True)
        ]


class Drone(Settings):
    """What a link has to know of a real drone."""

    thrust_map: Annotated[list[tuple[Share, Annotated[float, Field(ge=0)]]], Field(min_length=2)] | None = None
    """Pairs of throttle, 0 to 1, and the thrust over the drone's mass that it gives, in m/s². Only racing needs it."""
    camera_tilt_deg: Annotated[float, Field(ge=-90, le=90)]
    rates: Rates | None = None
    safe_thrust: Annotated[float, Field(ge=0, le=GRAVITY)] = 8.0
    """Betaflight's in the safe state, in m/s². It is under a hover's because centred sticks do not level the drone."""
    link_timeout: Annotated[float, Field(gt=0, le=60)] = 0.25
    """Seconds of silence from the flight controller that count as a lost link."""

    @classmethod
    def load(cls, path: Path) -> "Drone":
        """Read a drone file. None is bundled, since a thrust map has to be measured."""
        return validate(cls, read_yaml(path), path)

    @model_validator(mode="after")
    def _check_map(self) -> "Drone":
        if not self.thrust_map:
            return self
        if (np.diff(self.thrust_map, axis=0) <= 0).any():
            raise ValueError("thrust_map: both the throttle and the thrust must rise from each pair to the next")
        if not self.thrust_map[0][1] < GRAVITY < self.thrust_map[-1][1]:
            raise ValueError(f"thrust_map: it must span a hover, {GRAVITY}. Give thrust over mass, in m/s²")
        return self

    def check_reach(self, airframe: Mapping[str, Any], path: Path) -> None:
        """Refuse a drone that cannot give all that a policy for this airframe may ask."""
        if not self.thrust_map:
            raise InputError(f"{path}: a racing policy asks for thrust. Add a thrust_map: see docs/flying.md.")
        if self.thrust_map[-1][1] < airframe["max_thrust_command"]:
            raise InputError(
                f"{path}: thrust_map ends at {self.thrust_map[-1][1]:g} m/s², and the policy may ask for "
                f"{airframe['max_thrust_command']:g}. Measure further, or train with a lower max_thrust_command."
            )
        if self.thrust_map[-1][1] > 2 * (motors := 4 * airframe["max_motor_thrust"] / airframe["mass"]):
            raise InputError(
                f"{path}: thrust_map ends at {self.thrust_map[-1][1]:g}, and the airframe's motors give {motors:.0f} "
                "m/s². Give thrust over mass, in m/s², and not grams."
            )
        idle = 4 * airframe["thrust_coefficient"] * airframe["idle_speed"] ** 2 / airframe["mass"]
        if self.thrust_map[0][1] > idle + IDLE_MARGIN:
            raise InputError(
                f"{path}: thrust_map starts at {self.thrust_map[0][1]:g} m/s², and the policy may ask for as little as "
                f"{idle:.1f}. Add a pair near idle."
            )
        wanted = airframe["max_body_rates"]
        if self.rates and any(curve[-1] < rate for curve, rate in zip(self.rates.curves, wanted, strict=True)):
            raise InputError(
                f"{path}: the policy may ask for {[math.ceil(math.degrees(rate)) for rate in wanted]} deg/s. "
                "Raise rates.max to that, here and in Betaflight."
            )

    def throttle(self, thrust: float) -> float:
        """Return the throttle, within the map's ends, for a thrust in m/s²."""
        assert self.thrust_map
        throttles, thrusts = zip(*self.thrust_map, strict=True)
        return float(np.interp(thrust, thrusts, throttles))

    def channels(self, thrust: float, body_rates: np.ndarray) -> list[float]:
        """Return Betaflight's roll, pitch, throttle and yaw channels, in microseconds."""
        assert self.rates
        # High is roll right, nose down and yaw right. Only the last is negative in forward-left-up axes.
        roll, pitch, yaw = self.rates.sticks(body_rates)
        throttle = max(self.throttle(thrust), LEAST_STICK_THROTTLE)
        return [1500 + 500 * roll, 1500 + 500 * pitch, 1000 + 1000 * throttle, 1500 - 500 * yaw]
