"""A checksum at the end of an ONNX file, since damaged weights would load without any error.

It is the model's `doc_string`, as a protobuf field added after all others. Any ONNX reader takes that. A tool that
saves the model again moves the field to its usual place, so a model that was edited on purpose is simply not checked.
"""

import zlib

_FIELD = b"\x32\x0ecrc32 "  # field 6, of 14 bytes
_LENGTH = len(_FIELD) + 8


def with_checksum(model: bytes) -> bytes:
    """Return an ONNX file with its checksum appended."""
    return b"%b%b%08x" % (model, _FIELD, zlib.crc32(model))


def is_damaged(model: bytes) -> bool:
    """Tell whether an ONNX file ends in a checksum that does not match."""
    has_checksum = model[-_LENGTH:].startswith(_FIELD)
    return has_checksum and model[-8:] != b"%08x" % zlib.crc32(memoryview(model)[:-_LENGTH])
