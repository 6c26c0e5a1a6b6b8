"""The hallway losses teach each map, and only where it is known."""

import pytest
import torch
from torch.nn import functional as F

from gateseg.hallway.maps import FREE, GRID, MAPS, RANGE, TRAIL, VALUE
from gateseg.hallway.training.losses import map_losses
from gateseg.hallway.training.objective import HallwayObjective
from gateseg.training.optim import make_optimizer

TERMS = {"value": VALUE, "advantage": VALUE, "free": FREE, "range": RANGE, "trail": TRAIL}


def smooth(count, channels, size):
    """Smooth random pictures from 0.1 to 0.9, which depend on torch's seed."""
    return 0.1 + 0.8 * F.interpolate(torch.rand(count, channels, 3, 3), size, mode="bilinear", align_corners=True)


@pytest.mark.parametrize(("term", "channel"), TERMS.items())
def test_each_term_alone_brings_its_own_map_to_the_target(term, channel):
    torch.manual_seed(0)
    target = smooth(2, MAPS, (GRID, GRID))
    logits = torch.zeros_like(target, requires_grad=True)
    optimizer = torch.optim.Adam([logits])
    for rate in torch.linspace(0.1, 0, 200).tolist():
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        map_losses(logits, target, torch.ones_like(target))[term].backward()
        optimizer.step()
    error = (logits.sigmoid() - target)[:, channel]
    if term == "advantage":  # it compares the bins of one frame, whatever their mean
        error = error - error.mean((1, 2), keepdim=True)
    assert error.abs().max() < 0.02
    assert logits.any((0, 2, 3)).tolist() == [index == channel for index in range(MAPS)]


@pytest.mark.parametrize("channel", range(MAPS))
def test_a_map_that_is_unknown_teaches_nothing(channel):
    torch.manual_seed(0)
    target = smooth(2, MAPS, (GRID, GRID))
    logits, known = torch.zeros_like(target, requires_grad=True), torch.ones_like(target)
    target[0, channel] = known[0, channel] = 0
    HallwayObjective().loss({"mask": logits}, {"target": target, "valid": known}).backward()
    assert torch.equal(logits.grad.any((2, 3)), known.any((2, 3)))


def test_overestimating_a_value_costs_more_than_underestimating_it():
    target = torch.full((1, MAPS, GRID, GRID), 0.5)
    over, under = (map_losses(torch.full_like(target, logit), target, torch.ones_like(target)) for logit in (1, -1))
    assert over["value"] > 2 * under["value"]


def test_the_compact_network_learns_every_map_of_pictures_that_it_has_not_seen():
    torch.manual_seed(0)

    def batch(count):
        """Each map is a mix of the picture's colours."""
        image = smooth(count, 3, (64, 64))
        maps = F.interpolate(image, (GRID, GRID), mode="bilinear")
        target = torch.cat([maps, 1 - maps[:, :1]], 1)
        return {"image": image, "target": target, "valid": torch.ones_like(target)}

    objective = HallwayObjective()
    network = objective.network("compact", (64, 64))
    optimizer = make_optimizer(network, objective.compact_preset["learning_rate"])
    for _ in range(60):
        examples = batch(8)
        optimizer.zero_grad()
        objective.loss(network(examples["image"]), examples).backward()
        optimizer.step()
    examples = batch(16)
    with torch.no_grad():
        maps = network.eval()(examples["image"])["mask"].sigmoid()
    pairs = torch.stack([maps, examples["target"]]).movedim(2, 0).flatten(2)
    correlations = [torch.corrcoef(pair)[0, 1].item() for pair in pairs]
    assert min(correlations) > 0.7
