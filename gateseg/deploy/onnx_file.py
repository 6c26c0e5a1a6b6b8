"""An exported ONNX file: how exact it must be, and what it may hold."""

from typing import Any

from gateseg.inference.model_info import METADATA_KEY
from gateseg.inference.onnx_checksum import with_checksum

TOLERANCES = {"fp32": 1e-3, "fp16": 1e-2, "int8": 0.01}
"""How far a deployed mask may be from the trained network's at any pixel or, in int8, how much its score may fall."""


def to_file(model: Any, metadata: str) -> bytes:
    """Return a `ModelProto` as a file with its checksum, with our metadata and no other."""
    _clear_metadata(model)
    model.metadata_props.add(key=METADATA_KEY, value=metadata)
    return with_checksum(model.SerializeToString())


def _clear_metadata(message: Any) -> None:
    """Exporters leave stack traces, which name the user's folders, in nodes, subgraphs and functions alike."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _clear_metadata(part)
