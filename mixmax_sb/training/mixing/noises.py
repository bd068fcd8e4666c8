"""The kinds of noise that a mixer draws from. Each returns one example's samples, of power 1."""

import numpy as np

from mixmax_sb.training.mixing.pools import Sources
from mixmax_sb.training.mixing.sounds import Signal, Sounds, energies, unit

_MAINS_HERTZ = 50, 60


def steady(sounds: Sounds, _sources: Sources | None = None) -> Signal:
    """Coloured noise, from nearly white to strongly peaked."""
    ripples = sounds.random.uniform(0, 7)
    return sounds.noise(sounds.colour(ripples, (-8, 2), sounds.between(5, 40)))


def rumble(sounds: Sounds, _sources: Sources | None = None) -> Signal:
    """The lowest frequencies alone, as of wind, traffic or an engine."""
    corner = sounds.between(15, 200)
    low = sounds.noise(1 / (1 + (sounds.hertz / corner) ** 2) ** sounds.between(0.8, 2))
    return unit(low * sounds.wander(sounds.between(2, 20), 4))


def restless(sounds: Sounds, _sources: Sources | None = None) -> Signal:
    """Two coloured noises whose levels wander, slowly or quickly, as of traffic or gusts."""
    knots, deviation = sounds.between(3, 80), sounds.random.uniform(2, 9)
    first, second = (steady(sounds) * sounds.wander(knots, deviation) for _ in range(2))
    return unit(first + second * sounds.decibels(-20, 0))


def machine(sounds: Sounds, sources: Sources) -> Signal:
    """Noise that pulses evenly, as of an engine, a printer or a cicada."""
    noise = (recorded if sources.noise.segments and sounds.chance(0.5) else steady)(sounds, sources)
    pitch = sounds.between(2, 90) * sounds.wander(sounds.between(2, 10), sounds.between(0.01, 1))
    pulses = sounds.harmonics(pitch, _partials(sounds, 8), sounds.random.random())
    return unit(noise * np.exp(np.float32(sounds.between(0.2, 1.2)) * pulses.clip(-3, 3)))


def _partials(sounds: Sounds, most: int) -> np.ndarray:
    numbers = np.arange(1, int(sounds.between(1, most)) + 1)
    return sounds.random.lognormal(0, 1, len(numbers)) / numbers ** sounds.between(0.3, 2)


def tonal(sounds: Sounds, _sources: Sources | None = None) -> Signal:
    """Hum, whine, beeps or a siren."""
    pitches = *_MAINS_HERTZ, sounds.between(30, 400), sounds.between(300, 3500)
    pitch = sounds.random.choice([*pitches, sounds.random.uniform(0.05, 0.47) * sounds.rate])
    # A machine's pitch holds far stiller than a singer's. A siren's sweeps, above the voice's.
    deviation = sounds.between(0.05, 1.5) if pitch > 700 and sounds.chance(0.4) else 0.0
    drift = sounds.wander(sounds.between(2, 10), deviation + sounds.between(0.0003, 0.03))
    tone = sounds.harmonics(pitch * drift, _partials(sounds, 60))
    if pitch > 400 and sounds.chance(0.3):
        tone *= sounds.gate((0.08, 0.8), 0.005)
    return unit(tone * sounds.wander(sounds.between(2, 12), sounds.between(0.1, 4)))


def events(sounds: Sounds, _sources: Sources | None = None) -> Signal:
    """Clicks, clatter, thuds or notes: sounds that strike and die away."""
    random, out = sounds.random, np.zeros(sounds.length, np.float32)
    ring, notes = sounds.between(0.002, 0.25), sounds.chance(0.2)
    body = sounds.noise(sounds.colour(random.uniform(3, 12), (-6, 4), sounds.between(6, 300)))
    per_second = sounds.between(0.5, 3 if ring > 0.06 else 14)
    for _ in range(1 + int(per_second * sounds.length / sounds.rate)):
        start = int(random.integers(sounds.length - 16))
        decay = ring * sounds.between(0.5, 2) * sounds.rate
        time = np.arange(min(int(7 * decay), sounds.length - start), dtype=np.float32)
        if notes:
            pitch = np.full(len(time), sounds.between(150, 3500))
            sound = sounds.harmonics(pitch, _partials(sounds, 10))
        else:
            sound = body[random.integers(sounds.length - len(time) + 1) :][: len(time)]
        envelope = np.exp(-time / np.float32(decay)) * sounds.decibels(-14, 0)
        out[start : start + len(time)] += sound * envelope
    return unit(out)


def babble(sounds: Sounds, sources: Sources) -> Signal:
    """A crowd in a room, made of the training speech."""
    voices = np.zeros(sounds.length, np.float32)
    for _ in range(int(sounds.between(4, 20))):
        voices += sources.speech.excerpt(sounds.length, sounds.random) * sounds.decibels(-8, 0)
    room = sounds.room(sources.tail(sounds, (0.2, 1.2)), sounds.decibels(-6, 15))
    return sounds.filter(voices, room * sounds.colour(3, (-3, 2)))


def recorded(sounds: Sounds, sources: Sources) -> Signal:
    """Recorded noise, faster or slower, through a filter and sometimes a room."""
    noise = sources.noise.stretched(sounds, (0.6, 1.6) if sounds.chance(0.6) else (1, 1))
    response = sounds.colour(sounds.random.uniform(0, 5), (-4, 3))
    if sounds.chance(0.2):
        response = response * sounds.room(sources.tail(sounds, (0.2, 1.2)), sounds.decibels(-9, 9))
    return sounds.filter(noise, response)


def taps(sounds: Sounds, sources: Sources) -> Signal:
    """The sharpest onsets of recorded noise, again and again, as in typing or at table."""
    random, out, step = sounds.random, np.zeros(sounds.length, np.float32), sounds.rate // 250
    hits = []
    for _ in range(random.integers(1, 4)):
        noise = sources.noise.excerpt(sounds.rate, random)
        power = energies(noise, step)
        hit = noise[step * np.diff(power).argmax() :][
            : int(sounds.between(0.02, 0.3) * sounds.rate)
        ]
        hits.append(
            hit * np.linspace(1, 0, len(hit), dtype=np.float32) ** 3 / (abs(hit).max() + 1e-9)
        )
    gap, place = sounds.between(0.08, 0.8) * sounds.rate, 0
    while (place := place + int(gap * random.uniform(0.2, 1.8))) < sounds.length:
        hit = hits[random.integers(len(hits))][: sounds.length - place]
        out[place : place + len(hit)] += hit * sounds.decibels(-10, 0)
    return sounds.filter(out, sounds.colour(4, (-3, 5)))


_KINDS = steady, restless, machine, tonal, events, babble, recorded, taps
NOISES = {kind.__name__: kind for kind in _KINDS}
FROM_RECORDINGS = "recorded", "taps"
