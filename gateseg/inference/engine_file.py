"""The engine file: TensorRT's plan, then a JSON record, that record's length and a magic string.

TensorRT cannot open a plan without the GPU that it is for, so the record says what the plan is.
"""

import json
import struct
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from gateseg.core.errors import InputError, check_version
from gateseg.core.files import atomic
from gateseg.inference.model_info import ModelInfo

FORMAT_VERSION = 1
SUFFIX = ".engine"
EXTRAS = {"tensorrt": "tensorrt", "tensorrt_rtx": "tensorrt-rtx"}
"""Each TensorRT's module, and the extra that installs it."""

_MAGIC = b"gateseg-engine\r\n"
_END = struct.Struct(f"<I{len(_MAGIC)}s")


@dataclass(frozen=True)
class Origin:
    """What an engine was built from, with and for."""

    library: str
    version: str
    compute_capability: str
    onnx_sha256: str
    gpu: str | None = None
    """The card's name, if it was built on one."""


@dataclass(frozen=True)
class Engine:
    """A TensorRT plan, and the metadata of the model in it."""

    plan: memoryview
    info: ModelInfo
    origin: Origin

    def save(self, path: Path) -> None:
        """Write it atomically."""
        fields = {"format_version": FORMAT_VERSION, "plan_crc32": zlib.crc32(self.plan)}
        record = json.dumps(fields | {"origin": asdict(self.origin), "model": asdict(self.info)}).encode()
        with atomic(path) as partial, partial.open("wb") as file:
            file.writelines([self.plan, record, _END.pack(len(record), _MAGIC)])

    @classmethod
    def load(cls, path: Path) -> "Engine":
        """Read an engine file. It takes neither a GPU nor TensorRT."""
        data = memoryview(path.read_bytes())
        foreign = InputError(f"{path}: not a gateseg engine, or a damaged one. {how_to_rebuild(path)}")
        try:
            length, magic = _END.unpack(data[-_END.size :])
            plan, record = data[: -_END.size - length], json.loads(bytes(data[-_END.size - length : -_END.size]))
            version = int(record["format_version"])
        except (struct.error, ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise foreign from None
        check_version(path, version, FORMAT_VERSION)
        try:
            origin = Origin(**record["origin"])
            if magic != _MAGIC or origin.library not in EXTRAS or record["plan_crc32"] != zlib.crc32(plan):
                raise foreign
            return cls(plan, ModelInfo.from_json(json.dumps(record["model"]), path), origin)
        except (KeyError, TypeError):
            raise foreign from None


def is_engine(path: Path) -> bool:
    """Tell whether a model file is an engine: by its magic string, or by a suffix that is usual for engines."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_MAGIC), 0))
        return file.read() == _MAGIC or path.suffix.lower() in (SUFFIX, ".plan", ".trt")


def how_to_rebuild(path: Path) -> str:
    """Return the advice for an engine that cannot be used."""
    return f"Rebuild it on this machine: gateseg export {path.with_suffix('.onnx')} --target native --out DIR"
