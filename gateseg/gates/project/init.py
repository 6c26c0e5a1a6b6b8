"""Starting a project: gate definitions, a commented recipe and a preview."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gateseg.core.bundled import bundled
from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.files import atomic, write_text
from gateseg.core.outputs import output_folder
from gateseg.core.progress import log
from gateseg.data.recipe import Recipe
from gateseg.gates.project.choices import Choices
from gateseg.gates.project.clicking import ClickingPage
from gateseg.gates.project.design import Design
from gateseg.gates.project.marks import parse_corners
from gateseg.gates.project.photo import Photo
from gateseg.gates.project.preview import preview
from gateseg.gates.project.proposals import propose
from gateseg.gates.project.subject import Subject
from gateseg.gates.templates import fill
from gateseg.gates.venue.clips import find_clips
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import Gate
from gateseg.geometry.outlines import OUTLINES
from gateseg.io.images import find_images, load_image, save_image

RECIPE, PREVIEW, CAMERA = "recipe.yaml", "preview.jpg", "recipe-camera.yaml"


@dataclass(frozen=True)
class GivenPhoto:
    """A photo of a gate's face, with its corners as "x,y x,y x,y x,y". Without them, they are proposed."""

    path: Path
    corners: tuple[str, str] | None = None
    """Outer and inner."""


def init(
    folder: Path,
    fronts: Sequence[GivenPhoto] = (),
    backs: Sequence[GivenPhoto] = (),
    keys: Mapping[str, Sequence[Any]] | None = None,
    color: str | None = None,
    opening: tuple[float, float] | None = None,
    camera: Camera | None = None,
    through_camera: bool | None = None,
    backgrounds: Path | None = None,
    rooms: Path | None = None,
    venue: Sequence[Path] = (),
    confirm: bool = True,
    overwrite: bool = False,
) -> Path:
    """Write a project for the gates in some photos, or else for a bundled shape. Return its recipe.

    `keys` are those of a gate file, each with one value or one for each front. With `confirm`, the user checks
    proposed outlines on a page.
    """
    if fronts and color:
        raise InputError("give either --gate-photo or --color, not both.")
    if len(backs) > len(fronts):
        raise InputError("each --back-photo goes with the --gate-photo in the same place, and there are more backs.")
    if through_camera and not camera:
        raise InputError("--through-camera needs that camera's calibration. Give it with --camera.")
    # All that can be refused is checked before anyone marks a photo in vain.
    folders = {"backgrounds": backgrounds, "rooms": rooms}
    for photographs in filter(None, folders.values()):
        find_images(photographs)
    for footage in venue:
        find_clips(footage, None, [])
    if opening:
        validate(Gate, {"opening": opening, "border": 0.1, "depth": 0.1}, "gate")
    names = [f"gate{number + 1 if number else ''}" for number in range(max(len(fronts), 1))]
    chosen = _keys_of_each(keys or {}, len(names))
    views: dict[tuple[str, str], tuple[Subject, np.ndarray | None]] = {}
    for number, name in enumerate(names[: len(fronts)]):
        choices = _choices(chosen[number], through_camera, has_back=number < len(backs))
        for side, given in zip(("front", "back"), [fronts[number], *backs[number : number + 1]], strict=False):
            views[name, side] = _load(given, choices, camera, opening, back=side == "back")
    files = [*(f"{name}.yaml" for name in names), *(f"{name}-{side}.png" for name, side in views)]
    page = ClickingPage(sum(points is None for _, points in views.values()), f"The project is in {folder}.")

    # Everything is written and checked in a temporary folder first, so that bad input leaves nothing behind.
    with page, output_folder(folder, "init") as results, TemporaryDirectory() as scratch:
        inputs = [given.path for given in (*fronts, *backs)]
        results.claim([RECIPE, PREVIEW, *files, *[CAMERA] * bool(camera)], overwrite, inputs)
        draft, designs = Path(scratch), dict[tuple[str, str], Design]()
        for (name, side), (subject, points) in views.items():
            if side == "back":
                subject = subject.behind(designs[name, "front"].gate)
            designs[name, side] = _design(subject, points, page if confirm else None)
        for name, own_keys in zip(names, chosen, strict=True):
            fields = _photographed(name, designs, draft) if fronts else _without_photo(own_keys, color, opening)
            measured = validate(Gate, fields, "gate", draft).measured
            quoted = {key: _yaml(value) for key, value in fields.items()}
            write_text(draft / f"{name}.yaml", fill("gate.yaml", gate=quoted, size_given=measured, shapes=OUTLINES))
        if camera:
            save_camera(camera, draft / CAMERA)
        paths = {key: path and _yaml(str(path.resolve())) for key, path in folders.items()}
        paths["venue"] = _yaml([str(footage.resolve()) for footage in venue]) if venue else None
        gates = _yaml([f"{name}.yaml" for name in names])
        write_text(draft / RECIPE, fill("recipe.yaml", gates=gates, camera=camera, **paths))
        save_image(draft / PREVIEW, preview([*designs.values()], Recipe.load(draft / RECIPE)))
        for file in draft.iterdir():
            with atomic(folder / file.name) as partial:
                partial.write_bytes(file.read_bytes())
    return folder / RECIPE


