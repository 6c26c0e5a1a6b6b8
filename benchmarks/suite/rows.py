"""What is timed, and at which sizes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gateseg.tasks import TASKS

LAP = 150  # frames: five seconds at 30 a second
BUILD_MINUTES, TRAIN_MINUTES = 0.4, 0.1
PROFILE = (
    "--trainer.profiler benchmarks.suite.waits.Waits --trainer.profiler.dirpath {out} --trainer.profiler.filename waits"
)


def rate(run: dict, out: Path) -> str:
    return f"{run['size'] / run['wall_s']:,.0f} a second"


def says(template: str) -> Callable[[dict, Path], str]:
    """Return a note that quotes what the command printed."""
    return lambda run, out: template.format_map(run["result"] or {})


def over_floor(run: dict, out: Path) -> str:
    wall, cpu = (run[key] / run["against"][key] for key in ("wall_s", "cpu_s"))
    return f"{wall:.2f} times the wall time of only decoding, detecting and encoding, and {cpu:.2f} times the CPU"


def waiting(run: dict, out: Path) -> str:
    run["result"] = json.loads((out / "fit-waits.txt").read_text())
    return says("{per_second:.1f} steps a second, {waiting:.1%} waiting for data after the first {first_s:.1f} s")(
        run, out
    )


def overrun(run: dict, out: Path) -> str:
    return f"{run['wall_s'] - 60 * BUILD_MINUTES:+.1f} s on a budget of {60 * BUILD_MINUTES:g} s"


def flown(run: dict, out: Path) -> str:
    return f"{sum(run['result']['steps'].values()) / 60 / run['result']['minutes']:,.0f} steps a second"


@dataclass(frozen=True)
class Row:
    """A command, and its input's sizes. The large one is ten times the usual."""

    name: str
    command: str
    small: int = 1
    usual: int = 0
    unit: str = ""
    note: Callable[[dict, Path], str] = rate
    most: int | None = None
    """The large size without --full, where ten times the usual would take minutes."""
    slow: bool = False
    """Whether it runs only with --full, or when named."""
    keeps: str | None = None
    """The input that its output serves as."""
    against: str | None = None
    """A command to compare it with."""

    @property
    def on_the_clock(self) -> bool:
        """Whether it works for a set time, whatever its input."""
        return "--minutes" in self.command


_NOTHING = says("")
_SAMPLES = {"small": 100, "usual": 5000, "unit": "samples", "most": 5000}
_FRAMES = {"small": 12, "usual": LAP, "unit": "frames"}
_STILLS = {"small": 10, "usual": 100, "unit": "images"}
_PHOTO = {"small": 1, "usual": 11, "unit": "megapixels", "note": _NOTHING}
_VIEWS = {"small": 64, "usual": 20_000, "unit": "samples", "most": 2000}
_TIMED = {"small": 20, "usual": 2000, "unit": "frames", "most": 1000, "note": says("p50 {p50_ms} ms, p99 {p99_ms} ms")}
_BENCH = "--frames {size} --budget-ms 1000 --json"
_CORNERS = "--outer '200,100 1000,100 1000,800 200,800' --inner '300,200 900,200 900,700 300,700'"
_BUILD, _TRAIN = (f"--out {{out}} --minutes {minutes}" for minutes in (BUILD_MINUTES, TRAIN_MINUTES))

