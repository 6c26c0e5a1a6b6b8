"""A picture of a survey: the track from above, its heights, and the residuals over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gateseg.gates.survey.fit import Fit
from gateseg.gates.survey.results.route import Route, flown_path
from gateseg.gates.survey.results.summary import errors_by_log
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.polylines import closed

MAX_PATH_POINTS = 5000


def draw_survey(fit: Fit, route: Route) -> Figure:
    """Return the figure."""
    figure = Figure((13, 7), layout="constrained")
    panels = figure.subplot_mosaic([["above", "side"], ["above", "residuals"]], width_ratios=[3, 2])
    path = flown_path(fit)
    path = path[:: len(path) // MAX_PATH_POINTS + 1]
    for name, columns in ("above", [0, 1]), ("side", [0, 2]):
        panel = panels[name]
        panel.plot(*path[:, columns].T, color="0.7", linewidth=0.8, label="logged path")
        if fit.given.track:
            _draw_gates(panel, fit.given.track.openings(), columns, "tab:orange", "given")
        _draw_gates(panel, route.track.openings(), columns, "tab:blue", "surveyed")
        for number, gate in enumerate(route.track.placed(), 1):
            centre, ahead = gate.pose.apply(np.array([[0, 0, 0], [0.6 * gate.gate.opening[0], 0, 0]]))[:, columns]
            panel.annotate("", ahead, centre, arrowprops={"arrowstyle": "->", "color": "tab:blue"})
            panel.annotate(str(number), centre, (6, 8), textcoords="offset points", weight="bold")
        panel.set(xlabel="x (m)", ylabel=f"{'xyz'[columns[1]]} (m)")
        panel.set_aspect("equal", adjustable="datalim")
        panel.grid(alpha=0.3)
    panels["above"].legend()
    times = fit.flight.times[fit.seen.frame[fit.matches.sighting]] - fit.flight.times.min()
    for errors, colour, label in (errors_by_log(fit), "0.6", "by the log"), (fit.errors, "tab:blue", "corrected"):
        panels["residuals"].plot(times, np.nanmean(errors, 1), ".", color=colour, markersize=4, label=label)
    panels["residuals"].set(xlabel="time (s)", ylabel="mean corner residual (px)", ylim=0)
    panels["residuals"].legend()
    return figure


def _draw_gates(panel: Axes, gates: list[PlacedGate], columns: list[int], colour: str, label: str) -> None:
    for number, gate in enumerate(gates):
        rim = closed(gate.pose.apply(gate.gate.rim() * (0, 1, 1))[:, columns])
        panel.plot(*rim.T, color=colour, linewidth=2, label=None if number else label)
