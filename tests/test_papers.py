import re

import pytest
from helpers import DATA, command, pair, real_audio, write


@real_audio
def test_du_and_huos_white_noise_rows(tmp_path):
    data = f"--timit={DATA}/timit-sample", f"--noizeus={DATA}/dev/noizeus"
    assert command("reproduce", "du_huo", *data, "--snrs=[0]", f"--output_folder={tmp_path}") == 0
    tables = (tmp_path / "tables.md").read_text()
    assert tables.count("| street | 0 |") == 4
    cells = re.findall(r"(-?[\d.]+) \((-?[\d.]+)\)", re.search(r"\| white \| 0 .*", tables)[0])
    assert [published for _, published in cells] == ["-7.41", "-0.75"]
    assert all(float(ours) == pytest.approx(float(published), abs=2.5) for ours, published in cells)


def test_yeminys_experiment_on_synthetic_speakers(corpus, tmp_path):
    for seed, speaker in enumerate(["mabc0", "mabc1", "fabc0", "fabc1"]):
        write(tmp_path / "timit" / f"dr1-{speaker}" / "sa1.wav", pair(2, seed=seed)[1])
    out, data = tmp_path / "out", (f"--timit={tmp_path}/timit", f"--noisex={corpus}/noise")
    assert command("reproduce", "yeminy", *data, "--snrs=[0, 5]", f"--output_folder={out}") == 0
    control = re.search(r"white noise, 7 bins \| ([\d.]+)", (out / "tables.md").read_text())
    # Under a Hann window adjacent powers correlate by 4/9, and their logs by Li2(4/9) / Li2(1).
    assert float(control[1]) == pytest.approx(0.308, abs=0.02)
    assert (out / "figure1.png").exists() and (out / "figure2.png").exists()
