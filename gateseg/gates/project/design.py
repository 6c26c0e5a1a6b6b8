"""From a marked photo to a gate design: the kind of frame, its size, and its face or colours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import label

from gateseg.core.config import validate
from gateseg.gates.project.choices import Choices
from gateseg.gates.project.face import Face, Section, cut_face, unwrap
from gateseg.gates.project.frame import AROUND, GOOD_PIXELS, Frame, measure_frame
from gateseg.gates.project.marks import Marks
from gateseg.gates.project.photo import Photo, to_lab
from gateseg.gates.scenes.pipes import FEW_SIDES
from gateseg.geometry.gates import Gate
from gateseg.geometry.outlines import Outline

ASSUMED_WIDTH_METRES = 1.5  # a detector does not depend on it
HOOP, THIN, WIDEST_PIPE = 0.06, 0.1, 0.28  # of bars, as shares of the opening
MIN_SHADED_PIXELS = 6  # across a bar, under which blur looks like a pipe's shading
PIPE_SHADING = 0.2  # the typical change of log brightness over a bar's width, from which it is round
THIN_PIPE_SHADING = 0.13  # less is asked of a thin bar, which has little print to lose
PRINTED_SHARE = 0.1  # of a frame, that is patterned, from which it has a print
OTHER_COLOUR = 22  # CIELAB distance with half the lightness, which shading changes too
LIT, HALO = 235, 25  # an LED's brightest channel, and how much its halo adds to the background's, of 255


@dataclass(frozen=True)
class Design:
    """What a photo shows of a gate."""

    gate: Gate
    """Without its pictures."""
    frame: Frame
    face: Face
    reason: str
    """Why it has that kind of frame, or nothing if the user chose it."""

    def describe(self) -> str:
        """Say what was taken from the photo."""
        gate = self.gate
        kind = {"panel": "a flat panel", "cloth": "cloth", "tube": "square bars", "pipe": "round pipe"}[gate.frame]
        parts = [f"shape {gate.shape}", f"frame {gate.frame} ({kind}{self.reason and ': '}{self.reason})"]
        parts += [f"LED {gate.leds}"] * (gate.leds != "none") + ["no bottom bar"] * self.frame.open_below
        parts += [f"{count} {key}" for key in ("rows", "columns") if (count := getattr(gate, key)) > 1]
        text = ", ".join([*parts, f"support {gate.support}"]) + "."
        if gate.frame != "pipe" and (across := self.frame.plane.span.min()) < GOOD_PIXELS:
            text += f" It is only {across:.0f} pixels across: a photo with {GOOD_PIXELS} would give a sharper face."
        return text


def design_gate(
    photo: Photo, marks: Marks, choices: Choices, opening: tuple[float, float] | None = None, back: bool = False
) -> Design:
    """Return the gate between some marks. What `choices` leaves open is judged from the photo."""
    frame = measure_frame(photo, marks, opening[1] / opening[0] if opening else None, back)
    section = unwrap(frame)
    leds = choices.leds or _leds(frame, section)
    kind, reason = (choices.frame, "") if choices.frame else _kind(frame, section, leds, choices.has_back)
    size = opening or (ASSUMED_WIDTH_METRES, round(ASSUMED_WIDTH_METRES * frame.aspect, 3))
    border = _border(frame, size)
    bars = border[: 3 if frame.open_below else 4]
    if kind == "pipe":  # its elbows, and marks that are a pixel out, make some sides seem wider
        bars[:] = np.median(bars)
    depth = bars.min() * {"panel": 0.7, "cloth": 0.15, "tube": 1, "pipe": 1}[kind]
    fields: dict[str, Any] = {
        "shape": marks.shape,
        "frame": kind,
        "opening": size,
        "measured": bool(opening),
        "border": border.round(3).clip(0.001).tolist(),
        "depth": max(round(float(depth), 3), 0.001),
        "support": choices.support or _support(frame, marks, kind),
        "rows": marks.rows,
        "columns": marks.columns,
        "leds": leds,
    }
    if leds != "none":
        fields |= _led_colours(frame, section)
    elif kind == "pipe":
        fields |= _pipe_colours(frame, section)
    return Design(validate(Gate, fields, "the gate"), frame, cut_face(frame, section), reason)


def _border(frame: Frame, size: tuple[float, float]) -> np.ndarray:
    """Return the border in metres that gives the frame's bounding box. At a vertex, that grows by more than it."""
    wanted = frame.border * np.tile(size, 2)
    grown = np.abs(frame.outline.bounds(size, (0.01,) * 4)) - np.tile(size, 2) / 2
    return wanted * 0.01 / grown


def _support(frame: Frame, marks: Marks, kind: str) -> str:
    """Return the usual support of such a frame. Legs are seldom clear in a photo."""
    if frame.open_below:
        return "none"
    light = kind == "tube" or (kind == "pipe" and marks.shape != "rectangle")
    return "pole" if light and marks.rows == marks.columns == 1 else "feet"


def _kind(frame: Frame, section: Section, leds: str, flat: bool) -> tuple[str, str]:
    """Return the kind of frame, and the reason."""
    bars = frame.bars[: 3 if frame.open_below else 4]
    width = float(np.median(bars))
    reason = f"its bars are {width:.0%} of the opening"
    if not flat and width < WIDEST_PIPE and bars.max() < 2.5 * bars.min():
        if leds != "none" and width < 2 * THIN:
            return "pipe", f"{reason}, and glow"
        plain, sharp = _patterned(section) < PRINTED_SHARE, np.median(frame.widths(AROUND)) >= MIN_SHADED_PIXELS
        if plain and sharp and _shading(section) > (THIN_PIPE_SHADING if width < THIN else PIPE_SHADING):
            return "pipe", f"{reason}, and are shaded as round"
        if plain and width < HOOP and len(frame.outline.vertices) > FEW_SIDES:
            return "pipe", f"{reason}, and bent as a hoop is"
    return "tube" if width < THIN else "cloth" if frame.open_below else "panel", reason


