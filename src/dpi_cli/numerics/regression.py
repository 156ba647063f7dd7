"""Gaussian-process regression on a linear and a squared-exponential kernel, in a form that is cheap to evaluate.

The second kernel is a sum of random Fourier features (Lázaro-Gredilla et al. 2010). Each input has its own scale in
both kernels, chosen by the marginal likelihood (automatic relevance determination: Rasmussen and Williams 2006, 5.1).
"""

import math
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.optimize
from jaxtyping import Bool, Float

from dpi_cli.numerics.arrays import AnyArray

FREQUENCIES = 96
SKETCH = 32
"""The posterior variance is estimated from this many draws of the weights."""
MOST_TUNING_ROWS = 1200
FIRST_AMPLITUDE, FIRST_FREQUENCY = np.log(3), np.log(0.2)
AMPLITUDE_BOUNDS, FREQUENCY_BOUNDS = (-6, 7), (-7, 1)
PRIOR_DEVIATION = 2.0
"""Of the logarithms of the scales, about the first frequency and about the linear amplitudes' mean."""


class Kernel(NamedTuple):
    """Logarithms. Amplitudes are relative to the noise, and frequencies are for inputs of unit variance."""

    linear: Float[np.ndarray, " input"]
    frequency: Float[np.ndarray, " input"]
    amplitude: float

    @classmethod
    def first(cls, inputs: int) -> Self:
        return cls(np.full(inputs, FIRST_AMPLITUDE), np.full(inputs, FIRST_FREQUENCY), FIRST_AMPLITUDE)


class Regression(eqx.Module):
    """An independent process for each output. It runs on NumPy and JAX arrays."""

    centre: Float[AnyArray, " input"]
    to_phases: Float[AnyArray, "input output frequency"]
    linear: Float[AnyArray, "input output draw"]
    periodic: Float[AnyArray, "output feature draw"]
    constant: Float[AnyArray, "output draw"]
    """The first draw is the posterior mean of the weights, and the others are deviations from it."""
    noise: Float[AnyArray, " output"]
    """The standard deviation that more data would not remove."""

    def __call__(self, inputs: Float[AnyArray, "*batch input"]) -> tuple[Any, Any]:
        """Each output's mean, and the variance that is due to a lack of data."""
        arrays: Any = inputs.__array_namespace__()
        rows, outputs = (inputs - self.centre).reshape(-1, len(self.centre)), []
        for output in range(len(self.noise)):
            phases = rows @ self.to_phases[:, output]
            cosines, sines = (np.cos(phases), np.sin(phases)) if arrays is np else _cosine_and_sine(phases)
            waves = cosines @ self.periodic[output, :FREQUENCIES] + sines @ self.periodic[output, FREQUENCIES:]
            outputs.append(rows @ self.linear[:, output] + waves + self.constant[output])
        draws = arrays.stack(outputs, 1).reshape(*inputs.shape[:-1], *self.constant.shape)
        return draws[..., 0], (draws[..., 1:] ** 2).mean(-1)

    def of_inputs(self, kept: list[int]) -> Self:
        """The same function, if it reads none of the other inputs."""
        return type(self)(
            self.centre[kept], self.to_phases[kept], self.linear[kept], self.periodic, self.constant, self.noise
        )


@jax.custom_jvp
def _cosine_and_sine(angles: jax.Array) -> tuple[jax.Array, jax.Array]:
    """From Taylor series of the half angle, to float32's precision. On a CPU, XLA does not vectorise its own."""
    half = 0.5 * angles - math.pi * jnp.floor(angles / (2 * math.pi) + 0.5)
    sine, cosine = 1.0, 1.0
    for order in range(12, 0, -2):
        sine, cosine = (
            1 - sine * half**2 * (1 / (order * (order + 1))),
            1 - cosine * half**2 * (1 / (order * (order - 1))),
        )
    return 1 - 2 * (half * sine) ** 2, 2 * half * sine * cosine


@_cosine_and_sine.defjvp
def _cosine_and_sine_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Any, Any]:
    cosines, sines = _cosine_and_sine(*primals)
    return (cosines, sines), (-sines * tangents[0], cosines * tangents[0])


