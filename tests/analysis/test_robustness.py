import json

import jax
import numpy as np
import pytest
from robots import REINFORCE, SLIDER, assert_refused, write_robot
from support import settings_for

from dpi_cli.analysis.robustness import Axis, Criterion, Grid, Robustness, Trial, measure
from dpi_cli.analysis.robustness_report import as_figure, as_json, as_text
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.policies.controller import ActionTransform, Controller
from dpi_cli.tasks.delayed import delayed

ACTIONS = np.array([[1.0], [-1.0], [0.5], [0.25], [0.0]], np.float32)
TWO_LATE = ACTIONS[[0, 0, 0, 1, 2]]


def test_a_delayed_simulator_gets_each_action_late():
    task = settings_for(*SLIDER, "algo=trpo_gae").env.build()
    late, prompt = delayed(task, 2).simulator({}), task.simulator({})
    for seed in (0, 1):
        late.reset(seed), prompt.reset(seed)
        assert [late.step(action)[1] for action in ACTIONS] == [prompt.step(action)[1] for action in TWO_LATE]


def test_a_delayed_jax_task_gets_each_action_late():
    task, key = settings_for("env=cartpole", "algo=trpo_gae").env.build(), jax.random.key(0)

    def end(task, actions):
        def step(state, action):
            return task.advance(task.nominal, state, action, key), None

        return jax.jit(lambda: task.observe(jax.lax.scan(step, task.reset(task.nominal, key), actions)[0]))()

    np.testing.assert_allclose(end(delayed(task, 2), ACTIONS), end(task, TWO_LATE), rtol=1e-6)


def linear_controller(task, *gains, squash="clip"):
    weights = np.array(gains, np.float32).reshape(task.spec.observation_size, -1)
    network = Mlp((weights,), (np.zeros(weights.shape[1], np.float32),), "tanh")
    transform = ActionTransform.for_task(task.spec, squash)
    return jax.device_get(Controller(Normalizer.identity(len(weights)), network, transform))


def test_delay_and_noise_hurt_a_deadbeat_controller_on_paired_episodes():
    task = settings_for(*SLIDER, "algo=trpo_gae", "env.horizon=40").env.build()
    result = measure(
        task, linear_controller(task, -10, 0), [(Axis("delay", [0, 3]), Axis("noise", [0, 1]))], 4, 0, None
    )
    calm, noisy, late, _ = (trial.costs for trial in result.trials)
    starts = result.idle.costs / 40
    np.testing.assert_allclose(calm, np.maximum(starts[:, None] - 0.1 * np.arange(1, 41), 0).sum(1), atol=1e-4)
    assert len(set(starts)) == 4
    assert (noisy > calm + 1).all()
    assert (late > calm + 3).all()
    assert not result.criterion.exists and np.isnan(result.criterion.failure_rate(result.trials))


def test_termination_fails_an_episode_where_it_is_a_fall():
    task = settings_for("env=gym", "env.id=CartPole-v1", "algo=trpo_gae", "env.horizon=80").env.build()
    policy = linear_controller(task, 0, 0, 0, 0, -1, 1, -0.5, 0.5)
    result = measure(task, policy, [(Axis("delay", [0, 20]),)], 3, 0, None)
    assert result.criterion == Criterion(falls=True)
    assert [result.criterion.failure_rate([trial]) for trial in (*result.trials, result.idle)] == [0, 1, 1]


def test_termination_at_a_goal_is_no_fall():
    task = settings_for("env=gym", "env.id=MountainCarContinuous-v0", "algo=trpo_gae", "env.horizon=200").env.build()
    result = measure(task, linear_controller(task, 0, 1e4), [(Axis("delay", [0]),)], 2, 0, None)
    assert result.nominal.mean < -50 and not result.criterion.exists


def test_a_tasks_own_criterion_and_metrics_are_used_on_its_evaluation_episodes():
    plain = settings_for(*SLIDER, "algo=trpo_gae", "env.horizon=5").env.build()
    longer = settings_for(*SLIDER, "algo=trpo_gae", "env.horizon=40").env

    class Parking(type(plain)):
        def for_evaluation(self):
            return Parking(longer)

        def unsuccessful(self, episodes, collector=None):
            return np.abs(episodes.next_observations[..., -1, 0]) > 0.01

        def episode_readouts(self, episodes):
            return {"steps_taken": episodes.valid.sum(-1).mean()}

    task = Parking(plain.settings)
    result = measure(task, linear_controller(task, -10, 0), [(Axis("noise", [0, 30]),)], 4, 0, None)
    assert [result.criterion.failure_rate([trial]) for trial in (*result.trials, result.idle)] == [0, 1, 1]
    assert json.loads(as_json(result, -1, 0))["conditions"][1]["readouts"] == {"steps_taken": 40}
    assert "steps taken" in as_text(result, -1) and "Failure rate: 50.0%" in as_text(result, -1)
    assert b"steps taken" in as_figure(result, -1, {}, "", "svg")


def test_a_broken_episode_fails_and_improves_no_mean():
    trials = [Trial({"mass": at}, np.array(costs)) for at, costs in enumerate([[2.0, 2], [1, np.inf], [50, 9]])]
    grids = [Grid((Axis("mass", [0, 1, 2]),), trials)]
    result = Robustness(trials[0], trials[2], Criterion(most_cost=10), grids)
    assert (result.criterion.failure_rate(trials), result.worst_case()) == (pytest.approx(2 / 6), trials[1])
    assert json.loads(as_json(result, 1, 0))["conditions"][1]["mean"] is None
    assert "1 broke" in as_text(result, 1) and as_figure(result, 1, {}, "", "svg")


def test_the_command_passes_nothing_without_a_criterion(dpi, tmp_path):
    assert dpi("train", *write_robot(tmp_path), *REINFORCE, "steps=0", "out=run").code == 0
    words = ("--factors", "0.5,1", "--delays", "0", "--noises", "0", "--episodes", "4")
    result = dpi("robustness", "run", *words)
    for phrase in ("mass x0.5", "target error", "--fail-at", "Worst case:", "no better than holding still"):
        assert phrase in result.out
    # Nothing touches anything, so friction is no test.
    assert "Scaling friction changed no episode" in result.out and "%" not in result.out
    scores = json.loads((tmp_path / "run" / "robustness.json").read_text())
    by_condition = {tuple(entry["condition"].values()): entry["episodes"] for entry in scores["conditions"]}
    assert by_condition[1,] == by_condition[0, 0] != by_condition[0.5,] and scores["failure_rate"] is None
    assert scores["nominal"]["mean"] == pytest.approx(json.loads(dpi("eval", "run", "--json").out)["eval_cost"])
    assert (tmp_path / "run" / "robustness.png").read_bytes().startswith(b"\x89PNG")
    assert "Failure rate: 100.0%" in dpi("robustness", "run", *words, "--fail-at", "0").out
    assert_refused(dpi("robustness", "run", *words, "--parameters", "friction"), "changes nothing")
    assert_refused(dpi("robustness", "run", "--parameters", "mas"), "Did you mean 'mass'?")
    assert_refused(dpi("robustness", "run", "--delays", "0.5"), "whole numbers")
