"""One drone's flight round a track: how it starts, steps, scores and ends."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.flight.commands import RATE_HZ
from gateseg.geometry.pose import Vector, along, dot, minus, norm, to_world, vector_at
from gateseg.racing.sim.collisions import crossing, hits, in_gate_axes, in_opening
from gateseg.racing.sim.progress import way_round, with_lining_up
from gateseg.racing.sim.quadrotor import (
    ATTITUDE,
    POSITION,
    RATES,
    STATE_SIZE,
    VARIATION,
    VELOCITY,
    advance,
    axes_of,
    four_at,
)
from gateseg.racing.sim.race import LONGEST_COMMAND_DELAY, LONGEST_VIDEO_DELAY, Rewards

STEP = 1 / RATE_HZ
KEPT_POSES, KEPT_ACTIONS = round(LONGEST_VIDEO_DELAY / STEP) + 3, round(LONGEST_COMMAND_DELAY / STEP) + 2
BUFFERED = 10  # starting states for each gate
STRAY = 6.0  # metres further from the next gate than its leg is long, at which a drone is lost
NEAR_MISS = 2.0  # metres outside the opening, within which crossing the next gate's plane is missing it
RUN_UP_METRES, RUN_UP_SPEEDS = (1.0, 5.0), (2.0, 6.0)
OUTCOMES = FLYING, FINISHED, HIT_GATE, HIT_FLOOR, MISSED_GATE, TIMED_OUT, WRONG_WAY, WRONG_GATE = range(8)

DRONE = np.dtype(
    [
        ("state", "f8", STATE_SIZE),
        ("poses", "f8", (KEPT_POSES, VELOCITY)),  # the newest first, as are the actions
        ("actions", "f8", (KEPT_ACTIONS, 4)),
        ("variation", VARIATION),
        *[(name, "f8") for name in ("video_delay", "command_delay", "leg")],
        *[(name, "f8") for name in ("error_sum", "first_pass", "last_pass", "top_speed")],
        *[(name, "i8") for name in ("steps", "gate", "passes", "outcome", "flight")],  # `gate` counts across laps
    ]
)
RULES = np.dtype(
    [
        *[(name, "f8") for name in Rewards.model_fields],
        *[(name, "f8") for name in ("buffer_share", "buffer_spread", "run_up_share")],
        *[(name, "f8") for name in ("randomisation", "gate_shift", "radius")],
        *[(name, "f8", 2) for name in ("video_delay", "command_delay", "moved_segments", "blank_seconds")],
        *[(name, "f8", 4) for name in ("gain", "offset", "resting")],
        ("start", "f8", STATE_SIZE),
        ("mount", "f8", 9),  # the camera's axes in the body's
        *[(name, "i8") for name in ("steps", "last_gate", "cyclic", "imperfect_detector", "misses_crash")],
    ]
)
START = np.dtype([("state", "f8", STATE_SIZE), ("action", "f8", 4), ("gate", "i8")])


@inlined
def between(rng: Any, span: Any) -> float:
    """Draw from a range."""
    return span[0] + (span[1] - span[0]) * rng.random()


@inlined
def gate_centre(solids: np.ndarray, sightings: np.ndarray, gate: int) -> Vector:
    """Return where a gate stands for one drone."""
    return along(vector_at(solids[gate % len(solids)].centre, 0), vector_at(sightings[gate % len(solids)].shift, 0), 1)


@kernel
def reset(
    rules: Any,
    solids: np.ndarray,
    starts: np.ndarray,
    drones: np.ndarray,
    sightings: np.ndarray,
    which: np.ndarray,
    rng: Any,
) -> None:
    """Start new flights for some drones, with the paper's randomisation (section III-D)."""
    for n in which:
        drone, r = drones[n], rules.randomisation
        for g in range(len(solids)):
            for i in range(3):
                sightings[n, g].shift[i] = rules.gate_shift * rng.uniform(-1, 1)
                sightings[n, g].shift[i] = sightings[n, solids[g].first].shift[i]
        variation = drone.variation
        variation.mass = 1 + r * rng.uniform(-0.05, 0.05)
        variation.thrust, variation.drag = 1 + r * rng.uniform(-0.2, 0.2), 1 + r * rng.uniform(-0.2, 0.2)
        for i in range(3):
            variation.inertia[i] = 1 + r * rng.uniform(-0.2, 0.2)
        drone.video_delay, drone.command_delay = between(rng, rules.video_delay), between(rng, rules.command_delay)
        if rules.run_up_share and rng.random() < rules.run_up_share:
            g = int(rng.random() * len(solids))
            base = _run_up(rules, solids[g], rng)
            _place(rules, solids, sightings[n], drone, base, rules.resting, r * rules.buffer_spread, rng)
            drone.gate = g + len(solids) * rules.cyclic  # on the second lap, where no launch limit holds
        elif rng.random() < rules.buffer_share and len(starts):
            start = starts[int(rng.random() * len(starts)), int(rng.random() * BUFFERED)]
            _place(rules, solids, sightings[n], drone, start.state, start.action, r * rules.buffer_spread, rng)
            drone.gate = start.gate
        else:
            _place(rules, solids, sightings[n], drone, rules.start, rules.resting, r, rng)
            drone.gate = 0
        drone.leg = norm(minus(gate_centre(solids, sightings[n], drone.gate), vector_at(drone.state, POSITION)))
        drone.error_sum = drone.first_pass = drone.last_pass = drone.top_speed = 0.0
        drone.steps = drone.passes = drone.outcome = 0
        drone.flight += 1


