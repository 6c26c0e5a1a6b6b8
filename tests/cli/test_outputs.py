"""Every command that writes, among a stranger's files, with and without --overwrite, and stopped by SIGTERM."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from output_checks import at_write, check_output_folder, commands_with_out, files_in, plant
from surveyed_flight import small_survey

from gateseg import InputError
from gateseg.core.outputs import output_folder
from gateseg.data.store import Dataset
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.geometry.camera import Camera
from gateseg.io.images import save_image
from gateseg.io.video.files import video_writer
from gateseg.tasks import all_tasks
from gateseg.training.checkpoints import read_checkpoint

TINY = "gates: square\nsize: 64\nsources: {composites: {count: 24}}\ntrain: {size: 64, batch_size: 2, epochs: 1}"
COMMANDS = {
    "init": "--shape square",
    "build": "{inputs}/tiny.yaml",
    "train": "{dataset} --trainer.max_steps=2 --data.workers=0",
    "eval": "{dataset}",
    "predict": "{inputs}/frames --prelabels",
    "export": "general",
    "calibrate": "{inputs}/frames",
    "survey": "{inputs}/frames",
    "data generate": "{inputs}/tiny.yaml --workers 1",
    "data import": "{inputs}/frames --workers 1",
    "data export": "{dataset} --format masks",
    "data info": "{dataset}",
    "policy train": "--track ellipse --method paper-state --set minutes=null --set steps=1 --set ppo.drones=4",
    "policy eval": "--track ellipse --episodes 1",
    "drone init": "--mass 650g --frame 225mm --propeller 5.1x4.3x3 --motor 2207-1750KV --cells 6S --tilt 30",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    from gateseg.data.generate import generate
    from gateseg.data.recipe import Recipe

    folder = tmp_path_factory.mktemp("inputs")
    (folder / "tiny.yaml").write_text(TINY)
    dataset = generate(Recipe.load(folder / "tiny.yaml"), folder / "dataset", workers=1)
    with video_writer(folder / "a.mp4", 25) as write:
        for number in range(3):
            save_image(folder / f"frames/{number}.png", dataset[number].image)
            write(dataset[number].image)
    return folder


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_table_has_every_command_with_an_output():
    """A task's own groups of commands are in that task's tests."""
    groups = {group for task in all_tasks() for group in task.commands}
    shared = {name for name in commands_with_out() if name.split()[0] not in groups}
    assert shared | {"train", "init"} == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_strangers_files_never_change_and_no_stopped_run_exits_0(cli, inputs, tmp_path, monkeypatch, name):
    if name == "calibrate":  # the fit has tests of its own
        from gateseg.calibration import calibrate

        fit = SimpleNamespace(camera=Camera.load("fpv"), views=[], rms=0.0)
        monkeypatch.setattr(calibrate, "_find_views", lambda video: (None, (2, 2), None))
        monkeypatch.setattr(calibrate, "fit_lens", lambda *_: fit)
        monkeypatch.setattr(calibrate, "_check_fit", lambda *_: 0.0)
    if name == "survey":
        from gateseg.gates.survey.command import Survey

        monkeypatch.setattr(Survey, "fit", lambda _: small_survey())

    def run(out, *more):
        where = [out] if name.endswith("init") else ["--out", out / "camera.yaml" if name == "calibrate" else out]
        return cli(
            *name.split(), *COMMANDS[name].format(inputs=inputs, dataset=inputs / "dataset").split(), *where, *more
        )

    check_output_folder(name, run, tmp_path)


def test_a_result_that_its_user_has_edited_is_theirs(cli, inputs, tmp_path):
    command = "predict", inputs / "frames", "--out", tmp_path, "--overwrite"
    assert cli(*command, "--prelabels").code == 0
    plant(tmp_path, ["prelabels/mine.json", "masks/.DS_Store"])
    corrected = tmp_path / "prelabels" / "cvat.xml"  # written whatever is detected
    corrected.write_text("corrected")
    assert f"{corrected} is in the way, and it has changed" in cli(*command, "--prelabels").err
    assert cli(*command).code == 0 and corrected.read_text() == "corrected"


def test_a_copied_folder_is_still_gatesegs(cli, inputs, tmp_path):
    assert cli("predict", inputs / "frames", "--out", tmp_path / "a").code == 0
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    assert cli("predict", inputs / "a.mp4", "--out", tmp_path / "b", "--overwrite").code == 0
    assert files_in(tmp_path / "b") == {"gates.jsonl", "overlay.mp4", *(f"masks/a_00000{n}.png" for n in range(3))}


def test_after_a_full_disk_the_same_command_works_and_no_other(cli, inputs, tmp_path):
    with at_write(2, fill_disk):
        full = cli("predict", inputs / "a.mp4", "--out", tmp_path)
    assert full.code == 2 and "run the same command again" in full.err
    assert "already exists" in cli("predict", inputs / "frames", "--out", tmp_path).err
    assert cli("predict", inputs / "a.mp4", "--out", tmp_path).code == 0
    assert "already exists" in cli("predict", inputs / "a.mp4", "--out", tmp_path).err


@pytest.mark.parametrize("command", ["predict {}/a.mp4", "data import {}/frames"])
def test_a_folder_that_another_process_is_writing_to_is_refused(inputs, tmp_path, command):
    arguments = [sys.executable, "-m", "gateseg", *command.format(inputs).split(), "--out", tmp_path]
    with output_folder(tmp_path):
        refused = subprocess.run(arguments, capture_output=True, text=True)
    assert refused.returncode == 2 and "in use" in refused.stderr
    assert not list(tmp_path.iterdir())


def test_results_inside_the_input_folder_are_not_taken_for_frames(cli, inputs, tmp_path):
    frames = shutil.copytree(inputs / "frames", tmp_path / "frames")
    for _ in range(2):
        assert cli("predict", frames, "--out", frames / "out", "--overwrite", "--json").json["frames"] == 3


def test_a_users_copy_of_a_shard_is_theirs(cli, inputs, tmp_path):
    dataset = shutil.copytree(inputs / "dataset", tmp_path / "dataset")
    copies = [dataset / name for name in ("keep-00000.arrow", "composites-00000-20261231.arrow")]
    for copy in copies:
        shutil.copy(dataset / "composites-00000.arrow", copy)
    assert cli("data", "generate", inputs / "tiny.yaml", "--out", dataset, "--overwrite").code == 0
    assert all(copy.exists() for copy in copies)


def test_a_build_that_is_stopped_while_it_overwrites_goes_on_without_the_flag(cli, built, inputs, tmp_path):
    command = "build", inputs / "tiny.yaml", "--out", shutil.copytree(built.out, tmp_path / "run")
    with at_write(2, lambda: signal.raise_signal(signal.SIGTERM)):
        assert "without --overwrite" in cli(*command, "--overwrite").err
    assert not (tmp_path / "run/detector.onnx").exists() and cli(*command).code == 0


def test_a_resumed_run_adopts_a_copied_file_but_not_an_edited_one(tmp_path):
    (tmp_path / "history.csv").write_text("copied")
    with output_folder(tmp_path) as folder:
        folder.adopt("history.csv", verified=False)
    (tmp_path / "history.csv").write_text("edited")
    with pytest.raises(InputError, match="has changed"), output_folder(tmp_path) as folder:
        folder.adopt("history.csv", verified=False)


def test_an_edited_calibration_is_its_users(cli, inputs, tmp_path):
    save_camera(Camera.load("fpv"), file := tmp_path / "camera.yaml")
    assert "already exists" in cli("calibrate", inputs / "frames", "--out", file).err
    file.write_text(f"{file.read_text()}# the spare camera\n")
    assert "is in the way" in cli("calibrate", inputs / "frames", "--out", file, "--overwrite").err


def test_a_moved_project_keeps_its_dataset(cli, tmp_path):
    save_image(tmp_path / "a/photos/one.png", np.zeros((64, 64, 3), np.uint8))
    (tmp_path / "a/recipe.yaml").write_text(TINY.replace("24", "4, backgrounds: photos"))
    assert cli("data", "generate", tmp_path / "a/recipe.yaml", "--out", tmp_path / "a/data").code == 0
    digest = Dataset(tmp_path / "a/data").manifest.digest
    (tmp_path / "a").rename(tmp_path / "b")
    assert cli("data", "generate", tmp_path / "b/recipe.yaml", "--out", tmp_path / "b/data").code == 0
    assert Dataset(tmp_path / "b/data").manifest.digest == digest


def test_a_preempted_job_saves_its_step_and_exits_143(inputs, tmp_path):
    """Schedulers signal every process of a job, the loader's workers too."""
    arguments = [sys.executable, "-m", "gateseg", "train", inputs / "dataset", "--out", tmp_path, "--minutes=10"]
    with subprocess.Popen([*arguments, "--data.workers=1"], stderr=subprocess.PIPE, start_new_session=True) as job:
        try:
            next(line for line in job.stderr if b"step" in line)  # the first epoch is done
            os.killpg(job.pid, signal.SIGTERM)
            err = job.communicate(timeout=120)[1].decode()
        finally:
            job.kill()
    assert job.returncode == 143 and "same command again" in err and "Traceback" not in err
    assert read_checkpoint(tmp_path / "detector.ckpt")["global_step"] >= 50