_PARTS = "--mass 650g --frame 225mm --propeller 5.1x4.3x3 --motor 2207-1750KV --cells 6S --tilt 30"
_HALLWAY_ROWS = [
    Row("data generate hallways", "gateseg data generate hallways --count {size} --out {out}", **_VIEWS, keeps="views"),
    Row("train hallways", f"gateseg train {{views}} {_TRAIN} {PROFILE}", **_VIEWS, note=waiting, slow=True),
    Row(
        "hallway train",
        f"gateseg hallway train --set sources.hallways.count={{size}} --rounds 1 {_BUILD}",
        **_VIEWS | {"usual": 200_000, "most": None},
        note=overrun,
    ),
    Row(
        "hallway eval",
        "gateseg hallway eval --starts 2 --other-starts 0 --steps {size} --json",
        *(50, 6000, "steps", says("two flights, of {median_distance_m} m")),
        most=1000,
    ),
    Row("predict hallway", "gateseg predict {clip.mp4} --model hallway --out {out}", **_FRAMES, slow=True),
    Row("bench hallway", f"gateseg bench --model hallway {_BENCH}", **_TIMED, slow=True),
    Row("Navigator", "call navigator {size} {10 stills}", **_FRAMES, note=says("{ms:.1f} ms a step")),
]
ROWS = [
    Row("help", "call help", note=says("the slowest of {commands} is `{slowest}`, {seconds:.2f} s")),
    Row("init", f"gateseg init {{out}} --gate-photo {{photo.jpg}} {_CORNERS}", **_PHOTO),
    Row("data generate", "gateseg data generate quickstart --count {size} --out {out}", **_SAMPLES, keeps="dataset"),
    Row("data generate twins", "gateseg data generate {twins.yaml} --out {out}", 20, 200, "samples", slow=True),
    Row("data info", "gateseg data info {dataset} --out {out}", **_SAMPLES),
    Row("data export", "gateseg data export {dataset} --format coco --out {out}", **_SAMPLES),
    Row("data export masks", "gateseg data export {dataset} --format masks --out {out}", **_SAMPLES, slow=True),
    Row("data import images", "gateseg data import {stills} --out {out}", **_STILLS),
    Row("data import video", "gateseg data import {clip.mp4} --size 640x360 --out {out}", **_FRAMES, slow=True),
    Row(
        "data import bag",
        "gateseg data import {flight.bag} --track figure8 --mount 0.08,0,0.03,25 --to-camera fpv --size 640x360 "
        "--out {out}",
        **_FRAMES,
    ),
    Row(
        "survey",
        "gateseg survey {lap.bag} --track figure8 --mount 0.08,0,0.03,25 --out {out}",
        *(60, LAP, "frames"),
        most=LAP,
    ),
    Row("calibrate", "gateseg calibrate {board.mp4} --out {out}/camera.yaml", 60, 1800, "frames", most=1800),
    Row("train", f"gateseg train {{dataset}} {_TRAIN} {PROFILE}", **_SAMPLES, note=waiting),
    Row(
        "train whole frames",
        f"gateseg train {{dataset}} {_TRAIN} {PROFILE} --data.crop 0",
        **_SAMPLES,
        note=waiting,
        slow=True,
    ),
    Row(
        "build",
        f"gateseg build quickstart --set sources.composites.count={{size}} {_BUILD}",
        **_SAMPLES | {"most": None},
        note=overrun,
    ),
    Row(
        "export",
        "gateseg export {network.ckpt} --data {100 dataset} --out {out}",
        *(500, 500, "thousand weights", _NOTHING),
    ),
    Row("export engine", "gateseg export general --target rtx4090 --out {out}", note=_NOTHING, slow=True),
    Row("eval", "gateseg eval {stills} --out {out}", **_STILLS),
    Row("predict image", "gateseg predict {photo.jpg} --out {out}", **_PHOTO),
    Row("predict images", "gateseg predict {stills} --prelabels --out {out}", **_STILLS, slow=True),
    Row(
        "predict video",
        "gateseg predict {clip.mp4} --out {out}",
        **_FRAMES,
        note=over_floor,
        against="call transcode {clip.mp4} {out}/floor.mp4",
    ),
    Row("bench", f"gateseg bench {_BENCH}", **_TIMED),
    Row(
        "fly",
        "gateseg fly --video {clip.mp4} --log {out}/flight.mcap --json",
        *(12, 3 * LAP, "frames", says("in real time; a frame is {frame_age_ms[p99]} ms old at its command, at p99")),
        most=LAP,
    ),
    Row("drone init", f"gateseg drone init {{out}} {_PARTS}"),
    Row("policy train", f"gateseg policy train --track {{track.yaml}} {_TRAIN} --json", 4, 7, "gates", flown),
    Row("policy eval", "gateseg policy eval --track ellipse --episodes {size}", 4, 1024, "flights", most=128),
    Row(
        "policy eval detector",
        "gateseg policy eval --track ellipse --detector general --episodes {size}",
        *(1, 64, "flights", _NOTHING),
        most=10,
        slow=True,
    ),
    *(_HALLWAY_ROWS if "hallway" in TASKS else []),
    Row("Camera", "call camera {size}", 1000, 1280 * 720, "pixels", says("{ns:.0f} ns to unproject and project one")),
    Row("Detector", "call detector {size} {10 stills}", **_FRAMES, note=says("{ms:.1f} ms a frame, with poses")),
    Row("Pilot", "call pilot {size} {10 stills}", **_FRAMES, note=says("{ms:.1f} ms a step")),
    Row("Race-v0", "call race {size}", 50, 1000, "steps", says("{per_second:,.0f} steps a second")),
    Row("Race-v0 vector", "call races {size}", 16, 512, "drones", says("{per_second:,.0f} steps a second")),
]
