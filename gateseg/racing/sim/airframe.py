"""Airframe files."""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from gateseg.core.config import ExistingPath, Settings, load_settings
from gateseg.flight.commands import GRAVITY

LEAST_THRUST_TO_WEIGHT = 1.4  # the weakest drone of the randomisation has 76% of this, and must still climb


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
    """The flight controller's angular acceleration for each rad/s of error."""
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

    def record(self) -> dict[str, Any]:
        """Return the fields that a policy stores, and is checked against before it flies."""
        return self.model_dump(mode="json", exclude={"flight_log"})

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
        if max(self.rate_gains) * self.motor_time_constant > 2:
            raise ValueError(f"the body rates would ring: keep rate_gains under {2 / self.motor_time_constant:.0f}")
        return self
