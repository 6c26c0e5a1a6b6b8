"""The optimiser of the compact network and of the racing policies."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz

_QUINTIC, _STEPS = (3.4445, -4.7750, 2.0315), 5


def has_fast_bf16() -> bool:
    """Tell whether this CPU multiplies in bfloat16 itself. Others emulate it, many times slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported()


def orthogonalise(update: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Return the matrix after Newton-Schulz iterations, which bring its singular values near 1."""
    rows, columns = update.shape
    if dtype != torch.float32 or columns < 2 * rows:
        return zeropower_via_newtonschulz(update, _STEPS, [_QUINTIC], dtype=dtype)
    # The same iterations on a wide matrix's small Gram matrix. That squares its condition, which needs fp32.
    a, b, c = _QUINTIC
    update = update / update.norm().clamp(min=1e-7)
    gram, identity = update @ update.T, torch.eye(rows, device=update.device)
    product = identity
    for _ in range(_STEPS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        gram, product = factor @ gram @ factor, factor @ product
    return product @ update


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum (Muon) for the hidden layers' weights, and AdamW for everything else.

    torch's and timm's versions always orthogonalise in bfloat16, which on many CPUs costs more than the rest of a step.
    """

    def __init__(
        self, weights: Iterable[torch.Tensor], hidden: Sequence[torch.Tensor], lr: float, bf16: bool = False
    ) -> None:
        others = [weight for weight in weights if not any(weight is other for other in hidden)]
        groups = [
            {"params": list(hidden), "weight_decay": 0.05, "orthogonal": True},
            {"params": others, "weight_decay": 0.0, "orthogonal": False},
        ]
        super().__init__(groups, lr=lr, betas=(0.9, 0.99), foreach=True)
        self.dtype = torch.bfloat16 if bf16 else torch.float32

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group = self.param_groups[0]
        with torch.no_grad():
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                self.state[weight].setdefault("step", torch.zeros(()))  # AdamW expects one when it loads a state
                update = weight.grad.lerp(momentum.lerp_(weight.grad, 0.1), 0.9).flatten(1)
                update = orthogonalise(update, self.dtype)
                step = group["lr"] * 0.2 * max(update.shape) ** 0.5  # the size of an AdamW step
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=step)
                weight.grad = None  # so that AdamW leaves it alone
        super().step()
        return loss
