"""Steps a second of the vector environment on one core, masks included, while the bundled policy races."""

import argparse
import json
import time

import gymnasium

from gateseg.racing.policy_file import Policy

WARM_UP = 50


def steps_per_second(track: str, drones: int, steps: int, physics: str) -> float:
    env, policy = (
        gymnasium.make_vec("gateseg/Race-v0", drones, track=track, physics=physics, buffer_share=0),
        Policy(track),
    )
    seen, seconds = env.reset(seed=0)[0], 0.0
    policy.reset(drones)
    for step in range(WARM_UP + steps):
        actions = policy(seen)
        start = time.perf_counter()
        seen, _, terminated, truncated, _ = env.step(actions)
        seconds += (time.perf_counter() - start) * (step >= WARM_UP)
        policy.memory[terminated | truncated] = 0
    return drones * steps / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=120)
    args = parser.parse_args()
    runs = [(track, 2048, "augmented") for track in ("ellipse", "figure8", "glasses", "acyclic")]
    runs += [("figure8", 1, "augmented"), ("figure8", 256, "augmented"), ("figure8", 256, "bem")]
    for track, drones, physics in runs:
        rate = steps_per_second(track, drones, args.steps, physics)
        print(json.dumps({"track": track, "drones": drones, "physics": physics, "steps_per_second": round(rate)}))