@inlined
def _run_up(rules: Any, solid: Any, rng: Any) -> np.ndarray:
    """Return a level state on a gate's axis, heading through it."""
    state, distance, speed = rules.start.copy(), between(rng, RUN_UP_METRES), between(rng, RUN_UP_SPEEDS)
    for i in range(3):
        state[POSITION + i], state[VELOCITY + i] = solid.centre[i] - distance * solid.axes[i], speed * solid.axes[i]
    state[POSITION + 2] = max(state[POSITION + 2], 2 * rules.radius)  # a gate may be flown upwards
    yaw = math.atan2(solid.axes[1], solid.axes[0])
    state[ATTITUDE + 2], state[ATTITUDE + 3] = math.sin(yaw / 2), math.cos(yaw / 2)
    return state


@kernel
def _place(
    rules: Any,
    solids: np.ndarray,
    sightings: np.ndarray,
    drone: Any,
    base: np.ndarray,
    action: np.ndarray,
    spread: float,
    rng: Any,
) -> None:
    """Put a drone near a state, clear of the gates and the floor. Its past is a straight flight to there."""
    state = drone.state
    state[:] = base
    for _ in range(20):
        for i, most in enumerate((0.8, 0.8, 0.6)):
            state[POSITION + i] = base[POSITION + i] + spread * rng.uniform(-most, most)
        if not _crash(solids, sightings, vector_at(state, POSITION), vector_at(state, POSITION), 1.5 * rules.radius):
            break
    for i in range(3):
        state[VELOCITY + i] += spread * rng.uniform(-0.8, 0.8)
        state[RATES + i] += spread * math.radians(rng.uniform(-45, 45))
        half = spread * math.radians(rng.uniform(-20, 20)) / 2
        j, k, w = ATTITUDE + (i + 1) % 3, ATTITUDE + (i + 2) % 3, ATTITUDE + 3
        cos, sin = math.cos(half), math.sin(half)  # a turn about the body's axis i
        state[ATTITUDE + i], state[w] = (
            cos * state[ATTITUDE + i] + sin * state[w],
            cos * state[w] - sin * state[ATTITUDE + i],
        )
        state[j], state[k] = cos * state[j] + sin * state[k], cos * state[k] - sin * state[j]
    for age in range(KEPT_POSES):
        for i in range(VELOCITY):
            drone.poses[age, i] = state[i] - (age * STEP * state[VELOCITY + i] if i < ATTITUDE else 0.0)
    for age in range(KEPT_ACTIONS):
        drone.actions[age] = action


