"""Policy updates that minimise a weighted sum of quadratic Qs: follow the leader, and the natural gradient."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace, bilinear
from dpi_cli.algorithms.imitation.settings import FitSettings
from dpi_cli.core.traced import jit_traced
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.train_state import ADAM, TrainState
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
    state = _train_state(network)
    rates = settings.learning_rate * (1 + np.cos(np.pi * np.arange(settings.updates) / settings.updates)) / 2
    for chunk in np.split(rates, range(UPDATES_PER_CALL, len(rates), UPDATES_PER_CALL)):
        state = _descend(state, objective.draw(len(chunk) * settings.batch_size, generator), chunk, objective.space)
    return jax.device_get(state.network)


_train_state = jax.jit(lambda network: TrainState.create(network, ADAM))


@jax.jit
def _descend(state: TrainState, drawn: Labels, rates: Float[Array, " update"], space: LatentSpace) -> TrainState:
    def update(state: TrainState, inputs: tuple[Labels, Array]) -> tuple[TrainState, None]:
        batch, rate = inputs
        gradient = jax.grad(lambda network: _losses(network(batch.observations), batch, space).mean())(state.network)
        return state.descend(gradient, rate), None

    batches = jax.tree.map(lambda values: values.reshape(len(rates), -1, *values.shape[1:]), drawn)
    return jax.lax.scan(update, state, (batches, rates))[0]


def natural_step(
    network: Mlp, objective: Objective, size: float, settings: NaturalGradientSettings, generator: np.random.Generator
) -> Mlp:
    """Natural-gradient steps for a Gaussian policy of fixed spread, whose KL is the squared change of its mean."""
    drawn = objective.draw(NATURAL_GRADIENT_SAMPLES, generator)
    return jax.device_get(_natural_step(settings, network, drawn, objective.space, np.array(size**2 / 2, np.float32)))


@jit_traced()
def _natural_step(
    settings: NaturalGradientSettings, network: Mlp, drawn: Labels, space: LatentSpace, radius: Float[np.ndarray, ""]
) -> Mlp:
    anchor, fisher_observations = network(drawn.observations), drawn.observations[: settings.fisher_samples]

    def score(network: Mlp) -> Score:
        outputs = network(drawn.observations)
        return Score(_losses(outputs, drawn, space).mean(), jnp.sum((outputs - anchor) ** 2, -1).mean() / 2)

    return natural_gradient_update(network, score, lambda network: network(fisher_observations), radius, settings)[0]
