"""`gateseg data ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import Changes, Json, Out, Overwrite, RecipeName, commands, show

app = commands("Make and inspect datasets.")


def _describe_counts(result: dict[str, Any]) -> str:
    return f"{result['dataset']}: " + ", ".join(f"{count:,} {name}" for name, count in result["counts"].items())


def _describe_dataset(result: dict[str, Any]) -> str:
    lines = ["{dataset}: {count:,} samples in {shards:,} shards. Every checksum matches.".format_map(result)]
    for name, source in result["sources"].items():
        lines += ["", f"{name} ({'real' if source['real'] else 'rendered'}, weight {source['weight']:g})"]
        lines += [
            "  {count:,} samples: {labelled:,} labelled, {negative:,} negative, {unlabelled:,} unlabelled".format_map(
                source
            )
        ]
        if source["count"]:
            width, height = source["size"]
            lines += [f"  {width}x{height}, {source['sequences']:,} sequences, {source['bytes'] / 1e6:,.1f} MB"]
            sides = ", ".join(f"{at} {side:,.0f}" for at, side in source["gate_side_px"].items())
            lines += [f"  {source['gates']:,} gates; mean side in pixels: {sides}"] * bool(sides)
            lines += [f"  contact sheet: {source['contact_sheet']}"]
    if result["skipped"]:
        lines += ["", f"{len(result['skipped']):,} inputs were skipped:", *result["skipped"][:20]]
    return "\n".join(lines)


@app.command()
def generate(
    recipe: RecipeName,
    out: Out,
    count: Annotated[int | None, typer.Option(help="Total samples, shared among the sources in proportion.")] = None,
    seed: Annotated[int | None, typer.Option(help="Overrides the recipe's seed.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. The default is one for each core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster to run on.")] = None,
    settings: Changes = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Generate a recipe's dataset, or finish an interrupted one."""
    from gateseg.data.generate import generate
    from gateseg.data.recipe import Recipe

    wanted = Recipe.load(recipe, settings or ()).adjusted(count, seed)
    costs: dict[str, float] = {}
    manifest = generate(wanted, out, workers, overwrite, scheduler=scheduler, costs=costs).manifest
    result = {"dataset": str(out), "counts": manifest.counts, "skipped": manifest.skipped}
    show(result | {"cpu_seconds": {name: round(cost, 2) for name, cost in costs.items()}}, json, _describe_counts)


@app.command()
def info(
    dataset: Annotated[Path, typer.Argument(help="A dataset's folder.")],
    out: Annotated[Path | None, typer.Option(help="Folder for the contact sheets, if not DATASET/previews.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Verify a dataset's checksums, count its labels and draw a contact sheet of each source."""
    from gateseg.data.info import inspect_dataset

    show(inspect_dataset(dataset, out, overwrite), json, _describe_dataset)
