"""An episode, which is one drone's flight round a track: reset, step, reward and termination."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.flight.commands import RATE_HZ
from gateseg.geometry.pose import Vector, along, dot, minus, norm, to_world, vector_at
from gateseg.racing.sim.collisions import crossing, hits, in_gate_axes, in_opening
from gateseg.racing.sim.progress import path_around, with_alignment_penalty
from gateseg.racing.sim.quadrotor import STATE, VARIATION, advance, axes_of, four_at
from gateseg.racing.sim.race import LONGEST_COMMAND_DELAY, LONGEST_VIDEO_DELAY, Rewards

DT = 1 / RATE_HZ  # seconds between two actions
POSE_HISTORY, ACTION_HISTORY = round(LONGEST_VIDEO_DELAY / DT) + 3, round(LONGEST_COMMAND_DELAY / DT) + 2
STARTS_PER_GATE = 10  # in the initial-state buffer
STRAY_METRES = 6.0  # a drone this much further from the next gate than the length of its leg has missed it
NEAR_MISS_METRES = 2.0  # crossing the next gate's plane outside the opening, and within this of it, is a miss
RUN_UP_METRES, RUN_UP_SPEEDS = (1.0, 5.0), (2.0, 6.0)  # ranges, in m and m/s, for a start on a gate's axis
OUTCOMES = FLYING, FINISHED, HIT_GATE, HIT_FLOOR, MISSED_GATE, TIMED_OUT, WRONG_WAY, WRONG_GATE = range(8)

POSE = np.dtype([("position", "f8", 3), ("attitude", "f8", 4)])
DRONE = np.dtype(
    [
        ("state", STATE),
        ("poses", POSE, POSE_HISTORY),  # one for each step, the newest first, as are the actions
        ("actions", "f8", (ACTION_HISTORY, 4)),
        ("variation", VARIATION),
        ("video_delay", "f8"),  # s
        ("command_delay", "f8"),  # s
        ("leg", "f8"),  # m to the next gate, from the last pass or the start
        ("error_sum", "f8"),  # m from the gate's centre, summed over the passes
        ("first_pass", "f8"),  # s since the start
        ("last_pass", "f8"),
        ("top_speed", "f8"),  # m/s
        ("steps", "i8"),
        ("gate", "i8"),  # the next one, counted across laps
        ("passes", "i8"),
        ("outcome", "i8"),  # one of OUTCOMES
        ("flight", "i8"),  # how often it has been reset
    ]
)
"""One drone's episode."""
RULES = np.dtype(
    [
        *[(name, "f8") for name in Rewards.model_fields],
        *[(name, "f8") for name in ("buffer_share", "buffer_spread", "run_up_share")],
        *[(name, "f8") for name in ("randomisation", "gate_shift", "radius")],
        *[(name, "f8", 2) for name in ("video_delay", "command_delay", "moved_segments", "blank_seconds")],
        *[(name, "f8", 4) for name in ("gain", "offset", "hover_action")],
        ("start", STATE),
        ("mount", "f8", 9),  # the camera's axes in the body's
        *[(name, "i8") for name in ("steps", "last_gate", "cyclic", "imperfect_detector", "misses_crash")],
    ]
)
"""The parameters that all drones share. Most are the fields of `Race`, `Conditions` and `Rewards` of the same name."""
START = np.dtype([("state", STATE), ("action", "f8", 4), ("gate", "i8")])
"""An entry of the initial-state buffer. `training.pt` stores these bytes, so the layout is fixed."""


@inlined
def write(field: np.ndarray, values: Any) -> None:
    """Copy a tuple into an array field of a record. In a kernel this is faster than assigning to a slice."""
    for i in range(len(values)):
        field[i] = values[i]


@inlined
def uniform(rng: Any, span: Any) -> float:
    """Draw uniformly from a (low, high) range."""
    return span[0] + (span[1] - span[0]) * rng.random()


@inlined
def gate_centre(solids: np.ndarray, gate_instances: np.ndarray, gate: int) -> Vector:
    """Return a gate's centre, with the random shift that it has in one drone's episode."""
    return along(
        vector_at(solids[gate % len(solids)].centre, 0), vector_at(gate_instances[gate % len(solids)].shift, 0), 1
    )


