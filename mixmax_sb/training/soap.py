"""The SOAP optimiser of Vyas et al.: Adam, in the principal axes of each matrix's gradients."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_EARLY_STEPS = 12  # in each of which the axes are found anew, since little has been seen
_TINY = 1e-12


def _axes(covariance: Tensor) -> Tensor:
    """In double precision and off the device, where a matrix of low rank cannot stall it."""
    own = covariance.cpu().double()
    return torch.linalg.eigh(own / (own.trace() + _TINY**2))[1].to(covariance)


class Soap(torch.optim.Optimizer):
    """An optimiser for matrices. A step costs a little more than Muon's, and goes further.

    Arguments
    ---------
    parameters : iterable of torch.Tensor
        Matrices.
    lr, weight_decay, betas
        As for AdamW. The second of ``betas`` also serves the covariances of rows and columns.
    refresh : int
        The steps from one search for the axes to the next.

    Example
    -------
    >>> weights = torch.nn.Parameter(torch.eye(3))
    >>> optimizer = Soap([weights], lr=0.1)
    >>> for _ in range(3):
    ...     weights.grad = 2 * weights.detach()
    ...     optimizer.step()
    >>> bool(weights.norm() < 3**0.5)
    True
    """

    def __init__(
        self,
        parameters: Iterable,
        lr: float,
        weight_decay: float = 0.0,
        betas: Iterable[float] = (0.93, 0.98),
        refresh: int = 30,
    ) -> None:
        settings = {"weight_decay": weight_decay, "betas": tuple(betas), "refresh": refresh}
        super().__init__(parameters, {"lr": lr, **settings})

    def _direction(self, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        (first, second), (rows, columns) = group["betas"], gradient.shape
        if not state:
            state.update(
                count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient)
            )
            state.update(
                rows=gradient.new_zeros(rows, rows), columns=gradient.new_zeros(columns, columns)
            )
        count = state["count"] = state["count"] + 1
        state["rows"].addmm_(gradient, gradient.T, beta=second, alpha=1 - second)
        state["columns"].addmm_(gradient.T, gradient, beta=second, alpha=1 - second)
        if count < _EARLY_STEPS or count % group["refresh"] == 0:
            left, right = _axes(state["rows"]), _axes(state["columns"])
            if count > 1:  # The mean squares move to the new axes, as variances would.
                turns = left.T @ state["left"], state["right"].T @ right
                state["square"] = turns[0].square() @ state["square"] @ turns[1].square()
            state.update(left=left, right=right)
        left, right = state["left"], state["right"]
        mean = state["mean"].lerp_(gradient, 1 - first) / (1 - first**count)
        square = state["square"].lerp_((left.T @ gradient @ right).square(), 1 - second)
        step = left.T @ mean @ right / ((square / (1 - second**count)).sqrt() + _TINY)
        return left @ step @ right.T * (count > 1)  # The first gradient only shows the axes.

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each matrix that has a gradient."""
        for group in self.param_groups:
            for weights in (weights for weights in group["params"] if weights.grad is not None):
                direction = self._direction(weights.grad, self.state[weights], group)
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(direction, alpha=group["lr"])