def _brightness(section: Section) -> np.ma.MaskedArray:
    """Return the frame's log brightness in twelve arcs, (12, angles, across), each under much the same light."""
    grey = np.ma.masked_array(np.log(section.colours.mean(2) + 20), ~section.trusted)
    return grey.reshape(12, -1, grey.shape[1])


def _patterned(section: Section) -> float:
    """Return the share of a frame that neither shading across a bar nor bands around it explain."""
    grey = _brightness(section)
    grey = grey - np.ma.median(grey, 2, keepdims=True)
    changes = np.abs(grey[:, 2:] - grey[:, :-2]).compressed()
    return float((changes > 0.25).mean()) if len(changes) else 0.0


def _shading(section: Section) -> float:
    """Return how steadily brightness changes across the bars. On a flat face it is even, or changes in steps."""
    grey, arcs = _brightness(section), []
    for arc in (grey[..., 3:] - grey[..., :-3]) * (grey.shape[2] - 1) / 3:
        if arc.count() > 0.2 * arc.size:
            arcs.append(np.percentile(np.abs(np.ma.median(arc, 0).compressed()), 40))
    return float(np.median(arcs)) if arcs else 0.0


def _leds(frame: Frame, section: Section) -> str:
    """Tell whether a thin frame is a light: it is overexposed, with a halo. A panel's LEDs are in its picture."""
    shown, width = section.shown, np.median(frame.bars)
    overexposed = (section.colours.max(2) >= LIT) & section.trusted
    # A wider frame must be lit all over, or white print would pass for dots.
    if width >= 2 * THIN or (width >= THIN and overexposed.sum() < 0.7 * section.trusted.sum()):
        return "none"
    lit = overexposed.any(1) & shown
    if lit.sum() < 0.15 * shown.sum() or np.median(section.halo[lit].max(1)) < HALO:
        return "none"
    return "strip" if lit.sum() > 0.8 * shown.sum() or label(lit)[1] < 12 else "dots"


def _pieces(outline: Outline) -> np.ndarray:
    """Return how far along the frame each angle is, in the pieces that a list of colours is shared out among."""
    starts = -outline.sections((2, 2), (0.1,) * 4)[0]
    angles = np.arctan2(starts[:, 1], starts[:, 0])
    turns = (np.append(angles, angles[0] - 1e-9) - angles[0]) % (2 * np.pi)
    count = len(starts) if len(starts) <= FEW_SIDES else 4
    return np.interp((AROUND - angles[0]) % (2 * np.pi), turns, np.linspace(0, count - 1e-9, len(turns)))


def _differ(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return np.linalg.norm((to_lab(these) - to_lab(those)) * (0.5, 1, 1), axis=-1) > OTHER_COLOUR


def _typical(colours: np.ndarray) -> np.ndarray:
    """Return the colour, among some, that is nearest to all the others."""
    return colours[np.linalg.norm(colours[:, None].astype(float) - colours, axis=2).sum(1).argmin()]


def _name(colour: np.ndarray) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour.astype(int))


def _by_piece(colours: np.ndarray, pieces: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Return each piece's typical colour, or just one colour if they are alike."""
    usual = _typical(colours[shown])
    own = [colours[shown & (pieces.astype(int) == piece)] for piece in range(int(pieces.max()) + 1)]
    sides = np.array([_typical(part) if len(part) else usual for part in own])
    return sides if _differ(sides, usual).any() else usual[None]


def _led_colours(frame: Frame, section: Section) -> dict[str, Any]:
    """Return the colours of LEDs. They are clipped to white, so each is the most vivid in the frame or halo."""
    colours = np.concatenate([section.colours * section.trusted[..., None], section.halo[:, None]], 1).astype(float)
    vivid = colours[np.arange(len(colours)), np.ptp(colours, axis=2).argmax(1)]
    vivid = np.where(
        np.ptp(vivid, axis=1, keepdims=True) < HALO, 255, 255 * vivid / vivid.max(1, keepdims=True).clip(1)
    )
    lights = _by_piece(vivid, _pieces(frame.outline), section.shown)
    return {"color": _name(lights[0]), "led_colors": [*map(_name, lights)]}


def _pipe_colours(frame: Frame, section: Section) -> dict[str, Any]:
    """Return the colours of a pipe's sides, and of its elbows and tape if it has any."""
    shown, pieces = section.shown, _pieces(frame.outline)
    order = np.argsort(np.where(section.trusted, section.colours.sum(2), np.inf), 1)
    angles = np.arange(len(order))
    colours = section.colours[angles, order[angles, (0.65 * section.trusted.sum(1)).astype(int)]]  # on the lit side
    sides = _by_piece(colours, pieces, shown)
    keys: dict[str, Any] = {"color": _name(sides[0]), "side_colors": [*map(_name, sides)] if len(sides) > 1 else []}
    odd = shown & _differ(colours[:, None], sides).all(1)
    from_joint = np.abs(pieces - pieces.round())
    middle = shown
    if len(frame.outline.vertices) <= FEW_SIDES:
        joint, middle = shown & (from_joint < 0.04), shown & (from_joint > 0.17)
        if (odd & joint).sum() > 0.6 * joint.sum():
            keys["elbow_color"] = _name(_typical(colours[odd & joint]))
    if (tape := odd & middle).sum() > 0.1 * middle.sum() and label(tape)[1] >= 3:
        keys["tape_color"] = _name(_typical(colours[tape]))
    return keys
