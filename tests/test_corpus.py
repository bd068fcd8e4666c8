"""A manifest through ``mixmax-sb enhance``, checked by SpeechBrain's own readers."""

import json

import numpy as np
import pytest
from helpers import command, enhance, load, pair, python, read, write
from speechbrain.dataio.dataio import load_data_csv, load_data_json, read_audio

CSV = (
    "ID,duration,wav,start,stop,Spk ID,wrd\n"
    'z,0.5,$data_root/b/x.wav,4000,12000,007,"=Yes, ""é"""\n'
    "a,1.0,$data_root/a/x.flac,0,0,p2,no\n"
    "m,0.25,$data_root/b/x.wav,12000,16000,007,so\n"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for seed, name in enumerate(["a/x.flac", "b/x.wav"]):
        write(tmp_path / "data" / name, pair(1, seed=seed)[0])
    (tmp_path / "data" / "train.csv").write_text(CSV, "utf-8")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_twins(before, after, column):
    assert list(after) == list(before)
    for old, new in zip(before.values(), after.values(), strict=True):
        source, target = old.pop(column), new.pop(column)
        if isinstance(source, dict):
            assert len(read_audio(target)) == source["stop"] - source["start"]
            source, target = source["file"], target["file"]
        assert list(old.items()) == list(new.items())
        assert np.allclose(read(target), enhance(load(), read(source)), atol=4e-5)


def test_a_csv_comes_back_with_every_other_column(folder, caplog):
    for _ in range(2):
        assert command("enhance", "data/train.csv", "-o", "out") == 0
    assert "2 enhanced" in caplog.text and "2 already there" in caplog.text
    before = load_data_csv("data/train.csv", {"data_root": "data"})
    assert load_data_csv("out/train.csv")["a"]["wav"] == str(folder / "out/a/x.flac")
    assert_twins(before, load_data_csv("out/train.csv"), "wav")


def test_json_with_its_audio_elsewhere(folder):
    segment = {"file": "{data_root}/b/x.wav", "start": 100, "stop": 900}
    rows = {
        "b": {"noisy_wav": segment, "clean_wav": "{data_root}/a/x.flac", "length": 0.05},
        "a": {"noisy_wav": "{data_root}/a/x.flac", "words": ["é", None]},
    }
    (folder / "valid.json").write_text(json.dumps(rows))
    assert command("enhance", "valid.json", "-o", "out", "--data-root=data") == 0
    before, after = (
        load_data_json(p, {"data_root": "data"}) for p in ("valid.json", "out/valid.json")
    )
    assert_twins(before, after, "noisy_wav")


def test_no_manifest_lists_a_corpus_with_a_hole(folder, caplog):
    (folder / "data/a/x.flac").rename(aside := folder / "aside.flac")
    assert command("enhance", "data/train.csv", "-o", "out") == 1
    assert "x.flac: No such file" in caplog.text and not (folder / "out/train.csv").exists()
    aside.rename(folder / "data/a/x.flac")
    assert command("enhance", "data/train.csv", "-o", "out") == 0
    assert (
        "1 enhanced, 0 failed, 1 already" in caplog.text
        and len(load_data_csv("out/train.csv")) == 3
    )


def test_a_manifest_in_the_way_is_kept(folder):
    assert command("enhance", "data/train.csv", "-o", "data", "--overwrite") == 1
    (folder / "out").mkdir()
    (folder / "out/train.csv").write_text("mine")
    assert command("enhance", "data/train.csv", "-o", "out") == 1
    assert (folder / "out/train.csv").read_text() == "mine"


def test_under_torchrun_the_processes_share_the_files(folder, caplog):
    launch = "-m", "torch.distributed.run", "--nproc_per_node=2", "--standalone"
    line = "--local_addr=127.0.0.1", "-m", "mixmax_sb", "enhance", "data/train.csv", "-o", "out"
    done = python(*launch, *line, text=True)
    assert done.returncode == 0 and done.stderr.count("2 enhanced, 0 failed") == 1, done.stderr
    assert [p.read_text().count("\n") for p in (folder / "out").glob(".*.jsonl")] == [1, 1]
    before = load_data_csv("data/train.csv", {"data_root": "data"})
    assert_twins(before, load_data_csv("out/train.csv"), "wav")
    assert command("enhance", "data/train.csv", "-o", "out") == 0 and "2 already" in caplog.text
