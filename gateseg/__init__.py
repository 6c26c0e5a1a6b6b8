"""gateseg: gate perception for drone racing."""

import os
import sys
from importlib import import_module, util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateseg.core.errors import InputError
    from gateseg.flight.commands import Command, Velocity
    from gateseg.gates.detector import Detection, Detector
    from gateseg.gates.localisation.localizer import Localizer
    from gateseg.gates.localisation.tracker import Tracker
    from gateseg.geometry.camera import Camera
    from gateseg.hallway.navigator import Navigator
    from gateseg.racing.pilot import Pilot

__all__ = [
    "Camera",
    "Command",
    "Detection",
    "Detector",
    "InputError",
    "Localizer",
    "Navigator",
    "Pilot",
    "Tracker",
    "Velocity",
]

# ONNX Runtime otherwise reports to its maker, even after `disable_telemetry_events`. It reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Camera": "geometry.camera",
    "Command": "flight.commands",
    "Detection": "gates.detector",
    "Detector": "gates.detector",
    "InputError": "core.errors",
    "Localizer": "gates.localisation.localizer",
    "Navigator": "hallway.navigator",
    "Pilot": "racing.pilot",
    "Tracker": "gates.localisation.tracker",
    "Velocity": "flight.commands",
}


def __getattr__(name: str) -> Any:
    """Import public names on first use, so that `gateseg --help` loads nothing heavy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'gateseg' has no attribute {name!r}")
    return getattr(import_module(f"gateseg.{_HOMES[name]}"), name)


def _register(gymnasium: Any) -> None:
    home = "gateseg.racing.sim.environment"
    gymnasium.register("gateseg/Race-v0", f"{home}:RaceEnv", vector_entry_point=f"{home}:RaceVectorEnv")


class _AwaitGymnasium:
    """Registers the race once gymnasium is imported. Until then neither it nor wrapt, both slow to load, is needed."""

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "gymnasium":
            return None
        sys.meta_path.remove(self)
        import_module("wrapt").register_post_import_hook(_register, name)
        return util.find_spec(name)


if sys.modules.get("gymnasium"):
    _register(sys.modules["gymnasium"])
else:
    sys.meta_path.insert(0, _AwaitGymnasium())
