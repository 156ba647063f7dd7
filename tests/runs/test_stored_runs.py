"""A run stored by a release opens whole in every later one. Never remake these directories."""

import json
import re
import shutil
import sys
from pathlib import Path

import gymnasium
import pytest

from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.loop import train
from dpi_cli.runs.repair import repair
from dpi_cli.runs.settings import RunSettings

STORED = Path(__file__).parents[1] / "stored_runs"
GARNET = "env=garnet env.states=20 env.horizon=10 algo.episodes=4"
CART = "env=gym env.id=cart:StoredCart-v0 algo.hidden=[8]"
ILQG = "algo=aggrevated_ilqg algo.hidden=[8] env.horizon=20"
COMMANDS = {
    "aggrevate_two_stage": "env=two_stage algo=aggrevate algo.memory=1000",
    "aggrevated_helicopter": "env=helicopter_hover algo=aggrevated env.horizon=10 algo.episodes=2 algo.hidden=[8] "
    "algo.memory=100",
    "cpi_garnet": f"{GARNET} algo=cpi",
    "dagger_from_run": f"{CART} algo=dagger algo.expert=runs/trpo_own_gym algo.episodes=2 algo.memory=200 "
    "algo.fit.updates=20",
    "garnet-cpi-8f1d2cf8-seed1": f"{GARNET} algo=cpi seed=1",
    "ilqg_linear_robust": f"env=cartpole {ILQG} algo.episodes=3 variants.train=2 variants.test=1",
    "ilqg_mjcf": f"env=mjcf env.path=arm.xml {ILQG} algo.model=linear algo.episodes=3 "
    "env.cost={joint.shoulder.position:{weight:1,target:0.5}}",
    "ilqg_network_hopper": f"env=hopper {ILQG} algo.episodes=2 algo.network.hidden=[8] algo.network.updates=5 "
    "algo.network.memory=200",
    "neural_gym": "env=gym env.id=Hopper-v5 algo=aggrevated_neural env.horizon=50 algo.iteration_steps=40 algo.lanes=2 "
    "algo.warmup=40 algo.updates=3 algo.trajectories=4 algo.lookahead=3 algo.hidden=[8] algo.model.hidden=[8] "
    "algo.model.updates=3 algo.model.batch_size=16 algo.model.memory=200 algo.critic.hidden=[8]",
    "own_task_and_algorithm": "--config-dir . env=point_mass algo=reinforce algo.episodes=4",
    "trpo_discrete": "env=gym env.id=CartPole-v1 algo=trpo_gae env.horizon=30 algo.lanes=2 algo.lane_steps=20 "
    "algo.hidden=[8]",
    "trpo_own_gym": f"{CART} algo=trpo_gae algo.lanes=2 algo.lane_steps=30",
    "trpo_started": f"{CART} algo=trpo_gae algo.lanes=2 algo.lane_steps=30 start=runs/trpo_own_gym",
    "vi_garnet": f"{GARNET} algo=aggrevated_vi",
}
"""The commands that made the runs, without `iterations=3 eval.episodes=2`."""


@pytest.fixture
def project(dpi, tmp_path, monkeypatch):
    """The stored project in a new folder, with the one that it was made in gone."""
    shutil.copytree(STORED / "project", tmp_path / "moved")
    for config in tmp_path.glob("moved/runs/*/config.yaml"):
        config.write_text(re.sub(r": /\S*/project/", f": {tmp_path}/gone/project/", config.read_text()))
    monkeypatch.chdir("moved")
    yield
    # Other tests have modules of these names.
    gymnasium.registry.pop("StoredCart-v0", None)
    for module in ("cart", "point_mass", "reinforce"):
        sys.modules.pop(module, None)


