"""The policy's mask hides what labels hide, whatever its culling skips."""

import numpy as np
import pytest

from gateseg import Camera
from gateseg.geometry.edges import observe_point
from gateseg.geometry.faces import to_planes
from gateseg.geometry.gates import Gate, PlacedGate
from gateseg.geometry.outlines import OUTLINES, polygon
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.racing.sim.observer import GATE_INSTANCE, Observer, _occluded_segments

CAMERA = Camera("equidistant", 84, 84, 12, 12, 41.5, 41.5)  # it sees every direction


@pytest.mark.parametrize("shape", ["rectangle", "round", "triangle", "arch", "sagging"])
@pytest.mark.parametrize("support", ["feet", "pole", "posts", "tripod"])
def test_a_segment_is_hidden_exactly_where_labels_hide_its_middle(shape, support, monkeypatch):
    monkeypatch.setitem(OUTLINES, "triangle", polygon([(-1, 0), (1, 0), (0.3, 1)]))
    design = {"frame": "cloth", "sag": 0.3} if shape == "sagging" else {"shape": shape}
    size = {"depth": 0.02, "leg_width": 0.2} if support == "posts" else {"depth": 0.4}  # posts stand out of the face
    rng, gate = np.random.default_rng(0), Gate(opening=1.5, border=0.2, support=support, **design, **size)
    gates = [PlacedGate(gate, Pose(rng.uniform((-4, -4, 1.2), (4, 4, 4)), rotation(rng.normal()))) for _ in range(5)]
    observer, gate_instances = Observer(gates, CAMERA, 0, 84), np.zeros(len(gates), GATE_INSTANCE)
    gate_instances["shift"], gate_instances["in_view"] = rng.uniform(-0.3, 0.3, (len(gates), 3)) * [1, 1, 0], True
    turns = np.linspace(-0.5, 0.5, len(gates))
    gate_instances["sine"], gate_instances["versine"] = np.sin(turns), 1 - np.cos(turns)
    moved = [
        PlacedGate(gate, Pose(shift) @ one.pose @ Pose(rotation=rotation(turn)))
        for one, shift, turn in zip(gates, gate_instances["shift"], turns, strict=True)
    ]
    occluders, drawn, labelled = to_planes(np.concatenate([one.faces() for one in moved])), [], []
    for eye in rng.uniform((-5, -5, 0.2), (5, 5, 4), (60, 3)):
        motion = Shot(CAMERA, Pose(eye, CAMERA_IN_BODY)).motion
        for g, placed in enumerate(moved):
            back = int(placed.shows_back(eye))
            bits = _occluded_segments(observer.gates, gate_instances, g, back, tuple(eye))
            rim = (placed.pose @ gates[g].pose.inverse()).apply(observer.gates["rims"][g, back])
            for k, middle in enumerate((rim[:-1] + rim[1:]) / 2, 1):
                u, _, visible = observe_point(tuple(middle), occluders, CAMERA.lens, motion)
                if np.isfinite(u):
                    drawn.append(not bits >> k & 1)
                    labelled.append(visible)
    assert len(drawn) > 4500 and 100 < labelled.count(False) < 2000
    assert drawn == labelled
