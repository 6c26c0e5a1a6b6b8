from dataclasses import replace

import numpy as np
import pytest
import torch
from small_training import SMALL, stored, train

from gateseg import InputError
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.data.sample import Sample
from gateseg.data.store import Dataset
from gateseg.gates.training.losses import edge_loss, presence_loss
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.raster import rasterise
from gateseg.training.loading import Examples
from gateseg.training.module import Segmenter


def test_thin_targets_follow_the_picture_through_augmentation(tmp_path):
    labels = labels_from_corners([np.array([[100.0, 90], [400, 60], [380, 300], [120, 280]])], (512, 384))
    image = np.repeat(rasterise(labels.edges, (512, 384), 8)[..., None] * 255, 3, 2).astype(np.uint8)
    examples = Examples(stored(tmp_path, [Sample(image, labels)]), (256, 256), (160, 160))
    for seed in range(10):
        example = examples[0, seed]
        light = example["image"][..., 0].reshape(80, 2, 80, 2).mean((1, 3)) * example["valid"][0]
        target = (example["target"] * example["valid"])[0]
        overlaps = np.array([[(light * np.roll(target, (y, x), (0, 1))).sum() for x in (-1, 0, 1)] for y in (-1, 0, 1)])
        assert overlaps.argmax() == 4  # they fit best unshifted, and evenly so
        assert np.abs(overlaps - overlaps[::-1, ::-1]).max() < 0.04 * overlaps.max()


def test_invalid_pixels_carry_no_loss():
    logits, valid = torch.zeros(1, 1, 4, 4, requires_grad=True), torch.ones(1, 1, 4, 4)
    valid[..., 2:] = 0
    edge_loss(logits, torch.eye(4)[None, None], valid).backward()
    assert ((logits.grad != 0) == valid.bool()).all()


def test_sides_labelled_behind_a_nearer_gates_frame_carry_no_loss(tmp_path):
    square = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    labels = labels_from_corners([square * [80, 40] + [40, 100], square * 100 + [100, 60]], (256, 256))
    posed = replace(labels, poses=np.zeros_like(labels.poses))
    dataset = stored(tmp_path, [Sample(np.zeros((256, 256, 3), np.uint8), kind) for kind in (labels, posed)])
    clicked, rendered = (Examples(dataset, (256, 256), (256, 256))[index, None]["valid"][0] for index in (0, 1))
    # Along the far gate's top: in the open, behind the near gate's frame, on its edge, and inside its opening
    assert clicked[50, [30, 42, 50, 56]].tolist() == [1, 0, 1, 1]
    assert clicked[60, 42] == 1  # the rest of that frame is still background
    assert rendered.all()


def test_only_complete_labels_teach_that_there_is_no_gate():
    logits = torch.zeros(2, requires_grad=True)
    presence_loss(logits, torch.zeros(2, 1, 4, 4), torch.tensor([True, False])).backward()
    assert (logits.grad > 0).tolist() == [True, False]


def test_unlabelled_frames_teach_nothing_until_a_teacher_labels_them(built, tmp_path):
    frames = [Sample(Dataset(built.dataset)[index].image, None) for index in range(16)]
    arguments = [str(stored(tmp_path / "data", frames).folder), f"--out={tmp_path}", "--model.size=[128,128]", *SMALL]
    with pytest.raises(InputError, match="no labelled sample"):
        train(arguments)
    options = [
        f"--model.teacher={built.checkpoint}",
        "--model.weights=random",
        "--data.augment=false",
        "--trainer.max_steps=150",
    ]
    student, teacher = Segmenter.load(train(arguments + options)), Segmenter.load(built.checkpoint)
    images = torch.from_numpy(np.array([frame.image for frame in frames])).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        assert np.corrcoef(*(module(images)["mask"].sigmoid().ravel() for module in (student, teacher)))[0, 1] > 0.8


def test_self_labelled_frames_get_gates_and_are_never_validated_on(built, tmp_path):
    originals = [Dataset(built.dataset)[index] for index in range(120)]
    stored(tmp_path / "frames", [Sample(sample.image, None, sample.sequence, sample.name) for sample in originals])
    (tmp_path / "recipe.yaml").write_text(
        f"size: 128\nsources:\n  self-labelled: {{count: 120, inputs: [frames], model: {built.model}}}"
    )
    dataset = generate(Recipe.load(tmp_path / "recipe.yaml"), tmp_path / "out", workers=1)
    truths = {sample.name: sample.labels.corners for sample in originals}
    found = [sample for sample in dataset if sample.labels]
    errors = [
        np.nanmin(np.abs(truths[s.name] - gate).max((1, 2)), initial=99) for s in found for gate in s.labels.corners
    ]
    assert len(errors) > 15 and np.median(errors) < 3
    assert [len(part) for part in dataset.split()["self-labelled"]] == [len(found), 0]
