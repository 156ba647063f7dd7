"""Nothing outside a run is touched, no policy is set back, and damage is noticed."""

import json
import os
import shutil
import subprocess
import sys
from compression import zstd
from pathlib import Path

import pytest
from support import QUICK_RUN, settings_for, timeless_rows

from dpi_cli.runs.directory import DamagedFileError, RunDirectory
from dpi_cli.runs.loop import train
from dpi_cli.runs.observer import Observer

FILES = ("policy.safetensors", "best_policy.safetensors", "metrics.jsonl", "summary.json")


@pytest.fixture
def run(dpi):
    assert dpi("train", *QUICK_RUN, "iterations=4", "out=run").code == 0
    return Path("run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def extend(dpi, *words):
    return dpi("train", *QUICK_RUN, "iterations=6", "out=run", *words)


@pytest.mark.parametrize("name", ["checkpoints", "checkpoints/blocks", "tensorboard"])
def test_a_linked_folder_is_read_and_never_written(dpi, run, name):
    outside = Path("outside").absolute()
    shutil.move(run / name, outside) if (run / name).exists() else outside.mkdir()
    for file in ("thesis.tex", "0" * 32, "events.out.tfevents.1"):
        (outside / file).write_text("mine")
    (run / name).symlink_to(outside)
    before = contents(outside)
    assert "Continuing from iteration 4" in extend(dpi, "tensorboard=true").out
    assert contents(outside) == before
    shutil.rmtree(outside)
    assert "Continuing from iteration 6" in dpi("train", *QUICK_RUN, "iterations=7", "out=run").out


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_linked_file_is_written_through(dpi, run, link):
    outside = Path("outside").absolute()
    outside.mkdir()
    names = [*FILES, "config.yaml", "learning_curve.png", "controller.py", "checkpoints/000000006.safetensors"]
    partial = [Path(name).with_name(f".{Path(name).name}.partial") for name in names]
    for index, name in enumerate([*names, *partial, ".lock"]):
        target = outside / str(index)
        shutil.move(run / name, target) if name in names and (run / name).exists() else target.write_text("mine")
        (run / name).unlink(missing_ok=True)
        link(target, run / name)
    before = contents(outside)
    assert extend(dpi).code == dpi("export", run).code == 0
    assert contents(outside) == before
    assert timeless_rows(run)[-1]["iteration"] == 6


def test_without_checkpoints_the_policies_are_kept_and_the_remedy_works(dpi, run):
    shutil.rmtree(run / "checkpoints")
    before = contents(run)
    result = extend(dpi)
    assert result.code == 2 and "start=run" in result.err
    assert "Already finished" in dpi("train", *QUICK_RUN, "iterations=4", "out=run").out
    assert contents(run) == before
    assert dpi("train", *QUICK_RUN, "iterations=2", "start=run", "out=further").code == 0


class Stopper(Observer):
    iteration = 0

    def on_row(self, row):
        self.iteration = row["iteration"]

    def should_stop(self):
        return self.iteration >= 2


def test_going_on_from_an_older_checkpoint_sets_no_file_back(dpi, run):
    max(run.glob("checkpoints/*.safetensors")).unlink()
    before = [(run / name).read_bytes() for name in FILES]
    outcome = train(settings_for(*QUICK_RUN, "iterations=6", "out=run"), Stopper())
    assert (outcome.summary["status"], outcome.summary["iteration"]) == ("interrupted", 2)
    assert [(run / name).read_bytes() for name in FILES] == before


def test_an_older_checkpoint_never_stands_in_for_a_lost_policy(dpi, run):
    whole = (run / FILES[0]).read_bytes()
    max(run.glob("checkpoints/*.safetensors")).unlink()
    (run / FILES[0]).write_bytes(whole[:-1])
    assert "Repeat the run's command" in dpi("export", run, "--last").err
    assert dpi("train", *QUICK_RUN, "iterations=4", "out=run").code == 0
    assert (run / FILES[0]).read_bytes() == whole


DAMAGES = {
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:-120] + bytes(100) + content[-20:],
    "empty": lambda content: b"",
    "removed": None,
}


@pytest.mark.parametrize(
    "command", [("eval", "run"), ("export", "run"), ("train", *QUICK_RUN, "iterations=4", "out=run")]
)
def test_a_damaged_file_is_restored(dpi, run, command):
    for name in FILES:
        whole = (run / name).read_bytes()
        for damage in DAMAGES.values():
            (run / name).write_bytes(damage(whole)) if damage else (run / name).unlink()
            result = dpi(*command)
            assert result.code == 0 and f"{name} was" in result.out + result.err
            assert (run / name).read_bytes() == whole


def test_rows_are_checked_against_the_summary(run):
    directory, whole = RunDirectory(run), (run / "metrics.jsonl").read_bytes()
    rows, lines = directory.rows(), whole.splitlines(keepends=True)
    for harmless in (whole.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + whole, whole[:-1], whole + b'{"iterat'):
        directory.metrics_path.write_bytes(harmless)
        assert directory.rows() == rows
    for damaged in (b"".join(lines[:-1]), b"".join(lines[:1] + lines[2:]), whole.replace(b": 280,", b": 281,")):
        directory.metrics_path.write_bytes(damaged)
        with pytest.raises(DamagedFileError):
            directory.rows()
    directory.summary_path.write_text(json.dumps(directory.summary() | {"steps": None}))
    with pytest.raises(DamagedFileError, match="steps"):
        directory.summary()


def test_a_compile_cache_entry_that_was_cut_short_is_written_again(tmp_path):
    program = "from dpi_cli.runtime import configure_jax; configure_jax(); import jax; jax.jit(jax.lax.sin)(1.0)"

    def compile_():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True)

    compile_()
    (entry,) = tmp_path.glob("jit_sin-*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert b"compilation cache" not in compile_().stderr
    assert zstd.decompress(entry.read_bytes())
