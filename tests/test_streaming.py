import copy
import io
import pickle

import numpy as np
import pytest
import torch
from helpers import decibels, load, noisy, pair, python, si_sdr, streamed
from hypothesis import given
from hypothesis import strategies as st

from mixmax_sb import InputError
from mixmax_sb.cli.pcm import stream_pcm
from mixmax_sb.corpora.synthetic import synthetic_noise
from mixmax_sb.kernels.memory import Memory
from mixmax_sb.stages import PresenceGain
from mixmax_sb.stages.timeline import CausalTimeline


@pytest.mark.parametrize("name", ["gmm", "neural"])
@given(cuts=st.lists(st.integers(0, 2500), max_size=30), rate=st.sampled_from([8000, 16000, 44100]))
def test_any_chunks_give_the_same_samples(name, cuts, rate):
    audio = noisy(80000 / rate, rate)
    sizes = [*cuts, audio.shape[1] - sum(cuts)]
    assert streamed(load(name), audio, sizes, rate).equal(streamed(load(name), audio, 10**6, rate))


@pytest.mark.parametrize("estimator", ["pla", "vts", "multidim"])
def test_so_they_do_with_every_estimator_a_noise_clip_and_silence(estimator):
    model, clip, audio = load(estimator=estimator), torch.from_numpy(synthetic_noise(1)), noisy()
    audio[:, 20000:26000] = 0
    assert streamed(model, audio, 320, noise=clip).equal(streamed(model, audio, 10**6, noise=clip))


class Louder(torch.nn.Module):
    """A user's stage that computes outside the loops."""

    moment = "presence"

    def forward(self, belief, scene, timeline, strength):
        return belief.value**0.5


class LouderPresence(PresenceGain):
    def forward(self, *arguments):
        return super().forward(*arguments) ** 0.5


@pytest.mark.parametrize("stage", [Louder, LouderPresence])
def test_only_stages_that_say_so_are_replayed(stage):
    model = copy.deepcopy(load())
    model.enhancer.gain = stage()
    assert streamed(model, noisy(), 320).equal(streamed(model, noisy(), 10**6))


def test_the_state_is_kept_by_name_whatever_the_order_of_the_calls():
    memory, ones = Memory(100), np.ones((1, 1), np.float32)
    for names in "ab", "ba", "ab":
        memory.advance(ones)
        timeline = CausalTimeline(ones, 62.5, memory)
        means = {name: timeline.blocks(ones * ord(name), name).item() for name in names}
        assert means == {"a": ord("a"), "b": ord("b")} and set(memory.windows) == {"a", "b"}
    with pytest.raises(ValueError, match="named 'a'"):
        timeline.blocks(ones, "a")


def test_a_stream_is_what_training_computes_by_torch(model):
    enhancer, audio = model.enhancer, noisy()[..., None]
    spectra, channels = enhancer.analyse(audio, 256)
    timeline = CausalTimeline(channels[0].not_silent, 62.5)
    changes = enhancer.changes(channels, [timeline], enhancer.strength, [None])
    expected = enhancer.synthesise(audio, spectra, changes, 256)
    assert torch.allclose(streamed(model, audio, 320), expected, atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
def test_the_latency_is_at_most_32_ms(rate):
    context, owed = load().make_streaming_context(rate), 0
    for sample in torch.randn(1, rate // 10).split(1, 1):
        owed += 1 - load().enhance_chunk(context, sample).shape[1]
        assert owed / rate <= context.latency <= 0.032
    assert load().flush(context).shape == (1, owed)


@pytest.mark.parametrize("length", [0, 1, 255, 256, 513])
def test_short_streams_keep_their_shape(length):
    audio = torch.randn(2, length, 2, dtype=torch.float64)
    result = streamed(load(), audio, 100)
    assert (result.shape, result.dtype) == (audio.shape, audio.dtype)
    assert streamed(load(), audio.float(), 100, max_attenuation=0).equal(audio.float())


def test_contexts_are_independent_and_can_be_copied(model):
    first, second = model.make_streaming_context(), model.make_streaming_context()
    parts = []
    for index, chunk in enumerate(noisy().split(320, 1)):
        model.enhance_chunk(second, torch.randn(1, 320))
        first = copy.deepcopy(first) if index == 70 else first
        parts.append(model.enhance_chunk(first, chunk))
    batch = streamed(model, torch.cat([noisy(), noisy(seed=1)]), 1000)
    assert torch.cat([*parts, model.flush(first)], 1).equal(batch[:1])


def test_the_state_does_not_grow(model):
    context, sizes = model.make_streaming_context(), []
    for _ in range(3):
        for chunk in noisy(8).split(512, 1):
            model.enhance_chunk(context, chunk)
        sizes.append(len(pickle.dumps(context)))
    assert sizes[2] < sizes[0] + 100


def test_it_starts_in_mid_speech(model):
    samples, clean = (x[5500:] for x in pair(4))
    enhanced = streamed(model, torch.from_numpy(samples)[None], 320)[0].numpy()
    assert si_sdr(enhanced[:8000], clean[:8000]) > si_sdr(samples[:8000], clean[:8000]) - 0.5
    assert si_sdr(enhanced, clean) > si_sdr(samples, clean) + 3


@pytest.mark.parametrize("step", [10, -10])
def test_it_follows_a_step_of_the_noise_within_two_seconds(model, step):
    noise = synthetic_noise(9)
    noise[80000:] *= 10 ** (step / 20)
    enhanced = streamed(model, torch.from_numpy(noise)[None], 320)[0].numpy()
    before, after = (
        decibels(noise[i : i + 8000]) - decibels(enhanced[i : i + 8000]) for i in (72000, 112000)
    )
    assert after > max(before - 4, 12)


def test_misuse_is_named_and_a_bad_chunk_leaves_the_stream_whole():
    context, chunks = load().make_streaming_context(), noisy().split(24000, 1)
    parts = [context.push(chunks[0])]
    for chunk, cause in (
        (torch.zeros(2, 10), "began with"),
        (torch.zeros(10), "shape"),
        (torch.full((1, 600), torch.nan), "NaN"),
    ):
        with pytest.raises(InputError, match=cause):
            context.push(chunk)
    parts += [context.push(chunks[1]), context.flush()]
    assert torch.cat(parts, 1).equal(streamed(load(), noisy(), 320))
    with pytest.raises(InputError, match="flushed"):
        context.push(chunks[0])


def test_the_command_streams_pcm():
    pcm = (torch.stack([noisy(1), noisy(1, seed=1)], -1) * 32768).round()
    options = "stream", "--rate=16000", "--channels=2"
    done = python("-m", "mixmax_sb", *options, input=pcm.short().numpy().tobytes())
    expected = (streamed(load(), pcm / 32768, 320) * 32768).round().flatten()
    assert done.returncode == 0 and np.array_equal(np.frombuffer(done.stdout, "<i2"), expected)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"RIFF" + bytes(99), "raw"), (bytes(7), "within a sample")]
)
def test_bytes_that_are_not_pcm(data, cause):
    with pytest.raises(InputError, match=cause):
        stream_pcm(load().make_streaming_context(), io.BytesIO(data), io.BytesIO(), 1, "s16le")
