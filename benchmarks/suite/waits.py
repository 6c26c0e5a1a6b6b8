"""A profiler for `gateseg train --trainer.profiler`, which tells how long training waits for its batches."""

import json
import math

from lightning.pytorch.profilers import SimpleProfiler


class Waits(SimpleProfiler):
    """Gives the first step apart, since it waits for the workers to start however long the run is."""

    def summary(self) -> str:
        first, *waits = self.recorded_durations["[_TrainingEpochLoop].train_dataloader_next"]
        steps = self.recorded_durations["run_training_batch"][1:]
        seconds = sum(waits) + sum(steps) or math.nan  # one step tells nothing
        return json.dumps({"first_s": first, "per_second": len(steps) / seconds, "waiting": sum(waits) / seconds})
