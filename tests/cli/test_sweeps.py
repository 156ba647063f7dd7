import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import QUICK_RUN, timeless_rows

from dpi_cli.cli.catalogue import config_directories
from dpi_cli.cli.compose import Composer
from dpi_cli.cli.sweeps.board import Board
from dpi_cli.cli.sweeps.launcher import Launcher

DRIFT = ("env=gym", "env.id=sweep_env:Drift-v0", "algo=trpo_gae", "algo.lanes=1", "algo.lane_steps=10")
DRIFT += ("algo.hidden=[4]", "eval.episodes=1", "iterations=4")
JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")


def summaries(parent):
    return [json.loads(path.read_text()) for path in sorted(Path(parent).glob("*/summary.json"))]


def statuses(parent):
    return sorted(summary["status"] for summary in summaries(parent))


def results(parent):
    runs = Path(parent).glob("[!.]*/")
    return {run.name: (timeless_rows(run), (run / "policy.safetensors").read_bytes()) for run in runs}


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_job_gives_the_same_result_in_a_sweep_as_alone(dpi):
    result = dpi("train", *QUICK_RUN, "seed=range(0,2)", "-m", "iterations=2", "out=é, (x)")
    assert result.code == 0
    assert "[2/2] seed=1: finished, cost" in result.out
    assert dpi("train", *QUICK_RUN, "seed=1", "iterations=2").code == 0
    swept = results("é, (x)")
    assert sorted(swept) == ["cartpole-trpo_gae-seed0", "cartpole-trpo_gae-seed1"]
    assert list(results("runs").values()) == [swept["cartpole-trpo_gae-seed1"]]


def test_swept_budgets_get_their_own_directories_and_a_repeated_value_runs_once(dpi):
    assert dpi("train", "-m", *QUICK_RUN, "iterations=1,2", "seed=0,0").code == 0
    assert [summary["iteration"] for summary in summaries("runs")] == [1, 2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["algo.policy_kl=0.01,-1"], "algo.policy_kl=-1"),
        (["steps=1000,10"], "less than one iteration"),
        (["seed=range(0,1000000000)"], "more than 10,000 jobs"),
        (["seed=range(3,1)"], "no values"),
        (["hydra/launcher=jobib"], "Did you mean 'joblib'"),
        (["hydra/launcher=joblib", "hydra.launcher.njobs=2"], "njobs"),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=0"], "at least one worker"),
        (["seed=0,1", "hydra.sweep.subdir=same"], "would both go to runs/same"),
        (["seed=interval(0,1)"], "dpi tune"),
        (["hydra/launcher=basic,joblib"], "cannot be swept"),
    ],
)
def test_a_bad_job_stops_the_sweep_before_any_starts(dpi, tmp_path, words, cause):
    result = dpi("train", "-m", *QUICK_RUN, *words)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause in result.err
    assert not list(tmp_path.iterdir())


def test_a_launcher_without_a_sweep_is_refused(dpi):
    assert "Add -m" in dpi("train", *QUICK_RUN, "hydra/launcher=joblib").err


def test_two_of_four_jobs_fail_and_only_they_run_again(dpi):
    command = ("train", "-m", *DRIFT, "+env.kwargs.fault=raises,none,exits,other")
    faults = [Path("raises"), Path("exits")]
    for fault in faults:
        fault.touch()
    result = dpi(*command)
    assert result.code == 1
    assert "4 jobs: 2 failed, 2 finished" in result.out
    _, first, second = result.err.split("dpi: ")
    assert "fault=raises failed" in first and "the motor is on fire" in first
    assert "fault=exits failed" in second and "the licence has run out" in second
    assert statuses("runs") == ["failed", "failed", "finished", "finished"]
    for fault in faults:
        fault.unlink()
    result = dpi(*command)
    assert (result.code, statuses("runs")) == (0, ["finished"] * 4)
    assert result.out.startswith("2 of 4 jobs to run")


