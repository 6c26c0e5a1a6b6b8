"""PPO, by rsl-rl, on the simulator."""

import numpy as np
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from gateseg.racing.policy.algorithm import Stage, muon
from gateseg.racing.policy.method import Ppo
from gateseg.racing.policy.networks import AtariEncoder, Mlp
from gateseg.racing.sim.race import Race


class PpoTrainer(Stage):
    """Trains `actor` by trial and error."""

    name = "ppo"

    def __init__(self, race: Race, settings: Ppo, seed: int) -> None:
        super().__init__(race, settings, seed)
        self.inputs = sorted({*settings.actor, *settings.critic})
        self.seen, encoder = TensorDict(self.observe(), [self.settings.drones]), AtariEncoder()
        noise = {"class_name": "GaussianDistribution", "std_type": "log", "init_std": settings.noise[0]}
        noise["std_range"] = settings.noise[1], 2.0
        self.actor = Mlp(self.seen, settings.actor, encoder, 4, hidden_dims=settings.hidden, distribution_cfg=noise)
        critic = Mlp(self.seen, settings.critic, encoder, 1, hidden_dims=settings.hidden)
        with torch.no_grad():  # so that it starts from a hover
            self.actor.mlp[-1].weight.mul_(0.01)
            self.actor.mlp[-1].bias.copy_(torch.from_numpy(self.simulator.rules["resting"]))
        self.networks = torch.nn.ModuleList([self.actor, critic])
        self.algorithm = PPO(
            self.actor,
            critic,
            RolloutStorage("rl", settings.drones, settings.rollout, self.seen, [4]),
            num_learning_epochs=settings.epochs,
            num_mini_batches=settings.minibatches,
            clip_param=settings.clip,
            gamma=settings.discount if race.track.cyclic else settings.acyclic_discount,
            lam=settings.gae_lambda,
            entropy_coef=settings.entropy,
            use_clipped_value_loss=False,
            schedule="fixed",
        )
        if settings.optimizer == "muon":
            self.algorithm.optimizer = muon(self.networks)
        self.optimizer = self.algorithm.optimizer

    def learn(self, progress: float) -> dict[str, float]:
        with torch.no_grad():
            for _ in range(self.settings.rollout):
                rewards, ended, timed_out = map(torch.from_numpy, self.fly(np.asarray(self.algorithm.act(self.seen))))
                self.seen = TensorDict(self.observe(), [self.settings.drones])
                self.algorithm.process_env_step(self.seen, rewards, ended, {"time_outs": timed_out})
            self.algorithm.compute_returns(self.seen)
        losses, _ = self.algorithm.update()
        return {"value_loss": losses["value"], "noise": self.actor.output_std.mean().item()}
