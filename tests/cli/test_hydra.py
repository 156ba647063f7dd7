"""What works as in any Hydra application."""

import os
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra
from robots import EXAMPLES, SLIDER, assert_refused, write_files, write_robot
from support import QUICK_RUN, settings_for

from dpi_cli.cli.catalogue import BUILT_IN, group_options
from dpi_cli.cli.compose import run_settings
from dpi_cli.runs.settings import flatten
from dpi_cli.settings.yaml_files import read_yaml

HOPPER = ("env=hopper", "algo=aggrevated_ilqg")


@pytest.fixture
def shown(dpi):
    def show(*words):
        result = dpi("train", *words, "--cfg", "job")
        assert result.code == 0, result.err
        return yaml.safe_load(result.out)

    return show


def test_cfg_job_shows_the_schemas_defaults_under_the_files_and_the_words(shown, tmp_path):
    config = shown(*HOPPER, "algo.noise=0.5")
    assert (config["algo"]["least_noise"], config["algo"]["episodes"], config["algo"]["noise"]) == (0.15, 8, 0.5)
    assert (config["seed"], config["steps"], config["env"]["frame_skip"]) == (0, 130_000, 16)
    assert not list(tmp_path.iterdir())


def test_cfg_job_loads_no_jax():
    script = "import sys; from dpi_cli.cli.main import main; assert main() == 0; assert 'jax' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", script, "train", *HOPPER, "-c", "job"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_cfg_job_shows_a_users_own_schema(shown):
    config = shown("-cd", EXAMPLES / "extending", "env=point_mass", "algo=reinforce")
    assert config["algo"]["schema"] == "reinforce:ReinforceSettings" and config["algo"]["step_size"] == 0.1


def test_cfg_job_shows_what_is_still_missing(shown):
    assert shown("env=gym")["env"]["id"] == "???"
    assert shown()["eval"]["episodes"] == 10


def test_cfg_job_refuses_a_typo(dpi):
    assert_refused(dpi("train", *HOPPER, "algo.noize=1", "--cfg", "job"), "Did you mean 'algo.noise'?")


def test_resolve_and_package(dpi, shown):
    words = (*HOPPER, "seed=3", "out=runs/${seed}")
    assert shown(*words)["out"] == "runs/${seed}"
    assert shown(*words, "--resolve")["out"] == "runs/3"
    assert shown(*words, "-p", "eval") == {"every": 10_000, "episodes": 5}
    assert_refused(dpi("train", *words, "--resolve"), "--cfg job")


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("saved.yaml", ("-cn", "saved")),
        ("saved.yaml", ("-cn", "mine/saved.yaml")),
        ("config.yaml", ()),
        ("env/saved.yaml", ("env=saved",)),
        ("experiment/saved.yaml", ("+experiment=saved",)),
    ],
)
def test_what_cfg_job_prints_composes_again(dpi, shown, tmp_path, file, words):
    original = (*write_robot(tmp_path), "env.cost.joint.elbow.weight=3", "seed=2")
    write_files(tmp_path / "mine", {file: dpi("train", *original, "--cfg", "job").out})
    assert shown("-cd", "mine", *words) == shown(*original)
    assert shown("-cd", "mine", *words, "env.cost.joint.elbow.weight=4")["env"]["cost"]["joint.elbow"]["weight"] == 4


def test_a_saved_config_does_not_silently_outrank_a_choice(dpi, tmp_path):
    write_files(tmp_path, {"saved.yaml": dpi("train", *HOPPER, "--cfg", "job").out})
    assert_refused(dpi("train", "-cn", "saved.yaml", "env=swimmer"), "sets env in full")
    write_files(tmp_path, {"env/saved.yaml": (tmp_path / "saved.yaml").read_text()})
    assert_refused(dpi("train", "-cd", ".", "env=saved", "algo=trpo_gae"), "sets algo in full")


def test_cfg_hydra_shows_the_launcher(dpi):
    result = dpi("train", "hydra/launcher=submitit_slurm", "--cfg", "hydra", "-p", "hydra.launcher")
    assert yaml.safe_load(result.out)["max_num_timeout"] == 20


@pytest.mark.parametrize(
    ("topic", "phrase"),
    [
        ((), "Installed Hydra Plugins"),
        (("defaults-tree",), "tuned/hopper_aggrevated_ilqg"),
        (("config",), "least_noise"),
    ],
)
def test_info(dpi, topic, phrase):
    result = dpi("train", *HOPPER, "--info", *topic)
    assert result.code == 0 and phrase in result.out