@kernel
def reset(
    rules: Any,
    solids: np.ndarray,
    starts: np.ndarray,
    drones: np.ndarray,
    gate_instances: np.ndarray,
    which: np.ndarray,
    rng: Any,
) -> None:
    """Start new flights for the drones numbered in `which`, with the paper's randomisation (section III-D).

    For N drones and G gates, `drones` is (N,) DRONE, `solids` is (G,) and `gate_instances` is (N, G). `starts` is the
    initial-state buffer: a row of STARTS_PER_GATE START records for each gate that has a next one.
    """
    for n in which:
        drone, r = drones[n], rules.randomisation
        for g in range(len(solids)):
            for i in range(3):
                gate_instances[n, g].shift[i] = rules.gate_shift * rng.uniform(-1, 1)
                gate_instances[n, g].shift[i] = gate_instances[n, solids[g].first].shift[i]
        variation = drone.variation
        variation.mass = 1 + r * rng.uniform(-0.05, 0.05)
        variation.thrust, variation.drag = 1 + r * rng.uniform(-0.2, 0.2), 1 + r * rng.uniform(-0.2, 0.2)
        for i in range(3):
            variation.inertia[i] = 1 + r * rng.uniform(-0.2, 0.2)
        drone.video_delay, drone.command_delay = uniform(rng, rules.video_delay), uniform(rng, rules.command_delay)
        if rules.run_up_share and rng.random() < rules.run_up_share:
            g = int(rng.random() * len(solids))
            drone.state = rules.start
            _run_up(rules, solids[g], drone.state, rng)
            _randomise_start(rules, solids, gate_instances[n], drone, rules.hover_action, r * rules.buffer_spread, rng)
            drone.gate = g + len(solids) * rules.cyclic  # on the second lap, where `launch_limit` does not apply
        elif rng.random() < rules.buffer_share and len(starts):
            start = starts[int(rng.random() * len(starts)), int(rng.random() * STARTS_PER_GATE)]
            drone.state, drone.gate = start.state, start.gate
            _randomise_start(rules, solids, gate_instances[n], drone, start.action, r * rules.buffer_spread, rng)
        else:
            drone.state, drone.gate = rules.start, 0
            _randomise_start(rules, solids, gate_instances[n], drone, rules.hover_action, r, rng)
        drone.leg = norm(minus(gate_centre(solids, gate_instances[n], drone.gate), vector_at(drone.state.position, 0)))
        drone.error_sum = drone.first_pass = drone.last_pass = drone.top_speed = 0.0
        drone.steps = drone.passes = drone.outcome = 0
        drone.flight += 1


@inlined
def _run_up(rules: Any, solid: Any, state: Any, rng: Any) -> None:
    """Move a level `STATE` onto a gate's axis, heading through the gate."""
    distance, speed = uniform(rng, RUN_UP_METRES), uniform(rng, RUN_UP_SPEEDS)
    for i in range(3):
        state.position[i], state.velocity[i] = solid.centre[i] - distance * solid.axes[i], speed * solid.axes[i]
    state.position[2] = max(state.position[2], 2 * rules.radius)  # a gate may be flown upwards
    yaw = math.atan2(solid.axes[1], solid.axes[0])
    state.attitude[2], state.attitude[3] = math.sin(yaw / 2), math.cos(yaw / 2)


@kernel
def _randomise_start(
    rules: Any, solids: np.ndarray, gate_instances: np.ndarray, drone: Any, action: np.ndarray, spread: float, rng: Any
) -> None:
    """Perturb a drone's state, clear of the gates and the floor, and fill its history as for a constant velocity."""
    state, q = drone.state, drone.state.attitude
    base = vector_at(state.position, 0)
    for _ in range(20):
        for i, most in enumerate((0.8, 0.8, 0.6)):
            state.position[i] = base[i] + spread * rng.uniform(-most, most)
        position = vector_at(state.position, 0)
        if not _crash(solids, gate_instances, position, position, 1.5 * rules.radius):
            break
    for i in range(3):
        state.velocity[i] += spread * rng.uniform(-0.8, 0.8)
        state.body_rates[i] += spread * math.radians(rng.uniform(-45, 45))
        half = spread * math.radians(rng.uniform(-20, 20)) / 2
        j, k = (i + 1) % 3, (i + 2) % 3
        cos, sin = math.cos(half), math.sin(half)  # a rotation about the body's axis i
        q[i], q[3] = cos * q[i] + sin * q[3], cos * q[3] - sin * q[i]
        q[j], q[k] = cos * q[j] + sin * q[k], cos * q[k] - sin * q[j]
    for age in range(POSE_HISTORY):
        write(drone.poses[age].position, along(position, vector_at(state.velocity, 0), -(age * DT)))
        write(drone.poses[age].attitude, four_at(q, 0))
    for age in range(ACTION_HISTORY):
        drone.actions[age] = action


