"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from gateseg.core.errors import InputError


def not_installed(error: ModuleNotFoundError, extra: str | None = None) -> str:
    """Return the install advice for a missing module: its extra, or else the full install instead of the runtime's."""
    target = f"'.[{extra}]'" if extra else "."
    return f"this needs {error.name}. In the gateseg folder, run: pip install {target}"


def require(module: str, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(not_installed(error, extra)) from None
    except ImportError as error:
        raise InputError(f"{module} is installed, but cannot be loaded ({error}). Install it again.") from None
