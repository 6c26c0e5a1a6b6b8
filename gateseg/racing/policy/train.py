"""Training a policy: a method's stages in turn, on a budget, from wherever an earlier run stopped."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import cv2
import torch

from gateseg.core.budget import Budget
from gateseg.core.errors import InputError
from gateseg.core.files import write_text
from gateseg.core.outputs import output_folder
from gateseg.core.progress import log, progress_bars
from gateseg.core.signals import deferred
from gateseg.racing.policy.algorithm import PolicyTrainer
from gateseg.racing.policy.dagger import DaggerTrainer
from gateseg.racing.policy.evaluate import Trial, evaluate
from gateseg.racing.policy.export import write_policy
from gateseg.racing.policy.method import Method
from gateseg.racing.policy.ppo import PpoTrainer
from gateseg.racing.policy_file import Policy, PolicyInfo
from gateseg.racing.sim.race import Race
from gateseg.training.checkpoints import FORMAT_VERSION, CheckpointFiles, check_same_run, read_checkpoint

POLICY, TEACHER, CHECKPOINT, HISTORY = "policy.onnx", "teacher.onnx", "training.pt", "training.csv"
CHECKPOINT_SECONDS = 30


def train(race: Race, method: Method, out: Path, seed: int = 0, overwrite: bool = False) -> dict[str, Any]:
    """Train, write the policy into `out`, and score it. An interrupted run continues, unless told to `overwrite`."""
    with output_folder(out, "policy train") as folder:
        if resuming := (out / CHECKPOINT).exists() and not overwrite:
            folder.claim([POLICY], overwrite=False)
        else:
            folder.claim([POLICY, TEACHER, CHECKPOINT, HISTORY], overwrite)
            folder.clear([POLICY, TEACHER, CHECKPOINT, HISTORY])
        run = _Run(race, method, seed, out)
        for name in (TEACHER, CHECKPOINT, HISTORY) if resuming else ():
            folder.adopt(name, verified=name == CHECKPOINT)
        return _train(run, seed)


def _train(run: "_Run", seed: int) -> dict[str, Any]:
    race, method, out = run.race, run.method, run.out
    torch.manual_seed(seed)
    torch.set_num_threads(min(cv2.getNumberOfCPUs(), 8))
    share = method.student.share if method.student else 0.0
    ppo = PpoTrainer(race, method.ppo, run.seed)
    run.finish(ppo, 1 - share)
    if method.student:
        if not (out / TEACHER).exists():
            write_policy(out / TEACHER, ppo.actor, ppo.observe(), run.info())
        imitation = DaggerTrainer(race, method.student, ppo.actor, run.seed)
        imitation.simulator.starts[:] = ppo.simulator.starts
        run.finish(imitation, share)
        write_policy(out / POLICY, imitation.student, imitation.observe(), run.info())
    else:
        write_policy(out / POLICY, ppo.actor, ppo.observe(), run.info())
    scores = evaluate(Policy(out / POLICY), race, Trial(episodes=100))
    return {"policy": str(out / POLICY), **run.spent(), **scores}


class _Run:
    """A run's budget, history and checkpoint."""

    def __init__(self, race: Race, method: Method, seed: int, out: Path) -> None:
        self.race, self.method, self.out = race, method, out
        # Without the fitted weights, whose last digits depend on the machine
        self.job = {"race": race.record() | {"residual": None}, "method": method.model_dump(mode="json"), "seed": seed}
        self.stages: dict[str, dict[str, Any]] = {}
        self.history: list[dict[str, Any]] = []
        if (out / CHECKPOINT).exists():
            saved = read_checkpoint(out / CHECKPOINT)
            check_same_run(out / CHECKPOINT, {"other settings": (saved["gateseg"].get("job"), self.job)})
            self.stages, self.history = saved["stages"], saved["history"]
            log.info("Continuing after %.1f minutes of %s.", self.spent()["minutes"], out / CHECKPOINT)
        self.seed = seed + 1000 * len(self.history)  # so that a continued run does not fly the same flights again

    def spent(self) -> dict[str, Any]:
        return {
            "minutes": sum(stage["seconds"] for stage in self.stages.values()) / 60,
            "steps": {name: stage["steps"] for name, stage in self.stages.items()},
        }

    def info(self) -> PolicyInfo:
        provenance = {"method": self.job["method"], "seed": self.job["seed"], **self.spent()}
        return PolicyInfo(self.race.record(), provenance=provenance)

    def finish(self, trainer: PolicyTrainer, share: float) -> None:
        """Run what is left of a stage that has this share of the budget.

        A termination signal takes effect once the update under way is in the checkpoint.
        """
        seconds, steps = share * 60 * (self.method.minutes or math.inf), share * (self.method.steps or math.inf)
        if saved := self.stages.get(trainer.name):
            trainer.load_state_dict(saved)
        with progress_bars() as bars, deferred() as signals:
            bar = bars.add_task(f"{trainer.name} %", total=100)
            budget = Budget(seconds, steps, spent=saved["seconds"] if saved else 0.0)
            progress = budget.progress(trainer.steps)
            while progress < 1:
                bars.update(bar, completed=100 * progress)
                figures = trainer.iterate(progress)
                if not all(map(math.isfinite, figures.values())):
                    raise InputError("training diverged: the loss is no longer finite. Lower the learning rate.")
                budget.tick()
                progress, stopped = budget.progress(trainer.steps), bool(signals)
                if stopped or progress >= 1 or budget.checkpoint_due(CHECKPOINT_SECONDS):
                    self._save(trainer, budget.spent, figures)
                    budget.mark_checkpoint()
                if stopped:
                    raise KeyboardInterrupt
            bars.update(bar, completed=100)

    def _save(self, trainer: PolicyTrainer, seconds: float, figures: dict[str, float]) -> None:
        figures = trainer.scores() | figures
        listed = ", ".join(f"{name} {value:.3g}" for name, value in figures.items())
        log.info("%s, %s steps: %s", trainer.name, f"{trainer.steps:,}", listed)
        self.history.append({"stage": trainer.name, "seconds": round(seconds, 1), "steps": trainer.steps} | figures)
        self.stages[trainer.name] = trainer.state_dict() | {"seconds": seconds}
        header = {"format_version": FORMAT_VERSION, "job": self.job}
        CheckpointFiles().save_checkpoint(
            {"gateseg": header, "stages": self.stages, "history": self.history}, self.out / CHECKPOINT
        )
        table = csv.DictWriter(text := io.StringIO(), list({name: 0 for row in self.history for name in row}))
        table.writeheader()
        table.writerows(self.history)
        write_text(self.out / HISTORY, text.getvalue())
