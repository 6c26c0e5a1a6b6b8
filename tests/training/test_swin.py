import copy

import huggingface_hub.constants
import pytest
import timm
import torch
from safetensors.torch import save_file

from gateseg.core.errors import InputError
from gateseg.deploy.graph import Deployed, HalfOnCpu, for_speed
from gateseg.gates.training.networks import build_network
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.encoders import TimmEncoder
from gateseg.training.optim import make_optimizer
from gateseg.training.swin import randomise_attention

TINY = "swinv2_tiny_window8_256"


def tiny(size):
    torch.manual_seed(0)
    return randomise_attention(build_network(TINY, size)).eval()


def frame(size):
    return torch.randint(0, 256, (1, size[1], size[0], 3), dtype=torch.uint8)


# Windows that shrink to the picture; that are shifted along one side only; and that are padded along each side
@pytest.mark.parametrize("size", [(32, 32), (128, 32), (160, 96), (96, 288)])
@torch.no_grad()
def test_the_fast_form_is_the_same_function(size):
    network, image = tiny(size), frame(size)
    network.encoder.body.layers_0.blocks[0].attn.logit_scale[0] = 6  # past the clamp
    fast = for_speed(network, "fp32")
    assert (fast(image)["mask"] - Deployed(network)(image)["mask"]).abs().max() < 1e-4


@torch.no_grad()
def test_stock_fp16_gives_nan_in_padded_windows_and_ours_does_not():
    network, image = tiny((160, 96)), frame((160, 96))
    with HalfOnCpu():
        assert for_speed(network, "fp16")(image)["mask"].isfinite().all()
        assert copy.deepcopy(network).half()(image.permute(0, 3, 1, 2).half() / 255)["mask"].isnan().any()


def test_a_network_that_needs_whole_frames_refuses_a_crop():
    encoder = TimmEncoder("swinv2_cr_tiny_224", (224, 224), "random")
    with pytest.raises(InputError, match=r"only whole frames.*crop"):
        encoder(torch.rand(1, 3, 64, 64))


def test_rates_fall_by_block_and_only_for_pretrained_weights():
    with torch.device("meta"):
        network = build_network("swinv2-b", (256, 256))
    network.to_empty(device="cpu")
    assert sum(weight.numel() for weight in network.encoder.parameters()) == 86_891_768

    def settings():
        groups = make_optimizer(network, 1.0).param_groups
        by_weight = {weight: (group["lr"], group["weight_decay"]) for group in groups for weight in group["params"]}
        return {name.removeprefix("encoder.body."): by_weight[w] for name, w in network.named_parameters()}, len(groups)

    flat, group_count = settings()
    assert {rate for rate, _ in flat.values()} == {1.0}
    network.encoder.pretrained = True
    decayed, same_count = settings()
    assert same_count == group_count  # a resumed run loads one into the other
    assert decayed["decoder.head.weight"] == (1.0, 0.05)
    assert decayed["layers_3.blocks.1.attn.qkv.weight"] == (0.9, 0.05)
    assert decayed["layers_3.downsample.reduction.weight"] == pytest.approx((0.81, 0.05))
    assert decayed["patch_embed.proj.weight"] == pytest.approx((0.9**25, 0.05))
    for name in "attn.logit_scale", "attn.cpb_mlp.0.weight", "norm1.weight":
        assert decayed[f"layers_3.blocks.1.{name}"] == (0.9, 0)


def test_weights_that_cannot_be_had_stop_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"'pretrained' of swinv2-b cannot be loaded.*weights file.*'random'"):
        TimmEncoder("swinv2-b", (64, 64), "pretrained")


@pytest.mark.parametrize(("name", "suffix"), [(TINY, ".safetensors"), ("resnet18", ".pth")])
def test_weights_load_from_a_file(tmp_path, name, suffix):
    weights, path = timm.create_model(name).state_dict(), tmp_path / f"weights{suffix}"
    (save_file if suffix == ".safetensors" else torch.save)(weights, path)
    encoder = TimmEncoder(name, (96, 64), str(path))
    assert all(
        weight.equal(weights[key.replace("layers_", "layers.")]) for key, weight in encoder.body.named_parameters()
    )


def test_a_file_with_some_or_none_of_the_weights_is_refused(tmp_path):
    weights, path = timm.create_model("resnet10t").state_dict(), tmp_path / "weights.pth"
    for wrong in {"something.else": torch.ones(3)}, {k: v for k, v in weights.items() if not k.startswith("layer4")}:
        torch.save(wrong, path)
        with pytest.raises(InputError, match=r"weights\.pth.*has nothing for"):
            TimmEncoder("resnet10t", (64, 64), str(path))
    path.write_text("<html>Not found</html>")
    with pytest.raises(InputError, match="cannot be loaded"):
        TimmEncoder("resnet10t", (64, 64), str(path))


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'swinv2-b'"):
        TimmEncoder("swinv2b", (64, 64), "random")


def test_it_trains_on_crops_in_mixed_precision_with_accumulation(built, cli, tmp_path):
    model = f"--model.network={TINY}", "--model.weights=random", "--model.size=[64,64]"
    trainer = "--trainer.max_steps=1", "--trainer.precision=bf16-mixed", "--trainer.limit_val_batches=1"
    run = cli("train", built.dataset, "--out", tmp_path, *model, *trainer, "--data.crop=32", "--data.batch_size=2")
    assert run.code == 0
    checkpoint = read_checkpoint(tmp_path / "detector.ckpt")
    assert checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]["total"]["processed"] == 4
    assert checkpoint["state_dict"]["network.encoder.body.layers_0.blocks.0.norm1.weight"].any()  # it starts at 0
