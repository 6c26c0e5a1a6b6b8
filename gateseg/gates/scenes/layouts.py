"""Where a random hall's gates stand."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from gateseg.gates.scenes.gate_materials import add_backing, add_gate, metal
from gateseg.gates.scenes.pipes import Pipes
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import Pose, rotation
from gateseg.render.scene import Scene
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import log_uniform

# For each support, the range of heights of the frame's underside, in openings
LIFTS = {
    "feet": (0.02, 1.3),
    "pole": (0.2, 2.0),
    "tripod": (0.5, 1.8),
    "posts": (0.1, 1.8),
    "hanging": (0.3, 2.0),
    "none": (0.0, 1.5),
}
TIGHT_SHARE = 0.4  # of courses, whose gates stand so close that they often hide parts of each other
BESIDE_SHARE = 0.25  # of gates, which have another beside them
PITCHED_SHARE = 0.25  # of the gates that have no legs


def add_gates(rng: Random, scene: Scene, library: TextureLibrary, main: Gate, choices: Sequence[Gate]) -> None:
    """Lay gates along a winding line, so that later ones show through earlier ones, and put others beside them."""
    unit, heading = max(main.opening), rng.uniform(-math.pi, math.pi)
    count, mixing = rng.choice([1, 2, 3, 3, 4, 5]), rng.choice([0.1, 0.1, 0.5, 0.9])
    gaps = (0.9, 2.5) if rng.random() < TIGHT_SHARE else (1.8, 5.5)
    x, y = (-1.5 * (count - 1) * unit * side for side in (math.cos(heading), math.sin(heading)))
    beside = []
    for number in range(count):
        design, other = (rng.choice(choices) if rng.random() < mixing else main for _ in range(2))
        design = design if number else main
        yaw = heading + rng.gauss(0, 0.35) + (math.pi if rng.random() < 0.08 else 0)
        _place(rng, scene, library, design, x, y, yaw)
        if rng.random() < BESIDE_SHARE:
            gap = rng.choice([-1, 1]) * (_reach(design) + _reach(other) + unit * log_uniform(rng, 0.1, 2))
            beside.append((other, x - gap * math.sin(heading), y + gap * math.cos(heading), yaw + rng.gauss(0, 0.4)))
        heading += rng.gauss(0, 0.35)
        step, way = max(unit, *design.opening) * rng.uniform(*gaps), heading + rng.gauss(0, 0.35)
        x, y = x + step * math.cos(way), y + step * math.sin(way)
    for design, x, y, yaw in beside:  # last, since views line up each gate with the next
        _place(rng, scene, library, design, x, y, yaw)


def _reach(gate: Gate) -> float:
    """Return how far a gate may extend to either side of its position."""
    left, _, right, _ = gate.bounds
    return (left - right) * (gate.columns - 0.5)


def _place(rng: Random, scene: Scene, library: TextureLibrary, gate: Gate, x: float, y: float, yaw: float) -> None:
    """Add a gate at a height and tilt that suit its support."""
    if gate.frame == "panel":  # one photo does not tell how deep a gate is
        gate = gate.model_copy(update={"depth": gate.depth * rng.choice([rng.uniform(0.1, 1), rng.uniform(0.8, 1.8)])})
    low, high = LIFTS[gate.support]
    lift = (low + (high - low) * rng.random() ** (2 if gate.support == "feet" else 1)) * max(gate.opening) / gate.rows
    pitch = roll = 0.0
    if gate.support == "none" and (gate.border[3] < 0.25 * gate.border[0] or rng.random() < 0.55):
        lift = 0.0  # always, if it has no bottom bar
    elif gate.support in ("none", "hanging") and gate.rows == gate.columns == 1:
        pitch, roll = rng.gauss(0, 0.06), rng.gauss(0, 0.06)
        if rng.random() < PITCHED_SHARE:
            pitch, lift = (
                rng.choice([rng.uniform(-0.8, 0.8), rng.uniform(0.6, math.pi / 2)]),
                lift + gate.opening[1] / 2,
            )
    placed = PlacedGate(gate, Pose(np.array([x, y, lift - gate.bounds[3]]), rotation(yaw, pitch, roll)))
    add_gate(rng, scene, library, placed)
    if gate.frame == "panel" and gate.shape == "rectangle" and rng.random() < 0.08:
        add_backing(rng, scene, library, placed)
    legs = gate.legs(placed.stand_height)
    if len(legs) == 2 and gate.columns == 1 and lift > 0.25 * gate.opening[1] and rng.random() < 0.35:
        # A brace between the legs closes a second outline under the opening.
        z = gate.bounds[3] - lift * rng.choice([0.97, rng.uniform(0.3, 0.97)])
        starts, ends = (np.array([[0, (low[1] + high[1]) / 2, z]]) for low, high in legs)
        radii = np.array([legs[0][1][0] * rng.uniform(0.5, 1)])
        Pipes(rng, scene, library, placed.pose).add(starts, ends, radii, [metal(rng)])
