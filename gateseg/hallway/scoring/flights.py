"""Flights through unseen hallways, by a model and by the paper's baselines, from the same starts."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from random import Random
from typing import Any

import cv2
import numpy as np

from gateseg.core.progress import track
from gateseg.data.workers import open_workers
from gateseg.geometry.camera import Camera
from gateseg.hallway import maps
from gateseg.hallway.rollouts import State
from gateseg.hallway.scenes.building import Building
from gateseg.hallway.simulator import FlightResult, cells, fly, reachable
from gateseg.hallway.source import level_shot, random_state, true_maps
from gateseg.hallway.steering import Steering
from gateseg.inference.model import LoadedModel

CONTROLLERS = "cad2rl", "free-space", "true-free-space", "left-right-straight", "straight"
BUILDINGS = 6
START_CLEARANCE, START_HEIGHTS = 0.5, (1.0, 2.0)  # metres
AHEAD = np.array([1.0, 0, 0])
FREE_SIGMA_BINS = 12  # of the blur that keeps the free-space baselines away from obstacles
TRAIL_TURN_RAD = math.radians(30)


@lru_cache(maxsize=2 * BUILDINGS)
def building_of(number: int, seed: int, furnished: bool) -> Building:
    """Return one of a test's buildings."""
    return Building.for_testing(f"{seed}/{number}", furnished)


def start_of(flight: int, seed: int) -> State:
    """Return where a flight begins, with or without the furniture."""
    rng = Random(f"start/{seed}/{flight}")
    return random_state(
        rng, building_of(flight % BUILDINGS, seed, True).random_place(rng, START_CLEARANCE, START_HEIGHTS)
    )


def _pilot(controller: str, model: LoadedModel, building: Building, seed: int) -> Callable[[State], np.ndarray]:
    """Return the named controller, as a function from a state to the direction to fly in."""
    camera = Camera(**model.info.camera or {}).resized(model.size)
    directions = maps.bin_directions(camera)
    steering = Steering(directions, seed)

    def pilot(state: State) -> np.ndarray:
        if controller == "straight":
            return AHEAD
        image, distances = building.view(level_shot(camera, state))
        true = controller == "true-free-space"
        seen = true_maps(distances, directions) if true else model.backend.run(image)
        if controller == "cad2rl":
            return steering.choose(seen)
        if controller == "left-right-straight":
            third = int(np.argmax([part.mean() for part in np.array_split(seen[maps.TRAIL], 3, 1)]))
            return np.array([math.cos(TRAIL_TURN_RAD * (1 - third)), math.sin(TRAIL_TURN_RAD * (1 - third)), 0])
        # A ray is thinner than a drone: the most central free bin, taken as it is, skims along every wall.
        seen[maps.VALUE] = (
            cv2.GaussianBlur(seen[maps.FREE], (0, 0), FREE_SIGMA_BINS, borderType=cv2.BORDER_REPLICATE) ** 3
        )
        return steering.choose(seen, AHEAD)

    return pilot


def _fly(
    model: Path, controller: str, flight: int, steps: int, seed: int, furnished: bool
) -> tuple[int, FlightResult, float]:
    building, start = building_of(flight % BUILDINGS, seed, furnished), start_of(flight, seed)
    flown = fly(building, start, _pilot(controller, LoadedModel(model, threads=1), building, flight), steps)
    floor = reachable(building, flown.path[0])
    return flight, flown, len(cells(flown.path) & floor) / len(floor)


def fly_all(
    model: Path, controller: str, starts: int, steps: int, seed: int, furnished: bool, workers: int | None
) -> tuple[list[FlightResult], dict[str, Any]]:
    """Return a controller's flights, and their figures."""
    calls = [partial(_fly, model, controller, flight, steps, seed, furnished) for flight in range(starts)]
    with open_workers(workers, starts) as run:
        results = sorted(track(run(calls), f"{controller}, {'furnished' if furnished else 'bare'}", starts))
    flights = [flown for _, flown, _ in results]
    return flights, figures(flights, [covered for *_, covered in results])


def figures(flights: Sequence[FlightResult], covered: Sequence[float]) -> dict[str, Any]:
    """Sum up some flights, given the share of its reachable floor that each went over."""
    metres, collisions = [flown.metres for flown in flights], sum(flown.collided for flown in flights)
    return {
        "starts": len(flights),
        "success_rate": round(1 - collisions / len(flights), 4),
        "collisions": collisions,
        "collisions_per_km": round(1000 * collisions / max(sum(metres), maps.STEP_METRES), 3),
        "median_distance_m": round(float(np.median(metres)), 1),
        "median_coverage": round(float(np.median(covered)), 3),
        "distances_m": np.round(metres, 1).tolist(),
    }
