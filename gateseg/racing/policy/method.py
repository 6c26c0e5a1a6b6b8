"""Method files: how a policy is trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from gateseg.core.config import Settings, Share, load_settings
from gateseg.racing.sim.race import Conditions

Inputs = Annotated[tuple[Literal["mask", "actions", "state", "privileged"], ...], Field(min_length=1)]
PositivePair = tuple[PositiveFloat, PositiveFloat]


class PpoSettings(Settings):
    """Reinforcement learning by PPO. The defaults are Table III of Geles et al."""

    actor: Inputs = ("mask", "actions")
    critic: Inputs = ("mask", "actions", "state")
    """Where both see the mask, they share one three-layer CNN."""
    hidden: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (512, 512)
    drones: PositiveInt = 100
    rollout: PositiveInt = 250
    """Steps of each drone between updates."""
    epochs: PositiveInt = 10
    minibatches: PositiveInt = 1
    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: PositivePair = (3e-4, 1e-5)
    """At the start and at the end, with linear decay between."""
    discount: Share = 0.995
    acyclic_discount: Share = 0.98
    gae_lambda: Share = 0.95
    clip: PositiveFloat = 0.2
    entropy: NonNegativeFloat = 0.001
    noise: PositivePair = (1.0, 0.001)
    """The actions' standard deviation at the start, and the least that it may learn."""
    conditions: Conditions = Conditions()


class DaggerSettings(Settings):
    """Imitation of the PPO policy by a small recurrent student, which sees only masks and its own actions."""

    share: Annotated[float, Field(gt=0, lt=1)]
    """The share of the budget that it gets. PPO gets the rest."""
    drones: PositiveInt
    rollout: PositiveInt
    """Steps of each drone for one update, which is also the length of backpropagation through time."""
    learning_rate: PositivePair
    conditions: Conditions


class Method(Settings):
    """A way to train, and its budget. Whichever of the minutes and the steps runs out first ends it."""

    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    ppo: PpoSettings = PpoSettings()
    student: DaggerSettings | None = None

    @classmethod
    def load(cls, name: str | Path, changes: Sequence[str] = ()) -> "Method":
        """Read a method file or a bundled name, with changes such as "ppo.epochs=5"."""
        return load_settings(cls, "method", name, changes)

    @model_validator(mode="after")
    def _check(self) -> "Method":
        if not self.minutes and not self.steps:
            raise ValueError("give a budget: minutes, steps or both")
        if self.ppo.minibatches > self.ppo.drones * self.ppo.rollout:
            raise ValueError("ppo.minibatches is more than the samples in a rollout")
        if self.student and "mask" in self.ppo.actor:
            raise ValueError("a student's teacher flies from state: take mask out of ppo.actor")
        if ("mask",) in (self.ppo.actor, self.ppo.critic):
            raise ValueError("a network that sees the mask needs actions too")
        return self
