"""Blade-element momentum theory, for one rotor with rigid blades and uniform inflow."""

import math
from typing import Any

import numpy as np
from scipy.optimize import brentq

from gateseg.core.errors import InputError
from gateseg.core.jit import inlined, kernel
from gateseg.racing.sim.airframe import Airframe, Propeller

AIR_DENSITY = 1.204
RINGS = 4  # Gauss points along a blade
AZIMUTHS = ((1.0, 0.25), (0.0, 0.5), (-1.0, 0.25))  # the sines of four places round the disc, and their shares
# Momentum theory fails in the vortex ring state. Adding this share of the squared descent speed to the squared flow
# through the disc bridges it, and puts ideal autorotation at the measured 1.7 times the hover inflow.
WAKE = 1 / 7.67
CAMBER = (-0.1, 0.25)  # the plausible range of the lift offset that `pack_blades` solves for

BLADES = np.dtype([("disc", "f8"), ("lift", "f8"), ("camber", "f8"), ("drag", "f8"), ("rings", "f8", (RINGS, 4))])


def pack_propeller(propeller: Propeller, camber: float) -> np.void:
    """Return a `BLADES` record. Each ring has its radius, its area of blade, and the sine and cosine of its pitch."""
    places, weights = np.polynomial.legendre.leggauss(RINGS)
    share = (places + 1) / 2
    pitch = np.radians(propeller.pitch_deg + propeller.twist_deg * share)
    areas = propeller.blades * np.interp(share, (0, 1), propeller.chord) * weights / 2 * propeller.radius
    rings = np.column_stack([share * propeller.radius, areas, np.sin(pitch), np.cos(pitch)])
    return np.array([(math.pi * propeller.radius**2, propeller.lift, camber, propeller.drag, rings)], BLADES)[0]


def pack_blades(airframe: Airframe) -> np.void:
    """Return the `BLADES` whose camber, which adds to sin(a) cos(a), gives the thrust coefficient in still air."""
    blades = pack_propeller(airframe.propeller, 0.0)

    def excess(camber: float) -> float:
        blades["camber"] = camber
        return rotor_loads(blades, 1000.0, 0.0, 0.0)[0] / 1000**2 / airframe.thrust_coefficient - 1

    if not excess(CAMBER[0]) < 0 < excess(CAMBER[1]):
        raise InputError(
            f"its propeller gives {1 + excess(0):.2g} times the thrust of its thrust_coefficient. "
            "Check both: lengths are in metres, and the coefficient is in N for each (rad/s)²."
        )
    blades["camber"] = brentq(excess, *CAMBER)
    return blades


@inlined
def _elements(blades: Any, speed: float, edgewise: float, inflow: float) -> tuple[float, float, float, float]:
    thrust = drag = torque = roll = 0.0
    for ring in range(RINGS):
        radius, area = blades.rings[ring, 0], blades.rings[ring, 1]
        sin, cos = blades.rings[ring, 2], blades.rings[ring, 3]
        for side, share in AZIMUTHS:
            tangential = speed * radius + edgewise * side
            normal, chordwise = tangential * sin - inflow * cos, tangential * cos + inflow * sin
            squared = tangential**2 + inflow**2
            scale = AIR_DENSITY / 2 * area * share / max(math.sqrt(squared), 1e-9)
            lift = scale * blades.lift * (normal * chordwise + blades.camber * squared)
            resistance = scale * blades.drag * normal**2
            up, back = lift * tangential - resistance * inflow, lift * inflow + resistance * tangential
            thrust, drag = thrust + up, drag + back * side
            torque, roll = torque + back * radius, roll + up * radius * side
    return thrust, drag, torque, roll


@kernel
def rotor_loads(blades: Any, speed: float, edgewise: float, climb: float) -> tuple[float, float, float, float]:
    """Return a rotor's thrust, its drag in its plane, its shaft torque, and the moment of its advancing side."""
    # The induced velocity is where the blades and momentum agree on the thrust. The secant method finds it.
    last, last_gap = 0.0, _elements(blades, speed, edgewise, climb)[0]
    induced = math.copysign(0.5 * math.sqrt(abs(last_gap) / (2 * AIR_DENSITY * blades.disc)), last_gap)
    for _ in range(30):
        loads = _elements(blades, speed, edgewise, climb + induced)
        flow = math.sqrt(edgewise**2 + (climb + induced) ** 2 + WAKE * min(climb * np.sign(induced), 0.0) ** 2)
        gap = loads[0] - 2 * AIR_DENSITY * blades.disc * induced * flow
        if abs(gap) < 1e-5 * abs(loads[0]) + 1e-9 or gap == last_gap:
            break
        last, last_gap, induced = induced, gap, induced - gap * (induced - last) / (gap - last_gap)
    return loads
