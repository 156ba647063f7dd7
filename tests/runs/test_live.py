"""Training on an environment that is hardware."""

import plants
import pytest
from support import settings_for

from dpi_cli.runs.directory import RunDirectory
from dpi_cli.tasks.gymnasium.rig import Rig, with_learned_limits
from dpi_cli.tasks.logs.review import read_logs

RIG = ("env=gym", "env.id=plants:TankRig-v0", "env.hardware=true")


@pytest.fixture(autouse=True)
def calls():
    plants.CALLS.clear()
    return plants.CALLS


def kinds(calls):
    return ["step" if isinstance(call, float) else call for call in calls]


def logged(folder):
    columns = ["env.time=time", "env.observations=[observation_0]", "env.actions.action_0=[0,10]", "env.reward=reward"]
    return read_logs(settings_for("env=logs", f"env.path={folder}/trials", *columns).env)


def test_it_takes_only_its_budget_learns_the_reward_and_goes_on(dpi, calls):
    words = (*RIG, "env.practice=2400", "out=run")
    assert dpi("train", *words, "steps=130").code == 0
    episode = ["reset", *["step"] * 60]
    assert kinds(calls) == ["open", *episode, *episode, "close"]
    assert calls[61] == calls[-2] == 0, "the action that stays on while it learns is the one at rest"
    assert logged("run").controls[:, 0].tolist() == [call for call in calls if isinstance(call, float)]

    calls.clear()
    assert "Already finished" in dpi("train", *words, "steps=130").out
    assert dpi("export", "run", "--format", "c").code == 0
    for command in ("eval", "render", "robustness"):
        assert "is hardware" in dpi(command, "run").err
    assert calls == []

    assert dpi("train", *words, "steps=180").code == 0
    assert kinds(calls) == ["open", *episode, "close"]
    rows = RunDirectory.open("run").rows()
    assert [(row["steps"], row["eval_steps"]) for row in rows] == [(60, 0), (120, 0), (180, 0)]
    assert rows[-1]["eval_return"] == pytest.approx(logged("run").stretches[-1].rewards.sum())
    assert rows[-1]["eval_return"] > max(-50, rows[0]["eval_return"])


@pytest.mark.parametrize(
    ("fault", "message"), [("raises", "the cable is out"), ("hangs", "took over 0.5 s"), ("blind", "gave nan")]
)
def test_a_fault_closes_the_rig_and_loses_no_step(dpi, calls, fault, message):
    words = (*RIG, f"env.kwargs={{fault:{fault},at:20}}", "env.step_timeout=0.5", "out=run", "steps=30")
    result = dpi("train", *words)
    assert result.code != 0
    assert message in result.err
    assert kinds(calls) == ["open", "reset", *["step"] * 20, "close"]
    assert logged("run").steps == 19
    assert dpi("train", *words).code == 0
    assert kinds(calls).count("step") == 30


def test_a_stop_closes_the_rig_at_once(dpi, calls):
    result = dpi("train", *RIG, "env.kwargs={fault:stop,at:20}", "out=run")
    assert (result.code, kinds(calls)) == (130, ["open", "reset", *["step"] * 20, "close"])
    assert logged("run").steps == RunDirectory.open("run").summary()["steps"] == 20


def test_check_a_sweep_and_a_bad_cost_never_move_it(dpi, calls):
    assert dpi("check", *RIG).code == 0
    assert "is hardware" in dpi("train", "-m", *RIG, "seed=0,1").err
    assert "cost term" in dpi("train", *RIG, "env.cost.height.weight=1").err
    assert calls == ["open", "close"] * 2


def test_terminations_become_a_limit(tmp_path):
    rig = Rig(settings_for(*RIG, "env.kwargs.fault=overflows").env)
    trial = rig.trial(lambda measured: [10], 60, 0, tmp_path / "1.csv", lambda: False)
    rig.close()
    assert (len(trial.controls), trial.ended_itself) == (5, True)
    assert with_learned_limits(rig, [tmp_path / "1.csv"]).limits == {"0": (None, pytest.approx(10 - 10 * 0.8**4))}
