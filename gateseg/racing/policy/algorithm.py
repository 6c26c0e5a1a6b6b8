"""What the stages of training share: a simulator, a score sheet, and a state to resume from."""

from typing import Any

import numpy as np
import torch

from gateseg.racing.policy.method import Ppo, Student
from gateseg.racing.sim.episode import FINISHED, TIMED_OUT
from gateseg.racing.sim.race import Race
from gateseg.racing.sim.simulator import Simulator
from gateseg.training.muon import Muon


def muon(network: torch.nn.Module) -> Muon:
    """Return the optimiser that orthogonalises the updates of the hidden layers."""
    weights = list(network.parameters())
    hidden = [weight for weight in weights if weight.ndim > 1 and min(weight.shape[:2]) >= 24]
    return Muon(weights, hidden, lr=1e-3)


class Stage:
    """One part of a method. `iterate` flies a rollout and learns from it."""

    name: str
    inputs: list[str]
    networks: torch.nn.Module
    optimizer: torch.optim.Optimizer

    def __init__(self, race: Race, settings: Ppo | Student, seed: int) -> None:
        self.settings = settings
        self.simulator = Simulator(race, settings.conditions, settings.drones, seed)
        self.steps, self.totals = 0, np.zeros(6)

    def learn(self, progress: float) -> dict[str, float]:
        """Fly one rollout, update the networks, and return figures for the log."""
        raise NotImplementedError

    def iterate(self, progress: float) -> dict[str, float]:
        """Learn at the rate for this share of the stage."""
        first, last = self.settings.learning_rate
        for group in self.optimizer.param_groups:
            group["lr"] = first + (last - first) * progress
        return self.learn(progress)

    def observe(self) -> dict[str, torch.Tensor]:
        """Return the observations that `inputs` names."""
        return {name: torch.from_numpy(value) for name, value in self.simulator.observe(self.inputs).items()}

    def fly(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Step, and start new flights for those that end. Return the rewards, which ended, and which timed out."""
        simulator = self.simulator
        rewards, outcomes = simulator.step(actions), simulator.outcomes.copy()
        self.steps += len(actions)
        self.totals[:2] += len(actions), rewards.sum()
        if len(ended := np.flatnonzero(outcomes)):
            drones = simulator.drones
            safe = (outcomes == FINISHED).sum() + (outcomes == TIMED_OUT).sum()
            self.totals[2:] += len(ended), safe, drones["passes"][ended].sum(), drones["error_sum"][ended].sum()
            simulator.reset(ended)
        return rewards, outcomes > 0, outcomes == TIMED_OUT

    def scores(self) -> dict[str, float]:
        """Return the training flights' figures since the last call."""
        (steps, reward, flights, safe, passes, error), self.totals = self.totals.tolist(), np.zeros(6)
        return {
            "reward_per_step": reward / max(steps, 1),
            "gates_per_flight": passes / max(flights, 1),
            "safe_share": safe / max(flights, 1),
            "gate_error_m": error / max(passes, 1),
        }

    def state_dict(self) -> dict[str, Any]:
        """Return all that it has learnt."""
        starts = torch.from_numpy(self.simulator.starts.view(np.uint8).copy())
        return {
            "networks": self.networks.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "steps": self.steps,
            "starts": starts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from `state_dict`."""
        self.networks.load_state_dict(state["networks"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.steps = state["steps"]
        self.simulator.starts.view(np.uint8)[:] = state["starts"].numpy()
