"""Scoring a policy as Table I of Geles et al. does."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.outputs import output_folder
from gateseg.core.progress import progress_bars
from gateseg.flight.commands import RATE_HZ
from gateseg.racing.policy.sensitivity import changes
from gateseg.racing.policy_file import MASK_SIDE, Policy
from gateseg.racing.sim import episode
from gateseg.racing.sim.masks import picture
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

LAPS, BATCH, TRACED = 3, 1024, 16
SLOWEST = 2.0  # m/s: a flight that averages less has run out of time
SHIFTS = 0.0, 0.1, 0.2, 0.3, 0.4, 0.5  # m, as in the paper's figure 5
PATHS, SWEEP, VIDEO = "trajectories.png", "sweep.png", "flight.mp4"
FAILURES = {
    "hit_gate": episode.HIT_GATE,
    "hit_floor": episode.HIT_FLOOR,
    "hit_wall": episode.HIT_WALL,
    "hit_obstacle": episode.HIT_OBSTACLE,
    "missed_gate": episode.MISSED_GATE,
    "wrong_way": episode.WRONG_WAY,
    "wrong_gate": episode.WRONG_GATE,
    "timed_out": episode.TIMED_OUT,
}


@dataclass(frozen=True)
class Trial:
    """An evaluation's settings. Each flight has its own start, drone, delays and gate positions."""

    episodes: int = 1024
    seed: int = 0
    physics: str = "augmented"
    gate_shift: float = 0.05
    blank_seconds: float = 0.0
    """For which the mask is empty, once a lap."""
    blind: bool = False
    """Whether the mask is always empty."""
    detector: str | Path | None = None
    """Flies by this detector's masks of rendered frames, instead of simulated masks."""
    conditions: dict[str, Any] = field(default_factory=dict)
    """Other fields of `Conditions`."""


def race_of(policy: Policy, track: str | Path | None = None) -> Race:
    """Return the race that a policy was trained for, on another track if one is given."""
    race = validate(Race, policy.info.race, policy.path)
    return race if track is None else race.on(track)


