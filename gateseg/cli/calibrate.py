"""`gateseg calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from gateseg.cli.options import Json, Overwrite, commands, show

app = commands("")

_SUMMARY = (
    "{camera}: double sphere, {size[0]}x{size[1]}, from {views} views\n"
    "xi {xi:.4f}  alpha {alpha:.4f}  fx {fx:.2f}  fy {fy:.2f}  cx {cx:.2f}  cy {cy:.2f}\n"
    "Corners fit to {rms_px:.2f} px. Their scatter leaves the lens uncertain by up to {uncertainty_px:.2f} px."
)


@app.command()
def calibrate(
    video: Annotated[Path, typer.Argument(help="A video, or a folder of pictures, of a checkerboard of any size.")],
    out: Annotated[Path, typer.Option(help="The calibration file to write.")] = Path("camera.yaml"),
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Calibrate a camera from a checkerboard video."""
    from gateseg.calibration.calibrate import calibrate

    show(calibrate(video, out, overwrite), json, _SUMMARY.format_map)
