"""A furnished hall around a track, cheap enough to draw at every step of a flight.

It is built like a digital twin's hall, and shares neither layout nor wall textures with the composites' halls. Its
thousands of girders, lamps and props beyond the arena are drawn once, from the middle, onto a skybox.
"""

import math
from collections.abc import Sequence
from itertools import product
from random import Random

import numpy as np

from gateseg.gates.scenes.gate_materials import across_panel
from gateseg.gates.scenes.twin_halls import AISLE, HallStyle, build_hall
from gateseg.geometry.camera import Camera
from gateseg.geometry.faces import ORIGIN, OUTLINE, Face, U, V, box, place
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import Pose, Shot, rotation
from gateseg.geometry.tracks import Obstacle
from gateseg.render.props import STEEL, Props
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Material, Scene, material
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import scaled

SIDE_ROOM, HEAD_ROOM = 6.0, 3.0  # metres from the outermost gates to the skybox, and from the highest to its top
BACKDROP_SIDE = 1024
EYE_HEIGHT = 2.0
SPORTS_HALL = HallStyle(
    margin=(SIDE_ROOM + AISLE + 1,) * 2,
    walls=("blocks", "panels"),
    wall_shade=(0.6, 0.85),
    floor_shade=(0.4, 0.6),
    slab=3.0,
    lamps=("panels", "high-bay"),
    daylight=0.7,
    nets=0.5,
    banners=(8, 12),
    around={"barrier": (12, 20), "person": (15, 30), "case": (6, 12), "desk": (3, 6), "shelf": (3, 6)}
    | {"whiteboard": (1, 3), "flag": (3, 6), "ladder": (1, 2)},
)


class RaceHall:
    """A hall with room for a track. Nothing in its arena but the track's obstacles stands higher than a cone."""

    def __init__(self, gates: Sequence[PlacedGate], seed: int = 0, obstacles: Sequence[Obstacle] = ()) -> None:
        rng = Random(f"race hall {seed}")
        self.library = library = TextureLibrary(rng)
        top = max(gate.pose.position[2] + gate.gate.bounds[1] for gate in gates) + HEAD_ROOM
        hall = build_hall(rng, library, SPORTS_HALL.model_copy(update={"height": (top + 1.5, top + 2.5)}), gates)
        places = np.array([gate.pose.position[:2] for gate in gates])
        (x0, y0), (x1, y1) = (places.min(0) - SIDE_ROOM).tolist(), (places.max(0) + SIDE_ROOM).tolist()

        self.empty = empty = Scene(library.atlas, ambient=(0.62, 0.62, 0.65))
        for x, y in product((x0, x1), (y0, y1)):
            empty.light((x, y, top), (0.45, 0.44, 0.41), math.hypot(x1 - x0, y1 - y0) / 2)
        whole = self._lit(hall.faces, hall.materials)
        empty.add(hall.faces[-1:], _rows(hall.materials[-1:]))  # the floor
        eye = np.array([(x0 + x1) / 2, (y0 + y1) / 2, EYE_HEIGHT])
        for side in box((x0, y0, 0), (x1, y1, top))[:5]:
            empty.add([side], material(library.atlas.add(_seen_through(whole, side, eye)), emissive=True))
        props = Props(rng, empty, library)
        for add in [props.cone] * 3 + [props.mat] * 3:
            spot = np.array([rng.uniform(x0 + 1, x1 - 1), rng.uniform(y0 + 1, y1 - 1), 0])
            add(Pose(spot, rotation(rng.uniform(0, math.tau))))
        for obstacle in obstacles:
            x, y, z = (side / 2 for side in obstacle.size)
            empty.add(place(box((-x, -y, -z), (x, y, z)), obstacle.pose), STEEL)
        self._gate_materials = {gate.gate: _plain_materials(props, gate.gate) for gate in gates}

    def scene(self, gates: Sequence[PlacedGate]) -> Scene:
        """Return the hall with the track's gates in it, at these poses."""
        scene = self._lit(self.empty.faces, self.empty.materials)
        for gate in gates:
            faces, materials = gate.faces(), self._gate_materials[gate.gate]
            scene.add(faces, materials + [STEEL] * (len(faces) - len(materials)))
        scene.gates += gates
        return scene

    def _lit(self, faces: np.ndarray, materials: np.ndarray) -> Scene:
        scene = Scene(self.library.atlas, self.empty.ambient, lights=self.empty.lights)
        scene.add(faces, _rows(materials))
        return scene


def _rows(materials: np.ndarray) -> list[Material]:
    return list(materials.view(np.float32).reshape(len(materials), -1))


def _seen_through(scene: Scene, window: Face, eye: np.ndarray) -> np.ndarray:
    """Return the texture that makes a rectangle look like the scene behind it, from one place."""
    corner, u, v = np.subtract(window[ORIGIN:U], eye), np.array(window[U:V]), np.array(window[V:OUTLINE])
    right, down = u / np.linalg.norm(u), v / np.linalg.norm(v)
    mirrored = np.cross(right, down) @ corner < 0
    if mirrored:
        corner, right = corner + u, -right
    axes = np.column_stack([right, down, np.cross(right, down)])
    x, y, distance = corner @ axes
    across, along = (BACKDROP_SIDE / float(np.linalg.norm(edge)) for edge in (u, v))  # pixels a metre
    focal, centre = (distance * across, distance * along), (-x * across - 0.5, -y * along - 0.5)
    picture = render(scene, Shot(Camera("pinhole", BACKDROP_SIDE, BACKDROP_SIDE, *focal, *centre), Pose(eye, axes)), 3)
    return np.ascontiguousarray(picture[:, ::-1]) if mirrored else picture


def _plain_materials(props: Props, gate: Gate) -> list[Material]:
    """Return the materials of a gate's front, back and walls: its own pictures or colour, and nothing more."""
    front, colour = props.material_in(gate.rgb), gate.rgb
    if gate.front:
        texture, colour = props.library.picture(gate.front)
        front = material(texture)
    back = material(props.library.picture(gate.back)[0], mapping=(-1, 0, 1, 0, 1, 0)) if gate.back else front
    walls = [material(tint=scaled(colour, 0.8))] * (len(gate.walls(True)) + len(gate.walls(False)))
    return across_panel(gate, front) + across_panel(gate, back) + walls
