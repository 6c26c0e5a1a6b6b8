"""The learning-rate schedule, fitted to a budget of wall time and steps."""

import signal
import threading
from pathlib import Path
from typing import Any

from lightning import Callback, LightningDataModule, LightningModule, Trainer

from gateseg.core.budget import Budget
from gateseg.core.errors import InputError
from gateseg.core.progress import log, progress_bars
from gateseg.core.signals import deferred

WARM_UP, DECAY = 0.04, 0.7  # shares of the run
CHECKPOINT_SECONDS = 60


def learning_rate_share(progress: float) -> float:
    """Return the share of the peak rate: a linear warm-up, a plateau, and a linear decay to zero."""
    return max(0.0, min(0.02 + progress / WARM_UP, 1, (1 - progress) / DECAY))


class _StoppedError(Exception):
    """Leaves Lightning's loop, which would turn a KeyboardInterrupt into an exit of its own."""


class Schedule(Callback):
    """Sets the learning rate, checkpoints, and stops, by whichever of the steps and the time is further along."""

    def __init__(self, checkpoint: Path, seconds: float | None) -> None:
        self.checkpoint, self.seconds = checkpoint, seconds
        self.progress, self.postponed = 0.0, False

    def run(self, trainer: Trainer, module: LightningModule, data: LightningDataModule, resuming: bool) -> None:
        """Train. A termination signal takes effect once the step under way is in the checkpoint."""
        try:
            with deferred() as self.signals:
                trainer.fit(module, datamodule=data, ckpt_path=self.checkpoint if resuming else None)
        except _StoppedError:  # another process got the signal
            raise KeyboardInterrupt from None

    def state_dict(self) -> dict[str, Any]:
        return {"progress": self.progress}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.progress = state_dict["progress"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's own handler exits 0 with no checkpoint, and under DDP it broadcasts in the middle of a step.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda number, _: self.signals.append(number))
        self.step, steps = trainer.global_step, trainer.estimated_stepping_batches
        # A checkpoint holds the share done, and not the seconds, so a run may be resumed with another time limit.
        self.budget = Budget(self.seconds, steps if steps > 0 else None, spent=self.progress * (self.seconds or 0))
        self.bars = progress_bars()
        self.bars.disable |= not trainer.is_global_zero
        self.bar = self.bars.add_task("training %", total=100)
        self.bars.start()

    def on_before_optimizer_step(self, trainer: Trainer, module: LightningModule, optimizer: Any) -> None:
        for group in optimizer.param_groups:
            group["lr"] = group.setdefault("peak_lr", group["lr"]) * learning_rate_share(self.progress)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if trainer.global_step == self.step:  # gradients are accumulating, and a checkpoint would lose them
            return
        self.step = trainer.global_step
        self.budget.tick()
        progress = max(self.budget.progress(self.step), self.progress)
        # Every process follows the first one's clock, or their weights would drift apart.
        self.progress, due = trainer.strategy.broadcast((progress, self.budget.checkpoint_due(CHECKPOINT_SECONDS)))
        self.bars.update(self.bar, completed=100 * min(self.progress, 1))
        stopped = trainer.strategy.reduce_boolean_decision(bool(self.signals), all=False)
        if self.progress >= 1:
            trainer.should_stop = True
        elif (due or stopped) and trainer.is_last_batch and not self.postponed:
            self.postponed = True  # resumed from here, Lightning would skip validation and miscount the epochs
        elif due or stopped:
            self.postponed = False
            self._save(trainer, module)
            if stopped:
                raise _StoppedError

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        if module.history and trainer.is_global_zero:
            record = module.history[-1]
            figures = ", ".join(f"{name} {value:.3f}" for name, value in record.items() if name != "step")
            log.info("%3.0f%%, step %d: %s", 100 * self.progress, record["step"], figures)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bars.stop()
        self.progress = 1.0
        self._save(trainer, module)

    def _save(self, trainer: Trainer, module: LightningModule) -> None:
        if not all(weight.isfinite().all() for weight in module.parameters()):
            raise InputError("training diverged: the weights are no longer finite. Lower the learning rate.")
        trainer.save_checkpoint(self.checkpoint)
        self.budget.mark_checkpoint()

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bars"):
            self.bars.stop()
