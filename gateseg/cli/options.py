"""Options and output that the commands share."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateseg.core.errors import InputError

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera

Out = Annotated[Path, typer.Option(help="Output folder.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are already there.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Model = Annotated[str | None, typer.Option(help="A model file. The default is the bundled general detector.")]
RecipeName = Annotated[str, typer.Argument(help="A recipe file, or a bundled name such as quickstart.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in sources.twins.count=0. Repeatable."),
]
Tolerance = Annotated[float, typer.Option(min=0, help="Pixels by which a predicted edge may miss a labelled one.")]
CameraFile = Annotated[str | None, typer.Option(help="A calibration file, or the bundled fpv.")]
CameraName = Annotated[str | None, typer.Option(help="Which camera of the file, if not the first.")]
CameraSize = Annotated[str | None, typer.Option(metavar="WxH", help="Calibrated image size, if the file has none.")]


def commands(description: str) -> typer.Typer:
    """Return a group of commands. Its help is plain text, which prints several times faster."""
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        # Without a default for a group's --help, typer loads pydantic to check it, which doubles the wait for help.
        context_settings={"help_option_names": ["-h", "--help"], "default_map": {"help": False}},
    )


def parse_size(text: str, option: str) -> tuple[float, float]:
    """Read "WxH", or one number for both."""
    match = re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:[xX*]\s*(\d*\.?\d+)\s*)?", text)
    if not match:
        raise InputError(f"{option}: expected a width and a height as WxH, but got '{text}'.")
    return float(match[1]), float(match[2] or match[1])


def parse_pixels(text: str | None, option: str) -> tuple[int, int] | None:
    """Read a picture's size, if one is given."""
    if not text:
        return None
    width, height = parse_size(text, option)
    return round(width), round(height)


def load_camera(file: str | None, name: str | None, size: str | None) -> "Camera | None":
    """Load the camera that the three camera options describe."""
    if file is None:
        if name or size:
            raise InputError("--camera-name and --camera-size describe a calibration file. Give it with --camera.")
        return None
    from gateseg.geometry.camera import Camera

    return Camera.load(file, name, parse_pixels(size, "--camera-size"))


def show(result: dict[str, Any], as_json: bool, describe: Callable[[dict[str, Any]], str]) -> None:
    """Print a command's result, for a program or for a person."""
    print(json.dumps(result) if as_json else describe(result))
