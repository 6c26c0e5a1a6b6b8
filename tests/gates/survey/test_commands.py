"""`gateseg survey`, and `data import` with its refined labels."""

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation
from surveyed_flight import CAMERA, CENTRES, LATE, MOUNT, TIMES, TRACK, detection, picture, pose_rows, true_labels

from gateseg.data.store import Dataset
from gateseg.gates.scenes.twin import Twin
from gateseg.gates.sources.footage import Footage
from gateseg.gates.sources.pose_labels import Mount
from gateseg.gates.survey import labelling, recording
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.geometry.tracks import Track
from gateseg.io.images import save_image

WHOLE = [frame for frame in range(len(TIMES)) if frame % 4 and true_labels(frame).visible.all(1).any()]
MISSED, BLACK, CUT_SHORT = WHOLE[3::8], WHOLE[6], WHOLE[13]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    for frame, time in enumerate(TIMES):
        image = picture(frame).copy()
        if frame == BLACK:
            image[1:] = 0
        if frame == CUT_SHORT:
            image[232:] = 128
        save_image(folder / "frames" / f"{time:07.3f}.png", image)
    np.savetxt(folder / "poses.txt", pose_rows())
    save_camera(CAMERA, folder / "camera.yaml")
    rough = [{"position": (np.array(gate.position) + 0.12).tolist(), "yaw_deg": gate.yaw_deg} for gate in TRACK.gates]
    (folder / "rough.yaml").write_text(yaml.safe_dump({"gate": TRACK.gate.model_dump(mode="json"), "gates": rough}))
    return folder


@pytest.fixture
def inputs(folder, monkeypatch):
    def detect(image):
        return detection(frame := int(image[0, 0, 0]), missed=frame in (*MISSED, BLACK))

    for module in labelling, recording:
        monkeypatch.setattr(module, "load_detector", lambda model: detect)
    return folder / "frames", "--poses", folder / "poses.txt", "--camera", folder / "camera.yaml"


def test_a_survey_with_no_track_writes_a_track_and_a_mount_that_other_commands_take(cli, inputs, tmp_path):
    result = cli("survey", *inputs, "--out", tmp_path, "--time-offset", 0.05)
    assert result.code == 0 and "4 gates" in result.out and "placeholders" in result.out, result.err
    track, mount = Track.load(tmp_path / "track.yaml"), Mount.model_validate(str(tmp_path / "mount.yaml"))
    assert np.linalg.norm([gate.position for gate in track.gates] - CENTRES, axis=1).max() < 0.03  # in flown order
    for found, true in zip(track.placed(), TRACK.placed(), strict=True):
        assert found.pose.rotation == pytest.approx(true.pose.rotation, abs=0.02)
        assert found.gate.opening == pytest.approx(true.gate.opening, abs=0.02)
    assert track.cyclic and mount.time_shift == pytest.approx(LATE, abs=0.002)
    assert np.degrees(Rotation.from_matrix(mount.pose.rotation @ MOUNT.pose.rotation.T).magnitude()) < 0.3
    assert Twin(track=tmp_path / "track.yaml", hall=Twin.load("hangar").hall).track == track

    files = {"track": tmp_path / "track.yaml", "mount": str(tmp_path / "mount.yaml")}
    refs = Footage(path=inputs[0], poses=inputs[2], camera=CAMERA, refine=False, **files).inventory.refs
    errors = corner_errors({frame: refs[frame].labeller.label(CAMERA.size, CAMERA)[0] for frame in WHOLE})
    assert np.median(errors) < 2.5


def corner_errors(labels):
    """Return each whole gate's largest corner error."""
    return [
        np.nan_to_num(np.linalg.norm(found.corners - true, axis=2).max(1), nan=np.inf).min(initial=np.inf)
        for frame, found in labels.items()
        for true in true_labels(frame).corners[true_labels(frame).visible.all(1)]
    ]


def imported(cli, inputs, out, *options):
    rough = "--track", inputs[0].with_name("rough.yaml"), "--mount", "0.06,0,0.02,10"
    result = cli("data", "import", *inputs, *rough, "--out", out, "--workers", 1, *options)
    assert result.code == 0, result.err
    return Dataset(out), result.err


def test_import_refines_by_default(cli, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MAX_FRAMES", 90)  # so that some frames are detected only when they are labelled
    dataset, _ = imported(cli, inputs, tmp_path / "refined")
    labels = {frame: dataset[frame].labels for frame in WHOLE}
    assert labels.pop(BLACK) is None
    assert all(labels[frame] is not None for frame in MISSED)
    errors = corner_errors(labels)
    assert np.median(errors) < 0.6 and np.quantile(errors, 0.9) < 2
    assert not dataset[CUT_SHORT].valid[232:].any() and dataset[CUT_SHORT].valid[:232].mean() > 0.5
    with_false_gates = [dataset[frame] for frame in range(0, len(TIMES), 4)]
    assert np.mean([sample.labels is None or sample.valid is not None for sample in with_false_gates]) > 0.8

    as_given, _ = imported(cli, inputs, tmp_path / "given", "--no-refine")
    assert np.median(corner_errors({frame: as_given[frame].labels for frame in WHOLE})) > 10


def test_without_detections_import_runs_and_gates_carry_no_loss(cli, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "load_detector", lambda model: lambda image: detection(1, missed=True))
    dataset, message = imported(cli, inputs, tmp_path, "--count", 12)
    assert "--no-refine" in message and not any(sample.labels and len(sample.labels.corners) for sample in dataset)


@pytest.mark.parametrize(
    ("scale", "shift", "message"), [(1000, 0, "not in seconds"), (1, 500, "clocks differ: if both began together")]
)
def test_a_log_on_another_clock_is_named_and_nothing_is_written(cli, inputs, tmp_path, scale, shift, message):
    rows = pose_rows().copy()
    rows[:, 0] = rows[:, 0] * scale + shift
    np.savetxt(tmp_path / "log.txt", rows)
    result = cli("survey", *inputs, "--poses", tmp_path / "log.txt", "--out", tmp_path / "out")
    assert result.code == 2 and message in result.err and not (tmp_path / "out").exists()
