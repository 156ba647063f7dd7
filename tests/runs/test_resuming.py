import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import QUICK_RUN, timeless_rows

from dpi_cli.networks.tensors import named_arrays
from dpi_cli.runs import store
from dpi_cli.runs.checkpoints import Checkpoint, Checkpoints
from dpi_cli.runs.directory import RunDirectory

PENDULUM = (
    "env=gym",
    "env.id=Pendulum-v1",
    "algo=trpo_gae",
    "algo.lane_steps=70",
    "algo.hidden=[8]",
    "eval.episodes=1",
)
HOPPER = ("env=hopper", "algo=aggrevated_ilqg", "algo.episodes=2", "env.horizon=10", "algo.network.hidden=[8]")


def assert_same_run(first, second):
    assert timeless_rows(first) == timeless_rows(second)
    for name in ("policy.safetensors", "best_policy.safetensors"):
        assert Path(first, name).read_bytes() == Path(second, name).read_bytes()


@pytest.mark.parametrize("words", [QUICK_RUN, PENDULUM, HOPPER], ids=["jax", "mid-episode on the host", "ilqg"])
def test_five_iterations_and_five_more_are_ten(dpi, words):
    assert dpi("train", *words, "iterations=10", "out=whole").code == 0
    assert dpi("train", *words, "iterations=5", "out=parts").code == 0
    assert "Continuing from iteration 5" in dpi("train", *words, "iterations=10", "out=parts").out
    assert [row["iteration"] for row in timeless_rows("parts")] == list(range(11))
    assert_same_run("whole", "parts")


def test_signals_and_kills_do_not_change_the_result(dpi):
    words = ["train", *QUICK_RUN, "iterations=600"]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        with subprocess.Popen([sys.executable, "-m", "dpi_cli", *words, "out=parts"], stdout=subprocess.PIPE) as child:
            lines = (line for line in child.stdout if line.startswith(b"iteration"))
            next(lines), next(lines)
            child.send_signal(number)
            child.communicate()
        assert child.returncode == (-number if number == signal.SIGKILL else 128 + number)
        assert RunDirectory.open("parts").summary()["status"] == "interrupted"
    assert dpi(*words, "out=parts").code == dpi(*words, "out=whole").code == 0
    assert_same_run("whole", "parts")


def test_an_early_policy_scores_as_it_was_logged(dpi):
    dpi("train", *QUICK_RUN, "iterations=30", "out=run")
    logged = RunDirectory.open("run").summary()
    early = Path("run/policy.safetensors").read_bytes()
    dpi("train", *QUICK_RUN, "iterations=60", "out=run")
    summary = RunDirectory.open("run").summary()
    assert json.loads(dpi("eval", "run", "--best", "--json").out)["eval_cost"] == summary["best_eval_cost"]
    assert summary["eval_cost"] != logged["eval_cost"]
    Path("run/policy.safetensors").write_bytes(early)
    assert json.loads(dpi("eval", "run", "--json").out)["eval_cost"] == logged["eval_cost"]


def test_a_truncated_checkpoint_falls_back_to_the_one_before(dpi):
    for iterations in (3, 4):
        dpi("train", *QUICK_RUN, f"iterations={iterations}", "out=parts")
    newest = max(Path("parts/checkpoints").glob("*.safetensors"))
    newest.write_bytes(newest.read_bytes()[:-40])
    out = dpi("train", *QUICK_RUN, "iterations=10", "out=parts").out
    assert "is damaged" in out and "Continuing from iteration 3" in out
    dpi("train", *QUICK_RUN, "iterations=10", "out=whole")
    assert_same_run("whole", "parts")


def test_a_disk_that_fills_at_any_write_loses_nothing(dpi, monkeypatch):
    dpi("train", *QUICK_RUN, "iterations=2", "out=whole")
    monkeypatch.setattr(store, "CHECKPOINT_SECONDS", 0)
    for room in range(1, 100, 3):
        writes = iter(range(room))

        def fsync(descriptor, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as full_disk:
            full_disk.setattr(os, "fsync", fsync)
            result = dpi("train", *QUICK_RUN, "iterations=2", f"out={room}")
        if result.code == 0:
            break
        assert "No space left" in result.err
        assert dpi("train", *QUICK_RUN, "iterations=2", f"out={room}").code == 0
        assert_same_run("whole", str(room))
    assert room > 10


def test_the_same_run_started_twice_is_refused(dpi):
    with RunDirectory(Path("run")).locked():
        result = dpi("train", *QUICK_RUN, "iterations=1", "out=run")
    assert result.code != 0 and "already running" in result.err


def test_a_directory_holds_one_run(dpi):
    dpi("train", *QUICK_RUN, "iterations=2", "out=run")
    rows = timeless_rows("run")
    assert "seed is 0 there, not 1" in dpi("train", *QUICK_RUN, "iterations=2", "seed=1", "out=run").err
    assert "already used 2 iterations" in dpi("train", *QUICK_RUN, "iterations=1", "out=run").err
    repeated = dpi("train", *QUICK_RUN, "iterations=2", "out=run").out
    assert "Already finished" in repeated and "other code" not in repeated
    summary = Path("run/summary.json")
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"commit": "0123456789abc"}))
    assert "other code" in dpi("train", *QUICK_RUN, "iterations=2", "out=run").out
    assert timeless_rows("run") == rows


def test_checkpoints_write_only_the_data_that_changed(tmp_path):
    checkpoints, data = Checkpoints(tmp_path), np.random.default_rng(0).normal(size=(1000, 1000)).T
    checkpoints.save(1, Checkpoint(named_arrays({"data": data}), {}, {}))
    before = {path: path.stat().st_ino for path in (tmp_path / "blocks").iterdir()}
    data[3] = 0
    checkpoints.save(2, Checkpoint(named_arrays({"data": data}), {"note": 2}, {}))
    after = {path: path.stat().st_ino for path in (tmp_path / "blocks").iterdir()}
    assert len(before) > 10 and len(after.items() - before.items()) == 1
    tree, notes, _ = Checkpoints(tmp_path).newest()
    np.testing.assert_array_equal(tree["data"], data)
    assert notes == {"note": 2}
