"""YAML and options as people write them."""

import pytest
from helpers import ROOT, python

from mixmax_sb import InputError
from mixmax_sb.recipe import Recipe
from mixmax_sb.resources import HPARAMS
from mixmax_sb.settings import Document

YAML = (HPARAMS / "train" / "gmm.yaml").read_text()


@pytest.mark.parametrize("name", ["2024", "no", "a: b #c", "1e3", "<seed>", "é 'x\"", "~/x"])
def test_a_name_stays_text(name, tmp_path):
    recipe = Recipe.load("train", ["--speech", name, f"--output_folder={name}"])
    assert recipe.hparams.speech == recipe.hparams.output_folder == name
    (tmp_path / "saved.yaml").write_text(recipe.document.text, "utf-8")
    assert Document(tmp_path / "saved.yaml").build()["speech"] == name


def test_options_find_their_place():
    recipe = Recipe.load(
        "train", ["--speech=[a, b]", "--learning_rate=1e-2", "--components", "8", "--debug"]
    )
    assert recipe.hparams.speech == ["a", "b"] and recipe.hparams.learning_rate == 0.01
    assert recipe.hparams.settings == {"components": 8} and recipe.run_opts.debug


def test_windows_line_ends_and_a_byte_order_mark(tmp_path):
    (path := tmp_path / "own.yaml").write_bytes(YAML.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Recipe.load("train", [str(path), "--speech=a"]).hparams.seed == 1234


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (YAML.encode("utf-16"), "UTF-8"),
        (b"settings:\n\tcomponents: 3", "tabs"),
        (b"seed: 1\nseed: 2", "duplicate"),
        (b"", "name: value"),
        (b"seed: 1\nspeech: a", "em_epochs"),
    ],
)
def test_bad_yaml(tmp_path, content, cause):
    (path := tmp_path / "own.yaml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        _ = Recipe.load("train", [str(path)]).hparams.em_epochs


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "needs --speech"),
        (["nural"], "gmm, neural"),
        (["--speech=a", "--componets=3"], "components"),
        (["--speech=a", "--em_epochs=ten"], "whole number"),
        (["--speech=a", "--components=ten"], "whole number"),
        (["--speech=a", "b"], "Unexpected"),
    ],
)
def test_bad_options(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Recipe.load("train", arguments)


@pytest.mark.parametrize(
    "script", sorted((ROOT / "recipes").glob("*.py")), ids=lambda path: path.stem
)
def test_each_script_is_its_subcommand(script):
    assert f"mixmax-sb {script.stem} [YAML]" in python(script, "--help", text=True).stdout
