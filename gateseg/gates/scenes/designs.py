"""Random gate designs, for a detector that must find gates that it has never seen."""

import colorsys
from collections.abc import Callable
from random import Random
from typing import Any

from gateseg.core.errors import InputError
from gateseg.data.sources import Context
from gateseg.gates.scenes.prints import random_face
from gateseg.geometry.gates import Gate
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, log_uniform, random_colour, scaled, to_ink, vivid_colour

RANDOM_DESIGNS = 100  # made by each call of `recipe_designs`
FLOOR_BAR = 0.006  # of the opening's width: the strap or hem under a gate that has no bottom bar

Keys = dict[str, Any]
"""A gate's keys, for an opening 1 wide. `bar` is its border, `depth` a share of that, and `printed` a chance."""


def recipe_designs(context: Context, rng: Random, library: TextureLibrary) -> list[Gate]:
    """Return the gates to draw from: the recipe's, and random ones in equal share if it asks for them."""
    if not context.gates and not context.random_gates:
        raise InputError(f"the source '{context.name}' has no gates to draw. List some under the recipe's 'gates'.")
    invented = [random_design(rng, library) for _ in range(RANDOM_DESIGNS * context.random_gates)]
    return invented + list(context.gates) * max(1, len(invented) // max(len(context.gates), 1))


def random_design(rng: Random, library: TextureLibrary) -> Gate:
    """Return a gate of one of the `KINDS`. Its front's texture, if it has one, is added to the library."""
    keys = rng.choices(list(KINDS), list(KINDS.values()))[0](rng)
    shape, width = keys["shape"], rng.uniform(0.8, 2.5)
    bar, printed = keys.pop("bar") * width, rng.random() < keys.pop("printed", 0)
    aspect = {"hexagon": 0.866, "arch": rng.uniform(0.55, 1.15)}.get(shape, 1)
    if shape in ("rectangle", "rounded") and rng.random() < 0.35:
        aspect = log_uniform(rng, 0.6, 1.4)
    border = [bar] * 4
    if keys["frame"] in ("panel", "cloth") and shape == "rectangle" and rng.random() < 0.3:
        border[1], border[3] = (bar * rng.choice([1, log_uniform(rng, 0.6, 1.8)]) for _ in range(2))
    if keys.pop("on_floor", False):
        border[3], keys["support"] = FLOOR_BAR * width, "none"
    elif bar < 0.35 * width and keys["support"] not in ("pole", "tripod") and rng.random() < 0.13:
        keys |= rng.choice([{"rows": 2}] * 3 + [{"rows": 3}, {"columns": 2}])
        if "columns" in keys and keys["support"] == "posts":
            keys["support"] = "feet"
    keys["depth"] = max(keys["depth"] * bar, 0.004)
    if keys["frame"] != "pipe" or keys["support"] != "feet":  # a frame of pipes stands on more of the same
        keys["leg_width"] = width * log_uniform(rng, 0.018, 0.09 if keys["support"] == "posts" else 0.06)
    if keys["support"] == "feet" and "leg_width" in keys:
        keys["leg_width"] = min(keys["leg_width"], bar)
    keys["sag"] = keys.get("sag", 0) * width * aspect
    gate = Gate(opening=(width, width * aspect), border=(border[0], border[1], border[2], border[3]), **keys)
    if gate.frame == "pipe":
        return gate
    return gate.model_copy(update={"front": library.add_picture(random_face(rng, library, gate, printed))})


def _one_of(rng: Random, **weights: float) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def _named(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*to_ink(colour))


def _paint(rng: Random, white: float = 0.12, black: float = 0.08) -> str:
    """Return a plain colour: white or black with these chances, and otherwise most often vivid."""
    kind = rng.random()
    if kind < white + black:
        value = rng.uniform(0.7, 1) if kind < white else rng.uniform(0.04, 0.2)
        return _named(colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.1), value))
    return _named(vivid_colour(rng) if rng.random() < 0.7 else random_colour(rng))


def _led_keys(rng: Random) -> Keys:
    hues = [rng.random() for _ in range(rng.choice([1, 1, 1, 1, 2, 4]))]
    colours = [_named(colorsys.hsv_to_rgb(hue, rng.uniform(0.8, 1) * (rng.random() < 0.9), 1)) for hue in hues]
    return {"leds": _one_of(rng, strip=7, dots=3), "led_colors": colours}


def _printed_panel(rng: Random) -> Keys:
    """A thick, printed gate, as autonomous races have."""
    colour = vivid_colour(rng) if rng.random() < 0.4 else random_colour(rng)
    if rng.random() < 0.45:
        colour = scaled(colour, rng.uniform(0.2, 0.5))  # light print on a dark background is the most common
    return {
        "shape": _one_of(rng, rectangle=86, round=5, octagon=4, rounded=3, hexagon=2),
        "frame": "panel",
        "bar": rng.uniform(0.12, 0.42),
        "depth": rng.uniform(0.45, 1.2),
        "support": _one_of(rng, feet=7, none=2, pole=0.5, hanging=0.7, posts=0.5),
        "color": _named(colour),
        "printed": 0.95,
    } | (_led_keys(rng) if rng.random() < 0.07 else {})


