"""Training examples cut from a user's own noisy recordings and their clean twins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mixmax_sb.corpora.manifests import is_manifest
from mixmax_sb.corpora.recordings import Recording, read_recordings
from mixmax_sb.errors import InputError
from mixmax_sb.evaluation.cases import paired_cases
from mixmax_sb.stages.stft import Stft
from mixmax_sb.training.data import Sources, Split
from mixmax_sb.training.mixing.mixer import Example

Twins = Mapping[str, Sequence[tuple[Recording, Recording]]]
"""Under each clean recording's ID: it, with each noisy recording of it."""
Pair = tuple[Recording, Recording]
"""A clean segment, and the same of a noisy recording."""


def read_twins(hparams: Mapping[str, Any]) -> Twins:
    """Pair ``noisy`` with ``clean`` by name. A manifest with both kinds of file may come alone."""
    noisy, root = hparams["noisy"], hparams["data_root"]
    clean = hparams["clean"] or hparams["speech"]
    if not all(isinstance(source, str) for source in filter(None, (clean, noisy))):
        raise InputError("--clean and --noisy each take one folder or manifest.")
    if not (clean and noisy) and not is_manifest(clean or noisy):
        raise InputError(
            "Pairs need both --clean=FOLDER and --noisy=FOLDER, or a manifest with clean_wav and "
            "noisy_wav. For clean speech and separate noise, give --speech and --noise."
        )
    plain = ("wav",) if clean and noisy and clean != noisy else ()
    twins = defaultdict(list)
    for case in paired_cases(
        read_recordings(clean or noisy, root, ("clean_wav", *plain)),
        read_recordings(noisy or clean, root, ("noisy_wav", *plain)),
    ):
        assert case.clean and case.noisy
        if case.clean.rate != case.noisy.rate:
            raise InputError(f"{case.noisy.path} and {case.clean.path} differ in sample rate.")
        twins[case.clean.id].append((case.clean, case.noisy))
    return twins


def paired_segments(segments: Sources, twins: Twins) -> list[Pair]:
    """Return clean segments, each with the same samples of every noisy twin."""
    pairs = []
    for segment in chain(*segments):
        for clean, noisy in twins[segment.id]:
            shift = noisy.start - clean.start
            stop = min(segment.stop + shift, noisy.stop)
            pairs.append((segment, noisy._replace(start=segment.start + shift, stop=stop)))
    return pairs


def noisy_split(speech: Split, twins: Twins) -> Split:
    """Return the noisy segments, split as their clean speech is."""
    return Split(*([[noisy for _, noisy in paired_segments(part, twins)]] for part in speech))


class PairMixer:
    """Cuts examples from pairs, as they are: every second of them is as likely as any other.

    Arguments
    ---------
    stft : Stft
        The model's analysis.
    pairs : list of pairs of Recording
        Clean and noisy segments.
    mixer : Mixer, optional
        Makes a share of the examples, from the clean speech and separate noise.
    frames : int
        In an example. With a mixer, its own number holds.
    mixed_share : float
        That share.
    full_band_share : float
        Without a mixer: of the batches, at three times the model's rate, if all pairs have twice.
    """

    def __init__(
        self,
        stft: Stft,
        pairs: Sequence[Pair],
        mixer: Any,
        frames: int,
        mixed_share: float,
        full_band_share: float,
    ) -> None:
        self.stft, self.pairs, self.mixer = stft, pairs, mixer
        self.frames, self.mixed_share = getattr(mixer, "frames", frames), mixed_share
        rates = [clean.rate for clean, _ in pairs]
        self._rate = min(stft.sample_rate, max(rates))
        self._full_band_share = full_band_share * (min(rates) >= 2 * stft.sample_rate)
        self._edges = np.cumsum([clean.seconds for clean, _ in pairs])

    def rate(self, random: np.random.Generator) -> int:
        """Draw a batch's rate."""
        if self.mixer:
            return int(self.mixer.rate(random))
        return 3 * self._rate if random.random() < self._full_band_share else self._rate

    def mix(self, seed: Sequence[int], rate: int) -> Example:
        """Return the example of that seed. A shorter pair is padded with zeros."""
        random = np.random.default_rng((*seed, 1, 1))  # unlike the mixer's
        if self.mixer and (rate != self.stft.sample_rate or random.random() < self.mixed_share):
            return self.mixer.mix(seed, rate)
        pair = self.pairs[np.searchsorted(self._edges, random.random() * self._edges[-1])]
        length, held = self.frames * self.stft.hop(rate), min(x.stop - x.start for x in pair)
        wanted = min(-(-length * pair[0].rate // rate), held)
        skip = int(random.integers(held - wanted + 1))
        cut = (x._replace(start=x.start + skip, stop=x.start + skip + wanted) for x in pair)
        read = (segment.read(rate)[:length] for segment in cut)
        speech, noisy = (np.pad(x, (0, length - len(x))) for x in read)
        return Example(noisy, speech, np.ones(length, np.float32))
