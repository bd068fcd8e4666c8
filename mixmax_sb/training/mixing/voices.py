"""The voices that a mixer draws from. Each kind returns one example's samples, of power 1."""

import numpy as np
import scipy.fft

from mixmax_sb.training.mixing.pools import Sources
from mixmax_sb.training.mixing.sounds import Signal, Sounds, energies, unit

_PAUSE_STEP = 256  # samples, over which the softest place for a pause is sought
_ENVELOPE_SECONDS = 0.032
_PAUSE_POWER = 0.03  # of the voice's mean power
_BREATH_SECONDS = 0.2, 0.8
_LIFTER_SECONDS = 0.002  # under the period of any speaking voice, so that the formants remain


def _spoken(sounds: Sounds, sources: Sources, speeds: tuple[float, float]) -> Signal:
    random, speech = sounds.random, sources.speech.stretched(sounds, speeds)
    if sounds.chance(0.5):
        power = energies(speech, _PAUSE_STEP)
        first = random.integers(len(power) * 3 // 4)
        place = 0 if sounds.chance(0.4) else _PAUSE_STEP * (first + power[first:][:30].argmin())
        pause = np.zeros(int(sounds.between(0.05, 0.6) * len(speech)), np.float32)
        speech = np.insert(speech, place, pause)[: len(speech)]
    return speech


def _recorded_in_a_room(sounds: Sounds, sources: Sources, voice: Signal) -> Signal:
    """Apply a microphone and sometimes a room. Both stay in the target."""
    response = sounds.colour(sounds.random.uniform(0, 4), (-2, 2))
    response = response * sounds.band(sounds.between(30, 110), 2 * sounds.rate, 4)
    if sounds.chance(0.15):
        tail = sources.tail(sounds, (0.1, 0.7))
        response = response * sounds.room(tail, sounds.decibels(-20, -2))
    voice = sounds.filter(voice, response)
    return unit(voice * sounds.wander(sounds.between(2, 6), sounds.random.uniform(0, 4)))


def adult(sounds: Sounds, sources: Sources) -> Signal:
    """Recorded speech, a little faster or slower, often with a pause."""
    return _recorded_in_a_room(sounds, sources, _spoken(sounds, sources, (0.85, 1.15)))


def child(sounds: Sounds, sources: Sources) -> Signal:
    """Recorded speech, sped up until it has a child's pitch and formants."""
    return _recorded_in_a_room(sounds, sources, _spoken(sounds, sources, (1.2, 1.6)))


def _vowel(sounds: Sounds, sources: Sources) -> Signal:
    """Return the spectral envelope of a loud frame of recorded speech, as a response."""
    size = 2 * round(_ENVELOPE_SECONDS * sounds.rate / 2)
    frames = sources.speech.excerpt(16 * size, sounds.random).reshape(-1, size)
    frame = frames[np.square(frames).sum(1).argmax()] * np.hanning(size)
    cepstrum = scipy.fft.irfft(np.log(np.abs(scipy.fft.rfft(frame)) + 1e-3))
    kept = round(_LIFTER_SECONDS * sounds.rate)
    cepstrum[kept : 1 - kept] = 0
    envelope = np.exp(scipy.fft.rfft(cepstrum).real)
    hertz = np.linspace(0, sounds.rate / 2, len(envelope)) * sounds.between(0.9, 1.25)
    return np.interp(sounds.hertz, hertz, envelope).astype(np.float32)


def _melody(sounds: Sounds) -> Signal:
    """Return a pitch in Hz: notes joined by glides, with vibrato, drift and jitter."""
    random, seconds = sounds.random, sounds.length / sounds.rate
    count = 1 + int(seconds / sounds.between(0.2, 8))
    ends = np.sort(np.append(random.random(count - 1), 1))
    starts = np.minimum(np.append(0, ends[:-1] + sounds.between(0.03, 0.25) / seconds), ends)
    notes = random.integers(-3, 4, count).cumsum().clip(-7, 7)
    semitones = sounds.curve(notes.repeat(2), np.stack([starts, ends], 1).ravel())
    cycles = np.cumsum(sounds.wander(4, 0.5)) * np.float32(random.uniform(4.5, 7) / sounds.rate)
    vibrato = np.sin(2 * np.pi * cycles) * sounds.wander(4, 4) * sounds.between(0.03, 1)
    for per_second, deviation in ((5, sounds.between(0.05, 0.4)), (50, sounds.between(0.02, 0.12))):
        semitones += sounds.curve(random.normal(0, deviation, 2 + int(per_second * seconds)))
    return sounds.between(95, 650) * np.exp2((semitones + vibrato) / 12)


def singer(sounds: Sounds, sources: Sources) -> Signal:
    """Held notes by formula, on vowels taken from recorded speech."""
    pitch, seconds = _melody(sounds), sounds.length / sounds.rate
    numbers = np.arange(1.0, sounds.rate // 100)
    levels = numbers ** -sounds.random.uniform(0, 0.9) * sounds.random.lognormal(
        0, 0.3, len(numbers)
    )
    source = sounds.harmonics(pitch, levels, sounds.between(0.02, 1))
    source += sounds.noise(np.sqrt(sounds.hertz)) * sounds.decibels(-36, -12)  # the breath
    first, second = (sounds.filter(source, _vowel(sounds, sources)) for _ in range(2))
    voice = first + (second - first) * sounds.gate((0.3, 6), sounds.between(0.05, 0.25))
    voice *= sounds.wander(20 * seconds, sounds.between(0.1, 1)) * sounds.wander(2 * seconds, 2)
    if sounds.chance(0.5):
        voice *= np.maximum(*(sounds.gate((0.3, 3), 0.08) for _ in range(2)))
    return _recorded_in_a_room(sounds, sources, voice)


def mouth_sounds(sounds: Sounds, voice: Signal) -> Signal:
    """Return the parting of the lips, and often a breath, just before a voice ends a pause.

    Corpora are trimmed of these, so a model would take them for clatter and remove them.
    """
    random, step = sounds.random, int(_ENVELOPE_SECONDS * sounds.rate)
    loud = step * np.flatnonzero(energies(voice, step) / step > _PAUSE_POWER)
    pauses = np.diff(loud, prepend=0) - step
    clicks, breath = np.zeros((2, sounds.length), np.float32)
    if not len(ends := np.flatnonzero(pauses >= _BREATH_SECONDS[0] * sounds.rate)):
        return clicks
    end = random.choice(ends)
    lead = min(int(sounds.between(*_BREATH_SECONDS) * sounds.rate), pauses[end])
    before = slice(loud[end] - lead, loud[end])
    for place in before.start + random.integers(lead // 3, size=random.integers(1, 4)):
        click = sounds.tail(sounds.between(0.005, 0.06)) * sounds.decibels(-15, 0)
        clicks[place : place + len(click)] += click
    breath[before] = sounds.white(lead) * np.hanning(lead)
    bright = sounds.colour(4, (-3, 3)) * sounds.band(sounds.between(300, 2000), sounds.rate, 2)
    dull = sounds.colour(5, (-3, 1)) * sounds.band(250, sounds.between(2500, 7000), 4)
    clicks = sounds.filter(clicks, bright) * sounds.decibels(-42, -22)
    return clicks + sounds.filter(breath, dull) * (sounds.decibels(-42, -26) * sounds.chance(0.6))


VOICES = {kind.__name__: kind for kind in (adult, child, singer)}
