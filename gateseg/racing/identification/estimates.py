"""An airframe from its parts alone: blade-element theory, a DC motor, and scaling from a 5-inch racer.

The constants are our estimates of typical parts, and were not fitted to measurements.
"""

import math
from typing import Any

from gateseg.racing.identification.parts import Parts
from gateseg.racing.sim.airframe import Airframe, Propeller
from gateseg.racing.sim.blades import pack_blades, pack_propeller, rotor_loads

CELL_VOLTS = 3.9  # unloaded, in the middle of a flight
STATOR_VOLUME = 0.022**2 * 0.007  # m³, as diameter squared times height, of a 2207 motor
MOTOR_MASS = 0.037  # kg, of that motor with its propeller
# Its loss of speed with torque, in rad/s for each N m, with the ESC's and the battery's resistance. It falls with size.
SPEED_DROOP, DROOP_EXPONENT = 4900.0, -1.75
BODY_GYRATION = 0.16  # of the wheelbase: the radius of gyration of all but the motors
FLATNESS = 0.9  # the yaw inertia over the other two together, which is 1 for a flat body
REFERENCE_STATION = 0.75  # of the radius, where a propeller's nominal pitch is measured


def estimate(parts: Parts, idle: float) -> dict[str, Any]:
    """Return the physical fields of an `Airframe`, for motors that idle at this share of full output."""
    reference = Airframe.load("kingfisher")
    propeller, arm = _propeller(parts, reference.propeller), parts.wheelbase / 8**0.5
    thrust, _, torque, _ = rotor_loads(pack_propeller(propeller, pack_blades(reference)["camber"]), 1000.0, 0.0, 0.0)
    size = parts.stator_diameter**2 * parts.stator_height / STATOR_VOLUME
    droop, drag = SPEED_DROOP * size**DROOP_EXPONENT, torque / 1000**2

    def speed(output: float) -> float:  # where the speed that is lost to the propeller's torque makes up the rest
        unloaded = (idle + (1 - idle) * output) * parts.cells * CELL_VOLTS * parts.kv * math.tau / 60
        return 2 * unloaded / (1 + math.sqrt(1 + 4 * droop * drag * unloaded))

    motors = min(4 * MOTOR_MASS * size, 0.4 * parts.mass)
    inertia = motors * arm**2 + (parts.mass - motors) * (BODY_GYRATION * parts.wheelbase) ** 2
    lag = propeller.typical_inertia / (1 / droop + 2 * drag * speed(0.3))
    area = (parts.wheelbase / (2 * math.hypot(*reference.rotor_offset))) ** 2
    return {
        "mass": parts.mass,
        "inertia": (inertia, inertia, 2 * FLATNESS * inertia),
        "rotor_offset": (arm, arm),
        "motor_time_constant": min(max(lag, 0.015), 0.09),
        "thrust_coefficient": thrust / 1000**2,
        "torque_to_thrust": torque / thrust,
        "max_motor_thrust": thrust * (speed(1) / 1000) ** 2,
        "idle_speed": speed(0),
        "motor_curve": 4 * ((speed(0.5) - speed(0)) / (speed(1) - speed(0)) - 0.5),
        "drag_areas": tuple(area * part for part in reference.drag_areas),
        "propeller": propeller,
    }


def _propeller(parts: Parts, reference: Propeller) -> Propeller:
    """Return the reference's blades, at another size and pitch."""
    radius = parts.diameter / 2
    angle = math.degrees(math.atan(parts.pitch / (math.tau * REFERENCE_STATION * radius)))
    changes: dict[str, Any] = {
        "radius": radius,
        "blades": parts.blades,
        "pitch_deg": angle - REFERENCE_STATION * reference.twist_deg,
    }
    changes["chord"] = tuple(chord * radius / reference.radius for chord in reference.chord)
    return Propeller(**dict(reference) | changes)
