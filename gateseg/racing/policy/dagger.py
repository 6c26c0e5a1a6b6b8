"""DAgger: the student flies, and learns what the teacher would have done.

rsl-rl's `Distillation` runs the student twice, to fly and then to learn. Here one pass does both.
"""

from collections import deque

import numpy as np
import torch
from torch import nn

from gateseg.racing.policy import method
from gateseg.racing.policy.algorithm import Stage, muon
from gateseg.racing.policy.networks import Mlp
from gateseg.racing.policy.student import ACTION_GAIN, AIM_GAIN, MEMORY, Student
from gateseg.racing.sim import observations as senses
from gateseg.racing.sim.race import Race

SQUADRONS = 16
GUIDED = 0.03  # share of the stage, over which the teacher hands the drones over
# Besides the action, the student learns to tell these. That teaches its memory sooner, and is dropped on export.
LESSONS = (senses.NEXT_GATE, 2.0), (senses.UP, 2.0), (senses.BODY_VELOCITY, 2.0), (senses.LIFT, 0.5)


class DaggerTrainer(Stage):
    """Trains `student` on a teacher's actions."""

    name = "student"

    def __init__(self, race: Race, settings: method.Student, teacher: Mlp, seed: int) -> None:
        super().__init__(race, settings, seed)
        self.teacher, self.inputs = teacher, sorted({"mask", "actions", "privileged", *teacher.inputs})
        self.networks = self.student = Student(self.answers(self.observe()).shape[1])
        self.optimizer = muon(self.student)
        # Squadrons take turns, so that one gradient's flights are not the last one's, a moment on.
        others = [self.simulator.twin(seed + n) for n in range(1, SQUADRONS)]
        self.waiting = deque(
            (simulator, torch.zeros(settings.drones, MEMORY)) for simulator in [self.simulator, *others]
        )

    @torch.no_grad()
    def answers(self, seen: dict[str, torch.Tensor]) -> torch.Tensor:
        """Return what the student should put out."""
        # A little past the limits, so that the student too holds full thrust instead of hovering just under it.
        action = ACTION_GAIN * self.teacher(seen).clamp(-1.1, 1.1)
        aim = AIM_GAIN * torch.from_numpy(self.simulator.aims())
        return torch.cat([action, aim, *(weight * seen["privileged"][:, part] for part, weight in LESSONS)], 1)

    def learn(self, progress: float) -> dict[str, float]:
        guided, outputs, answers = round(self.settings.drones * max(1 - progress / GUIDED, 0)), [], []
        self.simulator, memory = self.waiting.popleft()
        for _ in range(self.settings.rollout):
            seen = self.observe()
            output, memory = self.student(seen["mask"], seen["actions"], memory)
            outputs.append(output)
            answers.append(self.answers(seen))
            actions = np.concatenate([answers[-1].numpy()[:guided, :4], output.detach().numpy()[guided:, :4]])
            _, ended, _ = self.fly(actions / ACTION_GAIN)
            memory = memory * torch.from_numpy(~ended)[:, None] if ended.any() else memory
        loss = nn.functional.huber_loss(torch.stack(outputs), torch.stack(answers))
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.student.parameters(), 0.2)
        self.optimizer.step()
        self.waiting.append((self.simulator, memory.detach()))
        return {"imitation_loss": loss.item()}