def test_a_config_name_keeps_the_defaults_and_the_tuning(shown, tmp_path):
    files = {"study.yaml": "defaults: [{env: hopper}, {algo: aggrevated_ilqg}, common, _self_]\nseed: 4"}
    write_files(tmp_path / "mine", files | {"common.yaml": "seed: 1\nsteps: 7", "config.yaml": "iterations: 9"})
    assert shown("-cd", "mine", "-cn", "study") == shown(*HOPPER, "seed=4", "steps=7")
    assert shown("-cd", "mine", "-cn", "study", "env=swimmer")["algo"]["episodes"] == 3


def test_a_mistyped_config_name(dpi, tmp_path):
    write_files(tmp_path, {"study.yaml": "seed: 1"})
    assert_refused(dpi("train", "-cd", ".", "-cn", "studdy"), "Did you mean 'study'?")


def test_an_experiment_outranks_config_yaml_and_the_words_outrank_it(shown, tmp_path):
    experiment = "# @package _global_\ndefaults: [{override /env: swimmer}]\nseed: 2\nsteps: 2"
    config = "env: hopper\nalgo: trpo_gae\nseed: 1\nsteps: 1\niterations: 1"
    write_files(tmp_path / "mine", {"experiment/swim.yaml": experiment, "config.yaml": config})
    expected = shown("env=swimmer", "algo=trpo_gae", "iterations=1", "seed=2", "steps=3")
    assert shown("-cd", "mine", "+experiment=swim", "steps=3") == expected


def test_a_users_own_group(shown, tmp_path):
    write_files(tmp_path / "mine", {"size/small.yaml": "# @package algo\nhidden: [4]"})
    assert shown("-cd", "mine", *HOPPER, "+size=small")["algo"]["hidden"] == [4]


def test_a_folder_named_like_a_setting_is_no_group(tmp_path):
    write_files(tmp_path, {"out/a/config.yaml": "seed: 1", "out/a/metrics.jsonl": ""})
    assert run_settings([*HOPPER, "out=a"], tmp_path).out == "a"


def test_deleting_a_key_a_term_and_the_tuning(dpi, tmp_path):
    assert list(settings_for(*HOPPER, "~env.cost.pitch").env.cost) == ["speed", "height"]
    assert settings_for(*HOPPER, "~algo.episodes").algo.episodes == 5
    assert settings_for("env=helicopter_hover", "~algo.episodes").algo.name == "aggrevated_ilqg"
    assert settings_for(*HOPPER, "~tuning").steps == 60_000
    robot = write_robot(tmp_path, "joint.elbow: {target: 0.2}\naction: {weight: 0.1}")
    assert list(settings_for(*robot, "~env.cost.joint.elbow").env.cost) == ["action"]
    assert_refused(dpi("train", *HOPPER, "~env.cost.pich"), "no such setting")
    assert_refused(dpi("train", *HOPPER, "~algo.noize"), "does not exist")


@pytest.mark.parametrize(("order", "horizon"), [("hopper", 7), ("hopper, _self_", 7), ("_self_, hopper", 125)])
def test_self_decides_whose_values_win_and_an_early_one_is_announced(tmp_path, capsys, order, horizon):
    write_files(tmp_path, {"env/mine.yaml": f"defaults: [{order}]\nhorizon: 7"})
    assert run_settings(["env=mine"], tmp_path).env.horizon == horizon
    assert ("put _self_ last" in capsys.readouterr().err) == (horizon == 125)


def test_interpolations(monkeypatch):
    monkeypatch.setenv("PLACE", "there")
    out = "out=${oc.env:PLACE}/${env.name}-${hydra:runtime.choices.algo}-${algo.least_noise}-${steps}-${now:%%}"
    settings = settings_for("env=cartpole", "algo=aggrevated_ilqg", "~tuning", out, "algo.policy_kl=${.expert_kl}")
    assert (settings.out, settings.algo.policy_kl) == ("there/cartpole-aggrevated_ilqg-0.15-60000-%", 0.3)


@pytest.mark.parametrize("key", ["out", "hydra.run.dir"])
def test_the_run_directory_is_interpolated(dpi, tmp_path, key):
    assert dpi("train", *QUICK_RUN, "steps=0", "seed=3", f"{key}=é/${{seed}}").code == 0
    assert [path.relative_to(tmp_path) for path in tmp_path.rglob("config.yaml")] == [Path("é/3/config.yaml")]


