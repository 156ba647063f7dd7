"""Policy updates that minimise a weighted sum of quadratic Qs: follow the leader, and the natural gradient."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace, bilinear
from dpi_cli.algorithms.imitation.settings import FitSettings
from dpi_cli.networks.mlp import Mlp
from dpi_cli.policies.natural_gradient import Score, natural_gradient_update
from dpi_cli.settings.natural_gradient import NaturalGradientSettings

MOST_NEWTON_STEPS = 30
MOST_HALVINGS = 20
UPDATES_PER_CALL = 100
NATURAL_GRADIENT_SAMPLES = 1024


class Objective(NamedTuple):
    labels: Labels
    """Their observations are normalised already."""
    weights: Float[np.ndarray, " label"]
    space: LatentSpace

    def importance(self) -> Float[np.ndarray, " label"]:
        return self.weights * np.trace(self.labels.curvatures, axis1=1, axis2=2, dtype=float)

    def draw(self, size: int, generator: np.random.Generator) -> Labels:
        """Labels whose plain mean estimates the objective, up to its scale: importance sampling by the curvature."""
        importance = self.importance()
        drawn = self.labels.take(generator.choice(len(importance), size, p=importance / importance.sum()))
        return drawn._replace(curvatures=drawn.curvatures / np.trace(drawn.curvatures, axis1=1, axis2=2)[:, None, None])


def _losses(outputs: Any, labels: Labels, space: LatentSpace) -> Any:
    errors = (outputs - labels.targets) * space.counted(outputs, labels.targets)
    return bilinear(errors, labels.curvatures, errors) / 2


def solve_linear(network: Mlp, objective: Objective) -> Mlp:
    """Follow the leader exactly (Convergence of Value Aggregation, equation 6), by Newton's method in float64.

    One step is enough unless targets lie at the action's limits. What the labels leave open stays as it was.
    """
    labels, weights, space = objective
    design = np.c_[labels.observations[:, : len(network.weights[0])], np.ones(labels.size)]
    parameters = np.vstack([network.weights[0], network.biases[0]], dtype=float)
    for _ in range(MOST_NEWTON_STEPS):
        outputs = design @ parameters
        counted = space.counted(outputs, labels.targets)
        curvatures = weights[:, None, None] * labels.curvatures * counted[:, :, None] * counted[:, None, :]
        gradient = design.T @ (curvatures @ (outputs - labels.targets)[..., None])[..., 0]
        hessian = np.zeros(2 * parameters.shape)
        for row, column in np.argwhere(curvatures.any(0)):
            hessian[:, row, :, column] = (design.T * curvatures[:, row, column]) @ design
        step = np.linalg.lstsq(hessian.reshape(gradient.size, -1), gradient.ravel(), 1e-12)[0].reshape(gradient.shape)
        if np.array_equal(counted, space.counted(outputs - design @ step, labels.targets)):
            parameters -= step
            break
        before, trials = (
            weights @ _losses(outputs, labels, space),
            (parameters - step / 2**n for n in range(MOST_HALVINGS)),
        )
        better = next((trial for trial in trials if weights @ _losses(design @ trial, labels, space) < before), None)
        if better is None:
            break
        parameters = better
    parameters = parameters.astype(np.float32)
    return dataclasses.replace(network, weights=(parameters[:-1],), biases=(parameters[-1],))


def fit_network(network: Mlp, objective: Objective, settings: FitSettings, generator: np.random.Generator) -> Mlp:
    """Follow the leader approximately: Adam, from the last leader."""
    moments = _start_adam(network)
    rates = settings.learning_rate * (1 + np.cos(np.pi * np.arange(settings.updates) / settings.updates)) / 2
    for first, last in itertools.pairwise([*range(0, settings.updates, UPDATES_PER_CALL), settings.updates]):
        drawn = objective.draw((last - first) * settings.batch_size, generator)
        network, moments = _adam_steps(network, moments, drawn, rates[first:last], objective.space)
    return jax.device_get(network)


@jax.jit
def _start_adam(network: Any) -> optax.OptState:
    return optax.scale_by_adam().init(network)


@jax.jit
def _adam_steps(
    network: Mlp, moments: optax.OptState, drawn: Labels, rates: Float[Array, " update"], space: LatentSpace
) -> tuple[Mlp, optax.OptState]:
    def update(carry: tuple[Mlp, optax.OptState], inputs: tuple[Labels, Array]) -> tuple[tuple, None]:
        (network, moments), (batch, rate) = carry, inputs
        gradient = jax.grad(lambda network: _losses(network(batch.observations), batch, space).mean())(network)
        direction, moments = optax.scale_by_adam().update(gradient, moments)
        return (jax.tree.map(lambda value, change: value - rate * change, network, direction), moments), None

    batches = jax.tree.map(lambda values: values.reshape(len(rates), -1, *values.shape[1:]), drawn)
    return jax.lax.scan(update, (network, moments), (batches, rates))[0]


def natural_step(
    network: Mlp, objective: Objective, size: float, settings: NaturalGradientSettings, generator: np.random.Generator
) -> Mlp:
    """Natural-gradient steps for a Gaussian policy of fixed spread, whose KL is the squared change of its mean."""
    drawn = objective.draw(NATURAL_GRADIENT_SAMPLES, generator)
    return jax.device_get(_natural_step(network, drawn, objective.space, np.array(size**2 / 2, np.float32), settings))


@eqx.filter_jit
def _natural_step(
    network: Mlp, drawn: Labels, space: LatentSpace, radius: Float[np.ndarray, ""], settings: NaturalGradientSettings
) -> Mlp:
    anchor, fisher_observations = network(drawn.observations), drawn.observations[: settings.fisher_samples]

    def score(network: Mlp) -> Score:
        outputs = network(drawn.observations)
        return Score(_losses(outputs, drawn, space).mean(), jnp.sum((outputs - anchor) ** 2, -1).mean() / 2)

    return natural_gradient_update(network, score, lambda network: network(fisher_observations), radius, settings)[0]
