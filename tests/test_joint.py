"""A front end that is trained with its recogniser, in a stock ``Brain``."""

import sys
from pathlib import Path

import pytest
import speechbrain as sb
import torch
from helpers import TORCHRUN, agreement, command, load, noisy, python, untrained
from hyperpyyaml import load_hyperpyyaml
from speechbrain.lobes.features import Fbank
from speechbrain.processing.features import InputNormalization
from speechbrain.utils.parameter_transfer import Pretrainer

from mixmax_sb import FrontEnd, InputError, attach
from mixmax_sb.inference import joint

# As in the conformer recipes, compute_features is not among the modules.
RECIPE = """
compute_features: !new:speechbrain.lobes.features.Fbank
output: !new:torch.nn.Linear [40, 5]
modules:
    output: !ref <output>
counter: !new:speechbrain.utils.epoch_loop.EpochCounter [1]
checkpointer: !new:speechbrain.utils.checkpoints.Checkpointer
    checkpoints_dir: FOLDER
    recoverables:
        output: !ref <output>
opt_class: !name:torch.optim.Adam
    lr: 0.03

denoise: !apply:mixmax_sb.attach
    host: !ref <compute_features>
    enhancer: gmm
    train_in: [!ref <modules>, !ref <checkpointer>]
"""


class Ctc(sb.Brain):
    def compute_forward(self, batch, stage):
        features = self.hparams.compute_features(batch)
        return self.modules.output(features / 40).float().log_softmax(-1)

    def compute_objectives(self, scores, batch, stage):
        whole = torch.ones(1)
        return sb.nnet.losses.ctc_loss(scores, torch.tensor([[1, 2, 3, 4]]), whole, whole, 0)


def brain(folder, **run_opts):
    """The recogniser is frozen, so only the front end can lower its loss."""
    torch.manual_seed(0)
    hparams = load_hyperpyyaml(RECIPE.replace("FOLDER", str(folder)))
    hparams["output"].requires_grad_(False)
    options = {"device": "cpu", "noprogressbar": True, **run_opts}
    return Ctc(hparams["modules"], hparams["opt_class"], hparams, options, hparams["checkpointer"])


def fit(trainer, batches):
    trainer.fit(trainer.hparams.counter, torch.utils.data.DataLoader(batches, batch_size=None))
    return trainer.hparams.denoise.front_end


def loss(trainer):
    trainer.modules.eval()
    with torch.no_grad():
        return float(trainer.evaluate_batch(noisy(1), sb.Stage.TEST))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_train_resume_export_and_serve(tmp_path, precision):
    trainer = brain(tmp_path / "save", precision=precision)
    before = loss(trainer)
    front_end = fit(trainer, [noisy(1)] * 6)
    assert loss(trainer) < before - 0.05
    saved, expected = trainer.checkpointer.save_checkpoint().path, front_end(noisy())
    assert agreement(expected, FrontEnd(load())(noisy())) < 50

    resumed = brain(tmp_path / "save", precision=precision)
    resumed.on_fit_start()
    assert loss(resumed) == loss(trainer) and resumed.optimizer.state

    assert not command("export", f"--trained={saved}", f"--output_folder={tmp_path}/out")
    assert FrontEnd(tmp_path / "out")(noisy()).equal(expected)
    assert "trained with a recogniser" in (tmp_path / "out" / "README.md").read_text()

    pretrainer = Pretrainer(loadables={"front_end": attach(host := torch.nn.Identity(), "gmm")})
    pretrainer.collect_files(default_source=str(saved))
    pretrainer.load_collected()
    assert host(noisy()).equal(expected)


def test_every_weight_that_may_learn_gets_a_gradient():
    """Otherwise DDP would wait for it."""
    attach(host := Fbank(), untrained(), train_in=[model := torch.nn.ModuleList()])
    host(noisy(1)).mean().backward()
    learning = [weights for weights in model.parameters() if weights.requires_grad]
    assert len(learning) > 10 and all(x.grad.any() and x.grad.isfinite().all() for x in learning)
    assert all(weights.grad is None for weights in untrained().parameters())


def test_a_global_normaliser_does_not_tie_batches_together():
    """SpeechBrain's keeps its running statistics with their graph, which a second batch reuses."""
    modules = {"normalize": InputNormalization(norm_type="global")}
    attach(host := Fbank(), load(), train_in=[modules])
    for seed in range(2):
        modules["normalize"](host(noisy(1, seed=seed))).abs().mean().backward()
    assert modules["normalize"].count == 202 and not modules["normalize"].glob_std.requires_grad
    assert all(x.grad.any() for x in modules["front_end"].parameters() if x.requires_grad)


def test_the_host_computes_what_it_did():
    attach(host := Fbank(), load(), train_in=[{}])
    assert agreement(host(noisy(1)), Fbank()(FrontEnd(load())(noisy(1)))) > 50


def test_mistakes_are_named(tmp_path, monkeypatch, caplog, capsys):
    monkeypatch.setattr(joint, "_PATIENCE", 2)
    attach(host := Fbank(), load(), train_in=[{}])
    host(noisy(1)), host(noisy(1))
    assert "has not changed in 2 batches" in caplog.text
    with pytest.raises(InputError, match="train_in must list"):
        attach(host, load(), train_in=True)
    (tmp_path / "CKPT+1").mkdir()
    FrontEnd(load(), max_attenuation=3).save(path := tmp_path / "CKPT+1" / "front_end.ckpt")
    FrontEnd().load(path)
    assert "max_attenuation=3" in caplog.text
    assert command("export", f"--trained={tmp_path}", f"--output_folder={tmp_path}/out")
    assert "Choose one of the checkpoints" in capsys.readouterr().err


def test_two_processes_learn_from_both_their_batches(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    done = python(*TORCHRUN, "--nproc_per_node=2", __file__, tmp_path)
    assert done.returncode == 0, done.stderr.decode()
    alone = brain(tmp_path / "alone", grad_accumulation_factor=2)
    expected = fit(alone, [noisy(1, seed=seed) for seed in range(4)])
    for rank in range(2):
        front_end = FrontEnd("gmm")
        front_end.load(tmp_path / f"{rank}.ckpt")
        assert agreement(front_end(noisy()), expected.eval()(noisy())) > 70
    assert agreement(FrontEnd(load())(noisy()), expected(noisy())) < 60


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    folder, rank = Path(sys.argv[1]), torch.distributed.get_rank()
    trainer = brain(folder / "save", distributed_backend="gloo")
    fit(trainer, [noisy(1, seed=rank), noisy(1, seed=2 + rank)]).save(folder / f"{rank}.ckpt")
    torch.distributed.barrier()
    del trainer
    torch.distributed.destroy_process_group()
