"""Put a voice and noises together, and give the result the faults of real recordings."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.fft
import soundfile
from scipy.ndimage import maximum_filter1d

from mixmax_sb.errors import choose
from mixmax_sb.stages.stft import Stft
from mixmax_sb.training.mixing.noises import FROM_RECORDINGS, NOISES, rumble, steady
from mixmax_sb.training.mixing.pools import (
    Pool,
    Segments,
    Sources,
    load_noise,
    load_speech,
    load_tail,
)
from mixmax_sb.training.mixing.sounds import Signal, Sounds, pick, unit
from mixmax_sb.training.mixing.voices import VOICES, mouth_sounds

_PROPERTIES = (
    "clean", "clean_rumble", "high_snr", "noise_only", "second_noise", "steady_bed", "rumble",
    "noise_changes", "noise_gap", "cut", "band_limited", "squelch", "clipped", "codec",
    "level_step", "digital_silence", "short", "offset", "mouth_sounds", "half_rate", "full_band",
)  # fmt: skip
_FULL_BAND = 3  # times the model's rate: all that an UpperBand covers
_NOISE_REPEAT = 0.7  # A short recording of noise, such as one knock, is often repeated.
_STEP_REACH = 7  # frames around a step of the level, into which the loud side leaks
_STEP_EMPHASIS = 0.9  # The loss makes up for this share of a step, in dB.


class Example(NamedTuple):
    """One mixture, or with a leading axis a batch of them."""

    noisy: Signal
    speech: Signal
    emphasis: Signal
    """A factor for both before they are compared, so that a soft passage counts too."""


class Mixer:
    """Makes pairs of noisy and clean speech. ``hparams/train/neural.yaml`` explains each value.

    Arguments
    ---------
    stft : Stft
        The model's analysis.
    speech, noise, rooms : list of lists of Recording
        The segments of each source. Without noise, all is made by formula and from the speech.
    frames : int
        In an example.
    voices, noises : dict
        The weight of each kind in ``VOICES`` and in ``NOISES``.
    snr, high_snr, level : pair of float
        Ranges in dB: of the SNR, of the SNR of nearly clean examples, and of the speech's level.
    room_tone : pair of float
        The range of a faint noise that the target keeps, as any clean recording does, in dB.
    gate : pair of float
        For the speech's own hiss: the factor on what is subtracted, and the least gain.
    chances : dict
        The share of examples that have each property. One that is not listed never occurs.
    cache_gigabytes : float
        The most decoded audio to keep of the speech, and of the noise, at each rate.

    Example
    -------
    >>> from mixmax_sb.config.hparams import Hparams
    >>> make = Hparams("train", "gmm", {"speech": "clean"})["mixer"]
    >>> hum = {"noises": {"tonal": 1}, "chances": {"noise_only": 1}}
    >>> mixer = make(Stft(16000, 512, "root_hann"), [], [], [], **hum)
    >>> mixer.mix(seed=[0], rate=16000).noisy.shape
    (51200,)
    """

    def __init__(
        self,
        stft: Stft,
        speech: Segments,
        noise: Segments,
        rooms: Segments,
        frames: int,
        voices: Mapping[str, float],
        noises: Mapping[str, float],
        snr: Sequence[float],
        high_snr: Sequence[float],
        level: Sequence[float],
        room_tone: Sequence[float],
        gate: Sequence[float],
        chances: Mapping[str, float],
        cache_gigabytes: float = 1.2,
    ) -> None:
        self.stft, self.frames, self.voices, self.noises = stft, frames, voices, noises
        self.snr, self.high_snr, self.level, self.room_tone = snr, high_snr, level, room_tone
        self.chances = dict.fromkeys(_PROPERTIES, 0.0) | dict(chances)
        for what, given, known in (
            ("voice", voices, VOICES),
            ("noise", noises, NOISES),
            ("chance", chances, dict.fromkeys(_PROPERTIES)),
        ):
            for name in given:
                choose(f"kind of {what}", name, known)

        def sources(rate: int, least_rate: int) -> Sources:
            def pool(segments: Segments, load: Callable[..., Signal], repeat: float = 0.0) -> Pool:
                return Pool(segments, partial(load, rate=rate), cache_gigabytes * 1e9, repeat)

            own_speech, own_noise = (
                [[s for s in source if s.rate >= least_rate] for source in kind]
                for kind in (speech, noise)
            )
            return Sources(
                pool(own_speech, partial(load_speech, gate=gate)),
                pool(own_noise, load_noise, _NOISE_REPEAT),
                pool(rooms, load_tail),
            )

        self._own = sources(stft.sample_rate, 0)
        self._full = sources(_FULL_BAND * stft.sample_rate, 2 * stft.sample_rate)

    def rate(self, random: np.random.Generator) -> int:
        """Draw a batch's rate: the model's, half of it, or the full band if speech has that."""
        own = self.stft.sample_rate
        half = self.chances["half_rate"] * (own >= 16000)
        full = self.chances["full_band"] * bool(self._full.speech.segments)
        return pick(random, {own: 1 - half - full, own // 2: half, _FULL_BAND * own: full})

    def _noise(self, sounds: Sounds, sources: Sources) -> Signal:
        missing = () if sources.noise.segments else FROM_RECORDINGS
        kinds = {kind: weight for kind, weight in self.noises.items() if kind not in missing}

        def one() -> Signal:
            return NOISES[pick(sounds.random, kinds)](sounds, sources)

        noise = one()
        if sounds.chance(self.chances["second_noise"]):
            noise = noise + one() * sounds.decibels(-15, 0)
        if sounds.chance(self.chances["steady_bed"]):
            noise = noise + steady(sounds) * sounds.decibels(-30, -3)
        if sounds.chance(self.chances["noise_changes"]):
            change = sounds.random.integers(sounds.length)
            noise[change:] = one()[change:] * sounds.decibels(-12, 12)
        if sounds.chance(self.chances["noise_gap"]):
            gap = noise[sounds.random.integers(sounds.length) :]
            gap[: int(sounds.between(0.1, 0.8) * sounds.rate)] *= sounds.decibels(-80, -15)
        noise = unit(noise)
        if sounds.chance(self.chances["rumble"]):
            noise = noise + rumble(sounds) * sounds.decibels(-10, 10)
        return noise

    def _scene(self, sounds: Sounds, sources: Sources) -> tuple[Signal, Signal]:
        """Return speech and noise as they reach the microphone."""
        shares = {name: self.chances[name] for name in ("clean", "high_snr", "noise_only")}
        kind = pick(sounds.random, {**shares, "noisy": 1 - sum(shares.values())})
        if kind == "noise_only":
            speech, noise = np.zeros(sounds.length, np.float32), self._noise(sounds, sources)
        else:
            speech = VOICES[pick(sounds.random, self.voices)](sounds, sources)
            if sounds.chance(self.chances["mouth_sounds"]):
                speech = speech + mouth_sounds(sounds, speech)
            speech = speech + steady(sounds) * sounds.decibels(*self.room_tone)
            snr = sounds.decibels(*(self.high_snr if kind == "high_snr" else self.snr))
            noise = np.zeros_like(speech) if kind == "clean" else self._noise(sounds, sources) / snr
        if kind == "clean" and sounds.chance(self.chances["clean_rumble"]):
            below_speech = sounds.band(5, sounds.between(30, 80), order=4)
            speech = speech + sounds.filter(rumble(sounds), below_speech) * sounds.decibels(
                -36, -16
            )
        if sounds.chance(self.chances["cut"]):
            noise[sounds.one_side(later=0.4)] *= sounds.decibels(-70, -20)
        return speech, noise

    def _transmit(
        self, sounds: Sounds, speech: Signal, noise: Signal, narrow: bool
    ) -> tuple[Signal, Signal]:
        """Return the noisy signal and its speech, after a line or a recorder."""
        if narrow or sounds.chance(self.chances["band_limited"]):
            band = _band(sounds, telephone=narrow or sounds.chance(0.5), rate=self.stft.sample_rate)
            speech, noise = scipy.fft.irfft(scipy.fft.rfft([speech, noise]) * band, sounds.length)
        if sounds.chance(self.chances["squelch"]):
            gate = sounds.gate((0.5, 3), ramp=0.002)
            speech, noise = speech * gate, noise * gate + steady(sounds) * sounds.decibels(-80, -40)
        noisy = speech + noise
        if sounds.chance(self.chances["clipped"]):
            limit = np.abs(noisy).max() * sounds.decibels(-12, -3)
            noisy = noisy.clip(-limit, limit)
        if sounds.chance(self.chances["codec"]):
            noisy = _through_vorbis(noisy, sounds)
        # What the line does to clean speech is no noise.
        return noisy, speech if noise.any() else noisy

    def mix(self, seed: Sequence[int], rate: int) -> Example:
        """Return the example of that seed, at a rate that the method ``rate`` gave."""
        made_at = max(rate, self.stft.sample_rate)
        hop, step = self.stft.hop(made_at), made_at // rate
        sounds = Sounds(np.random.default_rng(seed), self.frames * hop, made_at)
        sources = self._own if made_at == self.stft.sample_rate else self._full
        noisy, speech = self._transmit(sounds, *self._scene(sounds, sources), narrow=step > 1)

        random, level = sounds.random, np.ones(sounds.length, np.float32)
        if sounds.chance(self.chances["level_step"]):
            level[sounds.one_side(later=0.7)] = sounds.decibels(-40, -6)
        emphasis = maximum_filter1d(level[::hop], _STEP_REACH).repeat(hop) ** -_STEP_EMPHASIS
        if sounds.chance(self.chances["digital_silence"]):
            level[random.integers(sounds.length) :][: random.integers(sounds.length // 3)] = 0
        if sounds.chance(self.chances["short"]):
            level[int(sounds.between(0.4, 1.5) * made_at) :] = 0
        offset = random.choice([-1, 1]) * sounds.decibels(-30, 6)
        noisy = noisy * level + np.float32(offset * sounds.chance(self.chances["offset"]))
        scale = sounds.decibels(*self.level)
        return Example(noisy[::step] * scale, (speech * level)[::step] * scale, emphasis[::step])


def _band(sounds: Sounds, telephone: bool, rate: int) -> Signal:
    """Return the response of a telephone line, or of a codec that drops the highest frequencies."""
    high = (
        rate * sounds.between(0.19, 0.25) if telephone else sounds.rate * sounds.between(0.3, 0.48)
    )
    low = sounds.between(150, 400) if telephone and sounds.chance(0.6) else 10
    band = sounds.band(low, high, sounds.between(12, 80), sounds.decibels(-100, -50))
    return band * sounds.colour(1, (0, 3 * telephone))


def _through_vorbis(samples: Signal, sounds: Sounds) -> Signal:
    scale, file = 0.5 / (float(np.abs(samples).max()) + 1e-9), io.BytesIO()
    compression = sounds.random.uniform(0.5, 1)
    soundfile.write(file, samples * scale, sounds.rate, format="OGG", compression_level=compression)
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0] / scale
