"""The SpeechBrain interface."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import torch
from speechbrain.inference.interfaces import Pretrained
from speechbrain.utils.checkpoints import mark_as_transfer, register_checkpoint_hooks
from speechbrain.utils.fetching import FetchConfig, LocalStrategy, fetch

from mixmax_sb.checkpoint import transfer_model
from mixmax_sb.config.document import Document
from mixmax_sb.config.packaged import bundled_model, bundled_models
from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError
from mixmax_sb.inference.batches import (
    as_batch,
    plain,
    plain_rate,
    refuse_one_recording,
    without_padding,
)
from mixmax_sb.inference.estimates import Estimates, estimates
from mixmax_sb.inference.streaming import StreamingContext
from mixmax_sb.kernels.graphs import uncompiled
from mixmax_sb.limits import check_samples
from mixmax_sb.media.audio import read_audio, resample
from mixmax_sb.media.files import enhance_file
from mixmax_sb.media.spans import enhanced_blocks
from mixmax_sb.media.tracks import Track

Audio = TypeVar("Audio", torch.Tensor, np.ndarray)
Noise = torch.Tensor | np.ndarray | str | Path | None


def _locate(source: Any, hparams_file: str) -> Any:
    """Return the source for SpeechBrain, which would take a mistyped folder for a Hub id."""
    if not isinstance(source, str | Path) or str(source).startswith(("http:", "https:")):
        return source
    folder = Path(source).expanduser()
    if (folder / hparams_file).is_file():
        return str(folder)
    if source in bundled_models():
        return bundled_model(str(source))
    if folder.exists():
        hint = f" Did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
        raise InputError(f"{folder} is not a model's folder: it has no {hparams_file}.{hint}")
    if not (isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)):
        raise InputError(
            f"There is no model folder {folder}. Give a folder, a Hub id or a bundled model: "
            f"{', '.join(bundled_models())}."
        )
    return source


@register_checkpoint_hooks
class MixMaxEnhancement(Pretrained):
    """A speech denoiser that stands in wherever ``SpectralMaskEnhancement`` does.

    Every method that enhances takes two options. ``max_attenuation`` is the greatest attenuation
    in dB, where 0 returns the input. ``noise`` is the noise alone, at the level it has in the
    recording: a file, or ``[time]`` or ``[time, channels]`` at the recording's rate.

    Arguments
    ---------
    modules, hparams, run_opts, freeze_params
        As for any ``Pretrained``, with an ``enhancer`` among the modules. Use ``from_hparams``.
        With ``freeze_params=False``, gradients reach the weights in training mode.

    Example
    -------
    >>> enhancer = MixMaxEnhancement.from_hparams()
    >>> noise = torch.randn(1, 32000)
    >>> bool(enhancer.enhance_batch(noise).std() < 0.2)
    True
    """

    MODULES_NEEDED = ("enhancer",)
    system: Document
    """The YAML that ``from_hparams`` read, with its overrides."""
    source = "a model"
    """The bundled name, folder or Hub id that it came from."""

    def __init__(
        self,
        modules: Any = None,
        hparams: Any = None,
        run_opts: Any = None,
        freeze_params: bool = True,
    ) -> None:
        # Frozen weights stay on the CPU, where a forked worker can read them. The stages copy
        # what they need to each input's device.
        super().__init__({}, hparams, run_opts, freeze_params)
        self.mods.update(modules)
        if freeze_params:
            self.mods.eval().requires_grad_(False)
        else:
            self.mods.to(self.device)
        self.enhancer.fused = bool(self.compile)

    @classmethod
    def from_hparams(
        cls,
        source: Any = None,
        hparams_file: str = "hyperparams.yaml",
        *,
        overrides: Mapping[str, Any] | str | None = None,
        overrides_must_match: bool = True,
        savedir: str | Path | None = None,
        local_strategy: LocalStrategy = LocalStrategy.SYMLINK,
        fetch_config: FetchConfig | None = None,
        **kwargs: Any,
    ) -> Any:
        """Load a model. Its YAML runs code, so load only sources that you trust.

        Arguments
        ---------
        source : str or Path, optional
            A folder, a Hub id, or the name of a bundled model. The default is ``neural``.
        overrides : dict or str, optional
            Changes to its YAML, such as ``{"estimator": "pla"}``.
        overrides_must_match : bool
            Whether to refuse an override that the YAML does not have.
        savedir : str or Path, optional
            Where to keep files that are fetched. A folder is always read in place.
        hparams_file, local_strategy, fetch_config, kwargs
            As for any ``Pretrained``; ``run_opts={"device": "cuda"}`` is among the last.

        Returns
        -------
        MixMaxEnhancement
        """
        source = _locate(bundled_model() if source is None else source, hparams_file)
        fetching = {"local_strategy": local_strategy, "fetch_config": fetch_config or FetchConfig()}
        if isinstance(source, str) and Path(source).is_dir():
            savedir = None
        elif savedir is not None:  # SpeechBrain prefers any file there, whatever its source
            savedir = Path(savedir, re.sub(r"[^\w.-]", "_", str(source)))
        try:
            path = fetch(hparams_file, source, savedir, **fetching)
        except Exception as error:  # The Hub's client has many kinds.
            raise InputError(f"{source} is no folder, and cannot be fetched: {error}") from error
        document = Document(path).change(overrides, overrides_must_match)
        if not {"enhancer", "pretrainer"} <= {
            *document.values,
            *document.values.get("modules", ()),
        }:
            raise InputError(
                f"{path} is not a mixmax_sb model: it needs an enhancer and a pretrainer."
            )
        with document.naming_faults():
            model = super().from_hparams(
                source,
                hparams_file,
                overrides=document.overrides(),
                overrides_must_match=False,
                savedir=savedir,
                **fetching,
                **kwargs,
            )
        if model is not None:  # as it is with download_only
            names = {folder: name for name, folder in bundled_models().items()}
            model.system, model.source = document, names.get(str(source), str(source))
        return model

    def _compile(self) -> None:
        """Leave the run option ``compile`` to the enhancer, which fuses each formula apart."""

    def _wrap_distributed(self) -> None:
        """Leave the stages unwrapped: whoever trains them wraps them."""

    @mark_as_transfer
    def _transfer(self, path: Path) -> None:
        transfer_model(self.enhancer, path, self)

    @property
    def enhancer(self) -> Enhancer:
        """The stages."""
        return self.mods.enhancer

    @property
    def sample_rate(self) -> int:
        """The model's own rate, which a call without ``sample_rate`` is taken to have."""
        return self.enhancer.stft.sample_rate

    def job(
        self, sample_rate: int | None, max_attenuation: float | None = None, noise: Noise = None
    ) -> Job:
        """Turn a call's options into what the stages take."""
        rate = self.sample_rate if sample_rate is None else plain_rate(sample_rate)
        strength = self.enhancer.strength
        if max_attenuation is not None:
            strength = dataclasses.replace(strength, max_attenuation=plain(max_attenuation))
        if noise is None:
            return Job(rate, strength)
        if isinstance(noise, str | Path):
            return Job(rate, strength, resample(*read_audio(noise), rate))
        return Job(rate, strength, _as_samples(noise))

    @uncompiled
    def enhance_batch(
        self,
        noisy: Audio,
        lengths: torch.Tensor | None = None,
        sample_rate: int | None = None,
        *,
        max_attenuation: float | None = None,
        noise: Noise = None,
    ) -> Audio:
        """Enhance recordings, on the device that they are on.

        Arguments
        ---------
        noisy : torch.Tensor or numpy.ndarray
            ``[batch, time]`` or ``[batch, time, channels]``.
        lengths : torch.Tensor, optional
            Each recording's share of the time, from 0 to 1. Zeros at the end need none.
        sample_rate : int, optional
            From 8 to 192 kHz; by default the model's.

        Returns
        -------
        torch.Tensor or numpy.ndarray
            Of the same kind, shape, dtype and device. Padding comes back as zeros.
        """
        batch = without_padding(as_batch(noisy), lengths)
        refuse_one_recording(noisy)
        enhanced = self.enhancer(batch, self.job(sample_rate, max_attenuation, noise))
        enhanced = enhanced if noisy.ndim == 3 else enhanced[..., 0]
        return enhanced.numpy() if isinstance(noisy, np.ndarray) else enhanced

    def forward(
        self,
        noisy: torch.Tensor,
        lengths: torch.Tensor | None = None,
        sample_rate: int | None = None,
        **options: Any,
    ) -> torch.Tensor:
        """The same as ``enhance_batch``."""
        return self.enhance_batch(noisy, lengths, sample_rate, **options)

    def enhance_file(
        self,
        filename: str | Path | IO[bytes],
        output_filename: str | Path | None = None,
        *,
        overwrite: bool = False,
        savedir: object = None,
        **options: Any,
    ) -> torch.Tensor:
        """Enhance an audio or video file, at its own rate.

        Arguments
        ---------
        filename : str, Path or file object
            A file object is open in binary mode, and is read from its start if it can seek.
        output_filename : str or Path, optional
            Where to write it too, in the input's format or the one that the name asks for.
        overwrite : bool
            Whether to replace an existing output. The input is never replaced.
        savedir
            Accepted for SpeechBrain's sake: files are read in place.

        Returns
        -------
        torch.Tensor
            ``[time]`` or ``[time, channels]`` of the first audio track.
        """

        def enhance(track: Track) -> Iterator[np.ndarray]:
            job, threads = self.job(track.rate, **options), torch.get_num_threads()
            return enhanced_blocks(track, self.enhancer, job, threads, str(self.device))

        target = None if output_filename is None else Path(output_filename)
        samples = enhance_file(filename, target, enhance, overwrite)
        return torch.from_numpy(samples).squeeze(1).to(self.device)

    def estimates(
        self, noisy: torch.Tensor, sample_rate: int | None = None, *, noise: Noise = None
    ) -> Estimates:
        """Return the speech presence and the noise of one ``[time]`` or ``[time, channels]``."""
        return estimates(self.enhancer, _as_samples(noisy), self.job(sample_rate, None, noise))

    def make_streaming_context(
        self, sample_rate: int | None = None, **options: Any
    ) -> StreamingContext:
        """Begin a stream, or a batch of streams that advance together."""
        return StreamingContext(self.enhancer, self.job(sample_rate, **options))

    def enhance_chunk(self, context: StreamingContext, chunk: torch.Tensor) -> torch.Tensor:
        """Take ``[batch, n]`` or ``[batch, n, channels]``; return the samples now final."""
        return context.push(chunk)

    def flush(self, context: StreamingContext) -> torch.Tensor:
        """End a stream, and return the samples that make the output as long as the input."""
        return context.flush()


def _as_samples(audio: torch.Tensor | np.ndarray) -> np.ndarray:
    """Return one recording, with or without a batch axis of 1, as ``[time, channels]``."""
    if isinstance(audio, torch.Tensor | np.ndarray) and (
        audio.ndim == 1 or audio.shape[:1] != (1,)
    ):
        audio = audio[None]
    samples = as_batch(audio)[0].detach().to("cpu", torch.float32).contiguous().numpy()
    check_samples(samples)
    return samples
