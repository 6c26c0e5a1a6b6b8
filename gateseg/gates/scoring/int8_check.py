"""The score that a detector must keep when it is quantised."""

from collections.abc import Iterable

from gateseg.core.images import size_of
from gateseg.data.sample import Sample
from gateseg.gates.detector import Detector
from gateseg.gates.scoring.gate_f1 import GateCounts, count_gates
from gateseg.inference.model import LoadedModel


def gate_f1(model: LoadedModel, samples: Iterable[Sample]) -> float:
    """Return a model's gate F1 on the labelled samples. It is NaN if they have no gate to find."""
    detector, counts = Detector(model), GateCounts()
    for sample in samples:
        if sample.labels is not None:
            found = [gate.corners for gate in detector(sample.image).gates]
            counts = counts.plus(count_gates(found, sample.labels.corners, size_of(sample.image), False, sample.valid))
    return counts.figures()["gate_f1"] if counts.required else float("nan")
