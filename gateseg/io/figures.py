"""Saving plots."""

from pathlib import Path

from matplotlib.figure import Figure

from gateseg.core.files import atomic


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure as a PNG."""
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=110)
