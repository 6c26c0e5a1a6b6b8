"""Each network's optimiser."""

from collections import defaultdict

import torch
from torch import nn

from gateseg.training.encoders import LargeEncoder, TimmEncoder, is_swin
from gateseg.training.muon import Muon, has_fast_bf16
from gateseg.training.networks import CompactEncoder, Network

LAYER_DECAY = 0.9  # for each block, so SwinV2-B's patch embedding learns at 7% of the decoder's rate
ENCODER_RATE = 0.15  # of the large network, as a share of its decoder's
WEIGHT_DECAY = 0.05


def make_optimizer(network: Network, learning_rate: float) -> torch.optim.Optimizer:
    """Return the optimiser. `Schedule` scales each group from the rate that it starts with."""
    if isinstance(network.encoder, CompactEncoder):
        return _muon(network, network, learning_rate)
    if isinstance(network.encoder, LargeEncoder):  # orthogonalising its widest layers would take as long as a step
        muon = _muon(network, network.decoder, learning_rate)
        tuned = [weight for weight in network.encoder.parameters() if weight.requires_grad]
        muon.add_param_group({"params": tuned, "lr": ENCODER_RATE * learning_rate})
        return muon
    depths = _depths(network.encoder)
    groups = defaultdict(list)
    for name, weight in network.named_parameters():
        decays = weight.ndim > 1 and "cpb_mlp" not in name and "logit_scale" not in name
        groups[depths.get(weight, 0), decays].append(weight)
    # Only pretrained weights get layer-wise decay. The groups must not differ: a resumed run is built without them.
    factor = LAYER_DECAY if network.encoder.pretrained else 1.0
    optimizer = torch.optim.AdamW(
        [
            {"params": members, "lr": learning_rate * factor**depth, "weight_decay": WEIGHT_DECAY * decays}
            for (depth, decays), members in groups.items()
        ],
        fused=True,
    )
    # Leave unscaling to the loss scaler, or Lightning refuses to clip gradients in mixed precision.
    optimizer._step_supports_amp_scaling = False
    return optimizer


def _muon(network: Network, part: nn.Module, learning_rate: float) -> Muon:
    outputs = network.decoder.output_layers()
    hidden = [m.weight for m in part.modules() if isinstance(m, nn.Conv2d | nn.Linear) and m not in outputs]
    return Muon(part.parameters(), hidden, learning_rate, has_fast_bf16())


def _depths(encoder: TimmEncoder) -> dict[nn.Parameter, int]:
    """Return how many blocks each of a Swin's weights lies below the decoder. Other encoders learn at one rate."""
    if not is_swin(encoder.name):
        return {}
    embedding, *stages = encoder.body.children()
    layers = [[embedding]]
    for stage in stages:
        layers += [[stage.downsample, stage.blocks[0]], *([block] for block in stage.blocks[1:])]
    return {
        weight: depth for depth, parts in enumerate(layers[::-1], 1) for part in parts for weight in part.parameters()
    }
