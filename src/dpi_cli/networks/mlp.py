"""The one network: a multilayer perceptron that runs on NumPy and JAX arrays alike."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import AnyArray

Activation = Literal["tanh", "silu"]
InnerActivation = Activation | Literal["algebraic"]
"""For networks that are never exported, and run on JAX arrays only."""


@jax.custom_jvp
def _algebraic(values: Array) -> Array:
    """SiLU's shape from a square root, at a third of the cost."""
    return 0.5 * values * (1 + values * jax.lax.rsqrt(values**2 + 2))


@_algebraic.defjvp
def _algebraic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Automatic differentiation would keep several arrays for the backward pass, where this keeps one.
    (values,), (tangent,) = primals, tangents
    gate = values * jax.lax.rsqrt(values**2 + 2)
    return 0.5 * values * (1 + gate), tangent * (0.5 + gate * (1 - 0.5 * gate**2))


def activate(values: Any, activation: InnerActivation) -> Any:
    if activation == "algebraic":
        return _algebraic(values)
    tanh = values.__array_namespace__().tanh
    if activation == "tanh":
        return tanh(values)
    half = 0.5 * values
    return half * (1 + tanh(half))  # x * sigmoid(x), in a form that cannot overflow


class Mlp(eqx.Module):
    weights: tuple[Float[Array, "inputs outputs"], ...]
    biases: tuple[Float[Array, " outputs"], ...]
    activation: InnerActivation = eqx.field(static=True)

    @classmethod
    def random(
        cls, sizes: Sequence[int], activation: InnerActivation, key: PRNGKeyArray, output_scale: float = 0
    ) -> Self:
        """By default the output starts at zero, whatever the inputs' units."""
        shapes = list(itertools.pairwise(sizes))
        keys = jax.random.split(key, len(shapes))
        weights = [jax.random.normal(key, shape) / shape[0] ** 0.5 for key, shape in zip(keys, shapes, strict=True)]
        weights[-1] *= output_scale
        return cls(tuple(weights), tuple(jnp.zeros(size) for size in sizes[1:]), activation)

    def made_orthogonal(self, key: PRNGKeyArray) -> Self:
        """The hidden layers drawn again, orthogonal with gain sqrt(2)."""
        draw, (*hidden, last) = jax.nn.initializers.orthogonal(2**0.5), self.weights
        redrawn = [draw(jax.random.fold_in(key, index), weight.shape) for index, weight in enumerate(hidden)]
        return dataclasses.replace(self, weights=(*redrawn, last))

    def __call__(self, inputs: Float[AnyArray, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        """Entries beyond the first layer's width are not read: a policy senses only the start of the state."""
        values: Any = inputs[..., : len(self.weights[0])]
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            values = activate(values @ weight + bias, self.activation)
        return values @ self.weights[-1] + self.biases[-1]

    def is_blank(self) -> Bool[Array, ""]:
        """Whether the output does not yet depend on the input."""
        return ~self.weights[-1].any()

    def renormalized(self, old: Normalizer, new: Normalizer) -> Self:
        """The same function of raw inputs, once they are normalised by `new` in place of `old`."""
        width = len(self.weights[0])
        weight = self.weights[0] * (new.scale / old.scale)[:width, None]
        bias = self.biases[0] + old(new.mean)[:width] @ self.weights[0]
        return dataclasses.replace(self, weights=(weight, *self.weights[1:]), biases=(bias, *self.biases[1:]))

    def rescaled(self, old: Normalizer, new: Normalizer) -> Self:
        """The same raw outputs, once they are read in the units of `new` in place of `old`."""
        weight = self.weights[-1] * (old.scale / new.scale)
        bias = new(self.biases[-1] * old.scale + old.mean)
        return dataclasses.replace(self, weights=(*self.weights[:-1], weight), biases=(*self.biases[:-1], bias))
