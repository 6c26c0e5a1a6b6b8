"""NumPy's archives of arrays, as calibration scripts save them. Nothing is unpickled."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.errors import InputError

MAX_ARRAYS = 1000
MAX_ARRAY_BYTES = 2**16  # larger ones, such as undistortion maps, are not read


def read_npz(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Return an archive's small arrays as lists, by name, and for each of the others why it was not read."""
    arrays, unread = {}, {}
    try:
        with zipfile.ZipFile(path) as archive:
            if len(archive.infolist()) > MAX_ARRAYS:
                raise InputError(f"{path}: holds more than the limit of {MAX_ARRAYS:,} arrays for a calibration.")
            for member in archive.infolist():
                if (name := member.filename.removesuffix(".npy")) == member.filename:
                    continue
                if member.file_size > MAX_ARRAY_BYTES:
                    unread[name] = f"is larger than the limit of {MAX_ARRAY_BYTES // 1024} kB"
                    continue
                with archive.open(member) as file:
                    version = np.lib.format.read_magic(file)
                    header = (
                        np.lib.format.read_array_header_1_0
                        if version == (1, 0)
                        else np.lib.format.read_array_header_2_0
                    )
                    shape, _, dtype = header(file)
                    if dtype.hasobject:
                        unread[name] = "is pickled, and unpickling can run code"
                    elif math.prod(max(side, 1) for side in (*shape, dtype.itemsize)) > MAX_ARRAY_BYTES:
                        unread[name] = f"is larger than the limit of {MAX_ARRAY_BYTES // 1024} kB"
                    else:
                        file.seek(0)
                        array = np.lib.format.read_array(file, allow_pickle=False).squeeze()
                        arrays[name] = (array.astype(str) if dtype.kind == "S" else array).tolist()
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: not an .npz archive, or a damaged one ({error}). Save it with np.savez.") from None
    return arrays, unread
