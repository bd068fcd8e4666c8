import json

import numpy as np
import pytest
from helpers import write

from mixmax_sb import InputError
from mixmax_sb.corpora.manifests import read_transcripts
from mixmax_sb.corpora.recordings import hold_out, read_recordings

CSV = "ID,duration,wav,spk_id\n007,1.0,$data_root/é a.wav,p1\nb,1.0,b.wav,p2\n"


@pytest.fixture
def read(tmp_path):
    for name in "é a.wav", "b.wav":
        write(tmp_path / name, np.zeros(16000))

    def read(content, name="list.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(r.id, r.path.name, r.speaker, r.seconds) for r in read_recordings(tmp_path / name)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        "sep=;\n" + CSV.replace(",", ";").replace("1.0", "1,0"),
        CSV.replace(",", "\t"),
        "Interviews; second batch,,,\n\n" + CSV,
        CSV.replace("é", "e\u0301"),
        CSV.replace(",", " , ").replace("ID", "id") + "\n,,,\n",
        CSV.replace("\n", ",,\r").replace("b.wav", '"b.wav"'),
        CSV.replace("$data_root/", "$data_root\\").replace("b.wav", ".\\b.wav"),
    ],
)
def test_a_csv_as_spreadsheets_save_it(read, content):
    assert read(content) == [("007", "é a.wav", "p1", 1), ("b", "b.wav", "p2", 1)]


def test_json_with_segments(read):
    rows = {
        "a": {"wav": {"file": "{data_root}/b.wav", "start": 4000, "stop": 12000}, "spk_id": 3},
        "b": {"clean_wav": "{data_root}/é a.wav", "noisy_wav": "x"},
    }
    assert read(json.dumps(rows), "list.json") == [
        ("a", "b.wav", "3", 0.5),
        ("b", "é a.wav", "é a", 1),
    ]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (CSV.encode("cp1252"), "a.csv", "UTF-8"),
        (CSV.replace("007", "b"), "a.csv", "more than once"),
        (CSV.replace("b.wav", "c.wav"), "a.csv", "c.wav: No such file"),
        (CSV.replace("b.wav", "b,c.wav"), "a.csv", "line 3"),
        (CSV.replace("wav,spk", "file,spk"), "a.csv", "has no wav"),
        (CSV.partition("\n")[2], "a.csv", "header"),
        ("ID,wav,start,stop\na,b.wav,16000,99999", "a.csv", "asks for samples"),
        ("ID,wav,start,stop\na,b.wav,900,100", "a.csv", "after stop"),
        ("ID;wav;start;stop\na;b.wav;0,2;0,9", "a.csv", "count samples"),
        ("ID;wav;start;stop\na;b.wav;1.000;900.000", "a.csv", "count samples"),
        ("ID,wav,start,stop,duration\na,b.wav,100,400,300.0", "a.csv", "count samples"),
        ('{"a": {"wav": {"file": "b.wav", "start": 0.5, "stop": 2.5}}}', "a.json", "count samples"),
        ('{"a": {"wav": "b.wav", "start": 0.2, "stop": 0.9}}', "a.json", "count samples"),
        ('{"a": {"wav": "b.wav", "start": 1.0, "stop": 3.0}}', "a.json", "count samples"),
        ('{"a": {"wav": {"files": ["b.wav"]}}}', "a.json", "one file name"),
        ('{"a": {"wav": "b.wav"},}', "a.json", "not valid JSON"),
        ("[]", "a.json", "must look like"),
    ],
)
def test_a_bad_manifest_names_its_fault(read, content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


@pytest.mark.parametrize(
    ("start", "stop", "expected"),
    [
        ("4000.0", "12000.0", 0.5),
        (4000, "", 0.75),
        (4000, 4000, 0.75),
        (8000, 99999, 0.5),
        ("", 4000, 0.25),
    ],
)
def test_segments_end_as_in_speechbrain(read, start, stop, expected):
    assert read(f"ID,wav,start,stop\na,b.wav,{start},{stop}")[0][3] == expected


def test_a_librispeech_speaker_is_not_a_chapter(read):
    rows = "103-1240-0000,b.wav,103-1240", "103-1241-0007,b.wav,103-1241", "x,b.wav,12-34"
    assert [r[2] for r in read("\n".join(["ID,wav,spk_id", *rows]))] == ["103", "103", "12-34"]


def test_the_channel_column_chooses_a_side_of_the_call(tmp_path):
    write(tmp_path / "call.wav", np.tile([0.25, -0.5], (800, 1)), 8000)
    (path := tmp_path / "a.csv").write_text(
        "ID,wav,channel\n"
        + "".join(f"{i},call.wav,{c}\n" for i, c in enumerate(["A", "B", 0, 1, ""]))
    )
    assert [r.read(8000)[9] for r in read_recordings(path)] == [0.25, -0.5, 0.25, -0.5, -0.125]
    path.write_text("ID,wav,channel\na,call.wav,2")
    with pytest.raises(InputError, match="count from 0"):
        read_recordings(path)


def test_transcripts(tmp_path):
    (path := tmp_path / "words.tsv").write_bytes(
        "a\tIt's  so \r\n\r\nb two words".encode("utf-8-sig")
    )
    assert read_transcripts(path) == {"a": "It's  so", "b": "two words"}
    path.write_text('a;so, so\nb c\t"two"\n;;\n')
    assert read_transcripts(path) == {"a": "so, so", "b c": "two"}
    path.write_text('"a"\t"so ""it""\nis"\nb\t\ttwo\xa0words', "utf-8")
    assert read_transcripts(path) == {"a": 'so "it" is', "b": "two words"}
    path.write_text('wrd,duration,ID\n"so, so",1.0,a\n')
    assert read_transcripts(path) == {"a": "so, so"}
    path.write_text("a\twords\ta remark")
    with pytest.raises(InputError, match="line 1"):
        read_transcripts(path)


def test_validation_holds_out_whole_speakers(tmp_path):
    for name in (f"s{speaker}/{take}.wav" for speaker in range(5) for take in range(3)):
        write(tmp_path / name, np.zeros(9))
    train, valid = hold_out(read_recordings(tmp_path), 0.3, seed=1)
    assert (len(train), len(valid)) == (9, 6)
    assert not {r.speaker for r in train} & {r.speaker for r in valid}
