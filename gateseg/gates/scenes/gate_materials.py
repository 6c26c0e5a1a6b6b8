"""A gate's materials in a scene. What a photo of its face does not show is random: its sides, lights and boards."""

import math
from random import Random

import numpy as np

from gateseg.gates.scenes.leds import add_leds
from gateseg.gates.scenes.pipes import Pipes, add_pipe_frame
from gateseg.geometry.faces import RECTANGLE, TRIANGLE, Face, U, face
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.pose import Pose
from gateseg.render.scene import MAPPING, TINT, Material, Scene, material
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, random_colour, scaled

CORD_LENGTH = 20  # in openings: through any ceiling


def metal(rng: Random) -> Colour:
    """Return the colour of aluminium, or of blackened steel."""
    return scaled((1.0, 1.0, rng.uniform(1, 1.1)), rng.choice([rng.uniform(0.5, 1.3), rng.uniform(0.05, 0.6)]))


def mottled(rng: Random, library: TextureLibrary, colour: Colour, contrast: float) -> Material:
    """Return a colour made uneven, as by creases, dirt and shadow."""
    mapping = rng.uniform(0.2, 1.5), 0, rng.random(), 0, rng.uniform(0.2, 1.5), rng.random()
    return material(rng.choice(library.clouds), scaled(colour, 2 * contrast), scaled(colour, 1 - contrast), mapping)


def _printed(rng: Random, texture: int, mirrored: bool = False) -> Material:
    gain, glare = math.exp(rng.uniform(-0.5, 0.45)), rng.choice([0, rng.uniform(0, 0.22)])
    tint = [gain * rng.uniform(0.85, 1.15) for _ in range(3)]
    mapping = (-1, 0, 1, 0, 1, 0) if mirrored else (1, 0, 0, 0, 1, 0)
    return material(texture, tint, [glare * rng.uniform(0.6, 1.4) for _ in range(3)], mapping)


def across_panel(gate: Gate, whole: Material) -> list[Material]:
    """Return a material for each face of `gate.panel`, so that together they show one texture over the whole frame."""
    if gate.outline.face_kind != TRIANGLE:  # one face, whose (u, v) already span the frame
        return [whole]
    mappings = np.reshape(whole[MAPPING:TINT], (2, 3)) @ gate.panel_mappings()
    return [(*whole[:MAPPING], *mapping, *whole[TINT:]) for mapping in mappings.reshape(-1, 6).tolist()]


def _walls(
    rng: Random, library: TextureLibrary, gate: Gate, walls: list[Face], colour: Colour, style: str
) -> list[Material]:
    if style == "truss":
        texture, tint, cutout = rng.choice(library.trusses), metal(rng), rng.random() < 0.6
        bay = gate.depth * rng.uniform(1, 2.2)
        bays = [max(1, round(math.hypot(*wall[U : U + 3]) / bay)) for wall in walls]
        return [material(texture, tint, mapping=(count, 0, 0, 0, 1, 0), cutout=cutout) for count in bays]
    if style == "lit":
        return [
            material(tint=scaled(random_colour(rng), rng.uniform(0, 2)), base=(rng.uniform(0.2, 1),) * 3, emissive=True)
        ] * len(walls)
    shade = rng.uniform(0.4, 1.1)
    paint = colour if style == "same" else random_colour(rng)
    return [material(tint=scaled(paint, shade * rng.uniform(0.8, 1.2))) for _ in walls]


def _boards(rng: Random, library: TextureLibrary, gate: Gate) -> tuple[list[Face], list[Material]]:
    """Return a number board or a fiducial, fixed to the outside of the frame."""
    left, top, right, _ = gate.bounds
    width = gate.opening[0] * rng.uniform(0.12, 0.35)
    height = width * rng.uniform(0.7, 2)
    y, z = rng.choice([(right, top + height * rng.random() / 2), (left + width, top), (width / 2, top + height)])
    tint = rng.choice([(1.0, 1.0, 1.0), scaled(random_colour(rng), 1.3)])
    return [face((0, y, z), (0, -width, 0), (0, 0, -height))], [material(rng.choice(library.markers), tint)]


def add_gate(rng: Random, scene: Scene, library: TextureLibrary, placed: PlacedGate) -> None:
    """Put a gate in the scene, to be drawn and labelled. Each opening of a double gate or ladder is labelled."""
    openings, state = placed.openings(), rng.getstate()
    for one in openings:
        rng.setstate(state)  # every opening looks the same
        pipes, gate = Pipes(rng, scene, library, one.pose), one.gate
        if gate.frame == "pipe":
            gain = math.exp(rng.uniform(-0.3, 0.4))
            colour = scaled(gate.rgb, gain)
            if gate.leds == "none":
                add_pipe_frame(rng, pipes, gate, gain)
        else:
            colour = _add_flat_frame(rng, scene, library, one, alone=len(openings) == 1)
        if gate.leds != "none":
            add_leds(rng, scene, library, one)
        matching = rng.random() < (0.6 if gate.frame in ("tube", "pipe") else 0.15)
        _add_support(rng, scene, library, pipes, one, colour if matching else None)
        scene.gates.append(one)


