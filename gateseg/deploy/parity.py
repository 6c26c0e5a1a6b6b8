"""Checking an engine against its ONNX model, since a wrong engine can be a very fast one."""

from pathlib import Path
from typing import Any

from gateseg.core.errors import InputError
from gateseg.core.files import checksum
from gateseg.deploy.frames import frames_for, largest_difference, peak_confidence
from gateseg.inference.engine_file import Engine, is_engine
from gateseg.inference.model import LoadedModel, model_for

# Twice export's, since both models may differ from the network. In int8, one tie that is rounded the other way spreads.
PARITY_TOLERANCES = {"fp32": 0.002, "fp16": 0.02, "int8": 0.5}


def find_reference(engine: Path, given: Path | None = None) -> Path:
    """Return the ONNX model that an engine was built from: the one given, or else the one beside it."""
    reference = given or engine.with_suffix(".onnx")
    if not reference.is_file() or checksum(reference) != Engine.load(engine).origin.onnx_sha256:
        cause = "is another model" if reference.is_file() else "is not there"
        raise InputError(
            f"{engine}: it is checked against the ONNX model that it was built from, but {reference} {cause}. "
            "Give that model with --reference."
        )
    return reference


def check_parity(
    model: LoadedModel, reference: Path | None = None, tolerance: float | None = None
) -> dict[str, Any] | None:
    """Compare a model's every output with an ONNX model's, on rendered frames. An engine needs no `reference`."""
    if is_engine(model.path):
        reference = find_reference(model.path, reference)
    if reference is None:
        return None
    expected = model_for(model.task, reference)
    if expected.size != model.size:
        raise InputError(f"{reference}: its input size is not {model.path}'s. Give an export of the same network.")
    images = frames_for(expected.info)
    wanted = [expected.backend.run_all(image) for image in images]
    difference = largest_difference(model.info, [model.backend.run_all(image) for image in images], wanted)
    precisions = {*model.info.precision.split("+"), expected.info.precision}
    exact = precisions == {"fp32"}
    tolerance = max(PARITY_TOLERANCES[name] for name in precisions) if tolerance is None else tolerance
    if not difference <= tolerance:
        fix = "Build it again" if exact else "Export it again with --precision fp32"
        raise InputError(
            f"{model.path}: its output differs from {reference}'s by {difference:.3g}, over the limit of "
            f"{tolerance:g}, so it was not timed. {fix}, or raise --tolerance."
        )
    peak = peak_confidence(reference, wanted)
    return {"reference": str(reference), "frames": len(images), "difference": difference, "peak_confidence": peak}