@inlined
def _crash(solids: np.ndarray, gate_instances: np.ndarray, start: Vector, end: Vector, radius: float) -> int:
    for g in range(len(solids)):
        solid, shift = solids[g], vector_at(gate_instances[g].shift, 0)
        if hits(solid, in_gate_axes(solid, shift, start), in_gate_axes(solid, shift, end), radius):
            return HIT_GATE
    return FLYING if end[2] >= radius else HIT_FLOOR


@inlined
def _command(rules: Any, drone: Any, age: int) -> tuple[float, float, float, float]:
    gain, offset, action = four_at(rules.gain, 0), four_at(rules.offset, 0), four_at(drone.actions[age], 0)
    return gain[0] * action[0] + offset[0], gain[1] * action[1], gain[2] * action[2], gain[3] * action[3]


@kernel
def step(
    model: Any,
    rules: Any,
    solids: np.ndarray,
    starts: np.ndarray,
    drones: np.ndarray,
    gate_instances: np.ndarray,
    actions: np.ndarray,
    rng: Any,
) -> np.ndarray:
    """Apply (N, 4) actions for one step to the drones that are still flying, and return the rewards, (N,)."""
    rewards, work = np.zeros(len(drones), np.float32), np.empty(3, STATE)
    for n in range(len(drones)):
        drone = drones[n]
        if drone.outcome != FLYING:
            continue
        size = change = 0.0
        for i in range(4):
            action = min(max(actions[n, i], -1.0), 1.0)
            size, change = size + action**2, change + (action - drone.actions[0, i]) ** 2
            for age in range(ACTION_HISTORY - 1, 0, -1):
                drone.actions[age, i] = drone.actions[age - 1, i]
            drone.actions[0, i] = action
        late = int(drone.command_delay / DT)
        wait = drone.command_delay - late * DT  # the newer command arrives this far into the step
        advance(model, drone.variation, drone.state, _command(rules, drone, late + 1), wait, work)
        advance(model, drone.variation, drone.state, _command(rules, drone, late), DT - wait, work)
        for age in range(POSE_HISTORY - 1, 0, -1):
            drone.poses[age] = drone.poses[age - 1]
        write(drone.poses[0].position, vector_at(drone.state.position, 0))
        write(drone.poses[0].attitude, four_at(drone.state.attitude, 0))
        drone.steps += 1
        speed, rates = norm(vector_at(drone.state.velocity, 0)), vector_at(drone.state.body_rates, 0)
        drone.top_speed = max(drone.top_speed, speed)
        excess = max(speed - (rules.speed_limit if drone.gate else rules.launch_limit), 0.0)
        cost = rules.action * math.sqrt(size) + rules.smoothness * change
        cost += rules.body_rates * dot(rates, rates) + rules.speeding * excess**2
        rewards[n] = _reward_and_outcome(rules, solids, starts, drone, gate_instances[n], rng) - cost
    return rewards


@inlined
def _to_gate_axes(solids: np.ndarray, gate_instances: np.ndarray, g: int, point: Vector) -> Vector:
    return in_gate_axes(solids[g], vector_at(gate_instances[g].shift, 0), point)


@inlined
def _other_openings(
    solids: np.ndarray, gate_instances: np.ndarray, drone: Any, g: int, last: int, start: Vector, end: Vector
) -> tuple[int, bool]:
    """Return the outcome of a step through any opening but the next gate's, and whether it went through one."""
    through = False
    for h in range(len(solids)):
        solid, offset = solids[h], minus(end, gate_centre(solids, gate_instances, h))
        if dot(offset, offset) > 2 * (solid.radius**2 + dot(minus(end, start), minus(end, start))):
            continue
        # An opening that the track lists twice is tested once: as the next gate, or else as the last.
        if solid.first == solids[g].first or (solid.first == solids[last].first and h != last):
            continue
        direction, _, y, z = crossing(
            _to_gate_axes(solids, gate_instances, h, start), _to_gate_axes(solids, gate_instances, h, end)
        )
        if not direction or in_opening(solid, y, z) <= 0:
            continue
        goal = _to_gate_axes(solids, gate_instances, h, gate_centre(solids, gate_instances, g))
        # A random start may lie before earlier gates, which the drone may then fly through on the way to its first.
        leads_up = not drone.passes and (h == last or (goal[0] > 0 and norm(goal) < drone.leg))
        if direction < 0 or not leads_up:
            return WRONG_WAY if direction < 0 and h == last else WRONG_GATE, True
        through = True
    return FLYING, through