def evaluate(
    policy: Policy, race: Race, trial: Trial, out: Path | None = None, sweep: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Return the scores. `out` gets plots and a video; `sweep` adds the success at each gate displacement."""
    if (trial.blind or trial.blank_seconds) and (trial.detector or "mask" not in policy.inputs):
        raise InputError("only simulated masks can be blanked: not a detector's, and not for a state-based policy.")
    if out is None:
        return _evaluate(policy, race, trial, sweep)[0]
    from gateseg.io.video.files import video_writer
    from gateseg.racing.policy import plots  # matplotlib and PyAV take a second to import

    with output_folder(out, "policy eval") as folder:
        folder.claim([PATHS, VIDEO, *[SWEEP] * sweep], overwrite)
        with video_writer(out / VIDEO, RATE_HZ) as write_frame:
            result, drones, traces = _evaluate(policy, race, trial, sweep, write_frame)
        folder.clear([SWEEP])  # an earlier run's would pass for this one's
        plots.plot_paths(out / PATHS, race, traces, drones["outcome"] == episode.FINISHED)
        if sweep:
            plots.plot_sweep(out / SWEEP, result["sweep"])
    return result


def sensitivity(policy: Policy, race: Race, trial: Trial) -> list[dict[str, Any]]:
    """Return the scores under each of `sensitivity.changes`, with its name as `change`."""
    rows = []
    for name, (changed, conditions) in changes(race).items():
        drones, _ = fly(policy, changed, replace(trial, conditions=trial.conditions | conditions), label=name)
        rows.append({"change": name, **score(drones, changed)})
    return rows


def _evaluate(
    policy: Policy, race: Race, trial: Trial, sweep: bool, write_frame: Callable[[np.ndarray], None] | None = None
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """Return the scores, followed by the results of `fly`."""
    drones, traces = fly(policy, race, trial, write_frame)
    result: dict[str, Any] = score(drones, race) | {"physics": trial.physics}
    if sweep:
        flown = (fly(policy, race, replace(trial, gate_shift=shift))[0] for shift in SHIFTS)
        result["sweep"] = [{"shift_m": s, **score(drones, race)} for s, drones in zip(SHIFTS, flown, strict=True)]
    return result, drones, traces


def fly(
    policy: Policy,
    race: Race,
    trial: Trial,
    write_frame: Callable[[np.ndarray], None] | None = None,
    label: str = "flights",
) -> tuple[np.ndarray, np.ndarray]:
    """Return each flight's final record, and the first TRACED flights' states, (steps, drones) STATE.

    `write_frame` gets the first flight's view at each step.
    """
    if not 1 <= trial.episodes <= 1_000_000:
        raise InputError(f"from 1 to 1,000,000 episodes can be flown, not {trial.episodes}.")
    length = race.track.length() * (LAPS if race.track.cyclic else 1)
    settings = {"physics": trial.physics, "gate_shift": trial.gate_shift, "blank_seconds": trial.blank_seconds}
    settings |= trial.conditions
    conditions = validate(
        Conditions,
        settings | {"buffer_share": 0, "laps": LAPS, "seconds": 10 + length / SLOWEST, "misses_crash": True},
        "the trial",
    )
    records, traces, batch = [], [], 64 if trial.detector else BATCH
    flown = race.track.course().flown
    gates = flown * LAPS + 1 if race.track.cyclic else flown
    with progress_bars() as bars:
        bar = bars.add_task(label, total=trial.episodes)
        for first in range(0, trial.episodes, batch):
            seed = int(np.random.SeedSequence([trial.seed, first]).generate_state(1)[0])
            simulator = Simulator(race, conditions, min(batch, trial.episodes - first), seed)
            pilots = _pilots(simulator, policy, trial, seed, write_frame is not None and not first)
            while (flying := simulator.outcomes == episode.FLYING).any():
                actions = pilots()
                if not first:
                    traces.append(simulator.drones["state"][:TRACED].copy())
                    if write_frame and flying[0]:
                        write_frame(pilots.view)
                simulator.step(actions)
                bars.update(bar, completed=first + np.where(flying, simulator.drones["passes"] / gates, 1).sum())
            records.append(simulator.drones[list(_KEPT)].astype([(name, "f8") for name in _KEPT]))
        bars.update(bar, completed=trial.episodes)
    return np.concatenate(records), np.array(traces)


_KEPT = "outcome", "passes", "error_sum", "first_pass", "last_pass", "top_speed"


class _Simulated:
    """Flies a simulator's drones by its own observations."""

    def __init__(self, simulator: Simulator, policy: Policy, blind: bool, recording: bool) -> None:
        self.simulator, self.policy, self.blind = simulator, policy, blind
        self.names = {*policy.inputs, *["mask"] * recording}
        self.active = np.arange(len(simulator.drones))
        policy.reset(len(simulator.drones))

    def __call__(self) -> np.ndarray:
        flying = self.simulator.outcomes[self.active] == episode.FLYING
        if flying.mean() <= 0.5:  # drop the ended flights from the batch, so that their masks are not drawn
            self.active, self.policy.memory = self.active[flying], self.policy.memory[flying]
        self.observation = self.simulator.observe(self.names, self.active)
        if self.blind:
            self.observation["mask"][:] = 0
        actions = np.zeros((len(self.simulator.drones), 4), np.float32)
        actions[self.active] = self.policy(self.observation)
        return actions

    @property
    def view(self) -> np.ndarray:
        return picture(self.observation["mask"][0, 0], 4 * MASK_SIDE)


def _pilots(simulator: Simulator, policy: Policy, trial: Trial, seed: int, recording: bool) -> Any:
    if trial.detector is None:
        return _Simulated(simulator, policy, trial.blind, recording)
    from gateseg.racing.policy.closed_loop import ClosedLoop

    return ClosedLoop(simulator, trial.detector, policy, seed)


def score(drones: np.ndarray, race: Race) -> dict[str, Any]:
    """Summarise flights. The gate error is over every pass, and the times and speeds are over finished flights."""
    done = drones[drones["outcome"] == episode.FINISHED]
    # A lap runs from the first gate round to it again. An acyclic track is timed from the start.
    laps = (done["last_pass"] - done["first_pass"]) / LAPS if race.track.cyclic else done["last_pass"]
    passes = drones["passes"].sum()
    return {
        "success_rate": len(done) / len(drones),
        "gate_error_m": float(drones["error_sum"].sum() / passes) if passes else None,
        "lap_time_s": float(laps.mean()) if len(done) else None,
        "top_speed_m_s": float(done["top_speed"].mean()) if len(done) else None,
        "gates_per_flight": float(passes / len(drones)),
        "episodes": len(drones),
        "failures": {name: int((drones["outcome"] == code).sum()) for name, code in FAILURES.items()},
    }