@inlined
def _crash(solids: np.ndarray, sightings: np.ndarray, start: Vector, end: Vector, radius: float) -> int:
    for g in range(len(solids)):
        solid, shift = solids[g], vector_at(sightings[g].shift, 0)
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
    sightings: np.ndarray,
    actions: np.ndarray,
    rng: Any,
) -> np.ndarray:
    """Fly each drone that is still flying for one step, and return the rewards."""
    rewards, work = np.zeros(len(drones), np.float32), np.empty((3, STATE_SIZE))
    for n in range(len(drones)):
        drone = drones[n]
        if drone.outcome != FLYING:
            continue
        size = change = 0.0
        for i in range(4):
            action = min(max(actions[n, i], -1.0), 1.0)
            size, change = size + action**2, change + (action - drone.actions[0, i]) ** 2
            for age in range(KEPT_ACTIONS - 1, 0, -1):
                drone.actions[age, i] = drone.actions[age - 1, i]
            drone.actions[0, i] = action
        late = int(drone.command_delay / STEP)
        wait = drone.command_delay - late * STEP  # the newer command arrives this far into the step
        advance(model, drone.variation, drone.state, _command(rules, drone, late + 1), wait, work)
        advance(model, drone.variation, drone.state, _command(rules, drone, late), STEP - wait, work)
        for age in range(KEPT_POSES - 1, -1, -1):
            for i in range(VELOCITY):
                drone.poses[age, i] = drone.poses[age - 1, i] if age else drone.state[i]
        drone.steps += 1
        speed, rates = norm(vector_at(drone.state, VELOCITY)), vector_at(drone.state, RATES)
        drone.top_speed = max(drone.top_speed, speed)
        excess = max(speed - (rules.speed_limit if drone.gate else rules.launch_limit), 0.0)
        cost = rules.action * math.sqrt(size) + rules.smoothness * change
        cost += rules.body_rates * dot(rates, rates) + rules.speeding * excess**2
        rewards[n] = _judge(rules, solids, starts, drone, sightings[n], rng) - cost
    return rewards


@inlined
def _seen_from(solids: np.ndarray, sightings: np.ndarray, g: int, point: Vector) -> Vector:
    return in_gate_axes(solids[g], vector_at(sightings[g].shift, 0), point)


@inlined
def _other_openings(
    solids: np.ndarray, sightings: np.ndarray, drone: Any, g: int, last: int, start: Vector, end: Vector
) -> tuple[int, bool]:
    """Return the outcome of a step through any opening but the next gate's, and whether it went through one."""
    through = False
    for h in range(len(solids)):
        solid, offset = solids[h], minus(end, gate_centre(solids, sightings, h))
        if dot(offset, offset) > 2 * (solid.radius**2 + dot(minus(end, start), minus(end, start))):
            continue
        # An opening that the track lists twice is judged once: as the next gate, or else as the last.
        if solid.first == solids[g].first or (solid.first == solids[last].first and h != last):
            continue
        way, _, y, z = crossing(_seen_from(solids, sightings, h, start), _seen_from(solids, sightings, h, end))
        if not way or in_opening(solid, y, z) <= 0:
            continue
        goal = _seen_from(solids, sightings, h, gate_centre(solids, sightings, g))
        # A flight may start short of the gates that lead up to its first.
        leads_up = not drone.passes and (h == last or (goal[0] > 0 and norm(goal) < drone.leg))
        if way < 0 or not leads_up:
            return WRONG_WAY if way < 0 and h == last else WRONG_GATE, True
        through = True
    return FLYING, through


