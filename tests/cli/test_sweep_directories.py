"""Which jobs a sweep has, where they go, and which earlier runs they continue."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from robots import SLIDER, assert_refused, write_files
from support import QUICK_RUN, settings_for, timeless_rows

from dpi_cli.cli.compose import overridden
from dpi_cli.cli.sweeps.board import JobState
from dpi_cli.cli.sweeps.sweep import Sweep

STORED = Path(__file__).parents[1] / "stored_runs/project/runs"
GARNET = ("env=garnet", "algo=cpi", "env.states=20", "env.horizon=10", "algo.episodes=4", "algo.step=0.1")
GARNET += ("eval.episodes=2",)
"""The words of the stored run whose folder the first release named."""

SWEEPER = """
from dataclasses import dataclass
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

@dataclass
class Conf:
    _target_: str = "hydra_plugins.one_by_one.OneByOne"
    seeds: int = 1

ConfigStore.instance().store("one_by_one", Conf, group="hydra/sweeper")

class OneByOne(Sweeper):
    def __init__(self, seeds):
        self.seeds = seeds

    def setup(self, *, hydra_context, task_function, config):
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments):
        for seed in range(self.seeds):
            self.validate_batch_is_legal(batch := [[*arguments, f"seed={seed}"]])
            print("returned", self.launcher.launch(batch, seed)[0].return_value)
