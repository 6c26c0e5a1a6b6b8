"""The training settings that suit each network, where the recipe and the command line are silent."""

from typing import Any

from gateseg.models.encoders import is_swin

_COMPACT = {"weights": "pretrained", "crop": 160, "batch_size": 24, "learning_rate": 0.003, "epochs": 100}
_TIMM = {"weights": "pretrained", "crop": 0, "batch_size": 16, "learning_rate": 5e-4, "epochs": 30}
_SWIN = _TIMM | {"batch_size": 8, "accumulate": 4, "learning_rate": 3e-4, "gradient_clip": 1.0}


def preset(network: str) -> dict[str, Any]:
    """Return a network's settings, by their names in a recipe's `train` section."""
    return dict(_COMPACT if network == "compact" else _SWIN if is_swin(network) else _TIMM)
