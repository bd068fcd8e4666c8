"""The Muon optimiser of Jordan et al., in single precision."""

from collections.abc import Iterable
from typing import Any

import torch

_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
"""The polynomial that drives singular values toward 1, in five steps."""
_STEPS = 5
_ADAM_RMS = 0.2  # of a typical step of Adam, so that one learning rate serves both


def orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Return a matrix with the same singular vectors, and singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x, (a, b, c) = matrix / (matrix.norm() + 1e-7), _NEWTON_SCHULZ
    for _ in range(_STEPS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step is orthogonalised, for matrices.

    It takes the steps of ``torch.optim.Muon`` with ``match_rms_adamw``, and reads its checkpoints.
    That one computes in bfloat16, which on a CPU without it takes as long as the rest of a step.

    Arguments
    ---------
    parameters : iterable of torch.Tensor
        Matrices.
    lr, weight_decay, momentum : float
        As for AdamW.

    Example
    -------
    >>> weights = torch.nn.Parameter(torch.eye(3))
    >>> weights.square().sum().backward()
    >>> Muon([weights], lr=0.1).step()
    >>> bool(weights.norm() < 3**0.5)
    True
    """

    def __init__(
        self, parameters: Iterable, lr: float, weight_decay: float = 0.0, momentum: float = 0.95
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each matrix that has a gradient."""
        for group in self.param_groups:
            for weights in (weights for weights in group["params"] if weights.grad is not None):
                mean = self.state[weights].setdefault("momentum_buffer", torch.zeros_like(weights))
                mean.lerp_(weights.grad, 1 - group["momentum"])
                direction = orthogonalise(weights.grad.lerp(mean, group["momentum"]))
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(direction, alpha=group["lr"] * _ADAM_RMS * max(weights.shape) ** 0.5)
