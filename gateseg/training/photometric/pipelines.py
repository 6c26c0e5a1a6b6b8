"""The tasks' pipelines, in the order that light goes through a camera and a video link."""

from functools import partial

from gateseg.training.photometric import camera, colour, link, overlays
from gateseg.training.photometric.pipeline import ColourStep, Pipeline, Step

DRONE_VIDEO = Pipeline(
    [
        Step(overlays.propellers, 0.15, "propellers"),
        Step(partial(camera.exposure, brightest=0.65), 0.75, "exposure"),
        Step(camera.uneven_lighting, 0.12, "exposure"),
        Step(camera.bloom, 0.2, "lens"),
        Step(camera.gamma, 0.5, "exposure"),
        Step(camera.vignette, 0.25, "lens"),
        Step(camera.blur, 0.25, "lens"),
        Step(camera.noise, 0.4, "noise"),
        Step(camera.low_light, 0.15, "low_light"),
        Step(camera.sharpen, 0.35, "analogue"),
        Step(camera.chroma_blur, 0.2, "analogue"),
        Step(link.interlace, 0.15, "interlacing"),
        Step(link.lost_rows, 0.07, "lost_rows"),
        ColourStep(colour.channel_shuffle, 0.25, "colour"),
        ColourStep(partial(colour.saturation, spread=0.4), 0.8, "colour"),
        ColourStep(partial(colour.glare, most=0.22), 0.25, "exposure"),
        ColourStep(colour.washed_out, 0.12, "exposure"),
        ColourStep(colour.cast, 0.33, "colour"),
        ColourStep(colour.monochrome, 0.14, "monochrome"),
        Step(overlays.osd, 0.22, "osd"),
        Step(overlays.black_bars, 0.13, "black_bars"),
    ],
    clean=0.28,
    jpeg=0.1,
)
"""From clean digital video to a poor analogue link."""

MILD = Pipeline(
    [
        Step(camera.uneven_lighting, 0.5, "exposure"),
        Step(camera.exposure, 0.45, "exposure"),
        Step(camera.gamma, 0.45, "exposure"),
        Step(camera.bloom, 0.15, "lens"),
        # Rendered outlines are crisper than any print or any lens, and a network would come to rely on that.
        Step(partial(camera.blur, sigma=(0.2, 0.7)), 0.65, "lens"),
        Step(partial(camera.noise, sigma=(0.003, 0.044)), 0.15, "noise"),
        ColourStep(colour.glare, 0.22, "exposure"),
        ColourStep(colour.saturation, 0.5, "colour"),
        ColourStep(colour.monochrome, 0.02, "monochrome"),
    ]
)
"""For frames that are shrunk so far that little of a camera's artefacts is left."""
