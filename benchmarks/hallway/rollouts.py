"""How far the roll-outs' values are from those of flying the network itself, with a render for every step.

Each state's actions are drawn from all 1,681 bins, so the error includes the stand-in, the interpolation between bins
and the table of clearances.
"""

import argparse
import json
from pathlib import Path
from random import Random

import numpy as np

from gateseg.core.bundled import locate
from gateseg.data.recipe import Recipe
from gateseg.hallway import rollouts
from gateseg.hallway.clearance import clearance
from gateseg.hallway.maps import GRID, VALUE, bin_directions
from gateseg.hallway.source import Hallways, flight_state, level_shot
from gateseg.inference.backends import open_backend


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hallway")
    parser.add_argument("--states", type=int, default=200)
    parser.add_argument("--actions", type=int, default=16)
    args = parser.parse_args()
    model: Path = locate("model", args.model)
    context, source, rng = Recipe.load("hallways").context("hallways"), Hallways(count=10**4, policy=model), Random(1)
    backend, surrogate = open_backend(model, 1), source.surrogate(context)
    camera, directions = context.camera.resized(context.size), bin_directions(context.camera)
    weights = rollouts.DISCOUNT ** np.arange(rollouts.HORIZON)

    def flown(building, state, direction):
        rewards = []
        while True:
            *_, state = passed = [
                rollouts.advance(state, tuple(direction), n + 1) for n in range(rollouts.ACTION_REPEAT)
            ]
            rewards.append(min(rollouts.reward(clearance(building.scene.faces, np.array(at[:3]))) for at in passed))
            if not rewards[-1] or len(rewards) == rollouts.HORIZON:
                return weights[: len(rewards)] @ rewards / weights.sum()
            liked = rollouts.preference(backend.run(building.view(level_shot(camera, state))[0])[VALUE], directions)
            direction = directions.reshape(-1, 3)[liked.argmax()]

    exact, quick = np.empty((2, args.states, args.actions))
    for number in range(args.states):
        building = source.building(rng)
        state, bins = flight_state(rng, building, surrogate, 8), rng.sample(range(GRID**2), args.actions)
        exact[number] = [flown(building, state, direction) for direction in directions.reshape(-1, 3)[bins]]
        quick[number] = rollouts.action_values(building.field, state, surrogate, directions).ravel()[bins]
    chosen = exact[np.arange(args.states), quick.argmax(1)]
    figures = {
        "mean_error": np.abs(quick - exact).mean(),
        "bias": (quick - exact).mean(),
        "correlation": np.corrcoef(quick.ravel(), exact.ravel())[0, 1],
        "regret": (exact.max(1) - chosen).mean(),
        "regret_of_a_random_action": (exact.max(1) - exact.mean(1)).mean(),
    }
    print(json.dumps({name: round(float(value), 4) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
