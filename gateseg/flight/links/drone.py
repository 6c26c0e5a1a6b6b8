"""The user's drone file: how commands become this drone's throttle and sticks."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from gateseg.core.config import Settings, Share, base_folder, read_yaml, validate
from gateseg.core.errors import InputError
from gateseg.flight.commands import GRAVITY
from gateseg.flight.links.betaflight import Config, parse_config, read_config
from gateseg.flight.links.sticks import Sticks

IDLE_MARGIN = 3.0  # m/s² by which the map's first thrust, the least that is ever sent, may exceed the airframe's idle


def _read_diff(value: Any, info: ValidationInfo) -> Any:
    if value is None or isinstance(value, Config):
        return value
    if not isinstance(value, str | Path):
        raise ValueError("give the name of the file that holds Betaflight's `diff all`")
    if "\n" in str(value):
        return parse_config(str(value), "the drone file's `diff all`")
    return read_config(base_folder(info) / Path(value).expanduser())


class Drone(Settings):
    """What a link has to know of a real drone."""

    thrust_map: Annotated[list[tuple[Share, Annotated[float, Field(ge=0)]]], Field(min_length=2)] | None = None
    """Pairs of throttle, 0 to 1, and the thrust over the drone's mass that it gives, in m/s². Only racing needs it."""
    camera_tilt_deg: Annotated[float, Field(ge=-90, le=90)]
    betaflight: Annotated[Config | None, BeforeValidator(_read_diff)] = None
    """Its `diff all`: a file's name, or the text itself."""
    rates: Any = None
    """Links to Betaflight refuse it, since they read the rates from `betaflight`. Others have no use for it."""
    accept_held_commands: bool = False
    """Fly although the last command would be held for long, if this computer or its cable failed."""
    safe_thrust: Annotated[float, Field(ge=0, le=GRAVITY)] = 8.0
    """The safe state's thrust on Betaflight, in m/s². It is below hover, as centred sticks do not level the drone."""
    link_timeout: Annotated[float, Field(gt=0, le=60)] = 0.25
    """Seconds of silence from the flight controller that count as a lost link."""
    ack_timeout: Annotated[float, Field(ge=0.02, le=60)] = 0.04
    """Seconds for which an MSP command may go unacknowledged. The median may be half of this."""

    @classmethod
    def load(cls, path: Path) -> "Drone":
        """Read a drone file. None is bundled, since a thrust map has to be measured."""
        return validate(cls, read_yaml(path), path, path.parent)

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
        """Refuse a drone that cannot reach the thrust and body rates that a policy for this airframe may command."""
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
        if self.betaflight:
            self._check_sticks(airframe, idle)

    def _check_sticks(self, airframe: Mapping[str, Any], idle: float) -> None:
        assert self.thrust_map
        sticks, wanted = self.sticks, airframe["max_body_rates"]
        if any(most < rate for most, rate in zip(sticks.max_rates, wanted, strict=True)):
            raise InputError(
                f"{sticks.config.source}: the policy may ask for {[math.ceil(math.degrees(rate)) for rate in wanted]} "
                f"deg/s, and rateprofile {sticks.config.rateprofile} reaches "
                f"{[round(math.degrees(rate)) for rate in sticks.max_rates]}. Raise its rates and rate limits, "
                "centre mid_rc and rxrange, and save `diff all` again."
            )
        least, most = np.interp(sticks.throttle_span, *np.transpose(self.thrust_map))
        if most < airframe["max_thrust_command"] or least > idle + IDLE_MARGIN:
            raise InputError(
                f"{sticks.config.source}: the throttle stick gives {least:.1f} to {most:.1f} m/s², and the policy may "
                f"ask for {idle:.1f} to {airframe['max_thrust_command']:g}. Check throttle_limit_percent, the throttle "
                "curve and rxrange, and save `diff all` again."
            )

    def check_hold(self, problem: str) -> None:
        """Refuse firmware that holds the last command, unless the drone file accepts that."""
        if not self.accept_held_commands:
            raise InputError(f"{problem}, or accept that risk with `accept_held_commands: true` in the drone file.")

    @cached_property
    def sticks(self) -> Sticks:
        """The inverse of Betaflight's rate and throttle curves."""
        assert self.betaflight
        return Sticks(self.betaflight)

    def throttle(self, thrust: float) -> float:
        """Return the throttle, within the map's ends, for a thrust in m/s²."""
        assert self.thrust_map
        throttles, thrusts = zip(*self.thrust_map, strict=True)
        return float(np.interp(thrust, thrusts, throttles))
