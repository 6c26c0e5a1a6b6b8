"""Pictures by which to check a project: the marks, the face, and generated frames."""

from itertools import islice

import cv2
import numpy as np

from gateseg.core.images import rescale_points, resize, size_of
from gateseg.data.recipe import Recipe
from gateseg.gates.project.design import Design
from gateseg.gates.project.frame import AROUND
from gateseg.io.drawing import annotate, contact_sheet, fit

PANEL_PIXELS = 400  # the longer side of each picture
OUTER_COLOUR, INNER_COLOUR, EMPTY_GREY = (255, 200, 0), (255, 0, 200), 128


def preview(designs: list[Design], recipe: Recipe) -> np.ndarray:
    """Return each design's two pictures, and then labelled composites."""
    panels = [panel for design in designs for panel in (marked(design), head_on(design))]
    _, jobs = recipe.sources["composites"].plan(recipe.context("composites"))
    with_gates = (sample for sample in jobs[0].make([]) if sample.labels and sample.labels.visible.all(1).any())
    samples = islice(with_gates, 0, 3 * (8 + -len(panels) % 4), 3)
    return contact_sheet(panels + [annotate(sample.image, sample.labels, longest=PANEL_PIXELS) for sample in samples])


def marked(design: Design) -> np.ndarray:
    """Return the gate's part of its photo, with both outlines drawn on."""
    photo = design.frame.plane.photo
    outer, inner = (line[np.isfinite(line).all(1)] for line in (design.frame.pixels(AROUND, edge) for edge in (1, 0)))
    margin = 0.1 * np.ptp(outer, axis=0)
    (left, top), (right, bottom) = np.array([outer.min(0) - margin, outer.max(0) + margin]).clip(0).astype(int)
    crop = photo.pixels[top:bottom, left:right]
    shown = resize(crop, fit(size_of(crop), PANEL_PIXELS)).copy()
    for line, colour in (outer, OUTER_COLOUR), (inner, INNER_COLOUR):
        points = rescale_points(line - [left, top], size_of(crop), size_of(shown))
        cv2.polylines(shown, [(16 * points).round().astype(np.int32)], True, colour, 1, cv2.LINE_AA, shift=4)
    return shown


def head_on(design: Design) -> np.ndarray:
    """Return the face in its true proportions, on grey."""
    left, top, right, bottom = design.gate.bounds
    shown = np.where(design.face.solid[..., None], design.face.picture, np.uint8(EMPTY_GREY))
    return resize(shown, fit((round(1000 * (left - right)), round(1000 * (top - bottom))), PANEL_PIXELS))
