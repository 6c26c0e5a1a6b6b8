import pickle

import numpy as np
import pytest
from synthetic_corners import detection

from gateseg import InputError, Tracker

SQUARE = np.array([[-20.0, -20], [20, -20], [20, 20], [-20, 20]])


def ids(tracker, time, *centres, scale=1):
    return [one.id for one in tracker(detection([scale * SQUARE + centre for centre in centres], time))]


def test_identities_last_through_a_race(race):
    tracker, last, kept, owners = Tracker(), {}, [], {}
    for found, truth in race.frames:
        for tracked, true in zip(tracker(found), truth, strict=True):
            if true is not None:
                if true in last and found.time - last[true][0] < 0.2:
                    kept.append(tracked.id == last[true][1])
                last[true] = found.time, tracked.id
                owners.setdefault(tracked.id, []).append(true)
    assert len(kept) > 500 and np.mean(kept) > 0.98
    assert sum(max(map(gates.count, gates)) for gates in owners.values()) > 0.98 * sum(map(len, owners.values()))


def test_a_moving_gate_is_found_after_a_short_gap_and_not_after_a_long_one():
    tracker = Tracker(max_gap=0.3)
    assert [ids(tracker, n / 50, (100 + 8 * n, 100)) for n in range(10)] == [[0]] * 10
    assert ids(tracker, 0.3) == []
    tracker = pickle.loads(pickle.dumps(tracker))
    assert ids(tracker, 0.4, (172, 100), (260, 100)) == [
        1,
        0,
    ]  # one where it was last seen, and one where it has got to
    assert ids(tracker, 0.8, (420, 100)) == [2]


def test_a_gate_seen_through_another_keeps_its_own_identity():
    tracker, centre = Tracker(), np.array([300, 200])
    for n in range(6):
        quads = [SQUARE + centre, 3 * SQUARE + centre]
        assert [one.id for one in tracker(detection(quads[:: (-1) ** n], n / 50))] == [0, 1][:: (-1) ** n]


def test_bad_settings_and_times_are_refused():
    with pytest.raises(InputError, match="max_gap"):
        Tracker(0)
    with pytest.raises(InputError, match="a frame's time"):
        Tracker()(detection([], np.nan))
