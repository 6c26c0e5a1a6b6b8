"""The answer to "can I race with this?". Only real, labelled frames that were not trained on count as evidence."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

from gateseg.gates.scoring.evaluate import Score
from gateseg.gates.scoring.gate_f1 import GateCounts

# Rules of thumb, not derived from flights
MIN_FOUND = 0.9  # of the gates
MAX_FALSE_PER_FRAME = 0.1
MAX_CORNER_ERROR = 0.05  # of the opening's side
MIN_FRAMES = MIN_GATES = 50  # with fewer, the share found is uncertain by about ten points or more

ANSWERS = {"unknown": "Not known yet", "no": "Not yet", "yes": "Ready for a test flight"}


class Check(NamedTuple):
    """One condition for racing."""

    name: str
    value: str | None
    wanted: str
    passed: bool | None
    """None if it was not measured, or on too few frames."""
    failure: str
    """A clause that says what is wrong, if it has not passed."""


@dataclass(frozen=True)
class Verdict:
    """The answer, and what it rests on."""

    state: Literal["unknown", "no", "yes"]
    reason: str
    checks: list[Check]
    accurate: bool | None
    """Whether it passes the checks of accuracy, or None without the evidence."""
    corners_scored: bool
    trained_on: bool
    """Whether the frames given to be scored were also trained on."""

    @property
    def answer(self) -> str:
        """The state, in words."""
        return ANSWERS[self.state]

    @property
    def fast(self) -> bool:
        """Whether it is within the latency budget."""
        return bool(self.checks[-1].passed)

    def figures(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        checks = {check.name.lower().replace(" ", "_"): check.passed for check in self.checks}
        return {"state": self.state, "answer": self.answer, "reason": self.reason, "checks": checks}


def judge(given: list[Score], latency: dict[str, Any], trained_on: bool = False) -> Verdict:
    """Judge a detector by its latency and by the sets that the user gave, which it may have been `trained_on`."""
    real = [score for score in given if score.real and score.images]
    evidence = [] if trained_on else real
    counts = reduce(GateCounts.plus, (score.gate_counts for score in evidence), GateCounts())
    enough = counts.images >= MIN_FRAMES and counts.required >= MIN_GATES
    fast, budget = latency["within_budget"], f"{latency['budget_ms']:g} ms"
    slow = f"takes longer than {budget} on this computer"
    speed = Check("Latency", f"{latency['p99_ms']:.2f} ms", f"{budget} or less, for 99% of frames", fast, slow)
    accuracy = _accuracy_checks(counts, enough)
    checks = [*accuracy, speed]

    if not enough:
        if evidence:
            reason = (
                f"It was scored on {counts.images} real frames with {counts.required} gates, "
                f"and an answer needs {MIN_FRAMES} frames and {MIN_GATES} gates."
            )
        elif real:
            reason = "The frames that were scored were also trained on, so they say nothing about new ones."
        else:
            reason = "No real labelled images were scored. Generated frames cannot show how it does in your hall."
        return Verdict("unknown", reason + ("" if fast else f" It also {slow}."), checks, None, False, trained_on)

    *others, last = [check.failure for check in checks if check.passed is False] or [""]
    if last:
        reason = f"It {', '.join(others)}{' and ' * bool(others)}{last}."
    else:
        reason = f"It passes on {counts.images:,} real frames with {counts.required:,} gates."
        reason += "" if counts.corner_errors else " Their labels are boxes, so its corners were not checked."
    baseline = reduce(GateCounts.plus, (s.baseline.gate_counts for s in evidence if s.baseline), GateCounts())
    ours, theirs = (round(pooled.figures()["gate_f1"] or 0, 2) for pooled in (counts, baseline))
    if theirs > ours:
        reason += f" The bundled general does better on these frames: gate F1 {theirs:.2f}, against {ours:.2f}."
    accurate = all(check.passed is not False for check in accuracy)
    return Verdict("no" if last else "yes", reason, checks, accurate, bool(counts.corner_errors), trained_on)


def _accuracy_checks(counts: GateCounts, enough: bool) -> list[Check]:
    figures = counts.figures()

    def check(name: str, key: str, form: str, limit: float, side: str, unit: str, failure: str) -> Check:
        value, wanted = figures[key], f"{limit:{form}} or {side}{unit}".replace(".0%", "%")
        if value is None:
            return Check(name, None, wanted, None, failure)
        value = round(value, 3 if "%" in form else 2)  # as it is shown
        passed = value >= limit if side == "more" else value <= limit
        return Check(name, f"{value:{form}}", wanted, passed if enough else None, failure)

    side = " of the opening's side"
    return [
        check("Gates found", "gate_recall", ".1%", MIN_FOUND, "more", "", "misses too many gates"),
        check("False gates", "false_per_frame", ".2f", MAX_FALSE_PER_FRAME, "less", " a frame", "sees false gates"),
        check("Corner error", "corner_error", ".1%", MAX_CORNER_ERROR, "less", side, "misplaces corners"),
    ]
