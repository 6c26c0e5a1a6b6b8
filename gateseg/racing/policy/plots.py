"""Pictures of a policy's flights."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull

from gateseg.io.figures import save_figure
from gateseg.racing.sim.race import Race


def plot_paths(path: Path, race: Race, traces: np.ndarray, finished: np.ndarray) -> None:
    """Draw flights, (steps, drones) STATE, from above and from the side, coloured by speed. A cross marks a failure."""
    figure, course = Figure(figsize=(10, 8), layout="constrained"), race.track.course()
    views, speeds = figure.subplots(2, height_ratios=[3, 1.2]), np.linalg.norm(traces["velocity"][1:], axis=2)
    for axes, plane in zip(views, ([0, 1], [0, 2]), strict=True):
        points = traces["position"][..., plane]
        lines = LineCollection(
            list(np.stack([points[:-1], points[1:]], 2).reshape(-1, 2, 2)), array=speeds.ravel(), lw=0.6
        )
        axes.add_collection(lines)
        labels: dict[tuple[float, ...], list[str]] = {}  # gates that this view shows in one place share a label
        for number, gate in enumerate(course.gates, 1):
            rim = gate.pose.apply(gate.gate.rim())[:, plane]
            axes.fill(*rim.T, fill=False, edgecolor="crimson", lw=2, zorder=3)
            if number <= course.flown:
                labels.setdefault(tuple(rim.max(0).round(1)), []).append(str(number))
        for obstacle in race.track.obstacles:
            corners = obstacle.pose.apply(np.array(list(product((-0.5, 0.5), repeat=3))) * obstacle.size)[:, plane]
            axes.fill(*corners[ConvexHull(corners).vertices].T, color="0.8", zorder=0)
        for (x, y), numbers in labels.items():
            axes.annotate(", ".join(numbers), (x, y), xytext=(4, 4), textcoords="offset points", color="crimson")
        axes.plot(*points[-1, ~finished[: points.shape[1]]].T, "kx", zorder=4)
        axes.set(aspect="equal", xlabel="x, m", ylabel=f"{'xyz'[plane[1]]}, m")
    figure.colorbar(lines, ax=views, label="speed, m/s", shrink=0.6)
    save_figure(figure, path)


def plot_sweep(path: Path, sweep: list[dict[str, Any]]) -> None:
    """Draw success against the gates' displacement."""
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([row["shift_m"] for row in sweep], [100 * row["success_rate"] for row in sweep], "o-")
    axes.set(xlabel="largest displacement of a gate along each axis, m", ylabel="success, %", ylim=(0, 103))
    axes.grid(alpha=0.3)
    save_figure(figure, path)
