"""Random gate designs, for a detector that must find gates that it has never seen."""

from random import Random

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.data.sources import Context
from gateseg.geometry.faces import RECTANGLE
from gateseg.geometry.gates import Gate
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import (
    Colour,
    decorate,
    log_uniform,
    random_colour,
    scaled,
    to_ink,
    truss,
    vivid_colour,
)

SIDE = 256  # pixels, of a face's texture
RANDOM_DESIGNS = 100  # made by each call of `recipe_designs`


def recipe_designs(context: Context, rng: Random, library: TextureLibrary) -> list[Gate]:
    """Return the gates to draw from: the recipe's, and random ones in equal share if it asks for them."""
    if not context.gates and not context.random_gates:
        raise InputError(f"the source '{context.name}' has no gates to draw. List some under the recipe's 'gates'.")
    invented = [random_design(rng, library) for _ in range(RANDOM_DESIGNS * context.random_gates)]
    return invented + list(context.gates) * max(1, len(invented) // max(len(context.gates), 1))


def random_design(rng: Random, library: TextureLibrary) -> Gate:
    """Return a printed panel, a frame of bars or a hoop, whose front's texture is added to the library."""
    tube, is_round = rng.random() < 0.25, rng.random() < 0.08
    width = rng.uniform(0.8, 2.5)
    height = width * (1 if is_round or rng.random() < 0.7 else log_uniform(rng, 0.65, 1.4))
    bar = width * (log_uniform(rng, 0.018, 0.12) if tube else rng.uniform(0.12, 0.34))
    border = [bar] * 4
    if not tube and not is_round and rng.random() < 0.25:
        border[rng.choice([1, 3])] *= rng.uniform(1, 2)
    gate = Gate(
        shape="round" if is_round else "rectangle",
        frame="tube" if tube else "panel",
        opening=(width, height),
        border=(border[0], border[1], border[2], border[3]),
        depth=bar * rng.uniform(0.5, 1.1),
        support=rng.choices(["pole", "feet", "none"], [5, 3, 2] if tube else [1, 7, 2])[0],
    )
    return gate.model_copy(update={"front": library.add_picture(_face(rng, gate))})


def _face(rng: Random, gate: Gate) -> np.ndarray:
    tube = gate.frame == "tube"
    colour = vivid_colour(rng) if rng.random() < (0.85 if tube else 0.4) else random_colour(rng)
    if not tube and rng.random() < 0.45:
        colour = scaled(colour, rng.uniform(0.2, 0.5))  # light print on a dark background is the most common
    face = np.full((SIDE, SIDE, 3), to_ink(colour), np.uint8)
    left, top, right, bottom = gate.bounds
    spans = (left - right, top - bottom) * 2
    bands = [max(2, round(SIDE * border / span)) for border, span in zip(gate.border, spans, strict=True)]
    # Views of the four sides, each rotated to lie horizontally, so that the same code prints on all
    sides = [np.rot90(face, -1)[: bands[0]], face[: bands[1]], np.rot90(face)[: bands[2]], face[-bands[3] :]]
    if rng.random() < (0.1 if tube else 0.9):
        _print_sides(rng, sides, colour)
    elif not tube and rng.random() < 0.2:
        bay = truss(rng)
        for side in sides:
            lattice = cv2.resize(np.tile(bay[..., 3], (1, max(1, SIDE // len(side)))), (SIDE, len(side)))
            side[:] = np.where(lattice[..., None] > 127, 210, side // 4)
    if not tube and gate.outline.face_kind == RECTANGLE and rng.random() < 0.15:  # piping or a strip of LEDs
        ink, thickness = to_ink(scaled(random_colour(rng), 2)), rng.randint(2, 8)
        cv2.rectangle(face, (bands[0], bands[1]), (SIDE - bands[2], SIDE - bands[3]), ink, thickness)
        if rng.random() < 0.4:
            cv2.rectangle(face, (0, 0), (SIDE, SIDE), ink, thickness)
    return face


def _print_sides(rng: Random, sides: list[np.ndarray], colour: Colour) -> None:
    """Print motifs at the ends and the middle of each side. Opposite sides, and all corners, usually match."""
    inks = [(1.0, 1.0, 1.0) if sum(colour) < 1.7 else (0.05, 0.05, 0.05)] * 4 + [random_colour(rng), vivid_colour(rng)]
    ends, middles = rng.random(), [rng.random(), rng.random()]
    end_share, has_ends = rng.uniform(0.12, 0.35), rng.random() < 0.8
    margin = rng.choice([0, rng.uniform(0.1, 0.25), rng.uniform(0.1, 0.25)])  # plain, between the print and the edges
    backgrounds = [colour if rng.random() < 0.55 else random_colour(rng) for _ in range(2)]
    for number, side in enumerate(sides):
        end = int(SIDE * end_share)
        side[:, end:-end] = to_ink(backgrounds[number % 2])
        middle = Random(middles[number % 2] if rng.random() < 0.85 else rng.random())
        if middle.random() < 0.8:
            inset = end + middle.randrange(25)
            decorate(middle, side[:, inset:-inset], inks, words=0.6)
        if has_ends:
            inset = int(len(side) * margin)
            for part in side[:, :end], side[:, : -end - 1 : -1]:
                decorate(Random(ends), part[inset : len(part) - inset], inks, words=0.1)
