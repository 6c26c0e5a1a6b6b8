"""Recipes: the camera, the gates and the sources of a dataset, and the network to train on it."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from gateseg.core.config import OneOrMany, Settings, base_folder, load_settings, repeated, validate
from gateseg.core.errors import InputError, suggest
from gateseg.data.sources import MAX_COUNT, Context, SourceSettings
from gateseg.geometry.calibration_files.camera_yaml import CameraReference
from gateseg.geometry.gates import GateReference
from gateseg.tasks import all_tasks

_TASK_OF = {kind: task for task in all_tasks() for kind in task.sources}

_Side = Annotated[int, Field(ge=32, le=4096)]
_InputSide = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]


class Augmentation(Settings):
    """Switches for the groups of photometric augmentation."""

    exposure: bool = True
    """Gain, white balance, gamma, uneven lighting, glare and low contrast."""
    colour: bool = True
    """Strong casts, saturation and channel permutation."""
    monochrome: bool = True
    """Grey sensors."""
    low_light: bool = True
    """Dim, noisy pictures."""
    lens: bool = True
    """Bloom, vignetting and defocus."""
    noise: bool = True
    """Grain and streaks."""
    analogue: bool = True
    """Over-sharpening and smeared chroma."""
    compression: bool = True
    """JPEG blocks."""
    interlacing: bool = True
    """Two displaced fields."""
    lost_rows: bool = True
    """Bands of black, of static or of repeated rows."""
    osd: bool = True
    """On-screen text, a crosshair and a horizon."""
    black_bars: bool = True
    """Letterboxing, and a fisheye's black corners."""
    propellers: bool = True
    """Propellers, ducts and motors in view."""

    @property
    def off(self) -> list[str]:
        """The groups that are switched off."""
        return [group for group, on in self if not on]


class Training(Settings):
    """The `train` section. Defaults depend on the network: see `gateseg.training.presets`."""

    network: str = "compact"
    """`compact`, `large`, `swinv2-b`, `vgg16-dilated`, or the name of a timm encoder."""
    weights: str | None = None
    """`pretrained`, `random`, or a file."""
    teacher: str | None = None
    """A checkpoint or an ONNX model to distil from, `general` or `general-large`."""
    size: Annotated[tuple[_InputSide, _InputSide], repeated(2)] = (256, 256)
    """The network's input. Whole frames are stretched to it."""
    crop: Annotated[int, Field(ge=0, multiple_of=32)] | None = None
    """Side of the training crops; 0 trains on whole frames."""
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    accumulate: PositiveInt | None = None
    """Batches of gradient accumulation in each optimiser step."""
    gradient_clip: PositiveFloat | None = None
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    augmentation: Augmentation = Augmentation()

    @field_validator("weights", "teacher")
    @classmethod
    def _from_recipe_folder(cls, weights: str | None, info: ValidationInfo) -> str | None:
        if weights is None or weights.lower() in ("pretrained", "random", "general", "general-large"):
            return weights and weights.lower()
        return str((base_folder(info) / Path(weights).expanduser()).resolve())


class Recipe(Settings):
    """A recipe file."""

    gates: Annotated[list[GateReference], OneOrMany] = Field(default_factory=list)
    random_gates: bool = False
    """Whether to draw random designs, as well as any `gates`."""
    camera: CameraReference | None = None
    """Without one, each frame has a random lens."""
    size: Annotated[tuple[_Side, _Side], repeated(2)] = (256, 256)
    """Width and height of the stored images."""
    seed: int = 0
    sources: Annotated[dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], Any], Field(min_length=1)]
    """Each is a `SourceSettings`, of the kind that its name or its `kind` says."""
    train: Training = Training()

    @field_validator("sources")
    @classmethod
    def _by_kind(cls, sections: dict[str, Any], info: ValidationInfo) -> dict[str, SourceSettings]:
        sources = {}
        for name, section in sections.items():
            fields = {str(key).lower(): value for key, value in section.items()} if isinstance(section, dict) else {}
            kind = str(fields.get("kind", name)).lower()
            if kind not in _TASK_OF:
                raise ValueError(f"unknown kind of source '{kind}'. {suggest(kind, _TASK_OF)}")
            settings = resolve_name(_TASK_OF[kind].sources[kind])
            sources[name] = validate(settings, fields | {"kind": kind}, name, base_folder(info))
        if len(nouns := {_TASK_OF[source.kind].noun for source in sources.values()}) > 1:
            raise ValueError(
                f"{' and '.join(sorted(nouns))} sources train different models, and each needs a recipe of its own"
            )
        return sources

    @property
    def task(self) -> str:
        """The name of the task that its samples are for."""
        return _TASK_OF[next(iter(self.sources.values())).kind].name

    @classmethod
    def load(cls, name: str | Path, settings: Sequence[str] = ()) -> "Recipe":
        """Read a recipe file or a bundled name, changed by any settings such as "sources.composites.count=100"."""
        return load_settings(cls, "recipe", name, settings)

    def context(self, source: str) -> Context:
        """Return what a source needs from the rest of the recipe."""
        return Context(source, self.gates, self.camera, self.size, self.seed, self.random_gates)

    def adjusted(self, count: int | None = None, seed: int | None = None) -> "Recipe":
        """Return the recipe with another seed, or with another total count shared out in proportion."""
        sources = dict(self.sources)
        if count is not None:
            total, running, given = sum(source.count for source in sources.values()), 0, 0
            if not 1 <= count <= MAX_COUNT or not total:
                raise InputError(f"--count must be from 1 to {MAX_COUNT:,}, and a source must have a count above 0.")
            for name, source in sources.items():
                running += source.count
                share = round(count * running / total) - given
                sources[name], given = source.model_copy(update={"count": share}), given + share
        return self.model_copy(update={"sources": sources, "seed": self.seed if seed is None else seed})
