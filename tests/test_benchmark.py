"""That the benchmark runs. Its figures are for people to read."""

import shutil

import pytest
from helpers import command
from mixmax_sb.benchmarks.timing import interleaved


def test_calls_take_turns():
    order = []
    times = interleaved({name: lambda name=name: order.append(name) for name in "ab"}, 2)
    assert order == list("ababab") and list(times) == list("ab")


def test_the_sections_that_need_no_peer(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("mixmax_sb.benchmarks.files._FILES", 10)
    options = f"--audio={corpus}/noisy", "--sections=[cores, em]", "--rounds=1"
    assert command("benchmark", *options, f"--output_folder={tmp_path}") == 0
    text = (tmp_path / "benchmark.md").read_text()
    assert "numba" in text and "| padded batch of 32 |" in text and "| scikit-learn |" in text


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_a_long_file_is_timed_beside_ffmpeg(corpus, tmp_path):
    options = f"--audio={corpus}/noisy", "--sections=long_file", "--long_seconds=3"
    assert command("benchmark", *options, f"--output_folder={tmp_path}") == 0
    assert "| neural |" in (tmp_path / "benchmark.md").read_text()
