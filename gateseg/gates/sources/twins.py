"""Digital twins: flights through halls that Blender lights (the BlenderProc source of Geles et al.)."""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Annotated, Literal

from pydantic import Field, field_validator

from gateseg.core.bundled import bundled
from gateseg.core.config import Lowercase, OneOrMany, Span, by_name
from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.core.progress import log
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job, Shutter, SourceSettings, fingerprint, shard_counts
from gateseg.gates.scenes.designs import recipe_designs
from gateseg.gates.scenes.flight_lines import FlightRanges, racing_shot
from gateseg.gates.scenes.twin import Twin, bake_lighting, build_twin_scene
from gateseg.gates.scenes.views import random_camera
from gateseg.geometry.pose import Shot
from gateseg.render.blender.client import Blender, start_blender
from gateseg.render.blender.venues import Model, load_venue
from gateseg.render.film import auto_exposure, camera_response
from gateseg.render.pbr_scene import PbrScene
from gateseg.render.textures.atlas import Atlas
from gateseg.render.textures.library import TextureLibrary

SAMPLES = {"baked": 24, "traced": 16}
LENSES_PER_SCENE = 4


class Twins(SourceSettings):
    """The `twins` section of a recipe. Each shard is one random scene."""

    kind: Literal["twins"] = "twins"
    venues: Annotated[
        list[Annotated[Twin, by_name("twin", Twin.load)]],
        OneOrMany,
        Field(min_length=1, default_factory=lambda: [Twin.load(name) for name in bundled("twin")]),
    ]
    """Paths, bundled names or definitions, which share the count equally. The default is every bundled one."""
    quality: Annotated[Literal["baked", "traced"], Lowercase] = "baked"
    """Whether Cycles lights each scene once, or path-traces every frame."""
    samples: Annotated[int, Field(ge=1, le=65536)] | None = None
    """Cycles' paths for each point of baked light, or for each traced pixel. The default is in `SAMPLES`."""
    frames_per_scene: Annotated[int, Field(ge=1, le=1000)] = 200
    gpu: bool = True
    """Whether Cycles may use a GPU that it finds."""
    speed: Span = (3.0, 16.0)
    """Metres a second, on the straights."""
    exposure: Shutter = (0.004, 0.02)
    """Seconds that each row is exposed for."""
    readout: Shutter = (0.005, 0.025)
    """Seconds from the first row to the last; 0 is a global shutter."""

    @field_validator("speed")
    @classmethod
    def _flyable(cls, span: tuple[float, float]) -> tuple[float, float]:
        if span[0] < 0.1 or span[1] > 60:
            raise ValueError("from 0.1 to 60. It is in metres a second")
        return span

    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        require("uv", "blender")
        inputs, queues = {}, []
        for number, twin in enumerate(self.venues):
            settings = self
            if twin.model:
                settings, inputs[str(twin.model.file)] = self._inspect(twin.model)
            gates = [placed.gate for placed in twin.track.placed()]
            inputs |= {str(path): fingerprint([path]) for gate in gates for path in (gate.front, gate.back) if path}
            share = len(range(number, self.count, len(self.venues)))
            queues.append([(settings, twin, count) for count in shard_counts(share, self.frames_per_scene)])
        scenes = [scene for turn in zip_longest(*queues) for scene in turn if scene]
        return inputs, [
            Job(count, partial(settings.frames, context, index, count, twin))
            for index, (settings, twin, count) in enumerate(scenes)
        ]

    def _inspect(self, model: Model) -> tuple["Twins", str]:
        """Load a model once. Return the settings that can draw it, and the fingerprint of its files."""
        with start_blender(gpu=False) as blender:
            venue = load_venue(blender, model, Atlas())
        log.info("%s: %s triangles, light: %s.", model.file, f"{len(venue.scene.faces):,}", venue.light)
        beside = sorted(path for path in model.file.parent.iterdir() if path.suffix.lower() in (".mtl", ".bin"))
        digest = fingerprint([model.file, *beside, *venue.textures])
        if venue.needs_tracing and self.quality == "baked":
            log.warning(
                "%s will be path-traced, which is much slower, since these materials are more than a picture times "
                "a colour: %s. To keep the speed, bake them to pictures in Blender.",
                model.file,
                ", ".join(venue.needs_tracing[:10]),
            )
            return self.model_copy(update={"quality": "traced", "samples": None}), digest
        return self, digest

    def scene(
        self, blender: Blender, context: Context, index: int, count: int, twin: Twin
    ) -> tuple[PbrScene, list[Shot]]:
        """Set up one shard's scene in Blender, and choose its shots."""
        rng = context.rng(index)
        library = TextureLibrary(rng)
        designs = recipe_designs(context, rng, library) if context.gates or context.random_gates else []
        scene = build_twin_scene(rng, blender, library, twin, designs)
        given = [context.camera.resized(context.size)] if context.camera else []
        cameras = given or [random_camera(rng, context.size) for _ in range(LENSES_PER_SCENE)]
        ranges = FlightRanges(twin.track.cyclic, self.speed, self.exposure, self.readout)
        try:
            return scene, [racing_shot(rng, scene, cameras[n * len(cameras) // count], ranges) for n in range(count)]
        except InputError as error:
            raise InputError(f"{twin.model.file if twin.model else context.name}: {error}.") from None

    def frames(self, context: Context, index: int, count: int, twin: Twin, skipped: list[str]) -> Iterator[Sample]:
        """Make one shard's samples."""
        rng, sequence = context.rng(index, "exposure"), f"{context.name}-{index:05d}"
        samples = self.samples or SAMPLES[self.quality]
        with start_blender(self.gpu) as blender:
            scene, shots = self.scene(blender, context, index, count, twin)
            baked = bake_lighting(blender, scene, shots, samples) if self.quality == "baked" else None
            if baked:
                blender.process.kill()  # its work is done, and this frees its memory
            for number, shot in enumerate(shots):
                radiance = baked.draw(shot) if baked else blender.trace(shot, samples)
                if twin.model and number == 0 and not radiance.any():
                    raise InputError(
                        f"{twin.model.file}: no light reaches the track. Set the model's 'light' to 'added'."
                    )
                image = camera_response(radiance, auto_exposure(radiance) * 2 ** rng.gauss(0, 0.35))
                yield Sample(image, scene.labels(shot), sequence, f"{sequence}-{number:03d}")
