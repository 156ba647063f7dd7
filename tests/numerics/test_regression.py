import jax.numpy as jnp
import numpy as np
import pytest

from dpi_cli.numerics.regression import FREQUENCIES, evidence_loss, fit_regression


def test_the_evidence_is_that_of_the_dense_kernel_and_has_its_gradient():
    generator = np.random.default_rng(0)
    rows, directions = generator.normal(size=(40, 3)), generator.normal(size=(3, FREQUENCIES))
    values, parameters = np.sin(rows[:, 0]) + generator.normal(0, 0.1, 40), generator.normal(0, 0.5, 7)

    def dense(parameters):
        linear, frequency, amplitude = np.split(np.exp(parameters), [3, 6])
        phases = rows * frequency @ directions
        kernel = (rows * linear**2) @ rows.T + amplitude**2 * np.cos(phases[:, None] - phases).mean(-1)
        kernel += max(linear.max(), 1) ** 2 + np.eye(40)
        prior = np.sum((parameters[:3] - parameters[:3].mean()) ** 2 + (parameters[3:6] - np.log(0.2)) ** 2) / 8
        return 20 * np.log(values @ np.linalg.solve(kernel, values) / 40) + np.linalg.slogdet(kernel)[1] / 2 + prior

    loss, gradient = evidence_loss(parameters, rows, values, directions)
    assert loss == pytest.approx(dense(parameters), abs=1e-4)
    differences = [(dense(parameters + step) - dense(parameters - step)) / 2e-5 for step in 1e-5 * np.eye(7)]
    np.testing.assert_allclose(gradient, differences, atol=1e-3)


def test_it_finds_a_function_and_its_noise_and_doubts_what_it_has_not_seen():
    generator = np.random.default_rng(0)
    inputs, fresh = generator.uniform(-2, 2, (2, 300, 3)) + 100

    def function(rows):
        return np.sin(2 * rows[:, :1]) * (rows[:, 1:2] - 100)

    model, _ = fit_regression(inputs, function(inputs) + generator.normal(0, 0.05, (300, 1)), np.ones(3, bool))
    mean, variance = model(fresh)
    assert np.std(mean - function(fresh)) < 0.04
    assert model.noise[0] == pytest.approx(0.05, rel=0.2)
    assert model(fresh + np.array([6, 0, 0]))[1].mean() > 100 * variance.mean()
    np.testing.assert_allclose(model(jnp.asarray(fresh))[0], mean, atol=1e-3)
