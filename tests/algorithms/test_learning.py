"""The whole loop, held to the known optimum of a linear-quadratic problem."""

import jax
import numpy as np
import optax
import pytest
from linear_system import ACTUATORS, DYNAMICS, HORIZON, ILQG, TRPO, LinearSettings, optimal_costs

from dpi_cli.algorithms.imitation.ilqr import solve_ilqr
from dpi_cli.core.task import NOMINAL, TaskSpec
from dpi_cli.dynamics.linear import LinearModel
from dpi_cli.dynamics.model import Transitions
from dpi_cli.dynamics.settings import LinearModelSettings
from dpi_cli.runs.evaluation import Evaluator
from dpi_cli.runs.experiment import Experiment
from dpi_cli.runs.settings import RunSettings

TASK = LinearSettings(name="linear", schema="").build()


def experiment_for(algo, **env):
    env = {"name": "linear", "schema": "linear_system:LinearSettings", **env}
    return Experiment(RunSettings.from_dict({"env": env, "algo": {"name": "algo", **algo}}))


def learn(algo, iterations=60, **env):
    experiment = experiment_for(algo, **env)
    progress, rows = experiment.start(), []
    for _ in range(iterations):
        progress = experiment.advance(progress)
        rows.append(progress.notes.row)
    return experiment.evaluate(progress).notes.row["eval_cost"], rows


@pytest.fixture(scope="module")
def optimum():
    reference = Evaluator(TASK, 10, 0).rollouts(solve_ilqr(TASK))
    least = optimal_costs(np.asarray(reference.observations)[0, :, 0, :2])
    np.testing.assert_allclose(reference.costs[0].sum(-1), least, rtol=1e-3)
    return least.mean()


@pytest.mark.parametrize("cost_scale", [1.0, 1e-6, 1e6])
def test_the_papers_model_reaches_the_optimum_at_any_scale_of_cost(optimum, cost_scale):
    assert learn(ILQG, cost_scale=cost_scale)[0] / cost_scale == pytest.approx(optimum, rel=0.01)


@pytest.mark.parametrize(
    "change",
    [{"model": "network", "network": {"hidden": [32], "updates": 50}}, {"expert_kl": 0.0}, {"update": "imitation"}],
    ids=["network", "natural policy gradient", "imitation"],
)
def test_other_settings_reach_the_optimum(optimum, change):
    assert learn(ILQG | change, iterations=100)[0] == pytest.approx(optimum, rel=0.03)


@pytest.mark.parametrize("cost_scale", [1.0, 1e-6, 1e6])
def test_trpo_learns_at_any_scale_of_cost(optimum, cost_scale):
    cost, rows = learn(TRPO, iterations=100, cost_scale=cost_scale)
    assert rows[0]["step_cost"] * HORIZON / cost_scale > 300 * optimum
    assert cost / cost_scale < 3 * optimum
    assert not any(row["diverged"] or row["nonfinite_gradients"] for row in rows)


def test_trpos_trust_region_is_about_the_policy_that_collected_the_batch():
    experiment = experiment_for(TRPO)
    algorithm, key = experiment.algorithm, jax.random.key(0)
    state, sampler = algorithm.init(1, key), algorithm.sampler(experiment.task, NOMINAL)
    cursor = sampler.start(key)
    for iteration in range(1, 16):
        cursor, sample = sampler.sample(state.policy, cursor, iteration, jax.random.key(iteration))
        before, (state, metrics) = state.policy, algorithm.step(state, sample.batch, key)
        observations = sample.batch.observations
        moved = float(before.distribution(observations).kl(state.policy.distribution(observations)).mean())
        assert float(metrics["policy_kl"]) == pytest.approx(moved, rel=1e-3)
        assert 0 < moved <= algorithm.settings.policy_kl * 1.001


def test_trpos_exploration_stays_above_its_floor():
    free, floored = (learn(TRPO | {"noise": 0.8, "least_noise": least})[1][-1]["noise"] for least in (0.0, 0.7))
    assert free < 0.7 <= floored


def test_trpo_has_diverged_once_its_critic_is_not_finite():
    experiment = experiment_for(TRPO)
    progress = experiment.advance(experiment.start())
    assert not experiment.has_diverged(progress)
    state = progress.arrays.state._replace(critic=optax.tree.scale(np.nan, progress.arrays.state.critic))
    progress = experiment.advance(progress._replace(arrays=progress.arrays._replace(state=state)))
    assert experiment.has_diverged(progress) and progress.notes.row["nonfinite_gradients"] == 3


def test_free_twin_actuators_give_finite_gains_and_log_their_regularisation(optimum):
    cost, rows = learn(ILQG, action_weight=0.0, twin_actuators=True)
    assert cost < optimum
    assert all(row["regularization"] > 0 for row in rows)


def test_trust_regions_hold_far_past_convergence(optimum):
    cost, rows = learn(ILQG, iterations=600)
    assert cost == pytest.approx(optimum, rel=0.01)
    assert max(row["multiplier_trials"] for row in rows) <= 30
    assert all(row["expert_kl"] <= 3.3 or row["learned_share"] == 0 for row in rows)
    assert max(row["policy_kl"] for row in rows[60:]) <= 0.05 * (1 + 1e-4)


def test_the_linear_model_follows_dynamics_that_change_with_time():
    random, times = np.random.default_rng(0), np.linspace(0, 1, 30)
    matrices = np.c_[DYNAMICS, ACTUATORS] * (1 + times)[:, None, None]
    inputs = random.normal(size=(20, 30, 4)) + 10 * times[:, None]
    changes = np.einsum("toi,eti->eto", matrices, inputs) + np.sin(9 * times)[:, None]
    data = Transitions(inputs.astype(np.float32), changes.astype(np.float32), np.ones((20, 30), bool))
    settings, spec = LinearModelSettings(), TaskSpec(("a", "b"), -np.ones(2), np.ones(2), horizon=30)
    model = jax.jit(lambda data: LinearModel.create(settings, spec, 20, None).fit(settings, data, None))(data)
    np.testing.assert_allclose(model.maps.matrices.mT, matrices, atol=0.04)
    np.testing.assert_allclose(model.predict(data.inputs), changes, atol=0.15)
