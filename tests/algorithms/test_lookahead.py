"""The look-ahead and its parts, against plain differentiation and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dpi_cli.algorithms.neural.critic import SobolevCritic, Values
from dpi_cli.algorithms.neural.imagination import Trajectories, evaluate_policy
from dpi_cli.dynamics.replay import Replay
from dpi_cli.dynamics.termination import Termination
from dpi_cli.networks.critic import Critic
from dpi_cli.networks.mlp import SkipMlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.policies.controller import ActionTransform
from dpi_cli.policies.stochastic import surprisal

LENGTH, STATES, DISCOUNT = 4, 3, 0.9
GENERATOR = np.random.default_rng(0)
DYNAMICS = 0.5 * GENERATOR.normal(size=(STATES + 2, STATES)).astype(np.float32)
START = GENERATOR.normal(size=(1, STATES)).astype(np.float32)


def closed_loop(states, offsets):
    reached = jnp.tanh(jnp.hstack([states, offsets]) @ DYNAMICS)
    return reached, jnp.sum((reached - 1) ** 2, -1) + offsets.sum(-1)


def going_on(states):
    return DISCOUNT * jax.nn.sigmoid(2 + states[..., 0])


def critic(states):
    return jnp.sum(jnp.sin(states), -1)


def with_gradient(function, states):
    return Values(function(states), jax.grad(lambda states: function(states).sum())(states))


@pytest.fixture(scope="module")
def trajectories():
    def step(states, _):
        (reached, costs), pull_back = jax.vjp(closed_loop, states, jnp.zeros((1, 2)))
        return reached, (reached, costs, pull_back)

    reached, costs, pull_back = jax.lax.scan(step, START, length=LENGTH)[1]
    states = jnp.concatenate([START[None], reached])
    return Trajectories(states, states[:-1], costs, with_gradient(going_on, reached), 0 * costs, pull_back)


@pytest.mark.parametrize("decay", [0, 0.7, 1])
def test_policy_evaluation_is_the_lambda_return_and_its_gradients(trajectories, decay):
    def lambda_return(states, offsets):
        """By its definition: a weighted mean of the n-step returns."""
        total, spent, weight = 0, 0, 1
        for steps in range(1, LENGTH + 1):
            states, costs = closed_loop(states, offsets if steps == 1 else 0 * offsets)
            spent, weight = spent + weight * costs, weight * going_on(states)
            total += decay ** (steps - 1) * (1 if steps == LENGTH else 1 - decay) * (spent + weight * critic(states))
        return total[0]

    values, gradients = jax.jit(evaluate_policy)(trajectories, with_gradient(critic, trajectories.states), decay)
    cost, (over_state, gradient) = jax.jit(jax.value_and_grad(lambda_return, (0, 1)))(START, jnp.zeros((1, 2)))
    np.testing.assert_allclose(values.value[0], cost, rtol=1e-5)
    np.testing.assert_allclose(values.gradient[0], over_state, atol=1e-5)
    np.testing.assert_allclose(gradients[0], gradient, atol=1e-5)


def test_surprisal_is_a_density_over_squashed_and_unbounded_actions():
    action_transform = ActionTransform(
        jnp.array([2, -jnp.inf]), jnp.array([10, jnp.inf]), jnp.array([6, 0]), jnp.array([4, 1]), "tanh"
    )
    draws = np.linspace(-6, 6, 2001, dtype=np.float32)[:, None]
    latents = np.tile(0.7 + 0.5 * draws, 2)
    density = np.exp(-surprisal(action_transform, latents, np.log(0.5), draws))
    np.testing.assert_allclose(
        np.trapezoid(density, action_transform(latents) / action_transform.half_range, axis=0), 1, rtol=1e-3
    )


def test_weighted_sampling_draws_stored_rows_in_proportion():
    replay = Replay.empty(jnp.full(6, -1)).add(jnp.arange(4), jnp.ones(4, bool))
    drawn = replay.sample_by(jnp.array([0, 1, 0, 3, 5, 5.0]), 4000, jax.random.key(0))
    assert set(np.unique(drawn)) == {1, 3}
    assert np.mean(drawn == 3) == pytest.approx(0.75, abs=0.03)


def test_the_recency_weights_are_the_chances_of_plain_sampling():
    replay = Replay.empty(jnp.zeros(10, int)).add(jnp.arange(14) % 10, jnp.ones(14, bool))
    counts = np.bincount(replay.sample(20_000, jax.random.key(0)))
    np.testing.assert_allclose(counts / 20_000, replay.shares(replay.recency()), atol=0.01)


def test_a_skip_connection_keeps_its_function_when_the_inputs_are_renormalised():
    generator = np.random.default_rng(1)
    network = SkipMlp.random([3, 5, 2], "silu", jax.random.key(0))
    network = jax.tree.map(lambda leaf: jnp.float32(generator.normal(size=leaf.shape)), network)
    old, new = (Normalizer(*generator.uniform(0.5, 2, (3, 3)).astype(np.float32)) for _ in range(2))
    inputs = generator.normal(size=(8, 3)).astype(np.float32)
    np.testing.assert_allclose(network.renormalize_inputs(old, new)(new(inputs)), network(old(inputs)), atol=1e-4)


def test_stacked_buffers_know_their_sizes():
    masks = jnp.arange(8) < jnp.array([[3], [8]])
    buffers = jax.vmap(Replay.empty(jnp.zeros(5)).add)(jnp.ones((2, 8)), masks)
    assert buffers.size.tolist() == [3, 5]


def test_termination_is_learned_from_few_endings_among_many_irrelevant_entries():
    generator = np.random.default_rng(0)
    going_on, endings, unseen = generator.normal(size=(3, 1000, 17)).astype(np.float32)
    going_on[:, 0], endings[:, 0], unseen[:, 0] = going_on[:, 0].clip(-1.95), -2.05, -2.3
    ending = endings[generator.integers(30, size=(600, 16))]
    before = ending + 0.2 * generator.normal(size=ending.shape)
    before[..., 0] = -1.95
    states = np.hstack([ending, before, going_on[generator.integers(1000, size=(600, 96))]], dtype=np.float32)
    ended = np.tile(np.arange(128) < 16, (600, 1))

    fit, blank = jax.jit(Termination.fit), jax.jit(lambda: Termination.random(17, jax.random.key(0)))()
    chance = jax.jit(Termination.__call__)
    assert not chance(fit(blank, states, np.zeros_like(ended)), unseen).any()
    model = fit(blank, states, ended)
    assert chance(model, unseen).mean() > 0.8
    assert chance(model, going_on)[going_on[:, 0] > -1].mean() < 0.002


def test_the_critic_does_not_diverge_where_the_system_is_unstable():
    """A step costs at most 1, but the exact gradient of the cost-to-go is infinite at 0."""
    states = jnp.linspace(-1, 1, 64)[:, None] ** 3

    def update(fitted, _):
        def backed_up(states):
            return jnp.tanh(states[:, 0]) + DISCOUNT * Critic(fitted.training.network, fitted.normalizer)(
                jnp.tanh(8 * states)
            )

        targets = with_gradient(backed_up, states)
        return fitted.descend(states, targets, jnp.ones(len(states)), 0.05, 0.01), targets.value

    def iteration(fitted, _):
        fitted, targets = jax.lax.scan(update, fitted, length=20)
        return fitted.adapted_to(targets.ravel()), jnp.abs(targets).max()

    largest = jax.lax.scan(iteration, SobolevCritic.random(1, [16, 16], jax.random.key(0)), length=100)[1]
    assert largest.max() < 1.5 / (1 - DISCOUNT)
