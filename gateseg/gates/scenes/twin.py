"""Digital twins: a track in a hall or in a user's venue, set up in Blender and lit there."""

import math
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator, model_validator

from gateseg.core.config import Settings, by_name, load_settings
from gateseg.gates.scenes.gate_looks import add_gate
from gateseg.gates.scenes.twin_halls import HallStyle, build_hall
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import Pose, Shot, rotation
from gateseg.geometry.tracks import Track
from gateseg.render.baked.lightmaps import bake
from gateseg.render.baked.tracer import BakedRenderer
from gateseg.render.blender.client import Blender
from gateseg.render.blender.venues import Model, load_venue
from gateseg.render.bvh import free_distances
from gateseg.render.pbr_scene import Stage
from gateseg.render.props import BLACK, disc, glow
from gateseg.render.scene import Scene
from gateseg.render.textures.library import TextureLibrary

POINTS_PER_PIXEL = 250  # of light, for each pixel along the side of a square frame


class Twin(Settings):
    """A twin file: a track, and either a kind of hall to build around it or a model of the real one."""

    track: Annotated[Track, by_name("track", Track.load)]
    """A path, a bundled name, or the track itself."""
    hall: HallStyle | None = None
    model: Model | None = None
    """A path, or a section that also says how the file lies."""
    jitter: Annotated[float, Field(ge=0, le=5)] = 0.0
    """How far each scene may move a gate, in metres. It also turns by up to a third as many radians."""

    @field_validator("model", mode="before")
    @classmethod
    def _just_a_file(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _one_place(self) -> "Twin":
        if (self.hall is None) == (self.model is None):
            raise ValueError("give either 'model', the file of your venue, or 'hall', a kind of hall to build")
        return self

    @classmethod
    def load(cls, name: str | Path) -> "Twin":
        """Read a twin file or a bundled name."""
        return load_settings(cls, "twin", name)


def stand_gates(rng: Random, twin: Twin, designs: Sequence[Gate]) -> list[PlacedGate]:
    """Put designs on the track, or its own if there are none. A gate rises if it needs more room than it has."""
    main, places = rng.choice(designs) if designs else None, twin.track.placed()
    stood: dict[int, tuple[PlacedGate, np.ndarray, np.ndarray]] = {}
    for number in sorted(range(len(places)), key=lambda number: places[number].pose.position[2]):
        pose = places[number].pose
        gate = (main if rng.random() < 0.8 else rng.choice(designs)) if main else places[number].gate
        move = twin.jitter * np.array([rng.uniform(-1, 1), rng.uniform(-1, 1), 0])
        turn, ground = rotation(twin.jitter * rng.uniform(-1, 1) / 3), 0.0
        for other, (below, its_move, its_turn) in stood.items():
            if np.linalg.norm((places[other].pose.position - pose.position)[:2]) < gate.opening[0] / 2:  # a stack
                move, turn, ground = its_move, its_turn, below.pose.position[2] + below.gate.bounds[1]
        position = pose.position + move
        if main and places[number].upright:
            position[2] = max(position[2], ground - gate.bounds[3] + 0.02)
        if ground:  # its stand would cross the gate below
            gate = gate.model_copy(update={"support": "none"})
        stood[number] = PlacedGate(gate, Pose(position, turn @ pose.rotation)), move, turn
    return [stood[number][0] for number in range(len(places))]


def set_stage(rng: Random, blender: Blender, library: TextureLibrary, twin: Twin, designs: Sequence[Gate]) -> Stage:
    """Build one random scene of a twin, in an empty Blender scene and as a stage."""
    scene, gates = Scene(library.atlas), stand_gates(rng, twin, designs)
    for gate in gates:
        add_gate(rng, scene, library, gate)
    if twin.model:
        venue = load_venue(blender, twin.model, library.atlas, rng.getrandbits(32))
        if venue.light == "added":
            _hang_lamps(rng, scene, venue.stage)
        blender.add(Stage.of(scene))
        return venue.stage + Stage.of(scene)
    assert twin.hall
    stage = build_hall(rng, library, twin.hall, gates) + Stage.of(scene)
    blender.add(stage)
    return stage


def _hang_lamps(rng: Random, scene: Scene, venue: Stage) -> None:
    """Hang a few lamps under whatever ceiling is around each gate."""
    for gate in scene.gates:
        ways = np.array([[rng.gauss(0, 0.8), rng.gauss(0, 0.8), 1] for _ in range(4)])
        for way, reach in zip(ways, free_distances(venue.bvh, gate.pose.position, ways), strict=True):
            x, y, z = gate.pose.position + way * 0.9 * min(reach, 8)
            scene.add([disc((x, y, z + 0.005), 0.27)], BLACK)
            scene.add(
                [disc((x, y, z), 0.25)], glow((1, rng.uniform(0.92, 1), rng.uniform(0.85, 1)), rng.uniform(30, 80))
            )


def bake_stage(blender: Blender, stage: Stage, shots: list[Shot], samples: int) -> BakedRenderer:
    """Have Blender measure the light that these shots see, and return what draws them."""
    budget = round(POINTS_PER_PIXEL * math.sqrt(math.prod(shots[0].camera.size)))
    seen = BakedRenderer(stage).survey(shots)
    return BakedRenderer(
        stage, bake(stage, seen, budget, lambda points, normals: blender.measure(points, normals, samples))
    )