def test_what_dpi_would_ignore_is_refused(dpi):
    assert_refused(dpi("train", *QUICK_RUN, "hydra.job.chdir=true"), "hydra.job.chdir")


def test_tab_completion_in_bash(tmp_path):
    (program := tmp_path / "dpi").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m dpi_cli "$@"\n')
    program.chmod(0o755)
    script = """eval "$(dpi train -sc install=bash)"; complete -p dpi
        COMP_LINE="dpi train env=hop" COMP_CWORD=2; hydra_bash_completion; echo "${COMPREPLY[@]}" """
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["complete -o default -o nospace -F hydra_bash_completion dpi", "env=hopper"]


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("dpi tr", ["train"]),
        ("dpi train -m env=hopper,swimmer algo=trpo_gae seed=0,1 algo.lane_", ["algo.lane_steps="]),
        ("dpi train +experiment=gy", ["+experiment=gymnasium"]),
        (f"dpi check -cd {EXAMPLES / 'extending'} env=poi", ["env=point_mass"]),
        ("dpi train env=absent algo.", []),
        ("dpi eval ru", []),
    ],
)
def test_what_is_completed(dpi, monkeypatch, line, choices):
    monkeypatch.setenv("COMP_LINE", line)
    result = dpi("-sc", "query=bash")
    assert (result.code, result.out.split(), result.err) == (0, choices, "")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(0.5,2.0)", [0.5, 2.0]),
        ("(-inf, inf)", [-float("inf"), float("inf")]),
        ("[None,1]", [None, 1]),
        ("((1,),None)", [[1], None]),
        ("{'a': (True, 'None')}", {"a": [True, "None"]}),
        ("(old)/None.xml", "(old)/None.xml"),
    ],
)
def test_python_values(text, value):
    assert settings_for(*SLIDER, "algo=trpo_gae", f"env.kwargs.x={text}").env.kwargs == {"x": value}


def test_a_key_may_hold_wildcards_and_accents():
    settings = settings_for(*SLIDER, "algo=trpo_gae", "env.kwargs.joint.*.é 1.2nd=1", "env.kwargs.joint.*.0=2")
    assert settings.env.kwargs == {"joint": {"*": {"é 1": {"2nd": 1}, "0": 2}}}


@pytest.mark.parametrize("name", ["Pendulum-v1", "user_envs:Slider-v0"])
def test_a_gymnasium_id_is_short_for_env_gym(name):
    assert settings_for(f"env={name}").identity() == settings_for("env=gym", f"env.id={name}").identity()


def test_a_larger_algorithm_keeps_the_pairs_tuning():
    large, plain = (settings_for("env=helicopter_hover", f"algo=aggrevated_neural{size}") for size in ("_large", ""))
    assert large.algo.entropy == plain.algo.entropy != settings_for("env=hopper").algo.entropy
    assert large.algo.updates > plain.algo.updates


def test_no_built_in_file_outranks_its_own_tuning():
    envs, algos = (group_options(group, [BUILT_IN]) for group in ("env", "algo"))
    for name, path in group_options("tuned", [BUILT_IN]).items():
        [(env, algo)] = [(env, algo) for env in envs for algo in algos if name == f"{env}_{algo}"]
        files = flatten({"env": read_yaml(envs[env]), "algo": read_yaml(algos[algo])})
        assert not files.keys() & flatten(read_yaml(path)).keys(), name


def test_steps_lifts_the_default_cap_on_iterations():
    assert settings_for("env=two_stage").iterations == 15
    assert settings_for("env=two_stage", "steps=100000000").iterations is None


def test_another_hydra_application_in_the_process_is_left_alone(tmp_path):
    write_files(tmp_path, {"train.yaml": "theirs: 1"})
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        theirs = GlobalHydra.instance().hydra
        assert settings_for(*HOPPER).env.name == "hopper"
        assert GlobalHydra.instance().hydra is theirs and hydra.compose("train") == {"theirs": 1}


def test_ctrl_c_while_the_program_loads_gives_no_traceback():
    script = """import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits an ignored SIGINT
class Interrupter:
    def find_spec(self, name, *rest):
        if name not in ("dpi_cli", "dpi_cli.cli", "dpi_cli.cli.main"):
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Interrupter())
from dpi_cli.cli.main import main
sys.exit(main(["train"]))"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (130, 1)