@inlined
def _way_left(solids: np.ndarray, sightings: np.ndarray, g: int, last: int, point: Vector, place: Vector) -> float:
    """Return the way to gate `g`, round its frame and the last gate's. `place` is the `point` in its axes."""
    way = way_round(solids[g], place, (0.0, 0.0, 0.0))
    if solids[last].wall_number != solids[g].wall_number:
        goal = _seen_from(solids, sightings, last, gate_centre(solids, sightings, g))
        if goal[0] < 0:
            way = max(way, way_round(solids[last], _seen_from(solids, sightings, last, point), goal))
    return way


@inlined
def _judge(rules: Any, solids: np.ndarray, starts: np.ndarray, drone: Any, sightings: np.ndarray, rng: Any) -> float:
    """Settle what the last step passed or hit, and return its reward for progress, view, pass and crash."""
    start, end = vector_at(drone.poses[1], POSITION), vector_at(drone.state, POSITION)
    g = drone.gate % len(solids)
    solid, shift, centre = solids[g], vector_at(sightings[g].shift, 0), gate_centre(solids, sightings, g)
    ahead = minus(centre, end)
    distance, view = norm(ahead), to_world(axes_of(four_at(drone.state, ATTITUDE)), vector_at(rules.mount, 6))
    angle = math.acos(min(max(dot(view, ahead) / max(distance, 1e-9), -1.0), 1.0))
    before, after = in_gate_axes(solid, shift, start), in_gate_axes(solid, shift, end)
    last = (g + len(solids) - 1) % len(solids) if g or rules.cyclic else g
    way, share, y, z = crossing(before, after)
    room = in_opening(solid, y, z) if way else -math.inf
    foul, through = _other_openings(solids, sightings, drone, g, last, start, end)
    missed = way > 0 and -NEAR_MISS < room <= 0
    if way and room <= 0 and last != g:  # leaving a gate crosses the plane of one that is above or beside it
        _, aside, above = left = _seen_from(solids, sightings, last, end)
        missed = missed and norm(left) > distance
        through |= solids[last].wall_number == solid.wall_number and in_opening(solids[last], aside, above) > 0
    if through or room > 0:  # the way round is of another length on the other side, which is no progress
        was, now = norm(before), norm(after)
    else:
        was, now = (
            _way_left(solids, sightings, g, last, start, before),
            _way_left(solids, sightings, g, last, end, after),
        )
    gained = with_lining_up(was, before, rules.lining_up) - with_lining_up(now, after, rules.lining_up)
    pace = min(max(gained / STEP / rules.perception_speed, 0.0), 1.0) if rules.perception_speed else 1.0
    reward = rules.progress * gained + pace * rules.perception * math.exp(-(angle**4))
    drone.outcome = _crash(solids, sightings, start, end, rules.radius)
    if drone.outcome == FLYING:
        drone.outcome = WRONG_WAY if way < 0 and room > 0 else foul
    if rules.misses_crash and drone.outcome == FLYING and (missed or distance > drone.leg + STRAY):
        drone.outcome = MISSED_GATE
    if drone.outcome != FLYING:
        return reward - rules.crash
    if room > 0:
        error = math.sqrt(y * y + z * z)
        reward += rules.passing * (1 - error)
        drone.last_pass = (drone.steps - 1 + share) * STEP
        drone.first_pass = drone.first_pass if drone.passes else drone.last_pass
        drone.error_sum, drone.passes, drone.gate = drone.error_sum + error, drone.passes + 1, drone.gate + 1
        drone.leg = norm(minus(gate_centre(solids, sightings, drone.gate), end))
        if drone.gate > rules.last_gate:
            drone.outcome = FINISHED
            return reward + (0.0 if rules.cyclic else rules.finish)
        if error < min(solid.opening[0], solid.opening[1]) / 2:
            kept = starts[g, int(rng.random() * BUFFERED)]
            # Past the first lap the critic's gate index repeats, so a later lap is kept as the second.
            kept.state[:], kept.action[:] = drone.state, drone.actions[0]
            kept.gate = g + 1 + (len(solids) if drone.gate > len(solids) else 0)
    if drone.steps >= rules.steps:
        drone.outcome = TIMED_OUT
    return reward
