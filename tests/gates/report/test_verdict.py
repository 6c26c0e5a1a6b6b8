import pytest

from gateseg.gates.report.verdict import judge
from gateseg.gates.scoring.evaluate import Score
from gateseg.gates.scoring.gate_f1 import GateCounts


def latency(p99_ms=3.0):
    return {"p99_ms": p99_ms, "budget_ms": 4.0, "within_budget": p99_ms <= 4}


def score(images=100, gates=100, found=90, false=10, errors=(0.05,), real=True, baseline=None):
    """By default, just at every limit."""
    return Score("set", real, 4, GateCounts(images, gates, found, false, errors), baseline=baseline)


@pytest.mark.parametrize(
    ("scores", "state", "words"),
    [
        ([score()], "yes", "passes on 100 real frames"),
        ([score(errors=())], "yes", "corners were not checked"),
        ([score(found=89)], "no", "It misses too many gates."),
        ([score(false=11)], "no", "It sees false gates."),
        ([score(errors=(0.051,))], "no", "It misplaces corners."),
        ([score(found=0, false=50, errors=())], "no", "It misses too many gates and sees false gates."),
        ([score(baseline=score(found=100))], "yes", "general does better on these frames: gate F1 0.95, against 0.90"),
        ([score(images=49, false=0)], "unknown", "49 real frames"),
        ([score(gates=0, found=0, errors=())], "unknown", "with 0 gates"),
        ([score(images=25, false=0), score(images=25, false=0)], "yes", "50 real frames"),
        ([], "unknown", "No real labelled images"),
        ([score(found=100, real=False)], "unknown", "No real labelled images"),
        ([score(found=80), score(gates=9000, found=9000, real=False)], "no", "misses"),
    ],
)
def test_the_answer_rests_on_enough_real_frames(scores, state, words):
    verdict = judge(scores, latency())
    assert verdict.state == state and words in verdict.reason
    assert (state == "unknown") == all(check.passed is None for check in verdict.checks[:3])


def test_frames_that_were_trained_on_are_no_evidence():
    verdict = judge([score()], latency(), trained_on=True)
    assert verdict.state == "unknown" and "also trained on" in verdict.reason
    assert [check.value for check in verdict.checks] == [None, None, None, "3.00 ms"]


def test_an_accurate_detector_must_also_be_fast():
    verdict = judge([score()], latency(4.1))
    assert (verdict.state, verdict.accurate, verdict.fast) == ("no", True, False)
    checks = {"gates_found": True, "false_gates": True, "corner_error": True, "latency": False}
    assert verdict.figures()["checks"] == checks
    assert "also takes longer than 4 ms" in judge([], latency(4.1)).reason
