"""What a model file says about itself."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gateseg.core.errors import InputError, check_version
from gateseg.tasks import DEFAULT_TASK

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 2  # version 1 has one output
METADATA_KEY = "gateseg"
INPUT, OUTPUT = "image", "mask"  # a head may add more outputs
Info = TypeVar("Info")


@dataclass(frozen=True)
class ModelInfo:
    """A model's metadata. Its input is RGB uint8, (1, H, W, 3), and its first output float32, (1, maps, h, w)."""

    network: str
    width: int
    height: int
    precision: str
    task: str = DEFAULT_TASK
    camera: dict[str, Any] | None = None
    """The fields of the `Camera` that it was trained for, if there was just one."""
    gates: list[dict[str, Any]] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        """Serialise it for the model file."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | None, path: Path) -> "ModelInfo":
        """Read the metadata found in the model at `path`."""
        return read_metadata(cls, text, path, "model. Give one made by `gateseg build` or `export`")


def read_metadata(kind: type[Info], text: str | None, path: Path, wanted: str) -> Info:
    """Read a file's metadata into a dataclass that has a `format_version`. Errors say that it is not the `wanted`."""
    try:
        fields = json.loads(text or "")
        if next(iter(kind.__annotations__)) not in fields:
            raise KeyError  # another kind of file, whose version says nothing here
        check_version(path, fields["format_version"], kind.format_version)  # type: ignore[attr-defined]
        return kind(**fields)
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path}: not a gateseg {wanted}.") from None


def without_batch(output: "np.ndarray") -> "np.ndarray":
    """Return a model's output for one image: (h, w) if it has one map, and (maps, h, w) if it has several."""
    return output[0, 0] if output.shape[1] == 1 else output[0]
