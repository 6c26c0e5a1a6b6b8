"""Airframe files."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from gateseg.core.config import ExistingPath, Settings, load_settings
from gateseg.flight.commands import GRAVITY

LEAST_THRUST_TO_WEIGHT = 1.4  # the weakest drone of the randomisation has 76% of this, and must still climb
ROTOR_INERTIA, ROTOR_RADIUS = 6e-6, 0.0648  # kg m² and m: our estimate for a 5-inch propeller on a 2207 motor
Estimate = Literal[
    "inertia", "motor_time_constant", "max_motor_thrust", "motor_curve", "sag", "rotor_drag", "rate_gains",
    "smoothing_hz", "camera_offset",
]  # fmt: skip
Pidf = Annotated[tuple[Annotated[float, Field(ge=0, le=1000)], ...], Field(min_length=4, max_length=4)]
Cutoff = Annotated[float, Field(ge=5, le=1000)]


class Propeller(Settings):
    """A propeller, for blade-element momentum theory."""

    radius: PositiveFloat
    blades: Annotated[int, Field(ge=2, le=8)]
    pitch_deg: Annotated[float, Field(gt=0, lt=60)]
    """At the hub."""
    twist_deg: Annotated[float, Field(gt=-60, lt=60)]
    """Added to the pitch, from the hub to the tip."""
    chord: tuple[PositiveFloat, PositiveFloat]
    """At the hub and at the tip."""
    lift: PositiveFloat
    """The lift coefficient is this times sin(a) cos(a), at an angle of attack a."""
    drag: NonNegativeFloat
    """The drag coefficient is this times sin(a)²."""

    @property
    def typical_inertia(self) -> float:
        """Of a propeller of this size and its motor's bell, in kg m²."""
        return ROTOR_INERTIA * (self.radius / ROTOR_RADIUS) ** 4


class Tune(Settings):
    """Betaflight's rate loop, in the units of its CLI. The defaults are 4.5's, with a 150 Hz receiver."""

    roll: Pidf = (45, 80, 30, 120)
    """P, I, D and F. Where D is dynamic, give its least."""
    pitch: Pidf = (47, 84, 34, 125)
    yaw: Pidf = (45, 80, 0, 120)
    smoothing_hz: Cutoff = 56
    """The cutoff of RC smoothing, for the setpoints and their feedforward."""
    throttle_smoothing_hz: Cutoff = 56
    iterm_relax_hz: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (15, 15, 0)
    """`iterm_relax_cutoff` for each axis, or 0 where it is off."""
    iterm_limit: NonNegativeFloat = 400
    pidsum_limit: PositiveFloat = 500
    pidsum_limit_yaw: PositiveFloat = 400
    throttle_boost: Annotated[float, Field(ge=0, le=100)] = 5
    thrust_linear: Annotated[float, Field(ge=0, le=150)] = 0


def _missing(model: type[Settings], section: Any) -> list[str]:
    """List the required keys that a section lacks."""
    given = [str(key).lower().replace("-", "_") for key in section] if isinstance(section, dict) else model.model_fields
    if not set(given) <= set(model.model_fields):
        return []  # a misspelt key has a better message
    return [name for name, field in model.model_fields.items() if field.is_required() and name not in given]


