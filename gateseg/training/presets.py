"""Each network's default training settings, which the recipe and the command line override."""

from typing import Any

from gateseg.tasks import DEFAULT_TASK, get_task
from gateseg.training.encoders import LARGE, is_swin

_TIMM = {"weights": "pretrained", "crop": 0, "batch_size": 16, "learning_rate": 5e-4, "epochs": 30}
_LARGE = _TIMM | {"learning_rate": 0.003}
_SWIN = _TIMM | {"batch_size": 8, "accumulate": 4, "learning_rate": 3e-4, "gradient_clip": 1.0}


def preset(network: str, task: str = DEFAULT_TASK) -> dict[str, Any]:
    """Return a network's settings, by their names in a recipe's `train` section."""
    if network == "compact":
        return dict(get_task(task).load("objective").compact_preset)
    return dict(_SWIN if is_swin(network) else _LARGE if network == LARGE else _TIMM)
