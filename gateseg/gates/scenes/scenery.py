"""Which kind of place a composite's gates stand in, and the switches that turn each kind off."""

from collections.abc import Sequence
from random import Random

from gateseg.core.config import Settings
from gateseg.gates.scenes.course_props import add_course_props
from gateseg.gates.scenes.halls import Hall, add_distractors, add_walls, open_hall
from gateseg.gates.scenes.rooms import furnished_room
from gateseg.geometry.gates import Gate
from gateseg.render.fixtures import RoomTextures
from gateseg.render.interiors import repeat_by_the_metre
from gateseg.render.textures.patterns import log_uniform

BACKDROP_SHARE = 0.47  # of scenes, when there are photographs
FURNISHED_SHARE = 0.6  # of the other scenes
GATE_METRES = 0.4, 1.4  # the range of sizes that a gate appears to have beside furniture


class Scenery(Settings):
    """Switches for the groups of scene randomisation."""

    backdrops: bool = True
    """Gates in front of one photograph that fills the frame, and photographs with no gate."""
    furnished: bool = True
    """Rooms with windows, doors, shelves, screens, tiled floors and furniture."""
    props: bool = True
    """Flags, poles, tripods and people among the gates."""
    distractors: bool = True
    """Girders, bars, signs, lamps and drapes in the gates' colours."""


def random_scenery(
    rng: Random, library: RoomTextures, designs: Sequence[Gate], switches: Scenery, backdrop: bool
) -> Hall:
    """Build a run of gates and what surrounds it. For a `backdrop` there are no walls, floor or ceiling."""
    hall, main = open_hall(rng, library, designs)
    scene, unit = hall.scene, hall.unit
    metre = unit / log_uniform(rng, *GATE_METRES)
    if backdrop:
        density = rng.choice([0, rng.uniform(0, 0.25)])  # so that not all that is rendered is a gate
    elif switches.furnished and rng.random() < FURNISHED_SHARE:
        hall, density = furnished_room(rng, library, scene, unit, metre), 0.0
    else:
        density = add_walls(rng, library, hall, main)
    if switches.distractors and density:
        add_distractors(rng, library, hall, main, density)
    if switches.props:
        add_course_props(rng, library, scene, unit, metre)
    repeat_by_the_metre(scene, library, metre)
    return hall