def test_every_stored_run_is_tested():
    assert {path.name for path in (STORED / "project/runs").iterdir()} == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_it_evaluates_exports_starts_another_and_continues(dpi, project, name):
    run, words = RunDirectory.open(f"runs/{name}"), [*COMMANDS[name].split(), "eval.episodes=2"]
    rows, files = run.rows(), {path: path.read_bytes() for path in run.path.glob("*.*")}
    logged = pytest.approx(rows[-1]["eval_cost"], rel=1e-3)
    scored = dpi("eval", run.path, "--trust", "--json")
    assert (json.loads(scored.out)["eval_cost"], scored.err) == (logged, "")
    if "garnet" not in name:  # a table is neither exported nor trained further
        assert dpi("export", run.path, "--out", "controller.py").code == 0
        learner = [word for word in words if not word.startswith("start=")]
        if not re.search(r"algo=(trpo|aggrevated_(ilqg|neural))", COMMANDS[name]):
            learner = [word for word in words if not word.startswith("algo")]
            learner += ["algo=trpo_gae", "algo.hidden=[]", "algo.lanes=2", "algo.lane_steps=20", "start.steps=100"]
        started = dpi("train", *learner, f"start.policy={run.path}", "iterations=0", "out=started")
        assert started.code == 0, started.err
        first = RunDirectory.open("started").rows()[0]
        assert first["steps"] > 0 or first["eval_cost"] == logged  # it was imitated, or copied

    out = [] if name.endswith("seed1") else [f"out={run.path}"]
    repeated = dpi("train", *words, "iterations=3", *out)
    assert "Already finished" in repeated.out, repeated.err
    assert {path: path.read_bytes() for path in files} == files
    continued = dpi("train", *words, "iterations=4", *out)
    assert "Continuing from iteration 3" in continued.out, continued.err
    summary = run.summary()
    assert (summary["status"], summary["iteration"], summary["format_version"]) == ("finished", 4, 2)
    assert run.rows()[:3] == rows[:3] and summary["steps"] > rows[-1]["steps"]


def test_they_are_reported(dpi, project):
    result = dpi("report", "runs")
    assert result.code == 0 and "damaged" not in result.out + result.err
    assert all(algorithm in result.out for algorithm in ("reinforce", "dagger", "aggrevated_neural", "cpi"))


def test_their_paths_follow_the_project(project):
    assert RunDirectory.open("runs/ilqg_mjcf").config()["env"]["path"] == str(Path("arm.xml").resolve())
    source = Path("runs/trpo_own_gym/policy.safetensors").resolve()
    assert RunDirectory.open("runs/trpo_started").config()["start"]["policy"] == str(source)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "own_task_and_algorithm"])
@pytest.mark.parametrize("best", [False, True])
def test_a_policy_without_a_digest_is_checked_against_the_checkpoint(project, name, best):
    run, notices = RunDirectory.open(f"runs/{name}"), []
    path = run.policy_path(best)
    whole = path.read_bytes()
    for damaged in (whole[:-8] + bytes([7] * 8), whole[:100]):
        path.write_bytes(damaged)
        assert repair(run, notices.append) == []
        assert path.read_bytes() == whole
    assert len(notices) == 2


def test_a_damaged_policy_starts_no_run(dpi, project):
    path = Path("runs/trpo_own_gym/policy.safetensors")
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    result = dpi("train", *COMMANDS["trpo_started"].split(), "steps=0", "out=started")
    assert result.code == 2 and "is damaged" in result.err


def test_a_failed_episode_no_longer_flatters_a_stored_score(project):
    run = RunDirectory.open("runs/trpo_own_gym")
    first, *others = run.rows()
    run.metrics_path.write_text(
        "".join(f"{json.dumps(row)}\n" for row in [first | {"eval_failed_episodes": 1}, *others])
    )
    row = run.rows()[0]
    assert (row["eval_cost"], row["eval_return"], row["eval_surviving_cost"]) == (None, None, first["eval_cost"])
    assert row["eval_steps"] == first["eval_steps"]


def test_rows_that_are_lost_do_not_stop_it_from_continuing(dpi, project):
    run = RunDirectory.open("runs/cpi_garnet")
    run.metrics_path.write_bytes(run.metrics_path.read_bytes().partition(b"\n")[0] + b"\n")
    assert "metrics.jsonl is damaged" in dpi("eval", run.path).err
    result = dpi("train", *COMMANDS["cpi_garnet"].split(), "eval.episodes=2", "iterations=4", f"out={run.path}")
    assert "lost 2 rows" in result.out
    assert [row["iteration"] for row in run.rows()] == [0, 3, 4]


def test_a_run_goes_on_from_its_stored_settings_alone(dpi):
    run = RunDirectory.open(shutil.copytree(STORED / "format_1", "run"))
    rows = run.rows()
    outcome = train(RunSettings.from_dict(run.config() | {"iterations": 5}))
    assert (outcome.summary["status"], outcome.summary["iteration"]) == ("finished", 5)
    assert run.rows()[:4] == rows
