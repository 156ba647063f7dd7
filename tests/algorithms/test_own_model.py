"""A user's model of the dynamics, from examples/extending."""

import shutil
import sys
from pathlib import Path

import pytest
from support import timeless_rows

from dpi_cli.algorithms.ilqg.algorithm import MOST_NONFINITE_STREAK
from dpi_cli.runs.directory import RunDirectory

WORDS = ("train", "--config-dir", "mine", "env=point_mass", "algo=affine_ilqg", "algo.hidden=[]")


@pytest.fixture
def source(dpi, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples/extending", tmp_path / "mine")
    yield tmp_path / "mine/affine_model.py"
    for module in ("affine_model", "point_mass"):
        sys.modules.pop(module, None)


def test_it_learns_and_is_checkpointed(dpi, source):
    for steps, out in ((10_000, "whole"), (2500, "parts"), (10_000, "parts")):
        result = dpi(*WORDS, f"steps={steps}", "eval.every=2500", f"out={out}")
        assert result.code == 0, result.err
    rows = timeless_rows("whole")
    assert rows == timeless_rows("parts")
    assert rows[-1]["eval_cost"] < rows[0]["eval_cost"] / 10
    assert rows[-1]["model_error"] < 1e-6  # the point mass is linear


@pytest.mark.parametrize(
    ("word", "message"), [("algo.model=afine", "Did you mean 'affine'?"), ("algo.affine.ridge=0", "algo.affine.ridge")]
)
def test_its_settings_are_checked(dpi, source, word, message):
    result = dpi(*WORDS, word)
    assert result.code == 2 and message in result.err


def test_a_prediction_of_the_wrong_shape_is_refused(dpi, source):
    source.write_text(source.read_text().replace("@ self.coefficients", "@ self.coefficients[:, :1]"))
    result = dpi(*WORDS)
    assert result.code == 2 and "AffineModel.predict" in result.err


def test_a_model_that_predicts_nan_ends_the_run_as_diverged(dpi, source):
    source.write_text(source.read_text().replace("@ self.coefficients", "@ self.coefficients * jnp.nan"))
    dpi(*WORDS, "out=run")
    summary = RunDirectory.open("run").summary()
    assert (summary["status"], summary["iteration"]) == ("diverged", MOST_NONFINITE_STREAK)
