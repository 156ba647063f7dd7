import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from dpi_cli.core.task import TaskSpec
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.returns import generalized_disadvantages
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.natural_gradient import fisher_product, improve_policy
from dpi_cli.policies.stochastic import CategoricalPolicy, GaussianPolicy
from dpi_cli.settings.natural_gradient import NaturalGradientSettings

RANDOM = np.random.default_rng(0)
OBSERVATIONS = jnp.asarray(RANDOM.normal(size=(40, 3)))
EVERY = np.ones(40, bool)


@eqx.filter_jit
def random_policy(choices=None, state_dependent=False):
    spec = TaskSpec(("a", "b", "c"), -np.ones(2), np.ones(2), horizon=1, choices=choices)
    controller = Controller.random(spec, [4], "tanh", jax.random.key(0))
    policy = CategoricalPolicy(controller) if choices else GaussianPolicy.around(controller, 0.5, 0.1)
    policy = GaussianPolicy.state_dependent(controller, 0.5) if state_dependent else policy
    flat, unflatten = ravel_pytree(policy.parameters())
    return policy.with_parameters(unflatten(flat + 0.5 * jax.random.normal(jax.random.key(1), flat.shape)))


@pytest.mark.parametrize(
    "kind", [(None, False), (None, True), (3, False)], ids=["constant", "state-dependent", "discrete"]
)
def test_the_fisher_product_is_the_hessian_of_the_kl(kind):
    policy = random_policy(*kind)
    flat, unflatten = ravel_pytree(policy.parameters())

    def at(point):
        return policy.with_parameters(unflatten(point)).distribution(OBSERVATIONS)

    hessian = jax.jit(jax.hessian(lambda point: at(flat).kl(at(point)).mean()))(flat)
    fisher = jax.jit(lambda rows: jax.vmap(fisher_product(lambda point: at(point).fisher_coordinates(), flat))(rows))
    assert np.abs(hessian).max() > 0.1
    np.testing.assert_allclose(fisher(np.eye(len(flat), dtype=np.float32)), hessian, atol=2e-5)


@jax.jit
def pushed(policy, observations, pushes):
    def losses(distribution):
        return jnp.sum(pushes * distribution.mean, -1)

    new, report = improve_policy(policy, observations, EVERY, losses, 0.05, NaturalGradientSettings(steps=4))
    return new, report, policy.distribution(observations).kl(new.distribution(observations)).mean()


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_k_steps_stay_inside_one_trust_region(scale):
    _, report, kl = pushed(random_policy(), OBSERVATIONS, np.full((40, 2), scale, np.float32))
    assert 0.025 < kl <= 0.05 * (1 + 1e-4)
    assert float(report.distance) == pytest.approx(float(kl), rel=1e-4) and report.improvement > 0


def test_a_singular_fisher_matrix_still_gives_a_finite_step():
    new, report, kl = pushed(random_policy(), 0 * OBSERVATIONS, np.ones((40, 2), np.float32))
    assert np.isfinite(ravel_pytree(new)[0]).all() and report.improvement > 0 and kl <= 0.0501


@pytest.mark.parametrize("push", [0.0, np.nan])
def test_a_rejected_step_leaves_the_weights_untouched(push):
    policy = random_policy()
    new, _, _ = pushed(policy, OBSERVATIONS, np.full((40, 2), push, np.float32))
    np.testing.assert_array_equal(ravel_pytree(new)[0], ravel_pytree(policy)[0])


def test_gae_bootstraps_on_truncation_only():
    costs, values = np.array([1.0, 2, 3, 1, 2, 3]), np.array([4.0, 2, 2, 4, 2, 2])
    next_values = np.array([2.0, 2, 8, 2, 2, 8])
    ends = np.arange(6)
    result = generalized_disadvantages(costs, values, next_values, ends == 2, ends == 5, discount=0.5, gae_lambda=0.5)
    # The errors are (-2, 1, 1) for the terminated episode, and (-2, 1, 5) for the truncated one.
    np.testing.assert_allclose(result, [-1.6875, 1.25, 1, -1.4375, 2.25, 5])


def test_new_statistics_do_not_change_the_policy():
    policy = random_policy()
    adapted = jax.jit(lambda policy: policy.adapted_to(5 + 3 * OBSERVATIONS, EVERY, 0.5))(policy)
    assert np.all(adapted.controller.normalizer.mean > 2)
    np.testing.assert_allclose(adapted.controller(OBSERVATIONS), policy.controller(OBSERVATIONS), atol=1e-5)


@pytest.mark.parametrize("squash", ["tanh", "clip"])
def test_an_untrained_policy_takes_the_tasks_neutral_action(squash):
    low, high, centre = np.array([[0, -1, -np.inf, 0], [8, 1, np.inf, 2], [2, 0, 5, 0]], np.float32)
    spec = TaskSpec(("a", "b", "c"), low, high, horizon=1, action_centre=centre)
    controller = Controller.random(spec, [4], squash, jax.random.key(0))
    policy = GaussianPolicy.state_dependent(controller, 0.3)
    expected = [2, 0, 5, 0.05 if squash == "tanh" else 0]
    np.testing.assert_allclose(policy.without_noise()(OBSERVATIONS[0]), expected, atol=1e-6)
    latent, _ = policy.act(OBSERVATIONS[0], 0, jnp.ones(4))
    np.testing.assert_allclose(latent - controller.latent(OBSERVATIONS[0]), 0.3, rtol=1e-5)


def test_blended_statistics_are_those_of_the_pooled_data():
    values = np.c_[OBSERVATIONS[:, :2] * np.array([1e-6, 1e6]), np.full(40, 0.1)].astype(np.float32)
    first = np.arange(40) < 10
    blended = jax.jit(lambda data: Normalizer.identity(3).blend(data, first, 1.0).blend(data, ~first, 0.75))(values)
    np.testing.assert_allclose(blended.mean, values.mean(0), rtol=1e-4)
    np.testing.assert_allclose(blended.scale, [*values.std(0)[:2], 1], rtol=1e-4)
