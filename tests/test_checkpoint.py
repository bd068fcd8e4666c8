import shutil
from pathlib import Path

import pytest
import torch

from mixmax_sb import InputError, MixMaxEnhancement, bundled_model


@pytest.fixture
def file(tmp_path):
    return shutil.copytree(bundled_model("gmm"), tmp_path / "model") / "model.ckpt"


def edited(change):
    def edit(path):
        content = torch.load(path)
        change(content)
        torch.save(content, path)

    return edit


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "truncated"),
        (flip_a_bit, "checksum"),
        (lambda path: torch.save({"weight": torch.ones(1)}, path), "not a mixmax_sb model"),
        (lambda path: torch.save(Path(), path), "not a model"),
        (
            lambda path: shutil.copy(Path(bundled_model("neural"), path.name), path),
            "does not match",
        ),
        (edited(lambda content: content.update(format=99)), "Upgrade"),
        (edited(lambda content: content["weights"].pop("gmm.means")), "gmm.means"),
        (edited(lambda content: content["weights"]["gmm.means"].fill_(torch.nan)), "not a finite"),
    ],
)
def test_a_bad_file_is_an_error(file, damage, cause):
    damage(file)
    with pytest.raises(InputError, match=cause):
        MixMaxEnhancement.from_hparams(file.parent)


@pytest.mark.parametrize("change", [{"components": 8}, {"window": "hann"}, {"sample_rate": 8000}])
def test_yaml_that_does_not_match_the_weights_is_an_error(change):
    with pytest.raises(InputError, match="YAML"):
        MixMaxEnhancement.from_hparams("gmm", overrides=change)


@pytest.mark.parametrize("name", ["gmm", "neural"])
def test_bundled_models_are_small_and_credited(name):
    folder = Path(bundled_model(name))
    assert (folder / "model.ckpt").stat().st_size < 8e6
    assert "LibriSpeech" in (folder / "README.md").read_text()
