"""Make the README's clip: one lap flown from rendered frames, beside the mask that the policy is given."""

import argparse
from pathlib import Path

from PIL import Image

from gateseg.core.files import atomic
from gateseg.flight.commands import RATE_HZ
from gateseg.racing.policy.closed_loop import ClosedLoop
from gateseg.racing.policy_file import Policy
from gateseg.racing.sim.episode import FINISHED, FLYING
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

MAX_BYTES = 1_500_000
EVERY = 2  # steps for each frame of the clip

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--detector", default="general")
parser.add_argument("--policy", default="figure8")
parser.add_argument("--seed", type=int, default=0, help="chooses the hall and the start")
parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/flight.webp")
args = parser.parse_args()

policy = Policy(args.policy)
simulator = Simulator(Race.model_validate(policy.info.race), Conditions(buffer_share=0, laps=2), 1, args.seed)
loop, frames = ClosedLoop(simulator, args.detector, policy, args.seed), []
while simulator.outcomes[0] == FLYING:
    simulator.step(loop())
    # Only the second lap, which starts at speed, so that the clip loops smoothly
    if simulator.drones["gate"][0] > len(simulator.gates):
        frames.append(Image.fromarray(loop.view))
if simulator.outcomes[0] != FINISHED:
    raise SystemExit(f"the flight ended after {simulator.drones['passes'][0]} gates, so no clip was written.")

first, *rest = frames[::EVERY]
with atomic(args.out) as partial:
    for quality in 70, 55, 40, 25, 10:
        first.save(
            partial, save_all=True, append_images=rest, duration=1000 * EVERY // RATE_HZ, loop=0, quality=quality
        )
        if partial.stat().st_size <= MAX_BYTES:
            break
    else:
        raise SystemExit(f"the lap is too long for a clip of {MAX_BYTES / 1e6} MB.")
print(f"{args.out}: {len(rest) + 1} frames at quality {quality}, {args.out.stat().st_size / 1e6:.2f} MB")
