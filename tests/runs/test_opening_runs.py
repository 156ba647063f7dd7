"""A run directory may come from anyone."""

import shutil
import sys

import pytest
import yaml
from robots import REINFORCE, SLIDER, assert_refused, write_files

TRAP = "import pathlib\npathlib.Path({!r}).touch()\n"


@pytest.fixture
def run(dpi, tmp_path):
    assert dpi("train", *SLIDER, *REINFORCE, "steps=0", "out=run").code == 0
    return tmp_path / "run"


@pytest.mark.parametrize("command", ["eval", "render", "robustness"])
@pytest.mark.parametrize(
    "change",
    [
        {"schema": "trap:Settings"},
        {"schema": "run.trap:Settings"},
        {"id": "trap:Thing-v0"},
        {"id": "Pendulum-v1", "cost": "trap:cost"},
        {"id": "Pendulum-v1", "cost": "shutil:copy"},
        {"id": "Pendulum-v1", "wrappers": ["builtins:print"]},
    ],
)
def test_code_that_a_config_names_is_not_run(dpi, tmp_path, run, command, change):
    write_files(tmp_path, dict.fromkeys(["trap.py", "run/trap.py"], TRAP.format(str(tmp_path / "sprung"))))
    config = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text(yaml.safe_dump(config | {"env": config["env"] | change}))
    assert_refused(dpi(command, "run"), "was not imported", "--trust")
    assert dpi("export", "run").code == 0
    assert dpi("train", *SLIDER, *REINFORCE, "steps=0", "out=run").code != 0
    assert not (tmp_path / "sprung").exists()


def test_a_copied_run_needs_trust_and_the_original_does_not(dpi, run):
    shutil.copytree(run, "theirs")
    assert_refused(dpi("eval", "theirs"), "'user_envs'", "--trust")
    assert dpi("eval", "theirs", "--trust").out == dpi("eval", "run").out != ""


def test_a_run_finds_its_module_from_any_directory_and_notices_an_edit(dpi, tmp_path, monkeypatch):
    source = "def cost(observation, action):\n    return observation[0] ** 2\n"
    write_files(tmp_path, {"project/own_cost.py": source})
    monkeypatch.chdir("project")
    words, import_path = ("train", *SLIDER, "env.cost=own_cost:cost", *REINFORCE, "steps=0", "out=run"), list(sys.path)
    assert dpi(*words).code == 0
    write_files(tmp_path, {"project/own_cost.py": source.replace("2", "4")})
    assert_refused(dpi(*words), "cost in own_cost changed")
    write_files(tmp_path, {"project/own_cost.py": source})
    monkeypatch.chdir(tmp_path)
    sys.path[:] = import_path
    del sys.modules["own_cost"]
    assert dpi("eval", "project/run").code == 0
