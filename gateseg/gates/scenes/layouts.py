"""Where a random hall's gates stand."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from gateseg.gates.scenes.gate_materials import add_backing, add_gate
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import Pose, rotation
from gateseg.render.scene import Scene
from gateseg.render.textures.library import TextureLibrary


def add_gates(rng: Random, scene: Scene, library: TextureLibrary, main: Gate, choices: Sequence[Gate]) -> None:
    """Lay gates along a winding line, so that later ones show through and beside earlier ones."""
    designs = [main if rng.random() < 0.8 else rng.choice(choices) for _ in range(rng.randint(1, 5))]
    unit, heading = max(designs[0].opening), rng.uniform(-math.pi, math.pi)
    x, y = (-1.5 * (len(designs) - 1) * unit * side for side in (math.cos(heading), math.sin(heading)))
    for design in designs:
        if design.frame == "panel":  # one photo does not tell how deep a gate is
            design = design.model_copy(
                update={"depth": design.depth * rng.choice([rng.uniform(0.1, 1), rng.uniform(0.8, 1.8)])}
            )
        lift = {"feet": 0.2, "pole": 2.0, "none": 1.5}[design.support] * rng.uniform(0.1, 1) * unit
        if rng.random() < 0.12:
            lift += rng.uniform(0, 1.5) * unit
        yaw = heading + rng.gauss(0, 0.35) + (math.pi if rng.random() < 0.08 else 0)
        pose = Pose(np.array([x, y, lift - design.bounds[3]]), rotation(yaw))
        add_gate(rng, scene, library, PlacedGate(design, pose))
        if design.frame == "panel" and rng.random() < 0.12:
            add_backing(rng, scene, library, scene.gates[-1])
        heading += rng.gauss(0, 0.35)
        step, way = unit * rng.uniform(1.8, 5.5), heading + rng.gauss(0, 0.35)
        x, y = x + step * math.cos(way), y + step * math.sin(way)
