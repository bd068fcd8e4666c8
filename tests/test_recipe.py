"""YAML and options as people write them."""

import re
import sys

import pytest
from helpers import ROOT, TORCHRUN, load, noisy, python

from mixmax_sb import InputError, MixMaxEnhancement, bundled_model
from mixmax_sb.config.document import Document
from mixmax_sb.config.options import load_recipe
from mixmax_sb.config.packaged import HPARAMS
from mixmax_sb.evaluation.systems import load_systems

YAML = (HPARAMS / "train" / "gmm.yaml").read_text()


@pytest.mark.parametrize("name", ["2024", "no", "a: b #c", "1e3", "a=b", "1:30", "é 'x\"", "~/x"])
def test_a_name_stays_text(name, tmp_path):
    hparams, _ = load_recipe("train", ["--data_folder", name, f"--output_folder={name}"])
    assert hparams["output_folder"] == hparams["data_folder"] == name
    assert load_recipe("train", ["--speech", name])[0]["speech"] == name
    (tmp_path / "saved.yaml").write_text(hparams.document.text, "utf-8")
    assert Document(tmp_path / "saved.yaml").build()["speech"] == name


def test_options_find_their_place():
    hparams, run_opts = load_recipe(
        "train", ["--speech=[a, b]", "--learning_rate=1e-2", "--components", "8", "--debug"]
    )
    assert hparams["speech"] == ["a", "b"] and hparams["learning_rate"] == 0.01
    assert hparams["settings"] == {"components": 8} and run_opts.debug


