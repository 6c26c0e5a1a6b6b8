"""Keeping a JPEG's own data, which a second compression would change enough to move a detector's scores."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from gateseg.core.errors import InputError
from gateseg.io.images import decode_image

_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_METADATA = {*range(0xE0, 0xF0), 0xFE}  # application segments and comments: GPS positions, thumbnails, names


def original_jpeg(path: Path, image: np.ndarray) -> bytes | None:
    """Return a file without its metadata, if it is a JPEG that then decodes to exactly this image."""
    with path.open("rb") as file:
        if file.read(2) != _START:
            return None
        data = file.read()
    kept, at = [_START], 0
    while at + 4 <= len(data) and data[at : at + 2] != _SCAN:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4], "big")
        if data[at + 1] not in _METADATA:
            kept.append(data[at:end])
        at = end
    encoded = b"".join([*kept, data[at:].partition(_END)[0], _END])
    with suppress(InputError):
        if np.array_equal(decode_image(encoded), image):
            return encoded
    return None
