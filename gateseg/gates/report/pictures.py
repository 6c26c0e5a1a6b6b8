"""The report's pictures: frames with outlines to lay over them, and training curves."""

import io
from base64 import b64encode
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gateseg.core.images import Size, to_bytes
from gateseg.gates.detected import DetectedGate
from gateseg.gates.scoring.cases import Case, Result, shrunk
from gateseg.gates.scoring.unlabelled import doubt
from gateseg.geometry.edges import Labels
from gateseg.io.drawing import PREDICTION_COLOUR
from gateseg.io.images import encode_image

SHOWN_PIXELS = 960  # the longer side of a frame in the page


class Outline(NamedTuple):
    """An SVG polygon, in the frame's pixels."""

    kind: str
    """Its class in the style sheet."""
    points: str


class View(NamedTuple):
    """What one detector made of a frame."""

    summary: str
    outlines: list[Outline]


class Picture(NamedTuple):
    """A frame in the page."""

    title: str
    size: Size
    image: str
    mask: str
    own: View
    baseline: View | None


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def jpeg_url(image: np.ndarray) -> str:
    """Return a picture as a data URL."""
    return _data_url("jpeg", encode_image(shrunk(image, SHOWN_PIXELS), quality=80))


def picture(case: Case) -> Picture:
    """Prepare a frame for the page."""
    own = _view(case.result, case.labels)
    if case.labels is None:
        found = doubt(case)
        unsure = [_outline("unsure", corners) for corners in found.proposals[found.unsure]]
        overlooked = [_outline("overlooked", _edge(gate)) for gate in found.overlooked]
        notes = [f"unsure of {len(unsure)}"] * bool(unsure) + [f"general sees {len(overlooked)} more"] * bool(
            overlooked
        )
        own = View(", ".join([own.summary, *notes]), own.outlines + unsure + overlooked)
    time = "" if case.time is None else " at {:.0f}:{:04.1f}".format(*divmod(round(case.time, 1), 60))
    mask = to_bytes(case.result.detection.mask[..., None] * np.array(PREDICTION_COLOUR) / 255)
    baseline = _view(case.baseline, case.labels) if case.baseline else None
    mask_url = _data_url("png", encode_image(mask, ".png"))
    return Picture(case.name + time, case.size, jpeg_url(case.picture), mask_url, own, baseline)


def _view(result: Result, labels: Labels | None) -> View:
    gates, match = result.detection.gates, result.match
    if match is None or labels is None:
        summary = f"{len(gates) or 'no'} gate{'s' * (len(gates) > 1)}"
        return View(summary, [_outline("detected", _edge(gate)) for gate in gates])
    outlines = []
    for number, corners in enumerate(labels.corners):
        if np.isfinite(corners).all():
            shape = labels.shapes[number] if len(labels.shapes) else "rectangle"
            label = DetectedGate(corners, labels.visible[number], 1, shape=shape)
            outlines.append(_outline("missed" if number in match.missed else "label", _edge(label)))
    kinds = dict.fromkeys(match.right, "found") | dict.fromkeys(match.false, "false")
    outlines += [_outline(kinds.get(number, "ignored"), _edge(gate)) for number, gate in enumerate(gates)]
    counts = {"missed": len(match.missed), "false": len(match.false), "found": len(match.right)}
    return View(", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "no gate to find", outlines)


def _edge(gate: DetectedGate) -> np.ndarray:
    return gate.corners if gate.shape == "rectangle" else gate.outline()


def _outline(kind: str, points: np.ndarray) -> Outline:
    return Outline(kind, " ".join(f"{x:.1f},{y:.1f}" for x, y in points + 0.5))  # SVG measures from a pixel's edge


def curves(history: list[dict[str, float]], real: set[str]) -> dict[str, str]:
    """Return plots of the loss and of the validation scores as data URLs, by title. `real` names the real sources."""
    figures = {title: Figure(figsize=(4.6, 2.8), layout="constrained") for title in ("Training loss", "Validation F1")}
    loss, accuracy = (figure.subplots() for figure in figures.values())
    for name in dict.fromkeys(key for record in history for key in record if key != "step"):
        steps, values = zip(*((record["step"], record[name]) for record in history if name in record), strict=True)
        measure, _, source = name.partition("/")
        label = f"{measure.replace('_f1', 's')}, {source} ({'real' if source in real else 'generated'})"
        (accuracy if source else loss).plot(steps, values, marker=".", label=label)
    accuracy.set(ylim=(0, 1))
    if accuracy.lines:
        accuracy.legend(loc="lower right")
    plots = {}
    for title, figure in figures.items():
        figure.gca().set(title=title, xlabel="step")
        figure.gca().grid(alpha=0.3)
        figure.savefig(drawing := io.BytesIO(), format="svg", metadata={"Creator": None, "Date": None})
        plots[title] = _data_url("svg+xml", drawing.getvalue())
    return plots
