"""Steps of training as CUDA graphs: a GPU does their small operations faster than Python asks."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mixmax_sb.kernels.arrays import convert

_WARM_UP_STEPS = 2  # in which cuDNN and cuFFT make their plans, and the stages their constants


class _Step(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor
    gradients: tuple[Tensor | None, ...]
    constants: list[dict]
    """The graph reads these, so they must outlive the stages' own references."""


def _leaves(batch: Any) -> Iterator[Any]:
    if isinstance(batch, tuple):
        for part in batch:
            yield from _leaves(part)
    else:
        yield batch


class Replay:
    """Records the loss and its gradients once for each kind of batch, and replays that for others.

    Arguments
    ---------
    loss : callable
        Of a batch, which is tuples of tensors and of hashable settings. It must not copy between
        the host and the device, nor draw random numbers on the host.
    model : torch.nn.Module
        Whose parameters get the gradients. They hold until the next call.
    device : str
        The GPU.
    """

    def __init__(self, loss: Callable[[Any], Tensor], model: torch.nn.Module, device: str) -> None:
        self.loss, self.model, self.device = loss, model, device
        self._steps: dict[tuple, _Step] = {}
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def _record(self, batch: Any) -> _Step:
        own = convert(batch, torch.empty(0, device=self.device))

        def step() -> tuple[Tensor, tuple[Tensor | None, ...]]:
            loss, weights = self.loss(own), list(self.model.parameters())
            return loss.detach(), torch.autograd.grad(loss, weights, allow_unused=True)

        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_STEPS):
                step()
        graph = torch.cuda.CUDAGraph()
        # Only this thread is held to the rules of recording: the loader's pins memory meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
            loss, gradients = step()
        inputs = [x for x in _leaves(own) if isinstance(x, Tensor)]
        constants = [dict(getattr(stage, "constants", {})) for stage in self.model.modules()]
        return _Step(graph, inputs, loss, gradients, constants)

    def __call__(self, batch: Any) -> Tensor:
        """Set the parameters' gradients, and return the loss."""
        leaves = list(_leaves(batch))
        if (kind := tuple(getattr(x, "shape", x) for x in leaves)) not in self._steps:
            self._steps[kind] = self._record(batch)
        step = self._steps[kind]
        for place, x in zip(step.inputs, (x for x in leaves if isinstance(x, Tensor)), strict=True):
            place.copy_(x, non_blocking=True)
        step.graph.replay()
        for weights, gradient in zip(self.model.parameters(), step.gradients, strict=True):
            weights.grad = gradient
        return step.loss
