"""An episode, which is one drone's flight round a track: reset, step, reward and termination."""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.flight.commands import GRAVITY, RATE_HZ
from gateseg.geometry.pose import Vector, along, dot, minus, norm, to_world, vector_at
from gateseg.geometry.tracks import MAX_OBSTACLES
from gateseg.racing.sim.betaflight import LOOP, follow, settle
from gateseg.racing.sim.collisions import (
    BOX,
    crossing,
    flown,
    hits,
    hits_box,
    in_gate_axes,
    in_opening,
    turn_change,
    turned,
)
from gateseg.racing.sim.mismatch import MISMATCH, vary
from gateseg.racing.sim.progress import path_around, with_alignment_penalty
from gateseg.racing.sim.quadrotor import STATE, VARIATION, axes_of, four_at
from gateseg.racing.sim.race import LONGEST_COMMAND_DELAY, LONGEST_VIDEO_DELAY, Rewards

DT = 1 / RATE_HZ  # seconds between two actions
POSE_HISTORY, ACTION_HISTORY = round(LONGEST_VIDEO_DELAY / DT) + 3, round(LONGEST_COMMAND_DELAY / DT) + 2
STARTS_PER_GATE = 10  # in the initial-state buffer
STRAY_METRES = 6.0  # a drone this much further from the next gate than the length of its leg has missed it
NEAR_MISS_METRES = 2.0  # crossing the next gate's plane outside the opening, and within this of it, is a miss
RUN_UP_METRES, RUN_UP_SPEEDS = (1.0, 5.0), (2.0, 6.0)  # ranges, in m and m/s, for a start on a gate's axis
PAD_RADIUS = 0.5  # metres around a standing start, within which its surface carries the drone
STANDING_METRES, STANDING_YAW = 0.2, math.radians(10)  # by which a standing start may be off
OUTCOMES = range(10)
FLYING, FINISHED, HIT_GATE, HIT_FLOOR, MISSED_GATE, TIMED_OUT, WRONG_WAY, WRONG_GATE, HIT_WALL, HIT_OBSTACLE = OUTCOMES

