"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariances."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from dpi_cli.numerics.arrays import TINY

SQUARE_DECAY = 0.99
COVARIANCE_DECAY = 0.95
WARMUP = optax.linear_schedule(0, 1, 30)
CLIP_FACTOR, NORM_RATE = 2.0, 0.05
"""Gradients are clipped to this multiple of the running average of their norm, which moves at this rate."""


class _Layer(NamedTuple):
    """The bias is the last row. Both moments are kept in the rotated coordinates."""

    mean: Float[Array, "inputs outputs"]
    square: Float[Array, "inputs outputs"]
    input_covariance: Float[Array, "inputs inputs"]
    output_covariance: Float[Array, "outputs outputs"]
    input_basis: Float[Array, "inputs inputs"]
    output_basis: Float[Array, "outputs outputs"]


class SoapState(NamedTuple):
    layers: tuple[_Layer, ...]
    steps: Float[Array, ""]
    mean_norm: Float[Array, ""]

    def with_new_bases(self) -> SoapState:
        """Rotate to the eigenvectors of the present covariances. This is costly: call it every few dozen steps."""

        def rotated(layer: _Layer) -> _Layer:
            input_basis, output_basis = _eigenvectors(layer.input_covariance), _eigenvectors(layer.output_covariance)
            left, right = input_basis.T @ layer.input_basis, layer.output_basis.T @ output_basis
            mean, square = left @ layer.mean @ right, left**2 @ layer.square @ right**2
            return layer._replace(mean=mean, square=square, input_basis=input_basis, output_basis=output_basis)

        return self._replace(layers=tuple(map(rotated, self.layers)))


def scale_by_soap(weight_decay: float = 0.0, momentum: float = 0.9) -> optax.GradientTransformation:
    """For an `Mlp`, with gradient clipping, a linear warm-up, and decoupled decay of the weights but not the biases."""

    def init(params: Any) -> SoapState:
        def layer(inputs: int, outputs: int) -> _Layer:
            moment, bases = jnp.zeros((inputs, outputs)), (jnp.eye(inputs), jnp.eye(outputs))
            return _Layer(moment, moment, jnp.zeros_like(bases[0]), jnp.zeros_like(bases[1]), *bases)

        layers = tuple(layer(weight.shape[0] + 1, weight.shape[1]) for weight in params.weights)
        return SoapState(layers, jnp.zeros(()), jnp.zeros(()))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, SoapState]:
        steps, norm = state.steps + 1, jnp.sqrt(optax.tree.vdot(updates, updates))
        mean_norm = jnp.where(state.mean_norm > 0, state.mean_norm, norm)
        clipped_norm = jnp.minimum(norm, CLIP_FACTOR * mean_norm)

        layers, weights, biases = [], [], []
        for index, layer in enumerate(state.layers):
            gradient = jnp.vstack([updates.weights[index], updates.biases[index]]) * (clipped_norm / (norm + TINY))
            rotated = layer.input_basis.T @ gradient @ layer.output_basis
            layer = layer._replace(
                mean=optax.tree.update_moment(rotated, layer.mean, momentum, 1),
                square=optax.tree.update_moment(rotated, layer.square, SQUARE_DECAY, 2),
                input_covariance=COVARIANCE_DECAY * layer.input_covariance + gradient @ gradient.T,
                output_covariance=COVARIANCE_DECAY * layer.output_covariance + gradient.T @ gradient,
            )
            direction = layer.mean * jax.lax.rsqrt(layer.square / (1 - SQUARE_DECAY**steps) + 1e-20)
            direction = WARMUP(steps) / (1 - momentum**steps) * (layer.input_basis @ direction @ layer.output_basis.T)
            layers.append(layer)
            weights.append(direction[:-1] + WARMUP(steps) * weight_decay * params.weights[index])
            biases.append(direction[-1])

        state = SoapState(tuple(layers), steps, mean_norm + NORM_RATE * (clipped_norm - mean_norm))
        return dataclasses.replace(updates, weights=tuple(weights), biases=tuple(biases)), state

    return optax.GradientTransformation(init, update)


def _eigenvectors(covariance: Float[Array, "size size"]) -> Float[Array, "size size"]:
    return jnp.linalg.eigh(covariance / (jnp.trace(covariance) + TINY) + 1e-7 * jnp.eye(len(covariance)))[1]