def _cloth(rng: Random) -> Keys:
    """Banners over a frame of pipes, often with nothing along the floor."""
    shape = _one_of(rng, rectangle=8, rounded=1, round=1.5)
    return {
        "shape": shape,
        "frame": "cloth",
        "bar": rng.uniform(0.1, 0.32),
        "depth": rng.uniform(0.03, 0.2),
        "support": _one_of(rng, feet=4, none=3, posts=2, hanging=1),
        "color": _paint(rng, 0.25, 0.15),
        "printed": 0.65,
        "sag": rng.uniform(0.015, 0.09) if shape == "rectangle" and rng.random() < 0.6 else 0,
        "on_floor": shape == "rectangle" and rng.random() < 0.3,
    }


def _board(rng: Random) -> Keys:
    """A hole in a sheet of plywood, foam or cardboard."""
    brown = _named(colorsys.hsv_to_rgb(rng.uniform(0.06, 0.12), rng.uniform(0.25, 0.6), rng.uniform(0.45, 0.85)))
    return {
        "shape": _one_of(rng, rectangle=75, round=15, rounded=7, octagon=3),
        "frame": "panel",
        "bar": rng.uniform(0.3, 0.8),
        "depth": rng.uniform(0.01, 0.1),
        "support": _one_of(rng, feet=4, none=3, posts=2, pole=1, hanging=1),
        "color": brown if rng.random() < 0.25 else _paint(rng, 0.2),
        "printed": 0.15,
    }


def _sheet(rng: Random) -> Keys:
    """A flat ring or frame of one colour, cut from sheet."""
    return {
        "shape": _one_of(rng, round=46, rectangle=28, rounded=12, octagon=8, hexagon=6),
        "frame": "panel",
        "bar": log_uniform(rng, 0.07, 0.3),
        "depth": rng.uniform(0.03, 0.25),
        "support": _one_of(rng, pole=2.5, tripod=2, posts=3, feet=2, hanging=1, none=0.5),
        "color": _paint(rng),
        "printed": 0.2,
    } | (_led_keys(rng) if rng.random() < 0.05 else {})


def _bars(rng: Random) -> Keys:
    """A frame of battens or of aluminium profile."""
    return {
        "shape": _one_of(rng, rectangle=85, octagon=7, hexagon=8),
        "frame": "tube",
        "bar": log_uniform(rng, 0.03, 0.12),
        "depth": rng.uniform(0.4, 1.1),
        "support": _one_of(rng, pole=3, feet=4, tripod=1, posts=1, hanging=1, none=1),
        "color": _paint(rng),
        "printed": 0.1,
    }


def _pipes(rng: Random) -> Keys:
    """PVC pipe or pool noodles, or a hoop."""
    shape = _one_of(rng, rectangle=48, round=38, rounded=6, octagon=4, hexagon=4)
    hoop = shape == "round"
    return {
        "shape": shape,
        "frame": "pipe",
        "bar": log_uniform(rng, 0.02, 0.13),
        "depth": 1,
        "support": _one_of(rng, feet=1 if hoop else 6, pole=2.5, tripod=1.2, posts=1.5, hanging=1.5, none=1),
        "color": _paint(rng, 0.08 if hoop else 0.22, 0.05),
        "side_colors": [_paint(rng) for _ in range(rng.choice([2, 2, 4]))] if rng.random() < 0.2 else [],
        "elbow_color": _paint(rng, 0.4, 0.3) if rng.random() < (0.15 if hoop else 0.5) else None,
        "tape_color": _paint(rng, 0.25, 0.25) if rng.random() < 0.25 else None,
    }


def _led_frame(rng: Random) -> Keys:
    """A thin, glowing frame, as tiny whoops race through."""
    lights = _led_keys(rng)
    return lights | {
        "shape": _one_of(rng, rectangle=45, round=35, rounded=9, hexagon=5, octagon=3, arch=3),
        "frame": "pipe",
        "bar": log_uniform(rng, 0.018, 0.08),
        "depth": 1,
        "support": _one_of(rng, none=4, hanging=3, pole=1.5, feet=1.5, tripod=0.5),
        "color": lights["led_colors"][0],
    }


def _arch(rng: Random) -> Keys:
    """An inflatable or pop-up arch on the floor."""
    inflatable = rng.random() < 0.35
    return {
        "shape": "arch",
        "frame": "pipe" if inflatable else "cloth",
        "bar": log_uniform(rng, 0.05 if inflatable else 0.08, 0.25),
        "depth": 1 if inflatable else rng.uniform(0.05, 0.6),
        "support": "none",
        "color": _paint(rng),
        "printed": 0.55,
        "tape_color": _paint(rng, 0.4, 0.2) if inflatable and rng.random() < 0.4 else None,
        "on_floor": rng.random() < 0.85,
    }


KINDS: dict[Callable[[Random], Keys], float] = {
    _printed_panel: 32,
    _cloth: 7,
    _board: 7,
    _sheet: 21,
    _bars: 6,
    _pipes: 16,
    _led_frame: 8,
    _arch: 3,
}
"""Each kind of gate, and its percentage of the designs."""
