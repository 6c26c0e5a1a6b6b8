"""DAgger: the student flies, and learns what the teacher would have done.

rsl-rl's `Distillation` runs the student twice, to fly and then to learn. Here one pass does both.
"""

import numpy as np
import torch
from torch import nn

from gateseg.policy import method
from gateseg.policy.networks import ACTION_GAIN, MEMORY, Mlp, Student, pool
from gateseg.policy.stage import Stage, muon
from gateseg.sim import senses
from gateseg.sim.race import Race

GUIDED = 0.08  # share of the stage, over which the teacher hands the drones over
# Besides the action, the student learns to tell these. That teaches its memory sooner, and is dropped on export.
LESSONS = (senses.NEXT_GATE, 2.0), (senses.UP, 2.0), (senses.BODY_VELOCITY, 2.0), (senses.LIFT, 0.5)


class Imitation(Stage):
    """Trains `student` on a teacher's actions."""

    name = "student"

    def __init__(self, race: Race, settings: method.Student, teacher: Mlp, seed: int) -> None:
        super().__init__(race, settings, seed)
        self.teacher, self.inputs = teacher, sorted({"mask", "actions", "privileged", *teacher.inputs})
        self.networks = self.student = Student(self.answers(self.observe()).shape[1])
        self.optimizer = muon(self.student)
        self.memory = torch.zeros(settings.drones, MEMORY)

    @torch.no_grad()
    def answers(self, seen: dict[str, torch.Tensor]) -> torch.Tensor:
        """Return what the student should put out."""
        # A little past the limits, so that the student too holds full thrust instead of hovering just under it.
        action = ACTION_GAIN * self.teacher(seen).clamp(-1.1, 1.1)
        return torch.cat([action, *(weight * seen["privileged"][:, part] for part, weight in LESSONS)], 1)

    def learn(self, progress: float) -> dict[str, float]:
        guided, outputs, answers = round(self.settings.drones * max(1 - progress / GUIDED, 0)), [], []
        for _ in range(self.settings.rollout):
            seen = self.observe()
            output, memory = self.student(pool(seen["mask"]), seen["actions"], self.memory)
            outputs.append(output)
            answers.append(self.answers(seen))
            actions = np.concatenate([answers[-1].numpy()[:guided, :4], output.detach().numpy()[guided:, :4]])
            _, ended, _ = self.fly(actions / ACTION_GAIN)
            self.memory = memory * torch.from_numpy(~ended)[:, None] if ended.any() else memory
        loss = nn.functional.huber_loss(torch.stack(outputs), torch.stack(answers))
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.student.parameters(), 0.2)
        self.optimizer.step()
        self.memory = self.memory.detach()
        return {"imitation_loss": loss.item()}
