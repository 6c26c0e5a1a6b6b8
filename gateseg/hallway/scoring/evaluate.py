"""Scores and pictures of a hallway model: its flights beside the baselines', and its depth on real frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from gateseg.core.errors import InputError, suggest
from gateseg.core.outputs import output_folder
from gateseg.geometry.faces import ORIGIN, U, V
from gateseg.hallway.maps import STEP_METRES
from gateseg.hallway.navigator import Navigator
from gateseg.hallway.scoring.depth import pair_frames, score_depth
from gateseg.hallway.scoring.flights import BUILDINGS, CONTROLLERS, building_of, fly_all
from gateseg.hallway.simulator import FlightResult
from gateseg.inference.backends import Backend
from gateseg.io.figures import save_figure

RESULTS = SURVIVAL, PRECISION, TRAJECTORIES = "survival.png", "precision-recall.png", "trajectories"


@dataclass(frozen=True)
class EvalSettings:
    """Which flights to fly."""

    starts: int = 60
    steps: int = 6000
    baselines: Sequence[str] = CONTROLLERS[1:]
    other_starts: int = 12
    """For the baselines, and for the bare buildings."""
    seed: int = 0
    workers: int | None = None


def evaluate_hallway(
    model: Path, settings: EvalSettings, rgbd: Path | None = None, out: Path | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Return each controller's figures, with and without furniture. The model's furnished ones are top-level too."""
    for name in set(settings.baselines) - set(CONTROLLERS[1:]):
        raise InputError(f"unknown baseline '{name}'. {suggest(name, CONTROLLERS[1:])}")
    if not settings.starts and not rgbd:
        raise InputError("with no starts there is nothing to score. Give --starts, or --rgbd.")
    backend = Navigator(model).model.backend
    if out is None:
        return _score(model, backend, settings, rgbd)[0]
    with output_folder(out, "hallway eval") as folder:
        folder.claim(RESULTS, overwrite)
        result, flown = _score(model, backend, settings, rgbd)
        folder.clear(RESULTS)
        for (controller, setting), flights in flown.items():
            _plot_paths(
                out / TRAJECTORIES / f"{controller}-{setting}.png", flights, settings.seed, setting == "furnished"
            )
        if flown:
            _plot_survival(out / SURVIVAL, result)
        if rgbd:
            _plot_precision(out / PRECISION, result["rgbd"])
    return result


def _score(
    model: Path, backend: Backend, settings: EvalSettings, rgbd: Path | None
) -> tuple[dict[str, Any], dict[tuple[str, str], list[FlightResult]]]:
    """Return the figures, and the flights by controller and setting."""
    result: dict[str, Any] = {"rgbd": score_depth(backend, pair_frames(rgbd))} if rgbd else {}
    flown = {}
    if settings.starts:
        result |= {
            "steps": settings.steps,
            "distance_m": round(settings.steps * STEP_METRES, 1),
            "furnished": {},
            "bare": {},
        }
        for setting, controller in product(("furnished", "bare"), (CONTROLLERS[0], *dict.fromkeys(settings.baselines))):
            main = (setting, controller) == ("furnished", CONTROLLERS[0])
            if starts := settings.starts if main else min(settings.other_starts, settings.starts):
                flown[controller, setting], result[setting][controller] = fly_all(
                    model, controller, starts, settings.steps, settings.seed, setting == "furnished", settings.workers
                )
        result = result["furnished"][CONTROLLERS[0]] | result
    return result, flown


def _plot_survival(path: Path, result: dict[str, Any]) -> None:
    figure, distances = Figure(figsize=(11, 4), layout="constrained"), np.linspace(0, result["distance_m"], 600)
    for axes, setting in zip(figure.subplots(1, 2, sharey=True), ("furnished", "bare"), strict=True):
        for controller, figures in result[setting].items():
            reached = 100 * (np.array(figures["distances_m"]) >= distances[:, None]).mean(1)
            axes.plot(distances, reached, label=f"{controller}, {figures['starts']} starts")
        axes.set(title=setting, xlabel="distance, m", ylabel="flights that reach it, %", ylim=(0, 103))
        axes.grid(alpha=0.3)
        if result[setting]:
            axes.legend()
    save_figure(figure, path)


def _plot_paths(path: Path, flights: list[FlightResult], seed: int, furnished: bool) -> None:
    """Draw each building from above, with its first flight in bold. A dot is a start, and a cross a collision."""
    figure = Figure(figsize=(13, 8.5), layout="constrained")
    for number, axes in enumerate(figure.subplots(2, BUILDINGS // 2).flat):
        building = building_of(number, seed, furnished)
        origin, u, v = (building.scene.faces[:, start : start + 3] for start in (ORIGIN, U, V))
        corners = np.stack([origin, origin + u, origin + u + v, origin + v], 1)
        standing = (corners[..., 2].max(1) > 0.05) & (corners[..., 2].min(1) < 2)
        axes.add_collection(PolyCollection(list(corners[standing, :, :2]), color="0.75", lw=0.4))
        axes.add_collection(LineCollection(list(building.plan.segments), color="k", lw=1.2))
        for order, flown in enumerate(flights[number::BUILDINGS]):
            colour, alpha, layer = ("tab:orange", 0.3, 2) if order else ("tab:blue", 0.9, 3)
            axes.plot(*flown.path[:, :2].T, color=colour, alpha=alpha, lw=0.5, zorder=layer)
            axes.plot(*flown.path[0, :2], "g.", zorder=4)
            if flown.collided:
                axes.plot(*flown.path[-1, :2], "rx", zorder=5)
        axes.set(aspect="equal", xlabel="m")
        axes.autoscale()
    save_figure(figure, path)


def _plot_precision(path: Path, scores: dict[str, Any]) -> None:
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(scores["recall"], scores["precision"])
    axes.set(xlabel="recall of free space", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    save_figure(figure, path)
