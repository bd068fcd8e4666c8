"""Synthetic files in TIMIT's layouts."""

import json
from collections import Counter

import numpy as np
import pytest
from helpers import DATA, real_audio, write

from mixmax_sb import InputError
from mixmax_sb.corpora.timit import read_timit


def ldc(root, case=str, container="NIST"):
    for split, count in ("TRAIN", 45), ("TEST", 3):
        for speaker in (
            f"{sex}{split[1]}A{chr(65 + i // 10)}{i % 10}" for sex in "MF" for i in range(count)
        ):
            for sentence in "SA1", "SX26":
                write(
                    root / case(f"{split}/DR1/{speaker}/{sentence}.WAV"),
                    np.zeros(9),
                    format=container,
                )
    return root


@pytest.mark.parametrize(("case", "container"), [(str.upper, "NIST"), (str.lower, "WAV")])
def test_ldcs_layout(tmp_path, case, container):
    root = ldc(tmp_path / "test" / "train", case, container)  # Those names must not mislead.
    write(root / case("TEST/DR1/MEAA0/SA1.WAV.wav"), np.zeros(9))
    chosen = read_timit(root, speakers=40, seed=1)
    assert Counter(r.speaker[:2] for r in chosen) == {"mr": 80, "fr": 80}
    assert chosen == read_timit(root, speakers=40, seed=1) != read_timit(root, speakers=40, seed=2)
    assert Counter(r.speaker[:2] for r in read_timit(root, split="test")) == {"me": 6, "fe": 6}
    spread = read_timit(root, sentences=25)
    assert len(spread) == len({r.speaker for r in spread}) == 50


def test_nltks_layout_is_split_by_speaker_and_says_what_it_used(tmp_path, caplog):
    for speaker in (f"{sex}abc{i}" for sex in "mf" for i in range(3)):
        write(tmp_path / f"dr2-{speaker}" / "sa1.wav", np.zeros(9), format="NIST")
    train, test = (
        {r.speaker for r in read_timit(tmp_path, None, s, 40)} for s in ("train", "test")
    )
    assert (len(train), len(test), train & test) == (4, 2, set())
    assert "4 sentences of 2 men (of 40 wanted) and 2 women" in caplog.text


def test_speechbrains_manifest(tmp_path):
    paths = sorted(ldc(tmp_path).glob("TRAIN/*/*/SX26.WAV"))
    rows = {
        f"{p.parent.name}_SX26": {"wav": str(p), "duration": 1, "spk_id": p.parent.name}
        for p in paths
    }
    (tmp_path / "train.json").write_text(json.dumps(rows))
    assert Counter(r.speaker[0] for r in read_timit(tmp_path / "train.json", speakers=40)) == {
        "M": 40,
        "F": 40,
    }


def test_another_corpus_is_refused(corpus):
    with pytest.raises(InputError, match="not TIMIT"):
        read_timit(corpus)


@real_audio
def test_the_public_sample():
    train, test = (
        {r.speaker for r in read_timit(DATA / "timit-sample", split=s)} for s in ("train", "test")
    )
    assert (len(train), len(test), train & test) == (10, 6, set())


def test_a_file_that_lost_a_byte_is_named_and_left_out(tmp_path, caplog):
    damaged = ldc(tmp_path) / "TEST/DR1/MEAA0/SA1.WAV"
    damaged.write_bytes(damaged.read_bytes()[:-1])
    assert len(read_timit(tmp_path, split="test")) == 11 and str(damaged) in caplog.text
