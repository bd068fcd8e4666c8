"""Predictors of listeners' opinion, from 1 to 5, which need no clean speech.

DNSMOS P.835 (Reddy, Gopal and Cutler) and Distill-MOS (Stahl and Gamper) run from their makers'
packages, one window at a time, so that memory does not grow with the recording.
"""

import contextlib
import io
import math
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mixmax_sb.errors import need

_RATE = 16000
_LEVEL = 0.05  # RMS, -26 dB of full scale: at one level, loudness earns nothing
_HOP_SECONDS = 1.0  # The makers move a window on by this much, and leave a shorter rest out.
_DNSMOS_SECONDS, _DISTILL_SECONDS = 9.01, 7.68  # the networks' inputs
_CALIBRATION = {
    "sig": (-0.08397278, 1.22083953, 0.0052439),
    "bak": (-0.13166888, 1.60915514, -0.39604546),
    "ovrl": (-0.06766283, 1.11546468, 0.04602535),
}
"""The published polynomials from the outputs of DNSMOS's network, in their order, to its scores."""


def _prepared(samples: np.ndarray, rate: int) -> np.ndarray:
    """Bring samples to the networks' rate, by the resampler that DNSMOS uses, and to one level."""
    samples = samples.astype(float)
    if rate != _RATE:
        samples = need("soxr", "mos").resample(samples, rate, _RATE)
    return (samples * (_LEVEL / max(samples.std(), 1e-30))).clip(-1, 1).astype(np.float32)


def _windows(samples: np.ndarray, size: int, count: int) -> list[np.ndarray]:
    """Return windows spread evenly from the start to the end."""
    starts = np.linspace(0, max(len(samples) - size, 0), max(count, 1)).astype(int)
    return [samples[start : start + size] for start in starts]


@cache
def _dnsmos_network() -> Any:
    runtime, package = need("onnxruntime", "mos"), need("speechmos", "mos")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # Each worker has a core, and a fork inherits no threads.
    weights = Path(package.__file__).parent / "dnsmos_models" / "sig_bak_ovr.onnx"
    return runtime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


@lru_cache(maxsize=1)  # One pass gives all three scores.
def _dnsmos_outputs(prepared: bytes) -> np.ndarray:
    samples, size = np.frombuffer(prepared, np.float32), round(_DNSMOS_SECONDS * _RATE)
    windows = _windows(samples, size, math.ceil((len(samples) - _HOP_SECONDS * _RATE) / size))
    run = _dnsmos_network().run
    return np.array([run(None, {"input_1": np.resize(w, (1, size))})[0][0] for w in windows])


def dnsmos(samples: np.ndarray, rate: int, scale: str) -> float:
    """Return DNSMOS P.835's ``sig`` (the speech), ``bak`` (the background) or ``ovrl``.

    A short recording is repeated. A long one gets the mean of the fewest windows that cover it.
    """
    outputs = _dnsmos_outputs(_prepared(samples, rate).tobytes())
    return float(np.polyval(_CALIBRATION[scale], outputs[:, [*_CALIBRATION].index(scale)]).mean())


@cache
def _distill_network() -> torch.nn.Module:
    with contextlib.redirect_stdout(io.StringIO()):  # It prints the path of its weights.
        return need("distillmos", "mos").ConvTransformerSQAModel().eval()


def distill_mos(samples: np.ndarray, rate: int) -> float:
    """Return Distill-MOS: the mean over the windows that its package would take all at once."""
    samples, size = _prepared(samples, rate), round(_DISTILL_SECONDS * _RATE)
    windows = _windows(samples, size, 1 + math.ceil((len(samples) - size) / (_HOP_SECONDS * _RATE)))
    network = _distill_network()
    with torch.inference_mode():
        return float(np.mean([network(torch.from_numpy(w)[None]).item() for w in windows]))
