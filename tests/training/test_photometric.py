import numpy as np
import pytest
import torch
from small_training import SMALL, stored, train

from gateseg import InputError
from gateseg.data.generate import generate
from gateseg.data.recipe import Augmentation, Recipe
from gateseg.data.sample import Sample
from gateseg.training.augment import random_jpeg
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.module import Segmenter
from gateseg.training.photometric import camera, colour, link, overlays
from gateseg.training.photometric.pipeline import ColourStep, Pipeline, Step
from gateseg.training.photometric.pipelines import DRONE_VIDEO, MILD

GROUPS = set(Augmentation.model_fields)
TINY = "--model.weights=random", "--model.size=[64,64]"
HEIGHT, WIDTH = 64, 96
PICTURES = torch.from_numpy(np.random.default_rng(0).integers(40, 256, (24, HEIGHT, WIDTH, 3), np.uint8))


def augmented(pipeline, seed=0, images=PICTURES, target=None):
    valid = torch.ones(len(images), 1, HEIGHT // 2, WIDTH // 2, device=images.device)
    batch = {"image": images.clone(), "target": valid.clone() if target is None else target, "valid": valid}
    pipeline(batch, [seed])
    return batch


def changed(batch):
    return (batch["image"] != PICTURES[: len(batch["image"])]).flatten(1).any(1)


def only(effect, share=1):
    return Pipeline([Step(effect, share, "test")])


def test_the_seed_decides_the_pictures():
    first, other, again = (augmented(DRONE_VIDEO, seed)["image"] for seed in (0, 1, 0))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_a_quarter_of_the_samples_stay_clean():
    assert 0.25 <= 1 - torch.cat([changed(augmented(DRONE_VIDEO, seed)) for seed in range(10)]).float().mean() < 0.32


@pytest.mark.parametrize("batch_size", [1, 5])
def test_each_sample_of_a_small_batch_gets_an_effects_share(batch_size):
    pipeline = only(camera.vignette, 0.3)
    shares = torch.stack([changed(augmented(pipeline, seed, PICTURES[:batch_size])) for seed in range(400)])
    assert shares.float().mean(0).tolist() == pytest.approx([0.3] * batch_size, abs=0.07)


def test_pictures_survive_the_conversion_to_planar_floats():
    assert not changed(augmented(only(lambda image, rng: None))).any()


def test_every_step_has_a_switch():
    assert {step.group for step in DRONE_VIDEO.steps} | {"compression"} == GROUPS
    assert DRONE_VIDEO.without(GROUPS) == Pipeline([], DRONE_VIDEO.clean) and not MILD.without(GROUPS).steps


@pytest.mark.parametrize("group", sorted(GROUPS - {"compression"}))
def test_each_group_works_alone(group):
    assert changed(augmented(DRONE_VIDEO.without(GROUPS - {group}))).any()


def test_jpeg_gets_its_share_and_follows_the_seed():
    image = PICTURES[0].numpy()
    first, again = ([random_jpeg(image, 0.3, seed).tobytes() for seed in range(200)] for _ in range(2))
    assert first == again and 120 < first.count(image.tobytes()) < 160 and len(set(first)) > 20


@pytest.mark.parametrize("pipeline", [DRONE_VIDEO, MILD], ids=["drone video", "mild"])
def test_nothing_is_tied_to_the_cpu(pipeline):
    """The meta device has no values to read back, and refuses to mix with the CPU's tensors."""
    image = augmented(pipeline, images=PICTURES.to("meta"))["image"]
    assert (image.device.type, image.shape, image.dtype) == ("meta", PICTURES.shape, torch.uint8)


def test_a_gpus_layout_conversion_gives_the_cpus_pictures(monkeypatch):
    expected = augmented(DRONE_VIDEO)["image"]
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert torch.equal(augmented(DRONE_VIDEO)["image"], expected)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_gpu_gives_the_cpus_pictures():
    ours, expected = (augmented(DRONE_VIDEO, images=PICTURES.to(device))["image"].cpu() for device in ("cuda", "cpu"))
    assert (ours.float() - expected).abs().max() <= 2


@pytest.mark.parametrize("effect", [link.interlace, camera.blur, camera.sharpen, camera.chroma_blur])
def test_filters_leave_a_shape_centred_on_its_label(effect):
    for seed in range(8):
        image = torch.zeros(64, 3, HEIGHT, WIDTH)
        image[..., 12:52, 40:44] = 1
        before = image.clone()
        effect(image, np.random.default_rng(seed))
        if effect is not camera.chroma_blur:  # which leaves grey as it is
            assert (image - before).abs().max() > 0.02
        for axis, centre in (2, 31.5), (3, 41.5):
            profile = image.sum([0, 1, 5 - axis])  # over the samples, since a comb's phase moves each by part of a row
            assert profile @ torch.arange(len(profile)).float() / profile.sum() == pytest.approx(centre, abs=0.15)


@pytest.mark.parametrize("effect", [overlays.black_bars, link.lost_rows, overlays.propellers])
def test_only_hidden_edges_lose_their_loss(effect):
    target = torch.zeros(len(PICTURES), 1, HEIGHT // 2, WIDTH // 2)
    target[..., ::2] = 1
    batch = augmented(only(effect), target=target)
    ignored, untouched = batch["valid"] == 0, (batch["image"] == PICTURES).all(3)[:, None, ::2, ::2]
    assert ignored.any() and not ignored[target == 0].any() and not ignored[untouched].any()
    assert ignored[target > 0].float().mean() < 0.2


def test_edges_behind_on_screen_text_are_still_taught():
    batch = augmented(only(overlays.osd))
    assert changed(batch).all() and batch["valid"].all()


def test_monochrome_is_grey_whatever_cast_came_first():
    steps = [ColourStep(colour.cast, 1, "colour"), ColourStep(colour.monochrome, 1, "monochrome")]
    image = augmented(Pipeline(steps))["image"].int()
    assert (image - image[..., :1]).abs().max() <= 1 and image.float().std() > 20


def test_low_light_dims_a_bright_scene_and_spares_a_dark_one():
    bright, dark = (augmented(only(camera.low_light), images=PICTURES // n)["image"].float().mean() for n in (1, 8))
    assert bright < 60 and dark == pytest.approx((PICTURES // 8).float().mean(), abs=1)


def test_switches_come_from_the_recipe_and_the_command_line_and_belong_to_the_run(tmp_path):
    off = ["train.augmentation.osd=false", "train.augmentation.noise=false"]
    dataset = generate(Recipe.load("quickstart", ["size=64", *off]).adjusted(8), tmp_path / "data", workers=1)
    arguments = [str(dataset.folder), f"--out={tmp_path / 'run'}", "--trainer.max_steps=1", *SMALL, *TINY]
    checkpoint = train([*arguments, "--data.augmentation.noise=true", "--data.augmentation.lens=false"])
    settings = read_checkpoint(checkpoint)["gateseg"]["provenance"]["settings"]
    assert settings["augmentation"] == {"osd": False, "lens": False}
    with pytest.raises(InputError, match="other settings"):
        train(arguments)
    with pytest.raises(InputError, match="unknown key 'ods'"):
        Recipe.load("quickstart", ["train.augmentation.ods=false"])


@pytest.mark.parametrize(
    ("options", "plain"),
    [([], False), (["--data.augment=false"], True), ([f"--data.augmentation.{g}=false" for g in GROUPS], True)],
)
def test_training_sees_augmented_pictures_unless_they_are_switched_off(tmp_path, monkeypatch, options, plain):
    seen, original = [], Segmenter.forward
    monkeypatch.setattr(Segmenter, "forward", lambda self, image: seen.append(image) or original(self, image))
    dataset = stored(tmp_path / "data", [Sample(np.full((64, 64, 3), 102, np.uint8))] * 8)
    steps = "--trainer.max_steps=3", "--trainer.limit_val_batches=0"
    train([str(dataset.folder), f"--out={tmp_path / 'run'}", *steps, *SMALL, *TINY, *options])
    assert all(image.is_contiguous(memory_format=torch.channels_last) for image in seen)
    assert torch.allclose(torch.cat(seen)[..., 28:36, 28:36], torch.tensor(0.4)) == plain