def fit_regression(
    inputs: Float[np.ndarray, "row input"],
    targets: Float[np.ndarray, "row output"],
    read: Bool[np.ndarray, " input"],
    kernels: list[Kernel] | None = None,
    iterations: int = 30,
) -> tuple[Regression, list[Kernel]]:
    """Only the inputs in `read` count. The search for each output's kernel goes on from `kernels`."""
    centre, spread = inputs.mean(0, np.float64), inputs.std(0, np.float64)
    read = read & (np.ptp(inputs, axis=0) > 0)
    selection = np.eye(len(read))[:, read] / spread[read]
    rows, generator = (inputs - centre) @ selection, np.random.default_rng(0)
    directions = generator.standard_normal((len(read), FREQUENCIES))[read]
    tuning = generator.permutation(len(rows))[:MOST_TUNING_ROWS]
    parts, tuned = [], []
    for values, start in zip(
        np.asarray(targets, float).T, kernels or [Kernel.first(len(read))] * targets.shape[1], strict=True
    ):
        mean, scale = values.mean(), values.std()
        values = (values - mean) / (scale or 1)
        kernel = Kernel(start.linear[read], start.frequency[read], start.amplitude)
        kernel = _tuned(kernel, rows[tuning], values[tuning], directions, iterations)
        draws, noise = _posterior(_features(kernel, rows, directions), values, generator)
        linear, periodic, constant = np.split(scale * draws, [len(directions), -1])
        parts.append((
            selection @ (np.exp(kernel.frequency)[:, None] * directions),
            selection @ (np.exp(kernel.linear)[:, None] * linear),
            periodic * np.exp(kernel.amplitude) / np.sqrt(FREQUENCIES),
            constant[0] * np.exp(kernel.linear.max(initial=0)) + mean * (np.arange(SKETCH + 1) == 0),
            scale * noise,
        ))  # fmt: skip
        tuned.append(Kernel(start.linear.copy(), start.frequency.copy(), kernel.amplitude))
        tuned[-1].linear[read], tuned[-1].frequency[read] = kernel.linear, kernel.frequency
    stacked = (np.stack(part, axis) for part, axis in zip(zip(*parts, strict=True), (1, 1, 0, 0, 0), strict=True))
    return jax.tree.map(lambda array: array.astype(np.float32), Regression(centre, *stacked)), tuned


def _features(kernel: Kernel, rows: np.ndarray, directions: np.ndarray) -> Float[np.ndarray, "row feature"]:
    phases = ((rows * np.exp(kernel.frequency)) @ directions).astype(np.float32)  # whose sine is far quicker
    waves = np.hstack([np.cos(phases), np.sin(phases)]) * (np.exp(kernel.amplitude) / np.sqrt(FREQUENCIES))
    constant = np.full((len(rows), 1), np.exp(kernel.linear.max(initial=0)))
    return np.hstack([rows * np.exp(kernel.linear), waves, constant])


def _solve(features: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The precision's Cholesky factor, the weights, the residuals, and the most likely variance of the noise."""
    factor = np.linalg.cholesky(features.T @ features + np.eye(features.shape[1]))
    weights = scipy.linalg.cho_solve((factor, True), features.T @ values, check_finite=False)
    residuals = values - features @ weights
    return factor, weights, residuals, (residuals @ residuals + weights @ weights) / len(values) + 1e-12


def _posterior(features: np.ndarray, values: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, float]:
    factor, weights, _, variance = _solve(features, values)
    draws = scipy.linalg.solve_triangular(factor.T, generator.standard_normal((len(factor), SKETCH)))
    return np.column_stack([weights, np.sqrt(variance) * draws]), np.sqrt(variance)


def evidence_loss(
    parameters: Float[np.ndarray, " parameter"], rows: np.ndarray, values: np.ndarray, directions: np.ndarray
) -> tuple[float, Float[np.ndarray, " parameter"]]:
    """The negated log marginal likelihood and log prior of a flattened `Kernel`, up to a constant, and its gradient."""
    size = len(directions)
    kernel = Kernel(parameters[:size], parameters[size:-1], parameters[-1])
    features = _features(kernel, rows, directions)
    factor, weights, residuals, variance = _solve(features, values)
    covariance = scipy.linalg.cho_solve((factor, True), np.eye(len(factor)), check_finite=False)
    over_amplitudes = 1 - np.diag(covariance) - weights**2 / variance
    over_waves = features @ covariance[:, size:-1] - np.outer(residuals, weights[size:-1]) / variance
    (cosines, sines), (over_cosines, over_sines) = np.hsplit(features[:, size:-1], 2), np.hsplit(over_waves, 2)
    over_phases = over_sines * cosines - over_cosines * sines
    over_frequency = np.exp(kernel.frequency) * np.sum((rows.T @ over_phases) * directions, 1)
    gradient = np.hstack([over_amplitudes[:size], over_frequency, over_amplitudes[size:-1].sum()])
    if kernel.linear.max() > 0:  # the constant's amplitude is the largest linear one
        gradient[kernel.linear.argmax()] += over_amplitudes[-1]
    offsets = np.hstack([kernel.linear - kernel.linear.mean(), kernel.frequency - FIRST_FREQUENCY, 0]) / PRIOR_DEVIATION
    loss = len(values) / 2 * np.log(variance) + np.log(np.diag(factor)).sum() + offsets @ offsets / 2
    return float(loss), gradient + offsets / PRIOR_DEVIATION


def _tuned(kernel: Kernel, rows: np.ndarray, values: np.ndarray, directions: np.ndarray, iterations: int) -> Kernel:
    if not (size := len(directions)) or not values.any():
        return kernel
    bounds = [AMPLITUDE_BOUNDS] * size + [FREQUENCY_BOUNDS] * size + [AMPLITUDE_BOUNDS]
    options = {"maxiter": iterations, "maxfun": 2 * iterations}
    best = scipy.optimize.minimize(
        evidence_loss, np.hstack(kernel), (rows, values, directions), "L-BFGS-B", True, bounds=bounds, options=options
    ).x
    return Kernel(best[:size], best[size:-1], best[-1])
