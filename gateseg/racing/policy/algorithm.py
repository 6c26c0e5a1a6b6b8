"""What PPO and DAgger share: a simulator, episode statistics, a learning-rate schedule and a state to resume from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gateseg.racing.policy.method import DaggerSettings, PpoSettings
from gateseg.racing.sim.episode import FINISHED, TIMED_OUT
from gateseg.racing.sim.race import Race
from gateseg.racing.sim.simulator import Simulator
from gateseg.training.muon import Muon


def muon(network: torch.nn.Module) -> Muon:
    """Return the optimiser that orthogonalises the updates of the hidden layers."""
    weights = list(network.parameters())
    hidden = [weight for weight in weights if weight.ndim > 1 and min(weight.shape[:2]) >= 24]
    return Muon(weights, hidden, lr=1e-3)


@dataclass
class EpisodeTotals:
    """Sums over the training flights. All but the first two are over flights that have ended."""

    steps: int = 0
    reward: float = 0.0
    flights: int = 0
    safe_flights: int = 0
    """Those that finished or timed out, without a crash."""
    passes: int = 0
    gate_error_m: float = 0.0


class PolicyTrainer:
    """The algorithm of one stage of training. `iterate` collects a rollout and learns from it."""

    name: str
    inputs: list[str]
    networks: torch.nn.Module
    optimizer: torch.optim.Optimizer

    def __init__(self, race: Race, settings: PpoSettings | DaggerSettings, seed: int, device: str = "cpu") -> None:
        """The networks are on `device`. The simulator always runs on the CPU."""
        self.settings, self.device = settings, device
        self.simulator = Simulator(race, settings.conditions, settings.drones, seed)
        self.steps, self.totals = 0, EpisodeTotals()

    def learn(self, progress: float) -> dict[str, float]:
        """Fly one rollout, update the networks, and return figures for the log."""
        raise NotImplementedError

    def iterate(self, progress: float) -> dict[str, float]:
        """Set the learning rate for `progress`, from 0 to 1 over the stage, and run one rollout and update."""
        first, last = self.settings.learning_rate
        for group in self.optimizer.param_groups:
            group["lr"] = first + (last - first) * progress
        return self.learn(progress)

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        """Bring an array of the simulator's to the networks' device."""
        return torch.from_numpy(values).to(self.device)

    def observe(self) -> dict[str, torch.Tensor]:
        """Return the observations that `inputs` names."""
        return {name: self.tensor(value) for name, value in self.simulator.observe(self.inputs).items()}

    def fly(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Apply (N, 4) actions, and reset the flights that end. Return the rewards, ended and timed out, each (N,)."""
        simulator, totals = self.simulator, self.totals
        rewards, outcomes = simulator.step(actions), simulator.outcomes.copy()
        self.steps += len(actions)
        totals.steps += len(actions)
        totals.reward += float(rewards.sum())
        if len(ended := np.flatnonzero(outcomes)):
            totals.flights += len(ended)
            totals.safe_flights += int((outcomes == FINISHED).sum() + (outcomes == TIMED_OUT).sum())
            totals.passes += int(simulator.drones["passes"][ended].sum())
            totals.gate_error_m += float(simulator.drones["error_sum"][ended].sum())
            simulator.reset(ended)
        return rewards, outcomes > 0, outcomes == TIMED_OUT

    def scores(self) -> dict[str, float]:
        """Return the training flights' figures since the last call."""
        totals, self.totals = self.totals, EpisodeTotals()
        return {
            "reward_per_step": totals.reward / max(totals.steps, 1),
            "gates_per_flight": totals.passes / max(totals.flights, 1),
            "safe_share": totals.safe_flights / max(totals.flights, 1),
            "gate_error_m": totals.gate_error_m / max(totals.passes, 1),
        }

    def state_dict(self) -> dict[str, Any]:
        """Return the weights, the optimiser's state, the step count and the initial-state buffer."""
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
