"""The race for Gymnasium: `gymnasium.make("gateseg/Race-v0")`, and `make_vec` for speed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gateseg.core.config import validate
from gateseg.core.errors import InputError, suggest
from gateseg.flight.commands import RATE_HZ
from gateseg.racing.policy_file import MASK_SIDE
from gateseg.racing.sim.episode import FLYING, TIMED_OUT
from gateseg.racing.sim.masks import picture
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import SHAPES, Simulator

Observation = dict[str, np.ndarray]
_RACE_OPTIONS = "airframe", "camera", "tilt_deg", "video_delay", "command_delay"
_BOUNDS: dict[str, tuple[float, float, Any]] = {"mask": (0, 255, np.uint8), "actions": (-1, 1, np.float32)}
_ANY = (float(np.finfo(np.float32).min), float(np.finfo(np.float32).max), np.float32)


class RaceVectorEnv(VectorEnv):
    """Many drones at once. One whose flight has ended starts again on the next step, which ignores its action."""

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": RATE_HZ,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        track: str | Path = "figure8",
        observations: Sequence[str] = ("mask", "actions", "state"),
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        """`options` are `Race.load`'s and the fields of `Conditions`."""
        for name in set(observations) - set(SHAPES):
            raise InputError(f"there is no observation '{name}'. {suggest(name, SHAPES)}")
        race = Race.load(track, **{name: options.pop(name) for name in _RACE_OPTIONS if name in options})
        self.simulator = Simulator(race, validate(Conditions, options, "the environment's options"), num_envs)
        self.num_envs, self.names, self.render_mode = num_envs, observations, render_mode
        bounds = {name: _BOUNDS.get(name, _ANY) for name in observations}
        self.single_observation_space = spaces.Dict(
            {name: spaces.Box(low, high, SHAPES[name], dtype) for name, (low, high, dtype) in bounds.items()}
        )
        self.single_action_space = spaces.Box(-1, 1, (4,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        """Start every drone afresh. A seed also empties the initial-state buffer, so that the same flights follow."""
        super().reset(seed=seed)
        self.simulator.rng = self.np_random
        if seed is None:
            self.simulator.reset(np.arange(self.num_envs))
        else:
            self.simulator.restart()
        return self._observe(), {}

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        simulator = self.simulator
        ended = np.flatnonzero(simulator.outcomes)
        rewards = simulator.step(actions)
        simulator.reset(ended)
        outcomes = simulator.outcomes
        info = {"gates_passed": simulator.drones["passes"].copy(), "_gates_passed": np.ones(self.num_envs, bool)}
        return self._observe(), rewards, (outcomes != FLYING) & (outcomes != TIMED_OUT), outcomes == TIMED_OUT, info

    def _observe(self) -> Observation:
        self.observation = self.simulator.observe(self.names)
        return self.observation

    def render(self) -> Any:
        """Return each drone's mask as a picture."""
        if self.render_mode is None:
            return None
        masks = self.observation["mask"] if "mask" in self.observation else self.simulator.observe(["mask"])["mask"]
        return tuple(picture(mask, MASK_SIDE) for mask in masks[:, 0])


class RaceEnv(gymnasium.Env):
    """One drone. It takes the vector environment's options."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": RATE_HZ}  # type: ignore[misc]

    def __init__(self, **options: Any) -> None:
        self.batch = RaceVectorEnv(1, **options)
        self.observation_space, self.action_space = self.batch.single_observation_space, self.batch.single_action_space
        self.render_mode = self.batch.render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        return {name: values[0] for name, values in self.batch.reset(seed=seed)[0].items()}, {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.batch.step(np.asarray(action)[None])
        info = {name: values.item() for name, values in info.items() if not name.startswith("_")}
        first = {name: values[0] for name, values in observation.items()}
        return first, reward.item(), terminated.item(), truncated.item(), info

    def render(self) -> Any:
        return self.batch.render()[0] if self.render_mode else None
