"""Code on disk is never stale. Each run is a new process, on a copy of the formulas and kernels."""

import os
import platform
import shutil

import pytest
from helpers import ROOT, python

SCRIPT = """
import logging, numpy as np, torch
logging.basicConfig(level=logging.DEBUG)  # as in a SpeechBrain recipe
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.maths import cells
from mixmax_sb.maths.primitives import formula

SHIFT = 0.25

@formula
def mine(y):
    return cells.max_cell(y, y - SHIFT, y + 1.0, 0.5 * y, y + 2.0)[1]

y = torch.linspace(0, 3, 50)[None]
assert np.allclose(cellwise(mine, y.numpy()), mine(y), atol=1e-4)
if "NUMBA_CPU_NAME" in __import__("os").environ:
    assert np.allclose(project(y.numpy(), Matrix(torch.eye(50)).packed()), y)
"""


@pytest.fixture
def run(tmp_path):
    """Return a function that checks the loop against torch, and says whether it was compiled."""
    ignore = shutil.ignore_patterns("__pycache__", "models")
    shutil.copytree(ROOT / "mixmax_sb", tmp_path / "mixmax_sb", ignore=ignore)
    (tmp_path / "mine.py").write_text(SCRIPT)

    def compiles(*arguments, **environment):
        environment |= {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = python("-B", *arguments or ["mine.py"], cwd=tmp_path, env=os.environ | environment)
        assert done.returncode == 0, done.stderr.decode()
        assert b"DEBUG:numba" not in done.stderr
        return b"compiling for this machine" in done.stderr

    return compiles


def test_a_change_to_anything_that_a_formula_reaches(run, tmp_path):
    assert run() and not run()
    for name, old, new in (
        ("mine.py", "max_cell", "vts_cell"),
        ("mine.py", "0.25", "0.75"),
        ("mixmax_sb/maths/primitives.py", "exp(-minimum(x,", "exp(-minimum(2.0 * x,"),
    ):
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
        assert run()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The features are x86's")
def test_a_generic_cache_serves_a_cpu_of_another_register_width(run):
    host = (
        "from numba.core import codegen; codegen.get_host_cpu_features = lambda: {!r}; import mine"
    )
    assert run("-c", host.format("+avx,+avx512f"), NUMBA_CPU_NAME="generic")
    assert not run("-c", host.format("+avx"), NUMBA_CPU_NAME="generic")
