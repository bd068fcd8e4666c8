import re

import numpy as np
import pytest
from helpers import DATA, command, pair, real_audio, write


@real_audio
def test_du_and_huos_rows_at_0_db(tmp_path):
    data = f"--timit={DATA}/timit-sample", f"--noizeus={DATA}/dev/noizeus"
    assert command("reproduce", "du_huo", *data, "--snrs=[0]", f"--output_folder={tmp_path}") == 0
    tables = (tmp_path / "tables.md").read_text()

    def row(table, system):
        """Ours and the published, in white noise, babble, restaurant and street."""
        line = re.search(rf"\| 0 \| {system} .*", tables[tables.index(table) :])[0]
        return np.array(re.findall(r"(-?[\d.]+) \((-?[\d.]+)\)", line), float).T

    for system, published in ("noisy", -7.41), ("NO_MAX", -0.75):
        ours, theirs = row("Table 1", system)
        assert theirs[0] == published and ours[0] == pytest.approx(published, abs=2.5)
    # The paper's headline: EM on the noise gains in babble, and in the other two restless noises.
    gains = row("Table 3", "MAX_PLA")[0] - row("Table 3", "NO_PLA")[0]
    assert all(gains[1:] > 0.4)
    assert "| noise clip |" in tables


def test_yeminys_experiment_on_synthetic_speakers(corpus, tmp_path):
    for seed, speaker in enumerate(["mabc0", "mabc1", "fabc0", "fabc1"]):
        write(tmp_path / "timit" / f"dr1-{speaker}" / "sa1.wav", pair(2, seed=seed)[1])
    out, data = tmp_path / "out", (f"--timit={tmp_path}/timit", f"--noisex={corpus}/noise")
    assert command("reproduce", "yeminy", *data, "--snrs=[0, 5]", f"--output_folder={out}") == 0
    control = re.search(r"white noise, 7 bins \| ([\d.]+)", (out / "tables.md").read_text())
    # Under a Hann window adjacent powers correlate by 4/9, and their logs by Li2(4/9) / Li2(1).
    assert float(control[1]) == pytest.approx(0.308, abs=0.02)
    assert (out / "figure1.png").exists() and (out / "figure2.png").exists()