def test_windows_line_ends_and_a_byte_order_mark(tmp_path):
    (path := tmp_path / "own.yaml").write_bytes(YAML.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_recipe("train", [str(path), "--speech=a"])[0]["seed"] == 1234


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
        _ = load_recipe("train", [str(path)])[0]["em_epochs"]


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
        load_recipe("train", arguments)[0].data("speech")


@pytest.mark.parametrize(
    "script", sorted((ROOT / "recipes").glob("[a-z]*.py")), ids=lambda path: path.stem
)
def test_each_script_is_its_subcommand(script):
    assert f"mixmax-sb {script.stem} [YAML]" in python(script, "--help", text=True).stdout


def own_copy(folder, kind, *lines, **replaced):
    """Save the packaged default of a kind with more lines, or with other values for some."""
    text = (HPARAMS / kind / f"{'gmm' if kind == 'train' else kind}.yaml").read_text()
    for name, value in replaced.items():
        text = re.sub(rf"(?m)^{name}:.*", f"{name}: {value}", text)
    (folder / "own.yaml").write_text("\n".join([text, *lines]))
    return str(folder / "own.yaml")


def systems_of(path, *options):
    hparams, _ = load_recipe("evaluate", [path, *options])
    systems = load_systems(hparams["systems"], hparams["settings"], "cpu")
    return {name: model.hparams for name, model in systems.items()}


def test_references_inside_systems_and_settings(tmp_path):
    path = own_copy(
        tmp_path,
        "evaluate",
        "max_attenuation: 7",
        "choice: !new:mixmax_sb.stages.Vts",
        systems="{a: {max_attenuation: !ref <max_attenuation>}, b: gmm}",
        settings="{estimator: !ref <choice>}",
    )
    a, b = systems_of(path, "--max_attenuation=9").values()
    assert (a.max_attenuation, b.max_attenuation) == (9, load("gmm").hparams.max_attenuation)
    assert type(a.estimator).__name__ == type(b.estimator).__name__ == "Vts"


def test_an_include_is_followed_and_saved(tmp_path):
    (tmp_path / "gentle.yaml").write_text("max_attenuation: 4")
    path = own_copy(tmp_path, "evaluate", settings="!include:gentle.yaml")
    saved = load_recipe("evaluate", [path, "--estimator=pla"])[0].document.text
    (tmp_path / "gentle.yaml").unlink()
    (tmp_path / "saved.yaml").write_text(saved)
    [system] = systems_of(str(tmp_path / "saved.yaml")).values()
    assert (system.max_attenuation, system.estimator) == (4, "pla")


def test_a_line_added_to_a_copy_works_as_its_option_does(tmp_path):
    path = own_copy(tmp_path, "evaluate", "max_attenuation: 3", "noprogressbar: true")
    assert systems_of(path)["neural"].enhancer.strength.max_attenuation == 3
    assert systems_of(path, "--max-attenuation=5")["neural"].max_attenuation == 5
    assert load_recipe("evaluate", [path])[1].noprogressbar


def test_a_line_that_nothing_reads_is_named(tmp_path, caplog):
    with pytest.raises(InputError, match="Did you mean max_attenuation"):
        load_recipe("evaluate", [own_copy(tmp_path, "evaluate", "max_atenuation: 3")])
    assert load_recipe("train", [own_copy(tmp_path, "train", "mine: 3")])[0]["mine"] == 3
    assert "mine is no setting" in caplog.text


def test_overrides_need_not_match():
    new = {"overrides": {"note": 5, "max_attenuation": 6}}
    model = MixMaxEnhancement.from_hparams(**new, overrides_must_match=False)
    assert model.hparams.note == 5 and model.enhancer.strength.max_attenuation == 6
    with pytest.raises(InputError, match="note"):
        MixMaxEnhancement.from_hparams(**new)


def test_an_override_replaces_an_object_or_merges_into_it():
    overrides = """
        estimator: !new:mixmax_sb.stages.Pla {slopes: [0, 0.3, 0.7, 1]}
        gain: !new:mixmax_sb.stages.MmseGain {stft: !ref <stft>}
        adaptation: {noise_seconds: 1.5}
    """
    enhancer = MixMaxEnhancement.from_hparams("gmm", overrides=overrides).enhancer
    assert type(enhancer.inference.estimator).__name__ == "Pla"
    assert type(enhancer.gain).__name__ == "MmseGain"
    assert (enhancer.adaptation.noise_seconds, enhancer.adaptation.floor_seconds) == (1.5, 1.6)


def test_a_hub_id_whose_owner_is_also_a_folder(tmp_path, monkeypatch):
    def download(repo_id, filename, **_):
        assert repo_id == "owner/model"
        return f"{bundled_model('neural')}/{filename}"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "owner").mkdir()
    assert MixMaxEnhancement.from_hparams("owner/model")(noisy()).equal(load("neural")(noisy()))


@pytest.mark.skipif(sys.platform != "linux", reason="It lists threads through /proc.")
def test_no_thread_of_gloo_outlives_a_recipe(tmp_path):
    (tmp_path / "wrap.py").write_text(
        "from pathlib import Path\n"
        "from mixmax_sb.runs.launch import launch, torch\n"
        "def names():\n"
        "    return ''.join(p.read_text() for p in Path('/proc/self/task').glob('*/comm'))\n"
        "def wrap(*_):\n"
        "    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))\n"
        "    assert 'gloo' in names()\n"
        "assert launch('train', wrap, ['--device=cpu']) == 0 and 'gloo' not in names()\n"
    )
    done = python(*TORCHRUN, "--nproc_per_node=1", tmp_path / "wrap.py", text=True)
    assert done.returncode == 0, done.stderr


def test_a_quoted_number_is_a_number_where_one_belongs(tmp_path):
    text = (ROOT / "hparams" / "evaluate" / "evaluate.yaml").read_text()
    text = text.replace("seed: 1234", 'seed: "7"').replace("snrs: [0,", 'snrs: ["-5",')
    (path := tmp_path / "a.yaml").write_text(text.replace("data_folder: null", 'data_folder: "24"'))
    hparams = load_recipe("evaluate", [str(path)])[0]
    assert (hparams["seed"], hparams["snrs"][0], hparams["data_folder"]) == (7, -5, "24")
