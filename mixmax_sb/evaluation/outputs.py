"""A folder of another tool's outputs, as a system to score."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import signal

from mixmax_sb.corpora.recordings import Recording, read_recordings
from mixmax_sb.errors import InputError
from mixmax_sb.evaluation.cases import Audio, Case

_MAX_DELAY_SECONDS = 0.25  # Real-time denoisers lag by 10 to 50 ms.


def aligned(output: np.ndarray, noisy: np.ndarray, rate: int) -> np.ndarray:
    """Remove a tool's delay, found against its input, and give its output the input's length.

    Example
    -------
    >>> aligned(np.array([0.0, 0.0, 1.0, 2.0]), np.array([1.0, 2.0, 0.0]), 8000)
    array([1., 2., 0.])
    """
    if not output.any() or not noisy.any():
        return np.pad(output, (0, len(noisy)))[: len(noisy)]
    reach = round(_MAX_DELAY_SECONDS * rate)
    padded = np.pad(output, (reach, len(noisy) + reach))[: len(noisy) + 2 * reach]
    # An offset correlates at every lag, and would draw the peak toward the longest overlap.
    likeness = signal.correlate(padded, noisy - noisy.mean(dtype=float), "valid", "fft")
    return padded[np.abs(likeness).argmax() :][: len(noisy)]


def _names(case: Case) -> list[str]:
    """The names that a case's output may have: its noisy file's, or that of ``save_audio``."""
    own = [] if case.noisy is None else [case.noisy.id, case.noisy.path.stem]
    return [*own[:1], case.saved_name, *own[1:]]


class OutputFolder:
    """Gives each case the file that another tool made of it.

    Arguments
    ---------
    folder : Path
        Audio in any format and at any rate, named as the noisy recordings are. All names may end
        in one more suffix, such as ``_enhanced``.
    cases : list of Case
        Each must have a file of its own, as long as its input to within the greatest delay.
    """

    def __init__(self, folder: Path, cases: Sequence[Case]) -> None:
        found = {recording.id: recording for recording in read_recordings(folder)}
        first = _names(cases[0])
        endings = {own.removeprefix(n) for own in found for n in first if own.startswith(n)}

        def match(ending: str) -> dict[Case, Recording]:
            return {
                c: found[n + ending] for c in cases for n in _names(c)[::-1] if n + ending in found
            }

        self.files = max(map(match, sorted({"", *endings}, key=lambda e: (len(e), e))), key=len)
        owners = {file: case for case, file in self.files.items()}
        for case in cases:
            if (file := self.files.get(case)) is None or owners[file] != case:
                raise InputError(f"{folder} has no output named {_names(case)[0]}.")
            if abs(file.seconds - case.recording.seconds) > _MAX_DELAY_SECONDS:
                raise InputError(f"{file.path} and {case.recording.path} differ in length.")

    def read(self, case: Case, audio: Audio) -> np.ndarray:
        """Return the case's output at the rate of its ``audio``, and in step with it."""
        return aligned(self.files[case].read(audio.rate), audio.noisy, audio.rate)
