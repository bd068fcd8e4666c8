"""What CUDA and Apple's GPUs need, shown on the meta device, which stands in for both."""

import copy

import pytest
import torch
from helpers import load, noisy, untrained
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mixmax_sb import FrontEnd, MixMaxEnhancement
from mixmax_sb.enhancer import Job
from mixmax_sb.maths.subbands import whitening
from mixmax_sb.stages import SpeechGmm, Stft
from mixmax_sb.training.em import Em


class NoDoubles(TorchDispatchMode):
    """Refuses float64 off the CPU, as ``mps`` does. What leaves the device reads as ``value``."""

    def __init__(self, value=None):
        super().__init__()
        self.value = value

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.ops.aten._to_copy.default and args[0].is_meta:
            assert kwargs.get("dtype") != torch.float64
            if str(kwargs.get("device")) == "cpu":
                return self.value(args[0]).to(kwargs.get("dtype") or args[0].dtype)
        result = function(*args, **kwargs)
        tensors = [x for x in tree_leaves(result) if isinstance(x, torch.Tensor)]
        assert not any(x.is_meta and x.dtype == torch.float64 for x in tensors), function
        return result


class HostCopies(TorchDispatchMode):
    """Counts the operations that take an array from the CPU to the device."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        given = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor)]
        self.count += getattr(result, "is_meta", False) and any(x.is_cpu and x.ndim for x in given)
        return result


@pytest.mark.parametrize("rate", [16000, 48000])
def test_only_the_first_call_copies_from_the_host(model, rate):
    enhancer, counts = copy.deepcopy(model.enhancer), []
    for length in 1000, 1500:
        with HostCopies() as copies:
            enhancer.enhance_span(torch.empty(2, length, 2, device="meta"), model.job(rate))
        counts.append(copies.count)
    assert counts[0] > 0 == counts[1]


class GruWeights(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.gru:
            self.seen.append(args[2])
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("make", [lambda: load("gmm", estimator="multidim"), untrained])
def test_the_stages_need_no_float64_and_give_cudnn_one_buffer(make):
    enhancer, samples = make().enhancer, torch.empty(2, 1000, 1, device="meta")
    with NoDoubles(), GruWeights() as grus:
        assert enhancer.enhance_span(samples, Job(16000, enhancer.strength)).is_meta
    assert bool(grus.seen) == (make is untrained)
    for weights in grus.seen:
        ends = torch.tensor([x.numel() for x in weights]).cumsum(0).tolist()
        assert [x.storage_offset() for x in weights] == [0, *ends[:-1]]
        assert all(x._base is weights[0]._base and x.is_contiguous() for x in weights)


def test_lengths_and_subbands_need_no_float64():
    with NoDoubles(lambda x: torch.ones(x.shape)):
        assert FrontEnd(load())(noisy(1), torch.empty(1, device="meta")).any()
    with NoDoubles(lambda x: torch.eye(len(x))):
        assert whitening([torch.empty(3, 3, device="meta")]).total.values.equal(torch.ones(3, 3))


def test_em_keeps_its_float64_off_apple_gpus(monkeypatch):
    gmm = SpeechGmm(Stft(8000, 128, "hann"), components=2)
    known = {x.shape: x for x in (gmm.used, *gmm.buffers())} | {(65,): gmm.sizes}
    gmm.to("meta")
    monkeypatch.setattr(torch.Tensor, "is_mps", property(lambda x: x.is_meta))
    with NoDoubles(lambda x: known.get(x.shape, torch.full(x.shape, 5.0))):
        em = Em(gmm)
        sums, _ = em.expect(torch.empty(9, 65, device="meta"))
        em.maximise(sums)
    assert sums.is_cpu and sums.dtype == torch.float64


def test_a_model_on_a_device_serves_cpu_input_without_touching_it(model):
    """A forked worker may not touch CUDA. Reading a meta tensor fails likewise."""
    elsewhere = MixMaxEnhancement.from_hparams(model.source, run_opts={"device": "meta"})
    assert FrontEnd(elsewhere)(noisy(1)).equal(FrontEnd(model)(noisy(1)))
