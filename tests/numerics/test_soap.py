import jax
import jax.numpy as jnp
import numpy as np

from dpi_cli.networks.mlp import Mlp, activate
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.soap import Soap
from dpi_cli.networks.train_state import follow_inputs, follow_outputs


def units(mean, scale):
    return Normalizer(*(jnp.array(values, float) for values in (mean, scale, scale)))


def test_solves_a_badly_conditioned_regression_only_when_the_bases_turn():
    generator = np.random.default_rng(0)
    rotation = np.linalg.qr(generator.normal(size=(4, 4)))[0]
    inputs = (generator.normal(size=(20, 50, 16, 4)) * [1, 0.3, 0.1, 0.02] @ rotation).astype(np.float32)
    exact = generator.normal(size=(5, 3)).astype(np.float32)
    start = Mlp((jnp.zeros((4, 3)),), (jnp.zeros(3),), "tanh")

    @jax.jit
    def descend(optimizer, network, batches, rate):
        def step(carry, batch):
            targets = batch @ exact[:4] + exact[4]
            gradient = jax.grad(lambda network: jnp.mean(jnp.abs(network(batch) - targets)))(carry[1])
            return carry[0].descend(carry[1], gradient, rate), None

        return jax.lax.scan(step, (optimizer, network), batches)[0]

    def error(refresh):
        optimizer, network = Soap.for_network(start, weight_decay=0), start
        for stage in range(20):
            optimizer, network = descend(optimizer, network, inputs[stage], 0.05 * 0.75**stage)
            optimizer = refresh(optimizer)
        return np.abs(np.vstack([network.weights[0], network.biases[0]]) - exact).max()

    assert error(jax.jit(Soap.refreshed)) < 0.01
    assert error(lambda optimizer: optimizer) > 0.1  # this is Adam


def test_a_gradient_that_is_not_finite_changes_nothing():
    network = Mlp((jnp.ones((2, 1)),), (jnp.ones(1),), "tanh")
    broken = Mlp((jnp.array([[jnp.nan], [jnp.inf]]),), (jnp.ones(1),), "tanh")
    optimizer, moved = jax.jit(Soap.descend)(Soap.for_network(network, weight_decay=0), network, broken, 0.1)
    np.testing.assert_array_equal(moved.weights[0], network.weights[0])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(optimizer))


def test_new_units_keep_the_function_unless_a_spread_leaps():
    network = Mlp((jnp.array([[1.0, -2], [3, 0.5]]),), (jnp.array([0.1, 0.2]),), "tanh")
    old, new, point = units([1, 2], [2, 3]), units([0, 5], [3, 2]), jnp.array([0.3, -4])
    rewritten = follow_outputs(follow_inputs(network, old, new), old, new)
    expected = network(old(point)) * old.scale + old.mean
    np.testing.assert_allclose(rewritten(new(point)) * new.scale + new.mean, expected, rtol=1e-5)

    tiny = units([0, 0], [1e-6, 1e-6])
    assert np.abs(follow_inputs(network, tiny, new).weights[0]).max() <= 6
    assert np.abs(follow_outputs(network, new, tiny).weights[0]).max() <= 6


def test_the_algebraic_activation_has_the_derivatives_of_its_formula():
    points, step = np.linspace(-6, 6, 25), 1e-4
    below, at, above = (0.5 * x * (1 + x / np.sqrt(x**2 + 2)) for x in (points - step, points, points + step))
    slope = jax.grad(lambda value: activate(value, "algebraic"))
    np.testing.assert_allclose(jax.vmap(slope)(points), (above - below) / (2 * step), atol=1e-5)
    np.testing.assert_allclose(jax.vmap(jax.grad(slope))(points), (above - 2 * at + below) / step**2, atol=1e-5)
