"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariances.

On networks this small a step costs little more than Adam's, and goes much further.
"""

import dataclasses
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from dpi_cli.networks.mlp import Mlp
from dpi_cli.numerics.arrays import TINY

SQUARE_DECAY = 0.99
COVARIANCE_DECAY = 0.95
RAMP_STEPS = 30
SPIKE_LIMIT = 2.0
"""No gradient may exceed this many times the recent norm."""


class _Layer(NamedTuple):
    """The bias is the last row. Both moments are kept in the rotated coordinates."""

    mean: Float[Array, "inputs outputs"]
    square: Float[Array, "inputs outputs"]
    input_covariance: Float[Array, "inputs inputs"]
    output_covariance: Float[Array, "outputs outputs"]
    input_basis: Float[Array, "inputs inputs"]
    output_basis: Float[Array, "outputs outputs"]


class Soap(eqx.Module):
    layers: tuple[_Layer, ...]
    steps: Float[Array, ""]
    usual_norm: Float[Array, ""]
    momentum: float = eqx.field(static=True)
    weight_decay: float = eqx.field(static=True)

    @classmethod
    def for_network(cls, network: Mlp, weight_decay: float, momentum: float = 0.9) -> Self:
        def layer(inputs: int, outputs: int) -> _Layer:
            moment, bases = jnp.zeros((inputs, outputs)), (jnp.eye(inputs), jnp.eye(outputs))
            return _Layer(moment, moment, jnp.zeros_like(bases[0]), jnp.zeros_like(bases[1]), *bases)

        layers = tuple(layer(weight.shape[0] + 1, weight.shape[1]) for weight in network.weights)
        return cls(layers, jnp.zeros(()), jnp.zeros(()), momentum, weight_decay)

    def descend(self, network: Mlp, gradient: Mlp, learning_rate: ArrayLike) -> tuple[Self, Mlp]:
        """One step in the present bases. A gradient that is not finite counts as zero."""
        steps, norm = self.steps + 1, jnp.sqrt(sum(jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(gradient)))
        usual_norm = jnp.where(self.usual_norm > 0, self.usual_norm, jnp.nan_to_num(norm, posinf=0))
        clipped_norm = jnp.fmin(norm, SPIKE_LIMIT * usual_norm)
        step_size = learning_rate * jnp.minimum(1, steps / RAMP_STEPS)

        layers, weights, biases = [], [], []
        for index, layer in enumerate(self.layers):
            joined = jnp.vstack([gradient.weights[index], gradient.biases[index]])
            joined = jnp.where(jnp.isfinite(norm), joined * (clipped_norm / (norm + TINY)), 0)
            rotated = layer.input_basis.T @ joined @ layer.output_basis
            layer = layer._replace(
                mean=self.momentum * layer.mean + (1 - self.momentum) * rotated,
                square=SQUARE_DECAY * layer.square + (1 - SQUARE_DECAY) * rotated**2,
                input_covariance=COVARIANCE_DECAY * layer.input_covariance + joined @ joined.T,
                output_covariance=COVARIANCE_DECAY * layer.output_covariance + joined.T @ joined,
            )
            direction = layer.mean * jax.lax.rsqrt(layer.square / (1 - SQUARE_DECAY**steps) + 1e-20)
            change = step_size / (1 - self.momentum**steps) * (layer.input_basis @ direction @ layer.output_basis.T)
            layers.append(layer)
            weights.append((1 - step_size * self.weight_decay) * network.weights[index] - change[:-1])
            biases.append(network.biases[index] - change[-1])

        usual_norm += 0.05 * (clipped_norm - usual_norm)
        return (
            dataclasses.replace(self, layers=tuple(layers), steps=steps, usual_norm=usual_norm),
            dataclasses.replace(network, weights=tuple(weights), biases=tuple(biases)),
        )

    def refreshed(self) -> Self:
        """Turn the bases to the present covariances. This is the costly part: call it every few dozen steps."""

        def turn(layer: _Layer) -> _Layer:
            input_basis, output_basis = _eigenvectors(layer.input_covariance), _eigenvectors(layer.output_covariance)
            left, right = input_basis.T @ layer.input_basis, layer.output_basis.T @ output_basis
            mean, square = left @ layer.mean @ right, left**2 @ layer.square @ right**2
            return layer._replace(mean=mean, square=square, input_basis=input_basis, output_basis=output_basis)

        return dataclasses.replace(self, layers=tuple(map(turn, self.layers)))


def _eigenvectors(covariance: Float[Array, "size size"]) -> Float[Array, "size size"]:
    return jnp.linalg.eigh(covariance / (jnp.trace(covariance) + TINY) + 1e-7 * jnp.eye(len(covariance)))[1]
