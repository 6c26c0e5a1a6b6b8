"""Which frames are shown, and which are named for labelling."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
from scripted_detector import ELSEWHERE, GATE, blind, frame_set, perfect, scripted

from gateseg.gates.scoring.evaluate import evaluate


def review(detector, frames, baseline=perfect):
    return evaluate(detector, frames, quiet=True, baseline=baseline, shown=8).footage


def numbers(cases):
    return [case.number for case in cases]


def test_a_baseline_is_scored_on_the_same_frames_as_it_would_be_alone():
    frames, half = frame_set(10), scripted(lambda number: [(GATE + 2, 1.0)] * (number % 2))
    figures = evaluate(perfect, frames, quiet=True, baseline=half).figures()
    assert figures.pop("general") == evaluate(half, frames, quiet=True).figures()
    assert figures == evaluate(perfect, frames, quiet=True).figures()


def test_a_run_of_like_failures_does_not_hide_the_others():
    lone = [5, 20, 35, 80, 95]
    detector = scripted(lambda n: [(ELSEWHERE, 1.0)] if 50 <= n < 70 else [] if n in lone else [(GATE, 1.0)])
    score = evaluate(detector, frame_set(100, view=lambda n: 50 if 50 <= n < 70 else n), quiet=True, shown=8)
    assert score.worst[0].number in range(50, 70) and set(lone) < set(numbers(score.worst))
    assert not any(case.result.match.counts.errors for case in score.best)


def test_frames_to_label_are_the_uncertain_ones_and_not_neighbours():
    """Ten stretches are uncertain, and the first of them, which is long, the most."""
    starts = range(0, 200, 20)

    def confidence(number):
        return 0.5 if number < 12 else 0.65 if number % 20 < 3 else 0.99

    footage = review(scripted(lambda n: [(GATE, confidence(n))]), frame_set(200, False, view=lambda n: n // 20))
    assert sorted(number // 20 * 20 for number in numbers(footage.to_label)) == list(starts)
    assert max(map(confidence, numbers(footage.to_label))) == 0.65 and footage.to_label[0].number < 12
    assert (footage.frames, footage.with_gates, footage.doubtful) == (200, 200, 12 + 9 * 3)
    assert len(footage.overview) == 12 and set(np.diff(numbers(footage.overview))) == {16, 17}


def test_a_view_that_comes_round_every_lap_is_named_once():
    detector = scripted(lambda n: [(GATE, 0.5 if n % 200 // 20 == 0 else 0.6)])
    footage = review(detector, frame_set(400, False, view=lambda n: n % 200 // 20))
    assert sorted(number % 200 // 20 for number in numbers(footage.to_label)) == list(range(10))


@pytest.mark.parametrize(("corners", "named"), [(ELSEWHERE, True), (GATE + 3, False), (ELSEWHERE / 10, False)])
def test_a_gate_that_only_the_baseline_sees_is_a_reason_to_label(corners, named):
    footage = review(perfect, frame_set(60, False), scripted(lambda n: [(corners, 0.9)] * (n == 37)))
    assert (footage.to_label[0].number == 37) == bool(footage.doubtful) == named


@pytest.mark.parametrize("count", [3, 120])
def test_footage_with_no_doubt_and_no_change_still_gives_frames_far_apart(count):
    chosen = sorted(numbers(review(blind, frame_set(count, False, view=lambda n: 0), blind).to_label))
    assert len(chosen) == min(count, 10) and np.diff(chosen).min() >= count // 30


def test_the_frames_held_do_not_grow_with_the_footage():
    frames, images, held = frame_set(300, False), [], []

    def watched():
        for sample in frames.samples():
            images.append(weakref.ref(sample.image))
            held.append(sum(image() is not None for image in images))
            yield sample

    review(scripted(lambda n: [(GATE, 1 - n / 600)]), replace(frames, samples=watched))
    assert 10 < max(held) < 50