POSE = np.dtype([("position", "f8", 3), ("attitude", "f8", 4)])
DRONE = np.dtype(
    [
        ("state", STATE),
        ("poses", POSE, POSE_HISTORY),  # one for each step, the newest first, as are the actions
        ("actions", "f8", (ACTION_HISTORY, 4)),
        ("variation", VARIATION),
        ("loop", LOOP),
        ("mount", "f8", 9),  # the camera's axes in the body's
        ("camera_offset", "f8", 3),  # m
        *[(name, "f8") for name in ("focal_length", "thrust_curve", "sag")],  # as in `Mismatch`
        ("on_pad", "i8"),  # whether it has yet to get clear of a standing start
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
        *[(name, "f8") for name in ("buffer_share", "buffer_spread", "run_up_share", "standing_share")],
        *[(name, "f8") for name in ("randomisation", "gate_shift", "gate_turn_deg", "radius", "mass", "sag", "podium")],
        *[(name, "f8", 2) for name in ("video_delay", "command_delay", "moved_segments", "blank_seconds")],
        *[(name, "f8", 4) for name in ("gain", "offset", "hover_action")],
        *[(name, "f8", 3) for name in ("camera_offset", "linear_drag", "hall_low", "hall_high")],
        ("start", STATE),
        ("standing", STATE),
        ("loop", LOOP),
        ("mismatch", MISMATCH),
        ("boxes", BOX, MAX_OBSTACLES),
        ("box_count", "i8"),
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
        vector_at(solids[gate % flown(solids)].centre, 0), vector_at(gate_instances[gate % flown(solids)].shift, 0), 1
    )


@inlined
def gate_normal(solids: np.ndarray, gate_instances: np.ndarray, gate: int) -> Vector:
    """Return the direction in which a gate is flown, with the random turn that it has in one drone's episode."""
    return turned(gate_instances[gate % flown(solids)], vector_at(solids[gate % flown(solids)].axes, 0), 1.0)


@inlined
def _place_gates(rules: Any, solids: np.ndarray, gate_instances: np.ndarray, rng: Any) -> None:
    """Shift and turn each gate. The openings of one structure move as one, about the first of them."""
    for g in range(len(solids)):
        own, first = gate_instances[g], solids[g].structure
        for i in range(3):
            own.shift[i] = rules.gate_shift * rng.uniform(-1, 1)
        own.shift[2] = max(own.shift[2], min(2 * rules.radius - solids[g].centre[2], 0.0))  # not into the floor
        angle = math.radians(rules.gate_turn_deg) * rng.uniform(-1, 1) if rules.gate_turn_deg else 0.0
        own.sine, own.versine = math.sin(angle), 1 - math.cos(angle)
        gate_instances[g] = gate_instances[first]
        arm = minus(vector_at(solids[g].centre, 0), vector_at(solids[first].centre, 0))
        write(own.shift, along(vector_at(own.shift, 0), turn_change(own, arm, 1.0), 1.0))


@kernel
def reset(
    model: Any,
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
        _place_gates(rules, solids, gate_instances[n], rng)
        variation = drone.variation
        variation.mass = 1 + r * rng.uniform(-0.05, 0.05)
        variation.thrust, variation.drag = 1 + r * rng.uniform(-0.2, 0.2), 1 + r * rng.uniform(-0.2, 0.2)
        for i in range(3):
            variation.inertia[i] = 1 + r * rng.uniform(-0.2, 0.2)
        drone.video_delay, drone.command_delay = uniform(rng, rules.video_delay), uniform(rng, rules.command_delay)
        vary(rules, drone, rng)
        drone.video_delay = min(max(drone.video_delay, 0.0), LONGEST_VIDEO_DELAY)
        drone.command_delay, drone.on_pad = min(max(drone.command_delay, 0.0), LONGEST_COMMAND_DELAY), False
        if rules.run_up_share and rng.random() < rules.run_up_share:
            g = int(rng.random() * flown(solids))
            drone.state = rules.start
            _run_up(rules, solids[g], drone.state, rng)
            _randomise_start(rules, solids, gate_instances[n], drone, rules.hover_action, r * rules.buffer_spread, rng)
            drone.gate = g + flown(solids) * rules.cyclic  # on the second lap, where `launch_limit` does not apply
        elif rng.random() < rules.buffer_share and len(starts):
            start = starts[int(rng.random() * len(starts)), int(rng.random() * STARTS_PER_GATE)]
            drone.state, drone.gate = start.state, start.gate
            _randomise_start(rules, solids, gate_instances[n], drone, start.action, r * rules.buffer_spread, rng)
        elif rules.standing_share and rng.random() < rules.standing_share:
            _stand(rules, drone, rng)
        else:
            drone.state, drone.gate = rules.start, 0
            _randomise_start(rules, solids, gate_instances[n], drone, rules.hover_action, r, rng)
        settle(model, drone.loop, _command(rules, drone, 0))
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
    _level(state, math.atan2(solid.axes[1], solid.axes[0]))


@inlined
def _level(state: Any, yaw: float) -> None:
    write(state.attitude, (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))


@inlined
def _heading(state: Any) -> float:
    return 2 * math.atan2(state.attitude[2], state.attitude[3])


@inlined
def _stand(rules: Any, drone: Any, rng: Any) -> None:
    """Put a drone at rest on the floor or the podium, with its motors idling."""
    drone.state, drone.gate, drone.on_pad = rules.standing, 0, True
    for i in range(2):
        drone.state.position[i] += rules.randomisation * STANDING_METRES * rng.uniform(-1, 1)
    _level(drone.state, _heading(drone.state) + rules.randomisation * STANDING_YAW * rng.uniform(-1, 1))
    _fill_history(drone, rules.hover_action)  # as `Pilot.reset` does


@inlined
def _support(rules: Any, drone: Any) -> None:
    """Keep a drone from sinking into the surface that it starts on, until it has climbed or flown clear of it."""
    state, rest = drone.state, vector_at(rules.standing.position, 0)
    if state.position[2] < rest[2]:
        write(state.position, (drone.poses[0].position[0], drone.poses[0].position[1], rest[2]))
        write(state.velocity, (0.0, 0.0, 0.0))
        write(state.body_rates, (0.0, 0.0, 0.0))
        write(state.attitude, four_at(drone.poses[0].attitude, 0))
    x, y, _ = minus(vector_at(drone.poses[0].position, 0), rest)  # where the step began, since all of it is tested
    drone.on_pad = drone.poses[0].position[2] < rules.podium + 1.1 * rules.radius and math.hypot(x, y) < PAD_RADIUS


@inlined
def _fill_history(drone: Any, action: np.ndarray) -> None:
    """Fill in a drone's past as for a constant velocity and action."""
    position, velocity = vector_at(drone.state.position, 0), vector_at(drone.state.velocity, 0)
    for age in range(POSE_HISTORY):
        write(drone.poses[age].position, along(position, velocity, -(age * DT)))
        write(drone.poses[age].attitude, four_at(drone.state.attitude, 0))
    for age in range(ACTION_HISTORY):
        write(drone.actions[age], four_at(action, 0))


@kernel
def _randomise_start(
    rules: Any, solids: np.ndarray, gate_instances: np.ndarray, drone: Any, action: np.ndarray, spread: float, rng: Any
) -> None:
    """Perturb a drone's state, clear of all that it could hit, and fill in its history."""
    state, q = drone.state, drone.state.attitude
    base = vector_at(state.position, 0)
    for _ in range(20):
        for i, most in enumerate((0.8, 0.8, 0.6)):
            state.position[i] = base[i] + spread * rng.uniform(-most, most)
        position = vector_at(state.position, 0)
        if not _crash(rules, solids, gate_instances, position, position, 1.5 * rules.radius):
            break
    for i in range(3):
        state.velocity[i] += spread * rng.uniform(-0.8, 0.8)
        state.body_rates[i] += spread * math.radians(rng.uniform(-45, 45))
        half = spread * math.radians(rng.uniform(-20, 20)) / 2
        j, k = (i + 1) % 3, (i + 2) % 3
        cos, sin = math.cos(half), math.sin(half)  # a rotation about the body's axis i
        q[i], q[3] = cos * q[i] + sin * q[3], cos * q[3] - sin * q[i]
        q[j], q[k] = cos * q[j] + sin * q[k], cos * q[k] - sin * q[j]
    _fill_history(drone, action)


@inlined
def _reach(rules: Any, drone: Any) -> float:
    """Return the radius of a drone's sphere. On its pad that is only how far down its tilted propellers reach."""
    if not drone.on_pad:
        return rules.radius
    x, y, _ = axes_of(four_at(drone.state.attitude, 0))[2]
    return rules.radius * math.hypot(x, y)


@inlined
def _crash(
    rules: Any, solids: np.ndarray, gate_instances: np.ndarray, start: Vector, end: Vector, radius: float
) -> int:
    for g in range(len(solids)):
        solid, instance = solids[g], gate_instances[g]
        if hits(solid, in_gate_axes(solid, instance, start), in_gate_axes(solid, instance, end), radius):
            return HIT_GATE
    for b in range(rules.box_count):
        if hits_box(rules.boxes[b], start, end, radius):
            return HIT_OBSTACLE
    for i in range(3):
        if not rules.hall_low[i] + radius < end[i] < rules.hall_high[i] - radius:
            return HIT_WALL
    return FLYING if end[2] >= radius else HIT_FLOOR


@inlined
def _command(rules: Any, drone: Any, age: int) -> tuple[float, float, float, float]:
    gain, offset, action = four_at(rules.gain, 0), four_at(rules.offset, 0), four_at(drone.actions[age], 0)
    thrust = gain[0] * action[0] + offset[0]
    thrust *= 1 + drone.thrust_curve * max(thrust - GRAVITY, 0.0) / (gain[0] + offset[0] - GRAVITY)
    return thrust, gain[1] * action[1], gain[2] * action[2], gain[3] * action[3]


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
        follow(model, drone.variation, drone.loop, drone.state, _command(rules, drone, late + 1), wait, work)
        follow(model, drone.variation, drone.loop, drone.state, _command(rules, drone, late), DT - wait, work)
        drone.variation.thrust *= 1 - drone.sag * DT / 60
        if drone.on_pad:
            _support(rules, drone)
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
    return in_gate_axes(solids[g], gate_instances[g], point)


@inlined
def _other_openings(
    solids: np.ndarray, gate_instances: np.ndarray, drone: Any, g: int, last: int, start: Vector, end: Vector
) -> tuple[int, bool]:
    """Return the outcome of a step through any opening but the next gate's, and whether it went through one."""
    through = False
    for h in range(len(solids)):
        solid = solids[h]
        offset = minus(end, along(vector_at(solid.centre, 0), vector_at(gate_instances[h].shift, 0), 1))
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
        if direction < 0 or not leads_up or h >= flown(solids):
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
    g = drone.gate % flown(solids)
    solid, instance, centre = solids[g], gate_instances[g], gate_centre(solids, gate_instances, g)
    ahead = minus(centre, end)
    distance, view = norm(ahead), to_world(axes_of(four_at(drone.state.attitude, 0)), vector_at(drone.mount, 6))
    angle = math.acos(min(max(dot(view, ahead) / max(distance, 1e-9), -1.0), 1.0))
    before, after = in_gate_axes(solid, instance, start), in_gate_axes(solid, instance, end)
    last = (g + flown(solids) - 1) % flown(solids) if g or rules.cyclic else g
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
    reach = _reach(rules, drone)
    drone.outcome = _crash(rules, solids, gate_instances, start, end, reach)
    if drone.on_pad and end[2] - reach < rules.podium:
        drone.outcome = HIT_FLOOR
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
            kept.gate = g + 1 + (flown(solids) if drone.gate > flown(solids) else 0)
    if drone.steps >= rules.steps:
        drone.outcome = TIMED_OUT
    return reward
