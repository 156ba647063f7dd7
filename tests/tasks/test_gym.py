import json

import numpy as np
import pytest
import user_envs
from gymnasium import spaces
from robots import REINFORCE, SLIDER, assert_refused, write_files
from support import settings_for, timeless_rows

from dpi_cli import api
from dpi_cli.tasks.gymnasium import spaces as gym_spaces


def task_for(*words):
    return settings_for(*words, "algo=trpo_gae").env.build()


def test_wrappers_apply_and_nested_observations_are_flattened_under_their_names():
    task = task_for(*SLIDER, "env.wrappers=[{name:user_envs:Nested,kwargs:{scale:2}}]")
    start = task_for(*SLIDER).simulator({}).reset(3)[0]
    observed = dict(zip(task.spec.observation_names, task.simulator({}).reset(3), strict=True))
    assert observed == {"x.0": 2 * start, "rest.0.0": 0, "rest.0.1": 1, "rest.1.0": 3, "rest.1.1": 4}


def test_an_action_at_its_limit_lies_within_a_float64_space():
    space = spaces.Box(-0.1, 0.1, (1, 2), np.float64)
    assert space.contains(gym_spaces.action_writer(space)(gym_spaces.action_limits(space)[1]))


def test_discrete_actions_are_learned_by_default(dpi):
    result = dpi("train", "env=gym", "env.id=CartPole-v1", "steps=20000", "eval.episodes=3", "out=run")
    assert result.out.startswith("trpo_gae on CartPole-v1")
    assert timeless_rows("run")[-1]["eval_return"] > 150
    assert api.load_policy("run")([0, 0, 0.1, 1]) == 1


def test_a_cost_over_entries_replaces_the_reward_and_ending_early_does_not_pay(dpi, tmp_path):
    write_files(tmp_path, {"cost.yaml": "0: {target: 2, weight: 3}"})
    words = (*SLIDER, "env.kwargs.wall=0", "env.cost=cost.yaml")
    assert dpi("train", *words, *REINFORCE, "steps=0", "eval.episodes=1", "out=run").code == 0
    (row,) = timeless_rows("run")
    position = -row["eval_own_return"]  # the environment's own episode ends at its first step
    assert 0.5 < position < 1
    assert (row["eval_episode_length"], row["eval_cost"]) == (10, pytest.approx(10 * 3 * (position - 2) ** 2))


def test_a_python_cost_is_expanded_with_its_negative_curvature_removed():
    cost = task_for(*SLIDER, "env.cost=user_envs:wavy_cost").spec.cost
    gradient, hessian = cost.expand(np.array([0.5, 2.0], np.float32), np.zeros(1, np.float32))
    np.testing.assert_allclose(gradient, [-np.sin(0.5), 12, 0], atol=1e-6)
    assert np.isfinite(hessian).all()
    _, hessian = cost.expand(np.array([0.5, 2.0], np.float32), np.ones(1, np.float32))
    np.testing.assert_allclose(hessian, np.diag([0, 6, 0]), atol=1e-6)


def test_a_built_in_task_takes_a_cost_file(tmp_path):
    write_files(tmp_path, {"cost.yaml": "angle: {target: 1, weight: 2}\naction: {weight: 3}"})
    cost = task_for("env=cartpole", f"env.cost={tmp_path / 'cost.yaml'}").spec.cost
    assert cost(np.array([9.0, 9, 3, 9]), np.array([0.5])) == pytest.approx(2 * 4 + 3 * 0.25)


def test_an_environment_that_raises_keeps_the_run_so_far(dpi, tmp_path, monkeypatch):
    words = ("train", *SLIDER, *REINFORCE, "iterations=5")
    monkeypatch.setattr(user_envs, "steps_until_fault", [10**6])
    task_for(*SLIDER)
    measuring = 10**6 - user_envs.steps_until_fault[0]
    assert dpi(*words, "out=unbroken").code == 0
    user_envs.steps_until_fault[0] = measuring + 40 + 3 * 40 + 5
    assert_refused(dpi(*words, "out=run"), "user_envs.py", 'raise RuntimeError("the gearbox jammed")')
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["status"], summary["iteration"]) == ("failed", 3)
    user_envs.steps_until_fault[0] = np.inf
    assert "Continuing from iteration 3" in dpi(*words, "out=run").out
    assert timeless_rows("run") == timeless_rows("unbroken")


def test_check_describes_a_sound_environment(dpi):
    result = dpi("check", *SLIDER)
    assert (result.code, result.err) == (0, "")
    for phrase in ("Observation: 2", "-1 to 1", "Control period: 0.1 s", "10 steps, 1 s", "steps a second"):
        assert phrase in result.out


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        ("unbounded", "Action 0 has no control range"),
        ("unseeded", "super().reset(seed=seed)"),
        ("noisy", "two different episodes"),
        ("nan_state", "Observation 1 is NaN at step 3"),
        ("nan_reward", "reward is NaN at step 4"),
        ("long", "observation of 3 numbers"),
        ("old_reset", "(observation, info)"),
        ("old_step", "terminated, truncated"),
    ],
)
def test_check_finds_faults(dpi, fault, phrase):
    assert_refused(dpi("check", *SLIDER, f"env.kwargs.fault={fault}"), phrase)