"""


@pytest.fixture
def planned(dpi, monkeypatch):
    """The jobs of `dpi train -m`, of which none runs."""

    def plan(*words):
        jobs = []
        with monkeypatch.context() as patch:
            patch.setattr(Sweep, "run", lambda self, batch: jobs.extend(batch) or [JobState("finished")] * len(batch))
            result = dpi("train", *words)
        assert result.code == 0, result.err
        return {job.settings.out: job.settings for job in jobs}

    return plan


def folders(parent):
    return sorted(path.parent.relative_to(parent).as_posix() for path in Path(parent).rglob("summary.json"))


def test_folders_are_named_by_the_settings_that_differ(planned):
    jobs = planned("-m", "env=cartpole", "algo=trpo_gae", "algo.hidden=[8],[8,8]", "algo.lanes=2", "out=s")
    assert list(jobs) == ["s/cartpole-trpo_gae-algo.hidden=8-seed0", "s/cartpole-trpo_gae-algo.hidden=8_8-seed0"]
    for settings in jobs.values():
        assert settings_for(*settings.command).identity() == settings.identity()


def test_glob_and_each_environments_own_algorithm(planned):
    jobs = planned("-m", "env=glob([heli*,garnet],exclude=*funnel)", "out=s")
    assert list(jobs) == ["s/garnet-aggrevated_vi-seed0", "s/helicopter_hover-aggrevated_ilqg-seed0"]


def test_a_deletion_and_an_interpolation_reach_every_job(planned):
    jobs = planned("-m", "env=hopper", "~env.cost.pitch", "seed=1,2", "eval.episodes=${seed}").values()
    assert [(job.eval.episodes, "pitch" in job.env.cost) for job in jobs] == [(1, False), (2, False)]


def test_gymnasium_ids_and_python_values_in_a_sweep(planned):
    jobs = planned("-m", "env=Pendulum-v1,CartPole-v1", "algo=trpo_gae", "env.kwargs.é=(1,None),(2,3)").values()
    assert [(job.env.id, job.env.kwargs["é"]) for job in jobs] == [
        (name, value) for name in ("Pendulum-v1", "CartPole-v1") for value in ([1, None], [2, 3])
    ]


@pytest.mark.parametrize(
    ("words", "paths"),
    [
        (["hydra.sweep.dir=é/${env.name}", "hydra.sweep.subdir=${hydra.job.num}"], ["é/cartpole/0", "é/cartpole/1"]),
        (["hydra.sweep.subdir=s${seed}"], ["runs/s4", "runs/s5"]),
        (["out=a/${seed}"], ["a/4/cartpole-trpo_gae-seed4", "a/5/cartpole-trpo_gae-seed5"]),
        (
            ["hydra.sweep.subdir=${hydra.job.override_dirname}", "algo.lanes=2"],
            [f"runs/algo.lanes=2,algo=trpo_gae,env=cartpole,seed={seed}" for seed in (4, 5)],
        ),
    ],
)
def test_hydras_sweep_directories(planned, words, paths):
    assert list(planned("-m", "env=cartpole", "algo=trpo_gae", "seed=4,5", *words)) == paths


def test_all_jobs_share_one_reading_of_the_clock(planned):
    jobs = planned("-m", "env=cartpole,hopper", "seed=0,1", "hydra.sweep.dir=${now:%f}")
    assert len(jobs) == 4 and len({Path(path).parent for path in jobs}) == 1


def test_sweeper_params_and_the_words_that_replace_them(planned, tmp_path):
    params = "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: range(0,3)\n      algo.lanes: 2,4"
    write_files(tmp_path / "mine", {"experiment/grid.yaml": params})
    words = ("-cd", "mine", "+experiment=grid", "env=cartpole", "algo=trpo_gae")
    assert [(job.seed, job.algo.lanes) for job in planned(*words).values()] == [
        (s, n) for s in range(3) for n in (2, 4)
    ]
    assert [(job.seed, job.algo.lanes) for job in planned(*words, "seed=7").values()] == [(7, 2), (7, 4)]
    assert len(planned("-m", *words[3:], "hydra.sweeper.params.algo.lanes=range(1,6)")) == 5


def test_the_manuals_experiment(planned, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/sweeps.md").read_text()
    write_files(tmp_path, {"mine/experiment/kl.yaml": manual.partition("```yaml")[2].partition("```")[0]})
    jobs = planned("-m", "-cd", "mine", "+experiment=kl").values()
    assert [(job.algo.policy_kl, job.seed) for job in jobs] == [(kl, seed) for kl in (0.01, 0.05) for seed in range(5)]


def test_a_sweeper_plugin_gets_each_jobs_cost(tmp_path):
    write_files(tmp_path, {"hydra_plugins/one_by_one.py": SWEEPER})
    words = ("train", "-m", *GARNET, "iterations=1", "hydra/sweeper=one_by_one", "hydra.sweeper.seeds=2", "out=s")
    result = subprocess.run([sys.executable, "-m", "dpi_cli", *words], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    returned = [float(line.split()[1]) for line in result.stdout.splitlines() if line.startswith("returned")]
    assert returned == [timeless_rows(tmp_path / f"s/garnet-cpi-seed{seed}")[-1]["eval_cost"] for seed in (0, 1)]


def test_an_extended_sweep_finds_its_runs_under_their_old_names(dpi):
    words = ("train", "-m", *GARNET[:5], "iterations=1", "out=s")
    assert dpi(*words, "algo.step=0.1", "seed=0,1").code == 0
    Path("s/kept").mkdir()
    Path("s/garnet-cpi-seed1").rename("s/kept/best")
    assert dpi(*words, "algo.step=0.1,0.2", "seed=1").out.startswith("1 of 2 jobs to run")
    assert dpi(*words, "algo.step=0.3").out.startswith("1 of 1 jobs to run")
    assert len(folders("s")) == 4 and {"garnet-cpi-algo.step=0.2-seed1", "garnet-cpi-seed0", "kept/best"} < set(
        folders("s")
    )


@pytest.mark.parametrize("words", [("seed=1",), ("-m", "seed=1,1")])
def test_a_folder_named_by_the_first_release_is_continued(dpi, words):
    [stored] = STORED.glob("garnet-cpi-*-seed1")
    shutil.copytree(stored, Path("runs", stored.name))
    assert "Continuing from iteration 3" in dpi("train", *GARNET, "iterations=4", *words).out
    assert folders("runs") == [stored.name]
    assert_refused(dpi("train", *GARNET, "iterations=2", *words), "already used 4 iterations")


def test_a_command_extends_no_run_of_another_sweep_and_a_longer_run_does_not_block_it(dpi):
    assert dpi("train", "-m", *GARNET, "iterations=2", "out=runs/sweep").code == 0
    assert "Already finished" in dpi("train", *GARNET, "iterations=2").out
    assert dpi("train", *GARNET, "iterations=3", "out=runs/long").code == 0
    assert "in runs/long" in dpi("train", *GARNET, "iterations=4").out
    assert dpi("train", *GARNET, "iterations=1").code == 0
    assert [timeless_rows(f"runs/{name}")[-1]["iteration"] for name in folders("runs")] == [1, 4, 2]


def test_a_run_continues_from_its_directory_alone(dpi):
    assert dpi("train", "-m", *QUICK_RUN, "steps=140,420", "out=s").code == 0
    short, long = (f"s/cartpole-trpo_gae-steps={steps}-seed0" for steps in (140, 420))
    assert "Continuing from iteration 1" in dpi("train", short, "steps=420").out
    assert timeless_rows(short) == timeless_rows(long)
    assert yaml.safe_load(Path(short, "config.yaml").read_text())["command"] == [*QUICK_RUN, "steps=420"]
    assert_refused(dpi("train", short, "seed=1"), "other settings")
    assert_refused(dpi("train", short, "algo=cpi"), "cannot change a stored run")
    assert_refused(dpi("train", "s/absent"), "not a run directory")


def test_a_stored_run_of_the_first_release_continues_from_its_directory(dpi):
    shutil.copytree(STORED / "cpi_garnet", "old")
    before = json.loads(Path("old/summary.json").read_text())["iteration"]
    assert dpi("train", "old", f"iterations={before + 1}").code == 0
    assert timeless_rows("old")[-1]["iteration"] == before + 1


def test_someone_elses_run_imports_no_code_unasked(dpi):
    assert dpi("train", *SLIDER, "algo=trpo_gae", "steps=0", "out=mine").code == 0
    shutil.copytree("mine", "theirs")
    assert dpi("train", "mine").code == 0
    assert_refused(dpi("train", "theirs"), "--trust")
    assert dpi("train", "theirs", "--trust").code == 0


def test_a_stored_setting_is_never_taken_for_an_instruction():
    stored = {"env": {"id": r"\${oc.env:HOME} ${oc.env:HOME}", "cost": {"a.b": {"weight": 1}}}, "seed": 3}
    changed = overridden(stored | {"defaults": ["absent"]}, ["env.horizon=${seed}", "~env.cost.a.b"])
    assert changed == {"env": {"id": stored["env"]["id"], "cost": {}, "horizon": 3}, "seed": 3}


def test_the_gymnasium_suite(planned):
    jobs = planned("-m", "+experiment=gymnasium", "algo=trpo_gae")
    assert len(jobs) == 25 and {job.steps for job in jobs.values()} == {100_000}
    assert "runs/gymnasium/Walker2d-v5-trpo_gae-seed4" in jobs


def test_the_control_suite(planned):
    jobs = planned("-m", "+experiment=control_suite", "algo=trpo_gae", "seed=0").values()
    assert len({job.env.task for job in jobs}) == 21
    assert {job.steps * job.env.action_repeat for job in jobs} == {100_000}


def test_the_papers_suite(planned, dpi):
    jobs = planned("-m", "+experiment=papers", "seed=0").values()
    assert len(jobs) == 21
    assert {job.algo.model for job in jobs if job.algo.name == "aggrevated_ilqg"} == {"linear"}
    assert_refused(dpi("train", "+experiment=papers"), "Add -m")
