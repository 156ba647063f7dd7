import json

import pytest
from robots import EXAMPLES, assert_refused, write_files, write_robot
from support import settings_for, timeless_rows

from dpi_cli.cli.compose import run_settings

HOPPER = ("env=hopper", "algo=aggrevated_ilqg")


@pytest.fixture
def composed(dpi, tmp_path):
    def compose(files, *words):
        write_files(tmp_path / "mine", files)
        return run_settings(words, "mine")

    return compose


@pytest.mark.parametrize("name", ["env/hopper.yaml", "env/hopper.yml"])
def test_a_file_with_a_built_in_name_changes_the_built_in(composed, name):
    settings = composed({name: "horizon: 7"}, *HOPPER)
    assert (settings.env.horizon, settings.env.cost) == (7, settings_for(*HOPPER).env.cost)


def test_a_users_algorithm_file_outranks_the_built_in_tuning(composed):
    words = ("env=cartpole", "algo=aggrevated_ilqg")
    assert settings_for(*words).algo.model == "linear"
    assert composed({"algo/aggrevated_ilqg.yaml": "model: network"}, *words).algo.model == "network"


def test_a_file_that_builds_on_another_keeps_its_tuning(composed):
    settings = composed(
        {"env/slow.yaml": "defaults: [hopper, _self_]\ncost: {speed: {target: 0.5}}"}, "env=slow", HOPPER[1]
    )
    assert (settings.env.name, settings.env.cost["speed"]["target"]) == ("slow", 0.5)
    assert settings.algo == settings_for(*HOPPER).algo


def test_each_layer_outranks_the_one_below(composed):
    files = {
        "env/hopper.yaml": "# @package _global_\nseed: 1\nsteps: 1\niterations: 1\neval: {every: 1}",
        "tuned/hopper_trpo_gae.yaml": "steps: 2\niterations: 2\neval.every: 2",
        "config.yaml": "defaults: [{env: hopper}]\nalgo: trpo_gae\niterations: 3\neval: {every: 3}",
    }
    settings = composed(files, "eval.every=4")
    assert (settings.seed, settings.steps, settings.iterations, settings.eval.every) == (1, 2, 3, 4)


def test_files_are_found_beside_the_yaml_and_a_term_of_one_can_be_overridden(composed, tmp_path, capsys):
    write_robot(tmp_path / "mine")
    files = {"env/arm.yaml": "defaults: [mjcf]\npath: robot.xml\ncost: cost.yaml"}
    settings = composed(files, "env=arm", "algo=trpo_gae", "env.cost.joint.elbow.weight=3")
    assert settings.env.path == str(tmp_path / "mine" / "robot.xml")
    assert settings.env.cost == {"joint.elbow": {"weight": 3, "target": 0.2}}
    assert not capsys.readouterr().err


@pytest.mark.parametrize("name", ["settings.yaml", "envs/hopper.yaml", "tuned/hoper_trpo_gae.yaml"])
def test_a_file_that_nothing_reads_is_mentioned(composed, capsys, name):
    composed({name: "seed: 1"}, *HOPPER)
    assert f"{name} is not used" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        ({"env/x.yaml": ""}, "x.yaml is empty"),
        ({"env/x.yaml": "horizon: 5"}, "names no schema"),
        ({"env/x.yaml": "defaults: [x]"}, "builds on itself"),
        ({"env/x.yaml": "defaults: [hoper]"}, "Did you mean 'hopper'?"),
        ({"env/x.yaml": "defaults: [hopper]\nhorizn: 5"}, "Did you mean 'env.horizon'?"),
        ({"env/x.yaml": "defaults: [hopper]\n horizon: 5"}, "x.yaml, line 2"),
        ({"env/x.yaml": "defaults: [hopper]", "env/x.yml": "defaults: [hopper]"}, "same name"),
        ({"env/x.yaml": "defaults: [hopper]", "config.yaml": "stepz: 5"}, "Did you mean 'steps'?"),
        ({"env/x.yaml": "defaults:\n- override /algo:\N{NO-BREAK SPACE}cpi"}, "line 2: it has a non-breaking space"),
        ({"env/x.yaml": "defaults: [hopper]\nhorizon: ${"}, "horizon in"),
        ({"env/x.yaml": "defaults: [hopper, 3]"}, "Unsupported type in defaults"),
        ({"env/x.yaml": "schema: absent:Settings"}, "Cannot import 'absent'"),
        ({"env/x.yaml": "schema: os:getcwd"}, "must be a subclass"),
    ],
)
def test_a_bad_file_is_refused(dpi, tmp_path, files, phrase):
    write_files(tmp_path / "mine", files)
    assert_refused(dpi("train", "--config-dir", "mine", "env=x"), phrase)


def test_a_cost_file_replaces_earlier_terms_and_later_files_change_its_own(composed):
    files = {
        "env/slow.yaml": "defaults: [hopper]\ncost: slow_cost.yaml",
        "slow_cost.yaml": "speed: {target: 0.5}",
        "config.yaml": "env: {cost: {speed: {weight: 2}}}",
    }
    assert composed(files, "env=slow").env.cost == {"speed": {"weight": 2, "target": 0.5}}


def test_a_global_file_builds_on_a_built_in_and_start_is_short_for_its_policy(composed):
    files = {"env/x.yaml": "# @package _global_\ndefaults: [cartpole]\nenv: {horizon: 7}\nstart: builtin"}
    settings = composed(files, "env=x", "start.steps=500")
    assert (settings.env.horizon, settings.env.action_weight) == (7, 0.01)
    assert (settings.start.policy, settings.start.steps) == ("builtin", 500)


def test_a_new_task_and_a_new_algorithm_are_one_python_and_one_yaml_file_each(dpi):
    words = ("--config-dir", EXAMPLES / "extending", "env=point_mass")
    assert "No faults" in dpi("check", *words).out
    assert dpi("train", *words, "algo=reinforce", "steps=50000", "out=run").code == 0
    rows = timeless_rows("run")
    assert rows[-1]["eval_cost"] < rows[0]["eval_cost"] / 10
    assert json.loads(dpi("eval", "run", "--json").out)["eval_cost"] == rows[-1]["eval_cost"]


def test_a_fault_in_a_users_task_is_shown_at_its_own_line(dpi, tmp_path):
    source = (EXAMPLES / "extending" / "point_mass.py").read_text().replace('parameters["mass"]', 'parameters["mas"]')
    yaml = "schema: faulty:PointMassSettings\ncost: {position: {}}"
    write_files(tmp_path, {"faulty.py": source.replace("point_mass:", "faulty:"), "env/faulty.yaml": yaml})
    assert_refused(dpi("check", "--config-dir", ".", "env=faulty"), "KeyError", "faulty.py", 'parameters["mas"]')
