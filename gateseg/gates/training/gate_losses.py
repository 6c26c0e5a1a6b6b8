"""What the gate head is trained to minimise."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gateseg.gates.outputs import CONFIDENCE, CORNERS, SHAPE, VISIBLE
from gateseg.gates.training.gate_targets import IGNORED, UNKNOWN_SHAPE, UNUSED, WANTED
from gateseg.gates.training.quads import corner_errors, extents
from gateseg.training.networks import Outputs
from gateseg.training.objective import Batch

# An anchor's affinity with a gate is a Gaussian of their distance, and of the logarithm of their sides' ratio.
CENTRE_SIGMA, MIN_CENTRE_SIGMA_PIXELS, SIZE_SIGMA = 0.14, 6.0, 0.33
REGRESSED_ANCHORS, MIN_AFFINITY = 8, 0.1  # for each gate
# Corner errors, in sides. The scorer's IoU of 0.6 is an error of 0.16 to 0.25.
RIGHT_ERROR, WRONG_ERROR, REFINED_ERROR = 0.13, 0.23, 0.4
WEIGHTS = {"anchors": 0.5, "proposals": 2.0, "rough": 2.0, CORNERS: 3.0, CONFIDENCE: 0.7, VISIBLE: 0.1, SHAPE: 0.1}


def gate_loss(outputs: Outputs, batch: Batch) -> Tensor:
    """Return the weighted sum of every stage's loss, for each wanted gate."""
    terms = _anchor_terms(outputs, batch) | _refinement_terms(outputs, batch)
    total = torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()
    return total / (batch["roles"] == WANTED).sum().clamp(min=len(batch["roles"]) // 2 + 1)


def _valid_at(points: Tensor, batch: Batch) -> Tensor:
    """Return whether the labels are valid at each point, (B, N, 2): 1 or 0."""
    size = points.new_tensor(batch["image"].shape[:1:-1])
    grid = (points * (2 / size) - 1)[:, None]
    return F.grid_sample(batch["valid"], grid, "nearest", "border", align_corners=False)[:, 0, 0]


def _known_at(points: Tensor, batch: Batch) -> Tensor:
    """Return whether the labels would show a gate centred on each point."""
    return _valid_at(points, batch) * batch["gates_labelled"][:, None]


def _anchor_terms(outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
    """Return the quality focal loss of the anchors' scores, and the corner error of those near a gate."""
    places, sizes = outputs["anchors"].mean(1), extents(outputs["anchors"])[:, 0]
    logits = outputs["anchor_scores"]
    pictures, rows = (batch["roles"] != UNUSED).nonzero(as_tuple=True)
    quads, wanted = batch["quads"][pictures, rows], batch["roles"][pictures, rows] == WANTED
    shown = torch.minimum(quads.relu(), quads.new_tensor(batch["image"].shape[:1:-1]))
    centres, sides = shown.mean(1), extents(shown).clamp(min=1)
    sigmas = (CENTRE_SIGMA * sides).clamp(min=MIN_CENTRE_SIGMA_PIXELS)
    squares = sum(((places[:, axis] - centres[:, axis, None]) / sigmas[:, axis, None]).square() for axis in (0, 1))
    squares = squares + ((sizes.log() - sides.log().mean(1, keepdim=True)) / SIZE_SIGMA).square()
    affinity = (-squares / 2).clamp(min=-30).softmax(1)
    affinity = affinity / affinity.amax(1, keepdim=True)  # (gates, anchors), and each gate's best anchor has 1

    def strongest(chosen: Tensor) -> Tensor:
        index = pictures[:, None].expand_as(affinity)
        return torch.zeros_like(logits).scatter_reduce(0, index, affinity * chosen[:, None], "amax")

    target = strongest(wanted)
    background = _known_at(places.expand(len(logits), -1, -1), batch) * (strongest(~wanted) < MIN_AFFINITY)
    counted = torch.maximum(background, (target >= MIN_AFFINITY).float())
    entropy = F.binary_cross_entropy_with_logits(logits, target, counted, reduction="none")

    weights, nearest = (affinity * (affinity >= target[pictures]) * wanted[:, None]).topk(REGRESSED_ANCHORS)
    errors = corner_errors(outputs["anchor_quads"][pictures[:, None], nearest], quads[:, None])[0]
    return {
        "anchors": (entropy * (logits.sigmoid() - target).square()).sum(),
        "proposals": (errors * weights / weights.sum(1, keepdim=True).clamp(min=1)).sum(),
    }


def _refinement_terms(outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
    """Return the refinements' losses. Confidence learns, by cross-entropy, how likely the final quad is a gate's."""
    roles, used = batch["roles"], int((batch["roles"] != UNUSED).sum(1).max().clamp(min=1))
    pictures = torch.arange(len(roles), device=roles.device)[:, None]

    @torch.no_grad()
    def nearest(quads: Tensor) -> tuple[Tensor, Tensor]:
        errors = corner_errors(quads[:, :, None], batch["quads"][:, None, :used])[0]
        return errors.masked_fill(roles[:, None, :used] == UNUSED, torch.inf).min(2)

    # A gate with no valid corner is labelled only roughly, as by another model, and does not teach the last refinement.
    terms, exact = {}, _valid_at(batch["quads"].flatten(1, 2), batch).unflatten(1, (-1, 4)).amax(2)
    for start, result in ("proposals", "rough"), ("rough", CORNERS):
        before, gates = nearest(outputs[start])
        refined = (before < REFINED_ERROR) & (roles[pictures, gates] == WANTED)
        errors, orders = corner_errors(outputs[result], batch["quads"][pictures, gates])
        terms[result] = (errors * refined * (exact[pictures, gates] if result == CORNERS else 1)).sum()
    seen, shapes = batch["seen"][pictures, gates].gather(2, orders), batch["shapes"][pictures, gates]
    terms[VISIBLE] = F.binary_cross_entropy_with_logits(outputs[VISIBLE][refined], seen[refined], reduction="sum")
    terms[SHAPE] = F.cross_entropy(
        outputs[SHAPE][refined], shapes[refined], ignore_index=UNKNOWN_SHAPE, reduction="sum"
    )

    after, gates = nearest(outputs[CORNERS])
    near, role = after < REFINED_ERROR, roles[pictures, gates]
    target = ((WRONG_ERROR - after) / (WRONG_ERROR - RIGHT_ERROR)).clamp(0, 1)
    counted = torch.where(near, (role != IGNORED).float(), _known_at(outputs[CORNERS].detach().mean(2), batch))
    terms[CONFIDENCE] = F.binary_cross_entropy_with_logits(outputs[CONFIDENCE], target, counted, reduction="sum")
    return terms
