"""PPO, by rsl-rl, on the simulator."""

import torch
from rsl_rl.algorithms import PPO
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from gateseg.racing.policy.algorithm import PolicyTrainer, muon
from gateseg.racing.policy.method import PpoSettings
from gateseg.racing.policy.networks import AtariEncoder, Mlp
from gateseg.racing.sim.race import Race


class PpoTrainer(PolicyTrainer):
    """Trains `actor` by reinforcement learning."""

    name = "ppo"

    def __init__(self, race: Race, settings: PpoSettings, seed: int, device: str = "cpu") -> None:
        super().__init__(race, settings, seed, device)
        self.inputs = sorted({*settings.actor, *settings.critic})
        self.observation, encoder = TensorDict(self.observe(), [self.settings.drones]), AtariEncoder()
        noise = {"class_name": "GaussianDistribution", "std_type": "log", "init_std": settings.noise[0]}
        noise["std_range"] = settings.noise[1], 2.0
        self.actor = Mlp(
            self.observation, settings.actor, encoder, 4, hidden_dims=settings.hidden, distribution_cfg=noise
        )
        critic = Mlp(self.observation, settings.critic, encoder, 1, hidden_dims=settings.hidden)
        with torch.no_grad():  # so that it starts from a hover
            self.actor.mlp[-1].weight.mul_(0.01)
            self.actor.mlp[-1].bias.copy_(torch.from_numpy(self.simulator.rules["hover_action"]))
        self.networks = torch.nn.ModuleList([self.actor, critic]).to(device)
        self.ppo = PPO(
            self.actor,
            critic,
            RolloutStorage("rl", settings.drones, settings.rollout, self.observation, [4], device),
            num_learning_epochs=settings.epochs,
            num_mini_batches=settings.minibatches,
            clip_param=settings.clip,
            gamma=settings.discount if race.track.cyclic else settings.acyclic_discount,
            lam=settings.gae_lambda,
            entropy_coef=settings.entropy,
            use_clipped_value_loss=False,
            schedule="fixed",
            device=device,
        )
        if settings.optimizer == "muon":
            self.ppo.optimizer = muon(self.networks)
        self.optimizer = self.ppo.optimizer

    def learn(self, progress: float) -> dict[str, float]:
        with torch.no_grad():
            for _ in range(self.settings.rollout):
                actions = self.ppo.act(self.observation).cpu().numpy()
                rewards, ended, timed_out = map(self.tensor, self.fly(actions))
                self.observation = TensorDict(self.observe(), [self.settings.drones])
                self.ppo.process_env_step(self.observation, rewards, ended, {"time_outs": timed_out})
            self.ppo.compute_returns(self.observation)
        losses, _ = self.ppo.update()
        return {"value_loss": losses["value"], "noise": self.actor.output_std.mean().item()}
