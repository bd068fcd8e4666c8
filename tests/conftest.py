import gc
import sys

import hypothesis
import pytest
import torch
from helpers import command, load, pair, write
from speechbrain.utils.importutils import LazyModule

from mixmax_sb.corpora.synthetic import synthetic_noise

# Hypothesis inspects every module, which would make SpeechBrain's aliases import their extras.
for name in [name for name, module in sys.modules.items() if isinstance(module, LazyModule)]:
    del sys.modules[name]

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Each search for garbage would go through all of the libraries' objects.


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["gmm", "neural"])
def model(request):
    return load(request.param)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Seven synthetic speakers, clean and noisy, and two synthetic noises."""
    folder = tmp_path_factory.mktemp("corpus")
    for seed in range(7):
        for kind, samples in zip(("noisy", "clean"), pair(3, seed=seed), strict=True):
            write(folder / kind / f"s{seed}_a.wav", samples)
    for seed in range(2):
        write(folder / "noise" / f"fan{seed}.flac", synthetic_noise(6, seed=100 + seed))
    return folder


@pytest.fixture(scope="session")
def paper_run(corpus, tmp_path_factory):
    """A small model of the papers' kind, trained on that corpus."""
    folder = tmp_path_factory.mktemp("papers") / "run"
    options = "--system=papers", "--components=6", "--subbands=3", "--em_epochs=4"
    assert not command(
        "train", f"--speech={corpus / 'clean'}", f"--output_folder={folder}", *options
    )
    return folder
