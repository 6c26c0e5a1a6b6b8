"""gateseg: gate perception for drone racing."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import when_imported

if TYPE_CHECKING:
    from gateseg.core.errors import InputError
    from gateseg.geometry.camera import Camera
    from gateseg.runtime.detector import Detection, Detector
    from gateseg.runtime.navigator import Navigator, Velocity
    from gateseg.runtime.pilot import Command, Pilot

__all__ = ["Camera", "Command", "Detection", "Detector", "InputError", "Navigator", "Pilot", "Velocity"]

# ONNX Runtime otherwise reports to its maker, even after `disable_telemetry_events`. It reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Camera": "geometry.camera",
    "Command": "runtime.pilot",
    "Detection": "runtime.detector",
    "Detector": "runtime.detector",
    "InputError": "core.errors",
    "Navigator": "runtime.navigator",
    "Pilot": "runtime.pilot",
    "Velocity": "runtime.navigator",
}


def __getattr__(name: str) -> Any:
    """Import public names on first use, so that `gateseg --help` loads nothing heavy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'gateseg' has no attribute {name!r}")
    return getattr(import_module(f"gateseg.{_HOMES[name]}"), name)


@when_imported("gymnasium")  # now or later, so that it is never loaded for a program that does not use it
def _register(gymnasium: Any) -> None:
    home = "gateseg.sim.environment"
    gymnasium.register("gateseg/Race-v0", f"{home}:RaceEnv", vector_entry_point=f"{home}:RaceVectorEnv")
