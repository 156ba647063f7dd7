import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from dpi_cli.networks.mlp import Mlp, activate
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.soap import scale_by_soap
from dpi_cli.networks.train_state import ADAM, MOST_NONFINITE_STREAK, TrainState, gradient_metrics

SOAP = scale_by_soap()


def normalizer(mean, scale):
    return Normalizer(*(jnp.array(values, float) for values in (mean, scale, scale)))


def test_solves_a_badly_conditioned_regression_only_when_the_bases_turn():
    generator = np.random.default_rng(0)
    rotation = np.linalg.qr(generator.normal(size=(4, 4)))[0]
    inputs = (generator.normal(size=(20, 50, 16, 4)) * [1, 0.3, 0.1, 0.02] @ rotation).astype(np.float32)
    exact = generator.normal(size=(5, 3)).astype(np.float32)
    start = Mlp((jnp.zeros((4, 3)),), (jnp.zeros(3),), "tanh")

    @jax.jit
    def descend(state, batches, rate):
        def step(state, batch):
            targets = batch @ exact[:4] + exact[4]
            gradient = jax.grad(lambda network: jnp.mean(jnp.abs(network(batch) - targets)))(state.network)
            return state.descend(gradient, rate), None

        return jax.lax.scan(step, state, batches)[0]

    def error(refresh):
        state = TrainState.create(start, SOAP)
        for stage in range(20):
            state = refresh(descend(state, inputs[stage], 0.05 * 0.75**stage))
        return np.abs(np.vstack([state.network.weights[0], state.network.biases[0]]) - exact).max()

    assert error(jax.jit(TrainState.with_new_preconditioner)) < 0.01
    assert error(lambda state: state) > 0.1


def test_before_its_bases_turn_soap_is_adamw_with_a_warm_up():
    network = Mlp((jnp.array([[1.0, -2], [3, 0.5]]),), (jnp.array([0.1, 0.2]),), "tanh")
    decay = optax.add_decayed_weights(0.3, lambda network: jax.tree.map(lambda leaf: leaf.ndim > 1, network))
    adamw = optax.chain(optax.scale_by_adam(b2=0.99), decay, optax.scale_by_schedule(lambda count: (count + 1) / 30))

    def trained(optimizer):
        def step(state, _):
            return state.descend(state.network, 0.1), None

        return ravel_pytree(jax.lax.scan(step, TrainState.create(network, optimizer), length=30)[0].network)[0]

    np.testing.assert_allclose(trained(scale_by_soap(weight_decay=0.3)), trained(adamw), atol=1e-4)


@pytest.mark.parametrize("optimizer", [SOAP, ADAM], ids=["soap", "adam"])
def test_gradients_that_are_not_finite_are_counted_and_only_a_streak_of_them_is_divergence(optimizer):
    network = Mlp((jnp.ones((2, 1)),), (jnp.ones(1),), "tanh")
    broken = Mlp((jnp.array([[jnp.nan], [jnp.inf]]),), (jnp.ones(1),), "tanh")
    descend, start = jax.jit(TrainState.descend), TrainState.create(network, optimizer)
    state = start
    for _ in range(MOST_NONFINITE_STREAK - 1):
        state = descend(state, broken, 0.1)
    np.testing.assert_array_equal(state.network.weights[0], network.weights[0])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    assert gradient_metrics(start, state) == {"nonfinite_gradients": MOST_NONFINITE_STREAK - 1, "diverged": 0}
    assert gradient_metrics(state, descend(state, broken, 0.1)) == {"nonfinite_gradients": 1, "diverged": 1}
    recovered = descend(descend(state, network, 0.1), broken, 0.1)
    assert gradient_metrics(state, recovered) == {"nonfinite_gradients": 1, "diverged": 0}


def test_new_statistics_keep_the_function_unless_a_spread_leaps():
    network = Mlp((jnp.array([[1.0, -2], [3, 0.5]]),), (jnp.array([0.1, 0.2]),), "tanh")
    old, new, point = normalizer([1, 2], [2, 3]), normalizer([0, 5], [3, 2]), jnp.array([0.3, -4])
    rewritten = network.renormalize_inputs(old, new, 2).renormalize_outputs(old, new, 2)
    np.testing.assert_allclose(new.inverse(rewritten(new(point))), old.inverse(network(old(point))), rtol=1e-5)

    tiny = normalizer([0, 0], [1e-6, 1e-6])
    assert np.abs(network.renormalize_inputs(tiny, new, 2).weights[0]).max() <= 6
    assert np.abs(network.renormalize_outputs(new, tiny, 2).weights[0]).max() <= 6


def test_the_algebraic_activation_has_the_derivatives_of_its_formula():
    points, step = np.linspace(-6, 6, 25), 1e-4
    below, at, above = (0.5 * x * (1 + x / np.sqrt(x**2 + 2)) for x in (points - step, points, points + step))
    derivative = jax.grad(lambda value: activate(value, "algebraic"))
    np.testing.assert_allclose(jax.vmap(derivative)(points), (above - below) / (2 * step), atol=1e-5)
    np.testing.assert_allclose(jax.vmap(jax.grad(derivative))(points), (above - 2 * at + below) / step**2, atol=1e-5)