class Airframe(Settings):
    """A quadrotor in X form, in SI units and forward-left-up axes."""

    mass: Annotated[float, Field(ge=0.01, le=50)]
    inertia: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    rotor_offset: tuple[PositiveFloat, PositiveFloat]
    """Of the front left rotor from the centre: forward and left."""
    motor_time_constant: Annotated[float, Field(ge=0.01, le=0.2)]
    thrust_coefficient: PositiveFloat
    """A rotor's thrust in still air, over its speed squared."""
    torque_to_thrust: PositiveFloat
    max_motor_thrust: PositiveFloat
    idle_speed: PositiveFloat
    drag_areas: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    """Of the body along each axis, times its drag coefficient."""
    propeller: Propeller
    max_thrust_command: PositiveFloat
    """The most collective thrust that a policy may ask for, in m/s²."""
    max_body_rates: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    rate_gains: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (20.0, 20.0, 10.0)
    """The ideal rate loop's angular acceleration for each rad/s of error."""
    betaflight: Tune | None = None
    """With it, Betaflight's rate loop flies instead of the ideal one."""
    motor_curve: Annotated[float, Field(ge=-0.5, le=0.9)] = 0.0
    """At a motor output u, the rotor's speed is u + motor_curve * u * (1 - u) of the way from idle to its top."""
    rotor_inertia: Annotated[float, Field(gt=0, le=0.01)] | None = None
    """Of a propeller and its motor's bell. By default it is estimated from the radius."""
    rotor_drag: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    """The whole linear drag along each axis at a hover, in N for each m/s. By default it is the aerodynamics' own."""
    sag: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The rate at which thrust falls as the battery drains, as a share for each minute."""
    camera_offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Of the lens from the centre."""
    estimated: tuple[Estimate, ...] = ()
    """The figures that were not measured, which are randomised more widely."""
    flight_log: ExistingPath | None = None
    """A table to fit the aerodynamics to. Without one they are fitted to blade-element momentum theory."""

    @classmethod
    def load(cls, name: str | Path) -> "Airframe":
        """Read an airframe file or a bundled name."""
        return load_settings(cls, "airframe", name)

    @property
    def radius(self) -> float:
        """Of the sphere that holds the propellers' tips."""
        return math.hypot(*self.rotor_offset) + self.propeller.radius

    @property
    def top_speed(self) -> float:
        """Of a rotor, in rad/s."""
        return math.sqrt(self.max_motor_thrust / self.thrust_coefficient)

    def record(self) -> dict[str, Any]:
        """Return the fields that a policy stores, and is checked against before it flies.

        Optional ones at their defaults are left out, but for `rate_gains`, so that it equals an earlier policy's.
        """
        unused = {name for name, field in Airframe.model_fields.items() if getattr(self, name) == field.default}
        return self.model_dump(mode="json", exclude=unused - {"rate_gains"} | {"flight_log"})

    @model_validator(mode="before")
    @classmethod
    def _name_all_missing_keys(cls, tree: Any) -> Any:
        propeller = tree.get("propeller") if isinstance(tree, dict) else None
        if missing := _missing(cls, tree) + [f"propeller.{name}" for name in _missing(Propeller, propeller)]:
            raise ValueError(f"it lacks {', '.join(missing)}. `gateseg drone init` estimates what you cannot measure")
        return tree

    @model_validator(mode="after")
    def _check_it_flies(self) -> "Airframe":
        most, least = 4 * self.max_motor_thrust / self.mass, LEAST_THRUST_TO_WEIGHT * GRAVITY
        if most < least:
            raise ValueError(
                f"its motors lift {most / GRAVITY:.2f} times its weight, and racing needs {LEAST_THRUST_TO_WEIGHT}. "
                "Give mass in kg and max_motor_thrust in N"
            )
        if not least <= self.max_thrust_command <= most:
            raise ValueError(f"max_thrust_command must be from {least:.1f} m/s² to the motors' {most:.1f}")
        if 4 * self.thrust_coefficient * self.idle_speed**2 > self.mass * GRAVITY / 2:
            raise ValueError("idle lifts over half its weight. Give idle_speed in rad/s, thrust_coefficient in N s²")
        if 2 * max(self.inertia) > 1.1 * sum(self.inertia):  # a flat frame is at the limit, and measurements stray
            raise ValueError("no body has that inertia: one moment is more than the other two together")
        if max(self.inertia) > self.mass * self.radius**2:
            raise ValueError("the inertia is more than all its mass at the propellers' tips would give. Use kg m²")
        if min(self.inertia) < 0.005 * self.mass * self.radius**2:
            raise ValueError("the inertia is less than its motors alone would give. Use kg m²")
        if max(self.drag_areas) > 8 * self.radius**2:
            raise ValueError("drag_areas are larger than the whole drone. Use m²")
        if not 0.02 < self.torque_to_thrust / self.propeller.radius < 1:
            raise ValueError(
                "torque_to_thrust does not suit the propeller: it is in metres, about a fifth of its radius"
            )
        if self.propeller.radius > min(self.rotor_offset):
            raise ValueError("the propellers would hit each other: their radius is more than rotor_offset")
        if math.hypot(*self.camera_offset) > 1.5 * self.radius:
            raise ValueError("camera_offset is outside the drone. Use metres")
        if max(self.rotor_drag or [0]) > 5 * self.mass:
            raise ValueError("rotor_drag would stop it within 0.2 s. Use N for each m/s")
        if (self.rotor_inertia or 0) > self.inertia[2] / 10:
            raise ValueError("rotor_inertia is over a tenth of the whole drone's. Use kg m²")
        if max(self.rate_gains) * self.motor_time_constant > 2:
            raise ValueError(f"the body rates would ring: keep rate_gains under {2 / self.motor_time_constant:.0f}")
        return self
