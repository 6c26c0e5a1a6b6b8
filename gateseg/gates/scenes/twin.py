"""Digital twins: a track in a hall or in a user's venue, set up in Blender and lit there."""

import math
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator, model_validator

from gateseg.core.config import Settings, by_name, load_settings
from gateseg.gates.scenes.gate_materials import add_gate
from gateseg.gates.scenes.twin_halls import HallStyle, build_hall
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import Pose, Shot, rotation
from gateseg.geometry.tracks import Track
from gateseg.render.baked.lightmaps import bake
from gateseg.render.baked.tracer import BakedRenderer
from gateseg.render.blender.client import Blender
from gateseg.render.blender.venues import Model, load_venue
from gateseg.render.bvh import free_distances
from gateseg.render.pbr_scene import PbrScene
from gateseg.render.props import BLACK, disc, lamp_material
from gateseg.render.scene import Scene
from gateseg.render.textures.library import TextureLibrary

POINTS_PER_PIXEL = 250  # lightmap points per pixel of sqrt(width * height)


class Twin(Settings):
    """A twin file: a track, and either a kind of hall to build around it or a model of the real one."""

    track: Annotated[Track, by_name("track", Track.load)]
    """A path, a bundled name, or the track itself."""
    hall: HallStyle | None = None
    model: Model | None = None
    """A path, or a section that also gives the file's axes, scale and offset."""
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


def place_gates(rng: Random, twin: Twin, designs: Sequence[Gate]) -> list[PlacedGate]:
    """Put random designs, or the track's own gates, at the track's places, raised clear of whatever is below."""
    main, places = rng.choice(designs) if designs else None, twin.track.placed()
    placed: dict[int, tuple[PlacedGate, np.ndarray, np.ndarray]] = {}
    for number in sorted(range(len(places)), key=lambda number: places[number].pose.position[2]):
        pose = places[number].pose
        gate = (main if rng.random() < 0.8 else rng.choice(designs)) if main else places[number].gate
        move = twin.jitter * np.array([rng.uniform(-1, 1), rng.uniform(-1, 1), 0])
        turn, ground = rotation(twin.jitter * rng.uniform(-1, 1) / 3), 0.0
        for other, (below, its_move, its_turn) in placed.items():
            if np.linalg.norm((places[other].pose.position - pose.position)[:2]) < gate.opening[0] / 2:  # a stack
                top = below.openings()[-1].pose.position[2] + below.gate.bounds[1]
                move, turn, ground = its_move, its_turn, top
        position = pose.position + move
        if main and places[number].upright:
            position[2] = max(position[2], ground - gate.bounds[3] + 0.02)
        if ground and gate.support != "hanging":  # its stand would cross the gate below
            gate = gate.model_copy(update={"support": "none"})
        placed[number] = PlacedGate(gate, Pose(position, turn @ pose.rotation)), move, turn
    return [placed[number][0] for number in range(len(places))]


def build_twin_scene(
    rng: Random, blender: Blender, library: TextureLibrary, twin: Twin, designs: Sequence[Gate]
) -> PbrScene:
    """Build one random scene of a twin, both in an empty Blender scene and as a `PbrScene`."""
    scene, gates = Scene(library.atlas), place_gates(rng, twin, designs)
    for gate in gates:
        add_gate(rng, scene, library, gate)
    if twin.model:
        venue = load_venue(blender, twin.model, library.atlas, rng.getrandbits(32))
        if venue.light == "added":
            _hang_lamps(rng, scene, venue.scene)
        blender.add(PbrScene.from_scene(scene))
        return venue.scene + PbrScene.from_scene(scene)
    assert twin.hall
    whole = build_hall(rng, library, twin.hall, scene.gates) + PbrScene.from_scene(scene)
    blender.add(whole)
    return whole


def _hang_lamps(rng: Random, scene: Scene, venue: PbrScene) -> None:
    """Hang a few lamps under whatever ceiling is around each gate."""
    for gate in scene.gates:
        ways = np.array([[rng.gauss(0, 0.8), rng.gauss(0, 0.8), 1] for _ in range(4)])
        for way, reach in zip(ways, free_distances(venue.bvh, gate.pose.position, ways), strict=True):
            x, y, z = gate.pose.position + way * 0.9 * min(reach, 8)
            scene.add([disc((x, y, z + 0.005), 0.27)], BLACK)
            scene.add(
                [disc((x, y, z), 0.25)],
                lamp_material((1, rng.uniform(0.92, 1), rng.uniform(0.85, 1)), rng.uniform(30, 80)),
            )


def bake_lighting(blender: Blender, scene: PbrScene, shots: list[Shot], samples: int) -> BakedRenderer:
    """Have Blender measure the light that these shots see, and return a renderer that uses it."""
    budget = round(POINTS_PER_PIXEL * math.sqrt(math.prod(shots[0].camera.size)))
    seen = BakedRenderer(scene).coverage(shots)
    return BakedRenderer(
        scene, bake(scene, seen, budget, lambda points, normals: blender.measure(points, normals, samples))
    )
