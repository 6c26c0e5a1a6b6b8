from types import SimpleNamespace

import pytest

from gateseg.core import budget as module
from gateseg.core.budget import Budget


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_progress_follows_the_nearer_limit_and_counts_time_before_a_resume(clock):
    budget = Budget(100, 1000, spent=20)
    clock.now += 30
    assert budget.tick() == 50 and budget.left() == 50
    assert (budget.progress(100), budget.progress(900)) == (0.5, 0.9)
    assert budget.deadline() == 1080


def test_a_checkpoint_is_due_an_interval_after_the_last(clock):
    budget, due = Budget(None, spent=500), []
    for second in range(1, 26):
        clock.now += 1
        budget.tick()
        if budget.checkpoint_due(10):
            due.append(second)
            budget.mark_checkpoint()
    assert due == [11, 22]


def test_deadlines(clock):
    assert Budget(100, started=990).deadline(0.2) == 1010 and Budget(100).deadline(reserve=30) == 1070
    assert Budget(None).deadline() is None
    assert Budget(0).deadline() == 1000  # a round whose time is used up must not become unlimited