def test_a_sweep_interrupted_after_three_of_six_jobs_runs_only_the_rest(dpi):
    command = ("train", "-m", *DRIFT, "+env.kwargs.fault=none,interrupts", "seed=0,1,2")
    Path("interrupts").touch()
    assert dpi(*command).code == 130
    assert statuses("runs") == ["finished"] * 3 + ["interrupted"]
    written = {path: path.stat().st_mtime_ns for path in Path("runs").glob("*/summary.json")}
    result = dpi(*command)
    assert (result.code, statuses("runs")) == (0, ["finished"] * 6)
    assert "Continuing from iteration 2" in result.out
    assert sum(path.stat().st_mtime_ns == before for path, before in written.items()) == 3
    assert dpi(*command).out.startswith("0 of 6 jobs to run")


def test_a_diverged_seed_is_named_and_fails_the_sweep(dpi, monkeypatch):
    monkeypatch.setattr("dpi_cli.runs.experiment.Experiment.has_diverged", lambda self, _: self.settings.seed == 1)
    for _ in ("first", "repeated"):
        result = dpi("train", "-m", *QUICK_RUN, "iterations=1", "seed=0,1")
        assert result.code == 1
        assert "1 diverged, 1 finished" in result.out and "seed=1 diverged" in result.err


def test_launchers_agree_on_a_users_environment_even_through_preemption(dpi, monkeypatch):
    monkeypatch.setenv("SUBMITIT_PREEMPT_SIGNAL", "USR1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    command = ("train", "-m", *DRIFT, "+env.kwargs.fault=is_preempted")
    assert dpi(*command, "out=basic").code == 0
    assert dpi(*command, *JOBLIB, "out=joblib").code == 0
    Path("is_preempted").touch()
    result = dpi(*command, "hydra/launcher=submitit_local", "out=submitit")
    assert result.code == 0
    assert result.out.count("Continuing from iteration 2") == 1
    assert Path("gpus").read_text() == "3"
    assert len(results("basic")) == 1
    assert results("basic") == results("joblib") == results("submitit")


def test_a_crashed_worker_costs_only_its_own_job(dpi):
    Path("crashes").touch()
    result = dpi("train", "-m", *DRIFT, "+env.kwargs.fault=crashes,none,other", *JOBLIB)
    assert result.code == 1
    assert "fault=crashes failed: its process was killed or crashed" in result.err
    assert statuses("runs") == ["failed", "finished", "finished"]


def test_stopping_the_parent_stops_its_workers_which_are_single_threaded_and_not_forked_from_jax(tmp_path):
    script = "import sys; from dpi_cli.cli.main import main; code = main(); assert 'jax' not in sys.modules; exit(code)"
    words = ("train", "-m", *DRIFT, "+env.kwargs.fault=waits", "seed=0,1,2", *JOBLIB)
    environment = {name: value for name, value in os.environ.items() if name != "PJRT_NPROC"}
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    (tmp_path / "waits").touch()
    with subprocess.Popen([sys.executable, "-c", script, *words], cwd=tmp_path, env=environment) as parent:
        try:
            wait_until(lambda: len(list(tmp_path.glob("worker-*"))) == 2 or parent.poll() is not None)
            parent.terminate()
            wait_until(lambda: list(tmp_path.glob("runs/.sweeps/*/stop")) or parent.poll() is not None)
        finally:
            (tmp_path / "waits").unlink()
    assert parent.returncode == 128 + signal.SIGTERM
    assert statuses(tmp_path / "runs") == ["interrupted"] * 2
    for worker in tmp_path.glob("worker-*"):
        assert worker.read_text() == "1"
        with pytest.raises(ProcessLookupError):
            os.kill(int(worker.name.removeprefix("worker-")), 0)


def test_workers_notice_that_the_parent_has_gone(tmp_path):
    board = Board.create(tmp_path)
    with board.attended():
        assert not board.should_stop()
    assert board.should_stop()


def test_a_users_cluster_file_builds_on_the_ready_slurm_settings(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/sweeps.md").read_text()
    (folder := tmp_path / "hydra/launcher").mkdir(parents=True)
    (folder / "cluster.yaml").write_text(manual.rpartition("```yaml")[2].partition("```")[0])
    composer = Composer(config_directories(str(tmp_path)))
    for name, workers in (("submitit_slurm", 32), ("cluster", 100)):
        launcher = Launcher(composer.sweep_config([f"hydra/launcher={name}"]))
        assert (launcher.workers, launcher.local) == (workers, False)
        assert [len(batch) for batch in launcher.batches(range(1500))] == [1000, 500]
        assert launcher._config.hydra.launcher.max_num_timeout == 20