@inlined
def _path_length(
    solids: np.ndarray, gate_instances: np.ndarray, g: int, last: int, point: Vector, place: Vector
) -> float:
    """Return the metres to gate `g`, round its frame and the last gate's. `place` is `point` in g's axes."""
    length = path_around(solids[g], place, (0.0, 0.0, 0.0))
    if solids[last].wall_number != solids[g].wall_number:
        goal = _to_gate_axes(solids, gate_instances, last, gate_centre(solids, gate_instances, g))
        if goal[0] < 0:
            length = max(length, path_around(solids[last], _to_gate_axes(solids, gate_instances, last, point), goal))
    return length


@inlined
def _reward_and_outcome(
    rules: Any, solids: np.ndarray, starts: np.ndarray, drone: Any, gate_instances: np.ndarray, rng: Any
) -> float:
    """Record what the last step passed or hit, and return its progress, perception, pass and crash rewards."""
    start, end = vector_at(drone.poses[1].position, 0), vector_at(drone.state.position, 0)
    g = drone.gate % len(solids)
    solid, shift, centre = solids[g], vector_at(gate_instances[g].shift, 0), gate_centre(solids, gate_instances, g)
    ahead = minus(centre, end)
    distance, view = norm(ahead), to_world(axes_of(four_at(drone.state.attitude, 0)), vector_at(rules.mount, 6))
    angle = math.acos(min(max(dot(view, ahead) / max(distance, 1e-9), -1.0), 1.0))
    before, after = in_gate_axes(solid, shift, start), in_gate_axes(solid, shift, end)
    last = (g + len(solids) - 1) % len(solids) if g or rules.cyclic else g
    direction, share, y, z = crossing(before, after)
    margin = in_opening(solid, y, z) if direction else -math.inf
    illegal, through = _other_openings(solids, gate_instances, drone, g, last, start, end)
    missed = direction > 0 and -NEAR_MISS_METRES < margin <= 0
    if direction and margin <= 0 and last != g:  # leaving a gate crosses the plane of one that is above or beside it
        _, aside, above = left = _to_gate_axes(solids, gate_instances, last, end)
        missed = missed and norm(left) > distance
        through |= solids[last].wall_number == solid.wall_number and in_opening(solids[last], aside, above) > 0
    if through or margin > 0:  # the path round a frame jumps in length at its opening, so use the straight line
        was, now = norm(before), norm(after)
    else:
        was, now = (
            _path_length(solids, gate_instances, g, last, start, before),
            _path_length(solids, gate_instances, g, last, end, after),
        )
    gained = with_alignment_penalty(was, before, rules.lining_up) - with_alignment_penalty(now, after, rules.lining_up)
    perception_share = min(max(gained / DT / rules.perception_speed, 0.0), 1.0) if rules.perception_speed else 1.0
    reward = rules.progress * gained + perception_share * rules.perception * math.exp(-(angle**4))
    drone.outcome = _crash(solids, gate_instances, start, end, rules.radius)
    if drone.outcome == FLYING:
        drone.outcome = WRONG_WAY if direction < 0 and margin > 0 else illegal
    if rules.misses_crash and drone.outcome == FLYING and (missed or distance > drone.leg + STRAY_METRES):
        drone.outcome = MISSED_GATE
    if drone.outcome != FLYING:
        return reward - rules.crash
    if margin > 0:
        error = math.sqrt(y * y + z * z)
        reward += rules.passing * (1 - error)
        drone.last_pass = (drone.steps - 1 + share) * DT
        drone.first_pass = drone.first_pass if drone.passes else drone.last_pass
        drone.error_sum, drone.passes, drone.gate = drone.error_sum + error, drone.passes + 1, drone.gate + 1
        drone.leg = norm(minus(gate_centre(solids, gate_instances, drone.gate), end))
        if drone.gate > rules.last_gate:
            drone.outcome = FINISHED
            return reward + (0.0 if rules.cyclic else rules.finish)
        if error < min(solid.opening[0], solid.opening[1]) / 2:
            kept = starts[g, int(rng.random() * STARTS_PER_GATE)]
            # Past the first lap the critic's gate index repeats, so a later lap is kept as the second.
            kept.state, kept.action[:] = drone.state, drone.actions[0]
            kept.gate = g + 1 + (len(solids) if drone.gate > len(solids) else 0)
    if drone.steps >= rules.steps:
        drone.outcome = TIMED_OUT
    return reward
