"""A whole span as one compiled graph, in which a GPU passes over its memory far less often."""

from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mixmax_sb.kernels.arrays import BLOCK
from mixmax_sb.kernels.recurrence import in_one_buffer
from mixmax_sb.kernels.spans import Process, padded_blocks

_EXAMPLE = 5, 47  # recordings and blocks: sizes that no other axis has, or they would be tied
_LEAST = 2, 16  # Anything smaller is padded: the compiler would make other code for it.


@torch.library.custom_op("mixmax_sb::gru", mutates_args=())
def _gru(inputs: torch.Tensor, start: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
    """A GRU that the compiler cannot see into: it would unroll it, and so fix the length."""
    out = torch.gru(inputs, start, in_one_buffer(weights), True, 1, 0.0, False, False, True)[0]
    return out.contiguous()


_gru.register_fake(lambda inputs, start, _: inputs.new_empty(*inputs.shape[:2], start.shape[2]))


class _OpaqueGrus(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_gru(*args[:3]), None) if func is torch.gru else func(*args, **(kwargs or {}))


class _Blocks(torch.nn.Module):
    """Takes ``[batch, blocks, samples, channels]``, from which the sizes follow by products."""

    def __init__(self, process: Process, hop: int) -> None:
        super().__init__()
        self.process, self.hop = process, hop

    def forward(self, blocks: torch.Tensor) -> torch.Tensor:
        with _OpaqueGrus():
            return self.process(blocks.flatten(1, 2)[:, : -self.hop])


class FusedSpan:
    """Exports a process with free sizes, and gives that graph to ``torch.compile``.

    Arguments
    ---------
    process : callable
        Of ``[batch, samples, channels]``, where zeros at the end change nothing.
    like : torch.Tensor
        Gives the channels, the device and the dtype.
    hop : int
        The samples from one frame to the next.
    """

    def __init__(self, process: Process, like: torch.Tensor, hop: int) -> None:
        example = like.new_zeros(*_EXAMPLE, BLOCK * hop, like.shape[2])
        free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        program = torch.export.export(_Blocks(process, hop), (example,), dynamic_shapes=[free])
        self.hop, self._call = hop, torch.compile(program.module(), fullgraph=True)

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        """Process a batch of any size and length."""
        (count, length, channels), size = batch.shape, BLOCK * self.hop
        rows, blocks = map(max, (count, padded_blocks(length, self.hop)), _LEAST)
        padded = functional.pad(batch, (0, 0, 0, blocks * size - length, 0, rows - count))
        padded = padded.reshape(rows, blocks, size, channels)
        torch._dynamo.maybe_mark_dynamic(padded, (0, 1))
        with torch.no_grad():
            return self._call(padded)[:count, :length]
