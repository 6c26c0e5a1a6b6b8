"""The public Python calls, each as a program that prints its own figures: calls.py NAME ARGUMENT..."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from timeit import timeit

import gateseg

VECTOR_STEPS = 25


def command_names(command: object = None, name: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the words of every command and group, from the program itself."""
    from typer.main import get_command

    from gateseg.cli.main import app

    yield name
    for word, child in getattr(command or get_command(app), "commands", {}).items():
        yield from command_names(child, (*name, word))


def help_() -> dict:
    def seconds(name: tuple[str, ...]) -> float:
        command = [sys.executable, "-m", "gateseg", *name, "--help"]
        return round(timeit(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), number=1), 3)

    times = {" ".join(["gateseg", *name]): seconds(name) for name in command_names()}
    slowest = max(times, key=times.__getitem__)
    return {"commands": len(times), "slowest": slowest, "seconds": times[slowest], "each": times}


def _each(call: Callable[[], object], count: int) -> float:
    """Return the mean seconds of a call, after a first one that loads its kernels."""
    call()
    return timeit(call, number=count) / count


def camera(count: str) -> dict:
    import numpy as np

    lens = gateseg.Camera.load("fpv")
    pixels = np.random.default_rng(0).random((int(count), 2)) * lens.size
    return {"ns": 1e9 * _each(lambda: lens.project(lens.unproject(pixels)[0]), 1) / len(pixels)}


def _per_frame(call: Callable, count: str, folder: str) -> dict:
    from gateseg.io.images import find_images, load_image

    frames = cycle(map(load_image, find_images(Path(folder))))
    return {"ms": 1e3 * _each(lambda: call(next(frames)), int(count))}


def detector(count: str, folder: str) -> dict:
    detect = gateseg.Detector(camera="fpv", opening=(1.5, 1.5))
    return _per_frame(lambda frame: detect(frame).gates, count, folder)


def pilot(count: str, folder: str) -> dict:
    return _per_frame(gateseg.Pilot().step, count, folder)


def navigator(count: str, folder: str) -> dict:
    return _per_frame(gateseg.Navigator(stretch=True).step, count, folder)


def race(steps: str) -> dict:
    import gymnasium

    env = gymnasium.wrappers.Autoreset(gymnasium.make("gateseg/Race-v0"))
    env.reset(seed=0)
    action = env.action_space.low * 0
    return {"per_second": 1 / _each(lambda: env.step(action), int(steps))}


def races(drones: str) -> dict:
    import gymnasium

    env = gymnasium.make_vec("gateseg/Race-v0", int(drones))
    env.reset(seed=0)
    actions = env.action_space.low * 0
    return {"per_second": env.num_envs / _each(lambda: env.step(actions), VECTOR_STEPS)}


def transcode(video: str, out: str) -> dict:
    """Do the least that `predict` must: decode each frame, detect in it, and encode it."""
    from gateseg.io.video.files import Frames, video_writer

    frames, detect = Frames(Path(video)), gateseg.Detector()
    with video_writer(Path(out), frames.rate) as write:
        return {"gates": sum(write(frame.rgb) or len(detect(frame.rgb).gates) for frame in frames)}


CALLS = {
    call.__name__.rstrip("_"): call for call in (help_, camera, detector, pilot, navigator, race, races, transcode)
}

if __name__ == "__main__":
    print(json.dumps(CALLS[sys.argv[1]](*sys.argv[2:])))
