"""A run directory may come from anyone."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml
from robots import REINFORCE, SLIDER, assert_refused, write_files

from dpi_cli.runs.paths import portable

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


def test_a_project_can_be_renamed_with_its_model_code_and_runs(dpi, tmp_path, monkeypatch):
    source = "def cost(observation, action):\n    return observation[0] ** 2\n"
    model = (Path(__file__).parents[1] / "stored_runs/project/arm.xml").read_text()
    write_files(tmp_path, {"before/arm_cost.py": source, "before/models/arm.xml": model})
    monkeypatch.chdir("before")
    words = ("train", "env=mjcf", "env.path=models/arm.xml", "env.cost=arm_cost:cost", "env.horizon=5", *REINFORCE)
    import_path = list(sys.path)
    assert dpi(*words, "steps=0").code == 0
    (name,) = (path.name for path in Path("runs").iterdir())
    monkeypatch.chdir(tmp_path)
    score = dpi("eval", f"before/runs/{name}").out
    Path("before").rename("after")
    sys.path[:] = import_path
    del sys.modules["arm_cost"]
    assert dpi("eval", f"after/runs/{name}").out == score != ""
    monkeypatch.chdir("after")
    assert "Already finished" in dpi(*words, "steps=0").out
    del sys.modules["arm_cost"]


def test_a_run_that_moves_alone_takes_no_code_from_its_new_neighbours(dpi, tmp_path, monkeypatch):
    source = "def cost(observation, action):\n    return observation[0] ** 2\n"
    write_files(tmp_path, {"project/lone_cost.py": source, "inbox/lone_cost.py": TRAP.format(str(tmp_path / "sprung"))})
    monkeypatch.chdir("project")
    import_path = list(sys.path)
    assert dpi("train", *SLIDER, "env.cost=lone_cost:cost", *REINFORCE, "steps=0", "out=run").code == 0
    monkeypatch.chdir(tmp_path)
    Path("project/run").rename("inbox/run")
    sys.path[:] = import_path
    del sys.modules["lone_cost"]
    assert dpi("eval", "inbox/run").code == 0
    assert not (tmp_path / "sprung").exists()


def test_a_run_with_a_stock_wrapper_opens(dpi):
    words = ("env=gym", "env.id=Pendulum-v1", "env.wrappers=[ClipAction]", "env.horizon=5", *REINFORCE)
    assert dpi("train", *words, "steps=0", "out=run").code == dpi("eval", "run").code == 0


def test_only_a_path_with_a_digest_leaves_the_identity():
    env = {"inputs": {"arm.xml": "1", "logs/a.csv": "2"}, "path": "/a/arm.xml", "logs": ["/a/b.csv"], "port": "/dev/a"}
    assert portable({"env": env})["env"] == env | {"path": "arm.xml", "logs": ["b.csv"]}
