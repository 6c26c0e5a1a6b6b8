"""DAgger: the student flies, and learns what the teacher would have done.

rsl-rl's `Distillation` runs the student twice, to fly and then to learn. Here one pass does both.
"""

from collections import deque

import torch
from torch import nn

from gateseg.racing.policy.algorithm import PolicyTrainer, muon
from gateseg.racing.policy.method import DaggerSettings
from gateseg.racing.policy.networks import Mlp
from gateseg.racing.policy.student import ACTION_GAIN, MEMORY, ROI_GAIN, StudentNetwork
from gateseg.racing.sim.observations import PRIVILEGED, columns
from gateseg.racing.sim.race import Race

ENVIRONMENT_GROUPS = 16
TEACHER_SHARE = 0.03  # of the stage, over which the share of drones that the teacher flies (DAgger's beta) falls to 0
# Privileged fields that the student also predicts, with their scales. They speed up learning, and are not exported.
AUXILIARY_TARGETS = [
    (columns(PRIVILEGED, name), scale)
    for name, scale in {"next_gate": 2.0, "up": 2.0, "velocity": 2.0, "thrust_to_mass_error": 0.5}.items()
]


class DaggerTrainer(PolicyTrainer):
    """Trains `student` on a teacher's actions."""

    name = "student"

    def __init__(self, race: Race, settings: DaggerSettings, teacher: Mlp, seed: int, device: str = "cpu") -> None:
        super().__init__(race, settings, seed, device)
        self.teacher, self.inputs = teacher, sorted({"mask", "actions", "privileged", *teacher.inputs})
        self.networks = self.student = StudentNetwork(self.targets(self.observe()).shape[1]).to(device)
        self.optimizer = muon(self.student)
        # Groups of environments take turns, which decorrelates successive updates.
        others = [self.simulator.clone(seed + n) for n in range(1, ENVIRONMENT_GROUPS)]
        self.groups = deque(
            (simulator, torch.zeros(settings.drones, MEMORY, device=device)) for simulator in [self.simulator, *others]
        )

    @torch.no_grad()
    def targets(self, observation: dict[str, torch.Tensor]) -> torch.Tensor:
        """Return the student's targets, (N, outputs): the teacher's action, the next ROI and the auxiliary targets."""
        # Clamped a little beyond the limits, so that the student saturates where the teacher does.
        action = ACTION_GAIN * self.teacher(observation).clamp(-1.1, 1.1)
        roi = ROI_GAIN * self.tensor(self.simulator.gate_rois())
        return torch.cat(
            [action, roi, *(scale * observation["privileged"][:, part] for part, scale in AUXILIARY_TARGETS)], 1
        )

    def learn(self, progress: float) -> dict[str, float]:
        by_teacher, outputs, targets = round(self.settings.drones * max(1 - progress / TEACHER_SHARE, 0)), [], []
        self.simulator, memory = self.groups.popleft()
        for _ in range(self.settings.rollout):
            observation = self.observe()
            output, memory = self.student(observation["mask"], observation["actions"], memory)
            outputs.append(output)
            targets.append(self.targets(observation))
            actions = torch.cat([targets[-1][:by_teacher, :4], output.detach()[by_teacher:, :4]]).cpu().numpy()
            _, ended, _ = self.fly(actions / ACTION_GAIN)
            memory = memory * self.tensor(~ended)[:, None] if ended.any() else memory
        loss = nn.functional.huber_loss(torch.stack(outputs), torch.stack(targets))
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.student.parameters(), 0.2)
        self.optimizer.step()
        self.groups.append((self.simulator, memory.detach()))
        return {"imitation_loss": loss.item()}
