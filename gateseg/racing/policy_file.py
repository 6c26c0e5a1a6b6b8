"""A policy file: what it was trained for, and running it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.bundled import locate
from gateseg.flight.commands import GRAVITY, RATE_HZ
from gateseg.inference.backends import check_size, open_session
from gateseg.inference.model_info import METADATA_KEY, read_metadata

MASK_SIDE, PAST_ACTIONS = 84, 3


@dataclass(frozen=True)
class PolicyInfo:
    """A policy's metadata."""

    race: dict[str, Any]
    """The fields of `gateseg.racing.sim.race.Race`: the track with its gates, the airframe, camera, tilt and delays."""
    rate_hz: float = RATE_HZ
    provenance: dict[str, Any] = field(default_factory=dict)
    format_version: int = 1


class Policy:
    """Runs a policy for one drone or a batch of them, and holds its recurrent state, `memory`.

    The file's inputs are named as the race environment's observations: `mask`, uint8 (N, 1, 84, 84), and `actions`,
    (N, 12), the last three with the newest first. A state-based one takes `state` or `privileged` instead of `mask`.
    """

    def __init__(self, policy: str | Path | None = None) -> None:
        """Load a policy file, or a bundled one by its track's name. The default is `figure8`."""
        self.path, maker = locate("policy", policy or "figure8"), "`gateseg policy train`"
        self.session = open_session(check_size(self.path), 1, maker)
        metadata = self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        self.info = read_metadata(PolicyInfo, metadata, self.path, f"policy. Give one made by {maker}")
        shapes = {entry.name: entry.shape for entry in self.session.get_inputs()}
        self.memory_size = shapes.pop("memory", (0, 0))[1]
        self.inputs = list(shapes)
        self.reset()

    def reset(self, drones: int = 1) -> None:
        """Zero the recurrent state, (drones, memory_size), as at the start of a race."""
        self.memory = np.zeros((drones, self.memory_size), np.float32)

    def __call__(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the actions, (N, 4) from -1 to 1, for a batch of observations."""
        feed = {name: observation[name] for name in self.inputs}
        if not self.memory_size:
            return self.session.run(None, feed)[0]
        actions, self.memory = self.session.run(None, feed | {"memory": self.memory})
        return actions


def command_scale(airframe: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return `gain` and `offset`: `gain * action + offset` is the thrust in m/s² and the body rates in rad/s."""
    half = airframe["max_thrust_command"] / 2
    return np.array([half, *airframe["max_body_rates"]]), np.array([half, 0, 0, 0])


def hover_action(airframe: Mapping[str, Any]) -> np.ndarray:
    """Return the action of a hover, which fills the history before the first command."""
    gain, offset = command_scale(airframe)
    return ((np.array([GRAVITY, 0, 0, 0]) - offset) / gain).astype(np.float32)
