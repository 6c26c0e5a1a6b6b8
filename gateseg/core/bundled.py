"""Names for the files that ship with gateseg."""

from importlib.resources import files
from pathlib import Path

from gateseg.core.errors import InputError, suggest

# kind -> (package, folder in it, suffix)
_KINDS = {
    "recipe": ("gateseg_recipes", "", ".yaml"),
    "gate": ("gateseg_recipes", "gates", ".yaml"),
    "camera": ("gateseg_recipes", "cameras", ".yaml"),
    "track": ("gateseg_recipes", "tracks", ".yaml"),
    "model": ("gateseg", "bundled", ".onnx"),
    "checkpoint": ("gateseg", "bundled", ".ckpt"),
    "airframe": ("gateseg_recipes", "airframes", ".yaml"),
    "method": ("gateseg_recipes", "methods", ".yaml"),
    "policy": ("gateseg", "bundled/policies", ".onnx"),
    "twin": ("gateseg_blender", "twins", ".yaml"),
    "target": ("gateseg_export", "", ".yaml"),
}


def bundled(kind: str) -> dict[str, Path]:
    """Return the bundled files of a kind, by name."""
    package, folder, suffix = _KINDS[kind]
    return {path.stem: path for path in sorted(Path(str(files(package)), folder).glob(f"*{suffix}"))}


def locate(kind: str, name: str | Path, base: Path = Path()) -> Path:
    """Resolve a path, relative to `base`, or else a bundled name."""
    path = base / Path(name).expanduser()
    if path.is_file():
        return path
    known = bundled(kind)
    if str(name).lower() in known:
        return known[str(name).lower()]
    raise InputError(f"{path}: no such file, and no bundled {kind} has that name. {suggest(str(name), known)}")
