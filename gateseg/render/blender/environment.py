"""The Python environment that BlenderProc runs in. Blender needs its own Python version and an older numpy."""

import hashlib
import os
import subprocess
from pathlib import Path

from filelock import FileLock

from gateseg.core.extras import require
from gateseg.core.files import write_text
from gateseg.core.progress import log

FOLDER_VARIABLE = "GATESEG_BLENDER_DIR"
PYTHON = "3.11"  # the only one that bpy 4.5 has wheels for
REQUIREMENTS = (
    "blenderproc==2.8.0",
    "bpy>=4.5,<4.6",  # 5 breaks BlenderProc
    "numpy<2",
    "opencv-python-headless<5",  # 5 cannot read EXR
    # BlenderProc imports these without declaring them
    *("gitpython", "imageio", "pypng", "rich", "scikit-image", "scikit-learn", "scipy", "trimesh"),
)


def environment_folder() -> Path:
    """Return where the environment is, or will be. Other requirements get another folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "gateseg"
    digest = hashlib.sha256(" ".join([PYTHON, *REQUIREMENTS]).encode()).hexdigest()[:8]
    return Path(os.environ.get(FOLDER_VARIABLE) or cache).expanduser().absolute() / f"blender-{digest}"


def blender_python() -> Path:
    """Return the environment's interpreter, after making the environment if it is not there."""
    folder = environment_folder()
    python, ready = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), folder / "ready.txt"
    if ready.exists() and python.exists():
        return python
    uv = require("uv", "blender").find_uv_bin()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (ready.exists() and python.exists()):  # or another process made it meanwhile
            log.warning(
                "Installing Blender and BlenderProc (GPL-3) in %s, once: 0.5 GB to download, 1.3 GB on disk. "
                "%s moves it.",
                folder,
                FOLDER_VARIABLE,
            )
            _run(uv, "venv", "--no-project", "--allow-existing", "--python", PYTHON, folder)
            _run(uv, "pip", "install", "--python", python, *REQUIREMENTS)
            write_text(ready, "\n".join(REQUIREMENTS) + "\n")
    return python


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise ChildProcessError(
            f"Blender could not be installed in {environment_folder()}. Check the network and the free space, "
            f"and run the command again. uv said:\n{done.stderr.strip()[-1500:]}"
        )
