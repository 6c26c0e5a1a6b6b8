"""`gateseg hallway train` and `gateseg hallway eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import (
    CameraFile,
    CameraName,
    CameraSize,
    Changes,
    Json,
    Out,
    Overwrite,
    commands,
    load_camera,
    show,
)

app = commands("Train and score models that fly through hallways from one image (CAD2RL).")


@app.command()
def train(
    out: Out,
    recipe: Annotated[str, typer.Argument(help="A recipe file, or the bundled one.")] = "hallways",
    minutes: Annotated[
        float | None, typer.Option(help="Wall time of the whole command, instead of the recipe's.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=20, help="Rounds of policy iteration.")] = 3,
    camera: CameraFile = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    seed: Annotated[int | None, typer.Option(help="Overrides the recipe's seed.")] = None,
    changes: Changes = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train in random hallways, and write OUT/hallway.onnx. An interrupted run continues when repeated."""
    from gateseg.data.recipe import Recipe
    from gateseg.hallway.train import train_hallway

    plan = Recipe.load(recipe, [*(changes or []), *[f"train.minutes={minutes}"] * (minutes is not None)])
    plan = plan.model_copy(update={"camera": load_camera(camera, camera_name, camera_size) or plan.camera})
    result = train_hallway(plan.adjusted(seed=seed), out, rounds, overwrite)
    show(result, as_json, "{model}, after {minutes:.1f} minutes".format_map)


def _describe(result: dict[str, Any]) -> str:
    row = "{starts:8}{success_rate:10.0%}{collisions_per_km:15.2f}{median_distance_m:10.0f}{median_coverage:15.0%}"
    lines = []
    for setting in "furnished", "bare":
        if result.get(setting):
            title = f"{setting}, {result['distance_m']:g} m"
            lines += [f"{title:22}  starts  reach it  collisions/km  median m  floor covered"]
            lines += [f"  {name:20}" + row.format_map(figures) for name, figures in result[setting].items()]
    if real := result.get("rgbd"):
        lines += ["{frames} RGB-D frames: AUC {auc:.3f}, or {auc_from_row:.3f} from the row alone".format_map(real)]
        lines += ["  average precision {average_precision:.3f}".format_map(real)]
    return "\n".join(lines)


@app.command("eval")
def evaluate(
    model: Annotated[str, typer.Option(help="A hallway model, or the bundled one.")] = "hallway",
    starts: Annotated[int, typer.Option(min=0, max=10**5, help="The model's flights among furniture.")] = 60,
    other_starts: Annotated[int, typer.Option(min=0, help="Flights of each baseline, and without furniture.")] = 12,
    steps: Annotated[int, typer.Option(min=1, max=10**6, help="Steps of 0.2 m that make a successful flight.")] = 6000,
    baselines: Annotated[
        list[str] | None,
        typer.Option("--baseline", help="Only this one: free-space, true-free-space, left-right-straight or straight."),
    ] = None,
    rgbd: Annotated[Path | None, typer.Option(help="Also score real frames: a folder with images/ and depth/.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the curves and trajectories.")] = None,
    seed: Annotated[int, typer.Option(help="Chooses the buildings and the starts.")] = 0,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. The default is one for each core.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fly through unseen hallways until a collision, beside the paper's baselines."""
    from gateseg.core.bundled import locate
    from gateseg.hallway.scoring.evaluate import EvalSettings, evaluate_hallway

    settings = EvalSettings(
        starts, steps, [name.lower() for name in baselines or EvalSettings.baselines], other_starts, seed, workers
    )
    show(evaluate_hallway(locate("model", model), settings, rgbd, out, overwrite), as_json, _describe)