def _yaml(value: Any) -> str:
    """Quote a value. JSON is YAML, and keeps any text on one line."""
    return json.dumps(value, ensure_ascii=False)


def _keys_of_each(keys: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    for key, values in keys.items():
        if len(values) not in (1, count):
            raise InputError(f"give --{key} once, or once for each --gate-photo.")
    each = [{key: values[number % len(values)] for key, values in keys.items()} for number in range(count)]
    return [{key: value for key, value in own.items() if str(value).lower() != "auto"} for own in each]


def _choices(keys: dict[str, Any], through_camera: bool | None, has_back: bool) -> Choices:
    if (name := keys.get("shape", "").lower()) in bundled("gate"):
        keys = keys | {"shape": Gate.load(bundled("gate")[name]).shape}
    return validate(Choices, keys | {"through_camera": through_camera, "has_back": has_back}, "gate")


def _load(
    given: GivenPhoto, choices: Choices, camera: Camera | None, opening: tuple[float, float] | None, back: bool
) -> tuple[Subject, np.ndarray | None]:
    """Read a photo, and check its typed marks if it has any."""
    subject = Subject(given.path, Photo(load_image(given.path)), choices, camera, opening, back)
    prefix = "--back-" if back else "--"
    points = None
    if given.corners:
        points = np.vstack([*map(parse_corners, given.corners, (f"{prefix}outer", f"{prefix}inner"))])
    with subject.named_in_errors():
        subject.check(points)
    if subject.through_camera:
        log.info("%s is taken to be a frame of --camera. If it is not, give --not-through-camera.", given.path)
    elif subject.fits_camera and choices.through_camera is None:
        log.info("%s is taken to be an ordinary photo. If --camera took it, give --through-camera.", given.path)
    return subject, points


def _design(subject: Subject, points: np.ndarray | None, page: ClickingPage | None) -> Design:
    """Return a photo's gate: from its typed marks, from the page, or without one from the best proposal."""
    typed = points is not None
    with subject.named_in_errors():
        if points is None and page:
            subject, points = page.ask(subject, propose(subject.seen(), subject.choices.shape))
        elif points is None:
            if not (proposals := propose(subject.seen(), subject.choices.shape, most=1)):
                raise InputError("no gate was found in it. Leave out --yes to mark it, or give --outer and --inner")
            subject, points = subject.proposed(proposals[0]), proposals[0].points
        design = subject.design(points)
    if not subject.back:
        log.info("%s: %s", subject.path, design.describe())
    if not typed:
        log.info("To repeat or change that, give: %s", subject.options(points, design))
    return design


def _photographed(name: str, designs: Mapping[tuple[str, str], Design], draft: Path) -> dict[str, Any]:
    """Save a gate's pictures, and return its file's keys."""
    gate = designs[name, "front"].gate
    fields = gate.model_dump(mode="json", exclude_none=True)
    for side in "front", "back":
        if (name, side) in designs and gate.frame != "pipe":
            fields[side] = f"{name}-{side}.png"
            save_image(draft / fields[side], designs[name, side].face.picture)
    return fields


def _without_photo(keys: dict[str, Any], color: str | None, opening: tuple[float, float] | None) -> dict[str, Any]:
    """Return the keys of a bundled gate or a gate file, or of a plain panel of some outline, with the user's."""
    keys = dict(keys)
    name = keys.get("shape", "square")
    bare = name.lower() in OUTLINES and not Path(name).is_file()
    if not bare:
        keys.pop("shape", None)
    fields = Gate.load("square" if bare else name).model_dump(mode="json", exclude_none=True)
    fields |= validate(Choices, keys, "gate").given()
    fields |= {"color": color} if color else {}
    fields |= {"opening": opening, "measured": True} if opening else {}
    if fields["frame"] == "pipe":
        fields["depth"] = max(fields["border"])
    return fields