def _add_support(
    rng: Random, scene: Scene, library: TextureLibrary, pipes: Pipes, placed: PlacedGate, colour: Colour | None
) -> None:
    """Add a gate's legs and their bases, or the cords that it hangs from."""
    gate, height = placed.gate, placed.stand_height
    if gate.support == "hanging":
        _, outer = gate.outline.sections(gate.opening, gate.border)
        hooks = outer[np.argmax(outer @ [[0.6, -0.6], [1, 1]], axis=0)]
        starts = placed.pose.apply(np.column_stack([np.zeros(2), hooks]))
        radii = np.full(2, gate.opening[0] * rng.uniform(0.001, 0.005))
        ends = starts + np.array([0, 0, CORD_LENGTH * max(gate.opening)])
        Pipes(rng, scene, library, Pose()).add(starts, ends, radii, [metal(rng)] * 2, 3)
    if not (legs := gate.legs(height)):
        return
    colour = colour or (metal(rng) if rng.random() < 0.75 else random_colour(rng))
    if gate.frame == "pipe" or (gate.frame != "tube" and rng.random() < 0.6):
        low, high = np.array(legs).transpose(1, 0, 2)
        middles = (low + high) / 2 * (1, 1, 0)
        pipes.add(middles + low * (0, 0, 1), middles + high * (0, 0, 1), high[:, 0], [colour] * len(legs))
        scene.add(gate.bases(height), material(tint=rng.choice([colour, metal(rng)])), placed.pose)
    else:
        scene.add(gate.stand(height), mottled(rng, library, colour, 0.2), placed.pose)


def _add_flat_frame(rng: Random, scene: Scene, library: TextureLibrary, placed: PlacedGate, alone: bool) -> Colour:
    """Add a frame that has a flat front and back, and return its main colour."""
    gate = placed.gate
    if gate.front:
        texture, colour = library.picture(gate.front)
        front = _printed(rng, texture)
    else:
        red, green, blue = (max(channel + rng.gauss(0, 0.04), 0) for channel in gate.rgb)
        colour = scaled((red, green, blue), math.exp(rng.uniform(-0.5, 0.2)))
        front = mottled(rng, library, colour, rng.uniform(0, 0.4))
    if gate.frame == "tube" and gate.leds == "none" and rng.random() < 0.06:  # a rope of LEDs
        front = material(tint=scaled(colour, 1.5), base=(rng.uniform(0, 0.6),) * 3, emissive=True)
    if gate.back:
        back = _printed(rng, library.picture(gate.back)[0], mirrored=True)  # u runs leftwards, seen from behind
    elif gate.front and gate.frame == "panel" and rng.random() < 0.6:
        back = mottled(rng, library, rng.choice([scaled(colour, rng.random()), metal(rng)]), 0.3)
    else:
        back = front

    faces, materials = (
        gate.panel(-gate.depth / 2) + gate.panel(gate.depth / 2),
        across_panel(gate, front) + across_panel(gate, back),
    )
    styles = ["same"]
    if gate.frame == "panel":
        can_be_truss = gate.outline.face_kind == RECTANGLE and gate.depth > 0.04 * gate.opening[0]
        styles += ["other", "lit"] + ["truss"] * (3 if can_be_truss else 0)
    style = rng.choice(styles)
    for inner in True, False:
        walls = gate.walls(inner)
        faces += walls
        materials += _walls(rng, library, gate, walls, colour, style if inner or style == "truss" else "same")
    # Boards are fixed to the bounding box, so beside another shape they would float.
    if alone and gate.outline.face_kind == RECTANGLE and rng.random() < 0.3:
        board, board_material = _boards(rng, library, gate)
        faces, materials = faces + board, materials + board_material
    scene.add(faces, materials, placed.pose)
    return colour


def add_backing(rng: Random, scene: Scene, library: TextureLibrary, placed: PlacedGate) -> None:
    """Hang a net or a curtain behind the opening, as a finish gate has."""
    left, top, right, bottom = placed.gate.bounds
    x = placed.gate.depth / 2 + rng.uniform(0.02, 0.5) * placed.gate.opening[0]
    shade = rng.choice([scaled(library.colour_of(rng, placed.gate), rng.uniform(0.3, 1)), scaled(metal(rng), 0.3)])
    meshes = rng.uniform(10, 40)
    netting = material(rng.choice(library.nets), metal(rng), mapping=(meshes, 0, 0, 0, meshes, 0), cutout=True)
    backing = netting if rng.random() < 0.3 else mottled(rng, library, shade, 0.2)
    scene.add([face((x, left, top), (0, right - left, 0), (0, 0, bottom - top))], backing, placed.pose)
