import jax
import jax.numpy as jnp
import numpy as np

from dpi_cli.numerics.linearize import linearize
from dpi_cli.numerics.riccati import Quadratic


def test_the_stages_match_finite_differences_row_by_row():
    random, scale = np.random.default_rng(0), np.array([0.5, 3])
    points, gradient, root = random.normal(size=(4, 3)), random.normal(size=(4, 3)), random.normal(size=(4, 3, 3))

    def step(states, controls, arrays=jnp):
        actions = arrays.tanh(controls + states[..., :1])
        return arrays.sin(states[..., ::-1]) * actions + states, actions

    def outcome(offset):
        return np.hstack(step(points[:, :2] + scale * offset[:2], points[:, 2:] + offset[2:], np))

    jacobian = np.stack([(outcome(1e-6 * basis) - outcome(-1e-6 * basis)) / 2e-6 for basis in np.eye(3)], -1)
    cost, drift = Quadratic(gradient, root @ root.mT), np.ones((4, 2))
    stages = jax.jit(linearize, static_argnums=0)(step, points[:, :2], points[:, 2:], cost, drift, scale)
    np.testing.assert_allclose(stages.transition, jacobian[:, :2] / scale[:, None], atol=1e-4)
    np.testing.assert_allclose(stages.drift, drift / scale, rtol=1e-6)
    np.testing.assert_allclose(stages.gradient, np.einsum("ro,roi->ri", gradient, jacobian), atol=1e-4)
    np.testing.assert_allclose(stages.hessian, (jacobian.mT @ root) @ (root.mT @ jacobian), atol=1e-3)
