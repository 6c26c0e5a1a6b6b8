"""`gateseg export` and `gateseg bench`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import Json, Model, Out, Overwrite, commands, show
from gateseg.core.errors import InputError

app = commands("")
BENCH_SECONDS = 10


def describe_latency(result: dict[str, Any]) -> str:
    def row(name: str, times: dict[str, float]) -> str:
        return f"  {name:8} p50 {times['p50_ms']:7.2f} ms   p99 {times['p99_ms']:7.2f} ms"

    lines = ["{network} at {input_size[0]}x{input_size[1]}, {precision}, {backend} on {device}".format_map(result)]
    if "parity" in result:
        lines.append("Within {difference:.1e} of {reference} on {frames} frames.".format_map(result["parity"]))
    end = "the velocity command" if "steering" in result["stages"] else "the gates and their poses"
    end += " and the command of {policy}" * bool(result.get("policy"))
    load = ", with another core busy" * result["load"]
    frames = "{frames} frames of {frame_size[0]}x{frame_size[1]} at {rate_hz} Hz"
    lines.append(f"{frames}{load}, to {end}:".format_map(result))
    lines += [row(stage, times) for stage, times in result["stages"].items()]
    if "under_load" in result:
        lines += ["With another core busy:", row("total", result["under_load"])]
    if "compute" in result:
        lines += ["On the GPU alone, without the copies:", row("compute", result["compute"])]
    lines.append(f"{'Within' if result['within_budget'] else 'Over'} the {result['budget_ms']:g} ms budget.")
    return "\n".join(lines)


def _describe_export(result: dict[str, Any]) -> str:
    lines = ["{model}: {network}".format_map(result)]
    quantised = result["precision"].startswith("int8")
    if result["difference"] is not None and quantised:
        lines[0] += ", whose score falls by {difference:.3f}".format_map(result)
    elif result["difference"] is not None:
        lines[0] += ", within {difference:.1e} of {reference}".format_map(result)
    if "engine" not in result:
        return f"{lines[0]}, {result['precision']}"
    if result["reference"] not in (None, "PyTorch") and not quantised:  # only the engine was converted
        lines[0] = "{model}: {network}, which fp16 changes by {difference:.1e} at most".format_map(result)
    lines.append("{engine}: {precision}, for compute capability {compute_capability}, {library}".format_map(result))
    if result["kernels"] is None:
        lines.append("This TensorRT did not list its kernels, so what it fused is unknown.")
    elif result["attention_blocks"]:
        lines.append("{fused_attention_blocks} of {attention_blocks} attention blocks are fused.".format_map(result))
    return "\n".join([*lines, f"It has not been run. Check and time it with: gateseg bench --model {result['engine']}"])


@app.command()
def export(
    source: Annotated[Path, typer.Argument(help="A checkpoint, an ONNX model, or a bundled model's name.")],
    out: Out,
    target: Annotated[
        str, typer.Option(help="cpu, native (this GPU), rtx2080, rtx3090, rtx4090, rtx5090, or a profile file.")
    ] = "cpu",
    precision: Annotated[str | None, typer.Option(help="fp32, fp16 or int8, in place of the target's.")] = None,
    data: Annotated[Path | None, typer.Option(help="A dataset to check on, in place of rendered frames.")] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0, help="How far the mask may move: 0.001 in fp32, 0.01 in fp16. In int8, gate F1 may fall by 0.01."
        ),
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write an ONNX model, checked against its source, and for a GPU its TensorRT engine."""
    from gateseg.deploy import targets

    show(targets.export(source, out, target, precision, data, overwrite, tolerance), json, _describe_export)


@app.command()
def bench(
    model: Model = None,
    policy: Annotated[
        str | None, typer.Option(help="A policy file or a bundled name; figure8 by default. none stops at the gates.")
    ] = None,
    budget_ms: Annotated[float, typer.Option(min=0, help="Exit 1 if the p99 is over it.")] = 4,
    frames: Annotated[
        int, typer.Option(min=3, help="How many to time, idle and under load, within 10 seconds each.")
    ] = 2000,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads for an ONNX model.")] = None,
    reference: Annotated[
        Path | None, typer.Option(help="An ONNX model to check against first. For an engine, the one beside it.")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0, help="How far the output may be from the reference's: 0.002 in fp32, 0.02 in fp16, 0.5 in int8."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Measure the latency from a frame 1280 wide to the command. An engine's output is checked first."""
    from gateseg.deploy.latency import has_spare_core, measure_latency
    from gateseg.deploy.parity import check_parity
    from gateseg.inference.engine_file import is_engine
    from gateseg.inference.model import LoadedModel

    loaded = LoadedModel(model, threads)
    if threads and is_engine(loaded.path):
        raise InputError(f"{loaded.path}: an engine runs on the GPU, and --threads is for the CPU. Leave it out.")
    if policy == "none" and "policy" not in loaded.task.options:  # which is how such a model always runs
        policy = None
    subject = loaded.task.load("benchmark")(loaded, **loaded.task_options(policy=policy))
    parity = check_parity(loaded, reference, tolerance)
    result = measure_latency(subject, budget_ms, frames, BENCH_SECONDS) | ({"parity": parity} if parity else {})
    if has_spare_core():
        loaded_run = measure_latency(subject, budget_ms, frames, BENCH_SECONDS, load=True)
        result["under_load"] = loaded_run["stages"]["total"]
        result["within_budget"] &= loaded_run["within_budget"]
    show(result, json, describe_latency)
    raise typer.Exit(0 if result["within_budget"] else 1)
