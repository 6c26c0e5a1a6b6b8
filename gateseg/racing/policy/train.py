"""Training a policy: a method's stages in turn, on a budget, from wherever an earlier run stopped."""

import csv
import io
import math
import os
from pathlib import Path
from typing import Any

import cv2
import torch

from gateseg.core.budget import Budget
from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.files import crc32, write_text
from gateseg.core.outputs import output_folder
from gateseg.core.progress import log, progress_bars
from gateseg.core.signals import deferred
from gateseg.gates.detector import Detector
from gateseg.racing.policy.algorithm import PolicyTrainer
from gateseg.racing.policy.dagger import DaggerTrainer
from gateseg.racing.policy.evaluate import Trial, evaluate, sensitivity
from gateseg.racing.policy.export import write_policy
from gateseg.racing.policy.method import Method
from gateseg.racing.policy.ppo import PpoTrainer
from gateseg.racing.policy_file import Policy, PolicyInfo
from gateseg.racing.sim.race import Race
from gateseg.training.checkpoints import FORMAT_VERSION, CheckpointFiles, check_same_run, read_checkpoint

POLICY, TEACHER, CHECKPOINT, HISTORY = "policy.onnx", "teacher.onnx", "training.pt", "training.csv"
CHECKPOINT_SECONDS = 30
FLIGHTS, FLIGHTS_A_CHANGE, FLIGHTS_BY_DETECTOR = 100, 64, 16  # of the closing checks


def train(
    race: Race,
    method: Method,
    out: Path,
    seed: int = 0,
    overwrite: bool = False,
    earlier: Path | None = None,
    detector: str | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """Train, write the policy into `out`, and score it. An interrupted run continues, unless told to `overwrite`.

    The networks start from those of the run in the folder `earlier`. The policy is also flown by a `detector`.
    """
    _check_device(device)
    if detector:
        if not method.student and not set(method.ppo.actor) <= {"mask", "actions"}:
            raise InputError("this method's policy flies from state, so no detector can fly it. Leave --detector out.")
        Detector(detector, race.camera)  # so that a wrong name does not wait for the end of training
    source = _earlier_checkpoint(earlier) if earlier else None
    with output_folder(out, "policy train") as folder:
        if resuming := (out / CHECKPOINT).exists() and not overwrite:
            folder.claim([POLICY], overwrite=False)
        else:
            folder.claim([POLICY, TEACHER, CHECKPOINT, HISTORY], overwrite, [source])
            folder.clear([POLICY, TEACHER, CHECKPOINT, HISTORY])
        run = _Run(race, method, seed, out, source)
        for name in (TEACHER, CHECKPOINT, HISTORY) if resuming else ():
            folder.adopt(name, verified=name == CHECKPOINT)
        _train(run, seed, device)
    return {"policy": str(out / POLICY), **run.spent(), **_check(Policy(out / POLICY), race, detector)}


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # which of them depends on how torch was built
        raise InputError(
            f"--device {device}: {str(error).splitlines()[0][:120].rstrip('.')}. Give cpu, cuda or cuda:N."
        ) from None


def _earlier_checkpoint(path: Path) -> Path:
    """Return the checkpoint of a run, given its folder or one of its files."""
    checkpoint = (path.parent if path.is_file() else path) / CHECKPOINT
    if not checkpoint.is_file():
        raise InputError(
            f"{path}: there is no {CHECKPOINT} there, and a policy alone lacks its teacher and critic. "
            "Give the --out folder of an earlier `gateseg policy train`."
        )
    return checkpoint


def _check(policy: Policy, race: Race, detector: str | None) -> dict[str, Any]:
    """Return the policy's scores, those under each change, and those from rendered frames."""
    scores = evaluate(policy, race, Trial(FLIGHTS))
    scores["sensitivity"] = sensitivity(policy, race, Trial(FLIGHTS_A_CHANGE))
    if detector:
        scores["detector"] = evaluate(policy, race, Trial(FLIGHTS_BY_DETECTOR, detector=detector))
    return scores


def _train(run: "_Run", seed: int, device: str) -> None:
    race, method, out = run.race, run.method, run.out
    torch.manual_seed(seed)
    if "OMP_NUM_THREADS" not in os.environ:  # on a shared machine, more threads than free cores only spin
        torch.set_num_threads(min(cv2.getNumberOfCPUs(), 8))
    share = method.student.share if method.student else 0.0
    ppo = PpoTrainer(race, method.ppo, run.seed, device)
    run.finish(ppo, 1 - share)
    if method.student:
        if not (out / TEACHER).exists():
            run.export(TEACHER, ppo, ppo.actor)
        imitation = DaggerTrainer(race, method.student, ppo.actor, run.seed, device)
        imitation.simulator.starts[:] = ppo.simulator.starts
        run.finish(imitation, share)
        run.export(POLICY, imitation, imitation.student)
    else:
        run.export(POLICY, ppo, ppo.actor)


class _Run:
    """A run's budget, history and checkpoint."""

    def __init__(self, race: Race, method: Method, seed: int, out: Path, source: Path | None) -> None:
        self.race, self.method, self.out = race, method, out
        # Without the fitted weights, whose last digits depend on the machine
        self.job = {"race": race.record() | {"residual": None}, "method": method.model_dump(mode="json"), "seed": seed}
        self.source, self.earlier = source, read_checkpoint(source).get("stages", {}) if source else {}
        if source:
            self.job["from"] = crc32(source)
        self.stages: dict[str, dict[str, Any]] = {}
        self.history: list[dict[str, Any]] = []
        if (out / CHECKPOINT).exists():
            saved = read_checkpoint(out / CHECKPOINT)
            job = saved["gateseg"].get("job", {})
            if "method" in job:  # an earlier gateseg's lacks the keys that have been added since
                job["method"] = validate(Method, job["method"], out / CHECKPOINT).model_dump(mode="json")
            check_same_run(out / CHECKPOINT, {"other settings": (job, self.job)})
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

    def export(self, name: str, trainer: PolicyTrainer, network: Any) -> None:
        observation = {key: value.cpu() for key, value in trainer.observe().items()}
        write_policy(self.out / name, network.cpu(), observation, self.info())
        network.to(trainer.device)  # a teacher goes on to teach

    def finish(self, trainer: PolicyTrainer, share: float) -> None:
        """Run what is left of a stage that has this share of the budget.

        A termination signal takes effect once the update under way is in the checkpoint.
        """
        seconds, steps = share * 60 * (self.method.minutes or math.inf), share * (self.method.steps or math.inf)
        if saved := self.stages.get(trainer.name):
            trainer.load_state_dict(saved)
        elif self.source:
            self._start_from_earlier(trainer)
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

    def _start_from_earlier(self, trainer: PolicyTrainer) -> None:
        """Take the earlier run's weights. Its optimiser's state and its starts were for another race."""
        if trainer.name not in self.earlier:
            log.warning("%s has no %s, so that starts from scratch.", self.source, trainer.name)
            return
        try:
            trainer.networks.load_state_dict(self.earlier[trainer.name]["networks"])
        except RuntimeError:
            raise InputError(f"{self.source}: its networks are of another shape. Give that run's --method.") from None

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
