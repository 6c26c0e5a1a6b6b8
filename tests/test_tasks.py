"""Shared code trains, exports, checks and runs a task that it has never seen, with a second named output."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from two_outputs import TASK, mean_colour

from gateseg import InputError
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe, Training
from gateseg.deploy.onnx_file import to_file
from gateseg.deploy.parity import check_parity
from gateseg.deploy.targets import export
from gateseg.inference.model import LoadedModel
from gateseg.tasks import TASKS, get_task
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.fit import FitSettings, fit


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("two-outputs")
    dataset = generate(Recipe.load("quickstart", ["size=64", "sources.composites.count=160"]), out / "dataset", 1)
    dataset.manifest.model_copy(update={"task": TASK.name}).save(dataset.folder)
    train = Training(weights="random", size=(64, 64), crop=0, batch_size=8, learning_rate=0.02, epochs=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TASKS, TASK.name, "two_outputs:TASK")
        checkpoint = fit(FitSettings(dataset.folder, out, train, augment=False, workers=0))
        model = LoadedModel(export(checkpoint, out)["model"])
        yield SimpleNamespace(images=[sample.image for sample in dataset], checkpoint=checkpoint, model=model)


def test_the_second_output_is_learnt_scored_and_given_by_its_name(trained):
    results = [trained.model.backend.run_all(image) for image in trained.images]
    assert {name: output.shape for name, output in results[0].items()} == {"mask": (1, 1, 32, 32), "colour": (1, 3)}
    assert np.array_equal(trained.model.backend.run(trained.images[0]), results[0]["mask"][0, 0])
    truth = np.array([mean_colour(image) for image in trained.images])
    error = np.abs(np.concatenate([result["colour"] for result in results]) - truth).mean()
    constant_error = np.abs(truth - np.median(truth, 0)).mean()
    assert error < constant_error / 2
    scores = read_checkpoint(trained.checkpoint)["gateseg"]["history"][-1]
    assert 0 < scores["colour_error/composites"] < constant_error


@pytest.mark.parametrize("source", ["checkpoint", "onnx"])
def test_both_outputs_survive_fp16(trained, tmp_path, source):
    file = trained.checkpoint if source == "checkpoint" else trained.model.path
    half = LoadedModel(export(file, tmp_path, precision="fp16")["model"])
    assert list(half.backend.run_all(trained.images[0])) == ["mask", "colour"]
    assert 0 < check_parity(half, trained.model.path)["difference"] < 0.02


def test_the_parity_check_notices_an_error_in_the_second_output_alone(trained, tmp_path):
    model = onnx.load(trained.model.path)
    (bias,) = (tensor for tensor in model.graph.initializer if tensor.name.endswith("colour.bias"))
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + np.float32(0.1), bias.name))
    (tmp_path / "wrong.onnx").write_bytes(to_file(model, trained.model.info.to_json()))
    wrong, image = LoadedModel(tmp_path / "wrong.onnx"), trained.images[0]
    assert np.array_equal(wrong.backend.run(image), trained.model.backend.run(image))
    with pytest.raises(InputError, match=r"differs .* by 0\.1,"):
        check_parity(wrong, trained.model.path)


def test_an_unknown_task_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"no task 'depth'.*Upgrade"):
        get_task("depth")
