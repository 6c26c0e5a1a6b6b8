"""What a pilot knows of a drone, written as pilots and shops write it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gateseg.core.errors import InputError

INCH = 0.0254
_NUMBER = r"(\d+(?:[.,]\d{1,2})?|0[.,]\d+)"  # so 1,200 and 1.200 match nothing, and are not guessed at


@dataclass(frozen=True)
class Parts:
    """In SI units."""

    mass: float
    wheelbase: float
    diameter: float
    pitch: float
    """The propeller's advance in one turn."""
    blades: int
    stator_diameter: float
    stator_height: float
    kv: float
    """Revolutions a minute for each volt."""
    cells: int


def _match(pattern: str, text: str) -> tuple[str, ...]:
    if not (match := re.fullmatch(pattern, re.sub(r"\s", "", text.lower()).replace("\u00d7", "x").replace("*", "x"))):
        raise ValueError
    return tuple(group.replace(",", ".") for group in match.groups(""))


def _between(least: float, value: float, most: float) -> float:
    if not least <= value <= most:
        raise ValueError
    return value


def _mass(text: str) -> dict[str, Any]:
    value, unit = _match(rf"{_NUMBER}(g|kg)?", text)
    return {"mass": _between(0.015, float(value) / (1 if unit == "kg" else 1000), 10)}


def _frame(text: str) -> dict[str, Any]:
    value, unit = _match(rf"{_NUMBER}(mm|cm)?", text)
    return {"wheelbase": _between(0.05, float(value) / (100 if unit == "cm" else 1000), 1)}


def _propeller(text: str) -> dict[str, Any]:
    diameter, pitch, blades = _match(rf'{_NUMBER}(?:"|in)?x{_NUMBER}(?:"|in)?[x-](\d)', text)
    return {
        "diameter": _between(1, float(diameter), 15) * INCH,
        "pitch": _between(0.25 * float(diameter), float(pitch), 1.4 * float(diameter)) * INCH,
        "blades": int(_between(2, int(blades), 8)),
    }


def _motor(text: str) -> dict[str, Any]:
    diameter, height, kv = _match(
        r"(\d\d)(\d\d(?:[.,]\d)?)[-/,](\d{3,5})(?:kv)?", re.sub(r"(?<=\d)\s+(?=\d)", "-", text)
    )
    return {
        "stator_diameter": _between(6, float(diameter), 50) / 1000,
        "stator_height": _between(2, float(height), 30) / 1000,
        "kv": _between(200, float(kv), 50000),
    }


def _cells(text: str) -> dict[str, Any]:
    return {"cells": int(_between(1, int(_match(r"(\d+)s?", text)[0]), 12))}


_OPTIONS: dict[str, tuple[Callable[[str], dict[str, Any]], str]] = {
    "mass": (_mass, "the take-off mass with the battery, as 650g or 0.65kg"),
    "frame": (_frame, "the diagonal from motor to motor, as 225mm"),
    "propeller": (_propeller, "the diameter and pitch in inches, and the blades, as 5.1x4.3x3"),
    "motor": (_motor, "the stator's size and the KV, as 2207-1750KV"),
    "cells": (_cells, "the battery's cells in series, as 6S"),
}


def parse_parts(options: Mapping[str, str | None], other_faults: list[str]) -> Parts:
    """Read the options of these names. One error names all that are missing or unreadable, and the other faults."""
    fields, faults = {}, []
    for name, (parse, advice) in _OPTIONS.items():
        text = options.get(name)
        try:
            fields.update(parse(text or ""))
        except ValueError:
            faults.append(f"--{name} {'is missing' if text is None else f'cannot be {text!r}'}: give {advice}")
    if faults or other_faults:
        raise InputError("\n  ".join(["the drone is not fully described.", *faults, *other_faults]))
    parts = Parts(**fields)
    if parts.diameter > parts.wheelbase / 2**0.5:
        raise InputError(
            f"propellers of {parts.diameter / INCH:g} inches would hit each other on a frame of "
            f"{1000 * parts.wheelbase:g} mm. --frame is the diagonal from motor to motor."
        )
    return parts
