"""The clean-speech Gaussian mixture."""

from collections.abc import Sequence

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.stages.stft import Stft

MAX_COMPONENTS = 1024
MAX_SUBBAND = 7


class SpeechGmm(torch.nn.Module):
    """A mixture over log power spectra, with a full covariance within each subband.

    The diagonals of the covariances are the one-dimensional model.

    Arguments
    ---------
    stft : Stft
        Gives the number of bins.
    components : int
        The number of Gaussians.
    subbands : int or list of int
        The bins in every subband (the last takes what is left), or in each in turn.

    Example
    -------
    >>> SpeechGmm(Stft(8000, 256, "hann"), components=40, subbands=3).covariances.shape
    torch.Size([40, 43, 3, 3])
    """

    weights: torch.Tensor
    """``[components]``."""
    means: torch.Tensor
    """``[components, bins]``."""
    covariances: torch.Tensor
    """``[components, subbands, size, size]``; a smaller subband is padded with the identity."""
    sizes: torch.Tensor
    """``[subbands]``."""

    def __init__(self, stft: Stft, components: int, subbands: int | Sequence[int] = 1) -> None:
        super().__init__()
        if not 1 <= components <= MAX_COMPONENTS:
            raise InputError(f"components is {components}; it must be from 1 to {MAX_COMPONENTS}.")
        sizes = [subbands] if isinstance(subbands, int) else list(subbands)
        if not all(1 <= size <= MAX_SUBBAND for size in sizes):
            raise InputError(f"A subband has from 1 to {MAX_SUBBAND} bins; got {subbands}.")
        if isinstance(subbands, int):
            sizes = [min(subbands, stft.bins - start) for start in range(0, stft.bins, subbands)]
        if sum(sizes) != stft.bins:
            raise InputError(f"The subbands add up to {sum(sizes)} bins, not {stft.bins}.")
        identity = torch.eye(max(sizes)).repeat(components, len(sizes), 1, 1)
        self.register_buffer("weights", torch.full((components,), 1 / components))
        self.register_buffer("means", torch.zeros(components, stft.bins))
        self.register_buffer("covariances", identity)
        self.register_buffer("sizes", torch.tensor(sizes))

    @property
    def used(self) -> torch.Tensor:
        """``[subbands, size]``: which places of the padded subbands are bins."""
        return torch.arange(self.covariances.shape[-1]).to(self.sizes) < self.sizes[:, None]

    @property
    def variances(self) -> torch.Tensor:
        """``[components, bins]``."""
        return self.covariances.diagonal(dim1=-2, dim2=-1)[:, self.used]

    def blocks(self, padded: torch.Tensor) -> list[torch.Tensor]:
        """Cut ``[subbands, size, size]`` matrices down to each subband's size."""
        return [m[:size, :size] for m, size in zip(padded, self.sizes.tolist(), strict=True)]
