"""Export targets: the profiles in `export/`, and the files that each one takes."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from gateseg.core.bundled import locate
from gateseg.core.config import Lowercase, Settings, load_settings
from gateseg.core.errors import InputError
from gateseg.core.files import atomic
from gateseg.core.outputs import OutputFolder, output_folder
from gateseg.core.progress import log
from gateseg.deploy.engines import NATIVE, Builder
from gateseg.deploy.onnx_file import to_file
from gateseg.inference.backends import open_backend
from gateseg.inference.engine_file import SUFFIX, is_engine
from gateseg.inference.model_info import ModelInfo


class Target(Settings):
    """A target profile."""

    precision: Annotated[Literal["fp32", "fp16", "int8"], Lowercase] = "fp16"
    """Of the engine, and of the ONNX file that a checkpoint gives."""
    compute_capability: Annotated[str, BeforeValidator(str), Lowercase, Field(pattern=r"^(native|\d+\.\d)$")] | None = (
        None
    )
    """The GPU's, such as 8.6, or `native` for this machine's. Without one there is no engine."""
    library: Annotated[Literal["tensorrt", "tensorrt-rtx"], Lowercase] | None = None
    """Which TensorRT builds a `native` engine. The default is the one that is installed."""

    @model_validator(mode="after")
    def _only_rtx_builds_ahead(self) -> "Target":
        if self.library == "tensorrt" and self.compute_capability != NATIVE:
            raise ValueError("standard TensorRT builds only for this machine's GPU. Set compute_capability: native")
        return self


@contextmanager
def _same_or_new(folder: OutputFolder, model: Path, overwrite: bool) -> Iterator[Path]:
    """Write a model. An identical file needs no --overwrite: an export that was stopped while building leaves one."""
    with atomic(model) as partial:
        yield partial
        if not (model.is_file() and filecmp.cmp(model, partial, shallow=False)):
            folder.claim([model.name], overwrite)


def export(
    source: Path,
    out: Path,
    target: str = "cpu",
    precision: str | None = None,
    data: Path | None = None,
    overwrite: bool = False,
    tolerance: float | None = None,
) -> dict[str, Any]:
    """Write a checkpoint or an ONNX model to `out` as ONNX and, for a GPU target, as an engine too."""
    profile = load_settings(Target, "target", target, [f"precision={precision}"] if precision else [])
    source = locate("model", source)
    if is_engine(source):
        raise InputError(f"{source}: an engine cannot be exported again. Give its checkpoint or its ONNX model.")
    with output_folder(out, "export") as folder:
        return _export(source, folder, profile, bool(precision), data, overwrite, tolerance)


def _export(
    source: Path,
    folder: OutputFolder,
    profile: Target,
    precision_given: bool,
    data: Path | None,
    overwrite: bool,
    tolerance: float | None,
) -> dict[str, Any]:
    model, engine = folder.path / f"{source.stem}.onnx", folder.path / f"{source.stem}{SUFFIX}"
    from_onnx = source.suffix.lower() == ".onnx"
    in_place = from_onnx and model.exists() and model.samefile(source)
    folder.claim([engine.name] if profile.compute_capability else [model.name] * (not in_place), overwrite)
    builder = None
    if profile.compute_capability:  # first, so that a missing TensorRT is reported before the slow part
        builder = Builder(profile.compute_capability, profile.library and profile.library.replace("-", "_"))

    if from_onnx:
        info = open_backend(source).info
        # An int8 model is as fast as it gets, so only the user's own word undoes that.
        precision = "int8" if info.precision == "int8" and not precision_given else profile.precision
        if info.precision == "fp16" and not precision_given and not builder:
            precision = "fp16"
        if precision != info.precision and in_place and not builder:
            raise InputError(f"{source}: its {precision} form would take its place. Give another --out.")
        converted, difference = _convert(source, info, precision, data, tolerance, bool(builder))
        # Beside an engine, the fp32 file is the better one to check it against, and to run on a CPU.
        keep = builder and (in_place or (info.precision, precision) == ("fp32", "fp16") or precision == info.precision)
        if not in_place:
            with _same_or_new(folder, model, overwrite) as partial:
                partial.write_bytes(converted if converted and not keep else source.read_bytes())
        info = replace(info, precision=precision)
    else:
        from gateseg.deploy.onnx_export import write_onnx  # only a checkpoint needs torch

        converted = None
        with _same_or_new(folder, model, overwrite) as partial:
            info, difference = write_onnx(source, partial, data, profile.precision, tolerance)
    result = {"model": str(model), "network": info.network, "precision": info.precision, "difference": difference}
    result["reference"] = None if difference is None else str(source) if from_onnx else "PyTorch"
    if builder:
        folder.clear([engine.name])  # if the build is stopped, no older engine may lie beside this model
        log.info("Building the engine for compute capability %s.", builder.compute_capability)
        result |= builder.build(model, info, engine, converted)
    return result


def _convert(
    source: Path, info: ModelInfo, precision: str, data: Path | None, tolerance: float | None, for_engine: bool
) -> tuple[bytes | None, float | None]:
    """Return an ONNX model in a precision, or None if it will do as it is, and their difference if that is checked."""
    if info.precision == "fp16" and precision != "fp16":
        raise InputError(
            f"{source}: it is fp16, and has lost the digits that {precision} needs. Give its checkpoint, or add "
            "--precision fp16."
        )
    checked = precision not in (info.precision, "fp32")
    if not checked and (data or tolerance is not None):
        raise InputError(f"{source}: it is copied as it is, so --data and --tolerance check nothing. Omit them.")
    if precision == info.precision and not (for_engine and info.provenance.get("weights") == "int8"):
        return None, None
    from gateseg.deploy import fp16, int8  # only these need the onnx package

    if checked:
        return (int8 if precision == "int8" else fp16).convert(source, info, data, tolerance)
    return to_file(fp16.load_as_fp32(source), replace(info, precision="fp32").to_json()), None
