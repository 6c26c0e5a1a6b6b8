"""The training settings that suit each network, where the recipe and the command line are silent."""

from typing import Any

from gateseg.models.encoders import is_swin
from gateseg.runtime.model_info import GATE_EDGES, HALLWAY

_COMPACT = {"weights": "pretrained", "crop": 160, "batch_size": 24, "learning_rate": 0.003, "epochs": 100}
_COMPACT_MAPS = {"weights": "random", "crop": 0, "batch_size": 48, "learning_rate": 0.006, "epochs": 4}
_TIMM = {"weights": "pretrained", "crop": 0, "batch_size": 16, "learning_rate": 5e-4, "epochs": 30}
_SWIN = _TIMM | {"batch_size": 8, "accumulate": 4, "learning_rate": 3e-4, "gradient_clip": 1.0}


def preset(network: str, task: str = GATE_EDGES) -> dict[str, Any]:
    """Return a network's settings, by their names in a recipe's `train` section."""
    if network == "compact":
        return dict(_COMPACT_MAPS if task == HALLWAY else _COMPACT)
    return dict(_SWIN if is_swin(network) else _TIMM)
