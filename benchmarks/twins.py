"""The CPU cost of a twin frame, and its PSNR against a converged path-traced render of the same frame.

The cost has everything in it: starting Blender, building the scene, baking, drawing, labelling and encoding.
PSNR is of the pooled error of random crops, since converging a whole frame takes minutes; `--crop 0` takes whole ones.
"""

import argparse
import json
import resource
from pathlib import Path

import numpy as np

from gateseg import Camera
from gateseg.data.sources import Context
from gateseg.gates.scenes.twin import Twin, bake_lighting
from gateseg.gates.sources.twins import SAMPLES, Twins
from gateseg.geometry.gates import Gate
from gateseg.io.images import encode_image, save_image
from gateseg.render.blender.client import start_blender
from gateseg.render.film import auto_exposure, camera_response, tone_map

SIZE, FRAMES = (640, 360), 200


def cpu_seconds() -> float:
    """Of this process, and of the workers that have ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def psnr(errors: list[np.ndarray]) -> float:
    return round(10 * np.log10(255**2 / np.mean(np.square(errors))), 1)


def measure(venue: str, options: argparse.Namespace) -> dict[str, float]:
    gates = [Gate.load("square"), Gate.load("square-tube")]
    context = Context("twins", gates, Camera.load("fpv"), SIZE, options.seed, random_gates=True)
    shard = context, 0, FRAMES, Twin.load(venue)
    started = cpu_seconds()
    with start_blender(gpu=False) as blender:
        scene, shots = Twins(count=FRAMES).scene(blender, *shard)
        renderer = bake_lighting(blender, scene, shots, SAMPLES["baked"])
    baked, frames = cpu_seconds(), []
    for shot in shots[: options.drawn]:
        frames.append(renderer.draw(shot))
        encode_image(camera_response(frames[-1], auto_exposure(frames[-1])))
        scene.labels(shot)
    set_up, each = baked - started, (cpu_seconds() - baked) / len(frames)

    rng, errors, bare_errors = np.random.default_rng(options.seed), [], []
    width, height = (options.crop,) * 2 if options.crop else SIZE
    with start_blender() as blender:
        Twins(count=FRAMES).scene(blender, *shard)
        for number, (shot, radiance) in enumerate(zip(shots[: options.compared], frames, strict=False)):
            left, top = rng.integers([SIZE[0] - width + 1, SIZE[1] - height + 1]).tolist()
            window, gain, reference = (
                np.s_[top : top + height, left : left + width],
                auto_exposure(radiance),
                radiance.copy(),
            )
            reference[window] = blender.trace(shot, options.samples, (left, top, width, height))
            ours, theirs = camera_response(radiance, gain), camera_response(reference, gain)
            errors.append(ours[window].astype(float) - theirs[window])
            bare_errors.append(tone_map(gain * radiance[window]).astype(float) - tone_map(gain * reference[window]))
            if options.pictures:
                save_image(options.pictures / f"{Path(venue).stem}-{number}.png", np.hstack([ours, theirs]))
    return {
        "faces": len(scene.faces),
        "set_up_s": round(set_up, 1),
        "draw_s": round(each, 3),
        "cpu_s_per_frame": round(set_up / FRAMES + each, 3),
        "psnr_db": psnr(errors),
        "worst_db": min(psnr([error]) for error in errors),
        "psnr_before_lens_softness_db": psnr(bare_errors),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venues", nargs="*", default=["mocap-lab", "hangar"], help="twin files or bundled names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--drawn", type=int, default=FRAMES, help="how many of the scene's frames to time")
    parser.add_argument("--compared", type=int, default=24, help="how many frames to take a crop of")
    parser.add_argument("--crop", type=int, default=48, help="its side")
    parser.add_argument("--samples", type=int, default=128, help="of the reference, which is also denoised")
    parser.add_argument("--pictures", type=Path, help="a folder for both versions of each compared frame")
    options = parser.parse_args()
    for venue in options.venues:
        print(json.dumps({"venue": venue} | measure(venue, options)), flush=True)
