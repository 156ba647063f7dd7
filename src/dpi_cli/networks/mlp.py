"""The multilayer perceptron, which runs on NumPy and JAX arrays alike."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import AnyArray, take

Activation = Literal["tanh", "silu"]
InnerActivation = Activation | Literal["algebraic"]
"""For networks that are never exported, and run on JAX arrays only."""

MOST_GROWTH = 2.0
"""A limit for `renormalize_*`. The spread of an entry that was almost constant can jump a millionfold."""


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
        cls,
        sizes: Sequence[int],
        activation: InnerActivation,
        key: PRNGKeyArray,
        output_scale: float = 0,
        orthogonal: bool = False,
    ) -> Self:
        """Gaussian weights, or orthogonal ones of gain sqrt(2). By default the output starts at zero."""

        def draw(key: PRNGKeyArray, shape: tuple[int, int]) -> Array:
            if orthogonal:
                return jax.nn.initializers.orthogonal(2**0.5)(key, shape)
            return jax.random.normal(key, shape) / shape[0] ** 0.5

        *hidden, last = map(draw, jax.random.split(key, len(sizes) - 1), itertools.pairwise(sizes), strict=True)
        return cls((*hidden, last * output_scale), tuple(jnp.zeros(size) for size in sizes[1:]), activation)

    def __call__(self, inputs: Float[AnyArray, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return _last_hidden(self, inputs) @ self.weights[-1] + self.biases[-1]

    def is_blank(self) -> Bool[Array, ""]:
        """Whether the output does not yet depend on the input."""
        return ~self.weights[-1].any()

    def renormalize_inputs(self, old: Normalizer, new: Normalizer, most_growth: float = math.inf) -> Self:
        """The same function of raw inputs, once they are normalised by `new` in place of `old`.

        No weight grows by more than `most_growth`. A blank network is kept, as it was drawn for normalised inputs.
        """
        old, new = take((old, new), slice(len(self.weights[0])))
        scale, blank = jnp.maximum(old.scale, new.scale / most_growth), self.is_blank()
        weight = self.weights[0] * jnp.where(blank, 1, new.scale / scale)[:, None]
        bias = self.biases[0] + jnp.where(blank, 0, (new.mean - old.mean) / scale) @ self.weights[0]
        return dataclasses.replace(self, weights=(weight, *self.weights[1:]), biases=(bias, *self.biases[1:]))

    def renormalize_outputs(self, old: Normalizer, new: Normalizer, most_growth: float = math.inf) -> Self:
        """The same for the first outputs, as many as the normalisers have (PopArt: van Hasselt et al. 2016)."""
        size, scale = len(new.mean), jnp.minimum(old.scale, new.scale * most_growth)
        weight = self.weights[-1] * jnp.ones_like(self.biases[-1]).at[:size].set(scale / new.scale)
        bias = jnp.asarray(self.biases[-1]).at[:size].set(new(self.biases[-1][:size] * scale + old.mean))
        return dataclasses.replace(self, weights=(*self.weights[:-1], weight), biases=(*self.biases[:-1], bias))


class SkipMlp(Mlp):
    """The last layer reads the inputs too, in its last rows, so that what is linear in them needs no hidden units."""

    @classmethod
    def random(cls, sizes: Sequence[int], *arguments: Any, **options: Any) -> Self:
        plain = Mlp.random(sizes, *arguments, **options)
        last = jnp.pad(plain.weights[-1], ((0, sizes[0]), (0, 0)))
        return cls((*plain.weights[:-1], last), plain.biases, plain.activation)

    def __call__(self, inputs: Float[AnyArray, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return jnp.concatenate([_last_hidden(self, inputs), inputs], -1) @ self.weights[-1] + self.biases[-1]

    def renormalize_inputs(self, old: Normalizer, new: Normalizer, most_growth: float = math.inf) -> Self:
        network, size = super().renormalize_inputs(old, new, most_growth), len(self.weights[0])
        skip = Mlp((self.weights[-1][-size:],), self.biases[-1:], self.activation)
        skip = skip.renormalize_inputs(old, new, most_growth)
        weights = (*network.weights[:-1], jnp.vstack([self.weights[-1][:-size], *skip.weights]))
        return dataclasses.replace(network, weights=weights, biases=(*network.biases[:-1], *skip.biases))


def _last_hidden(network: Mlp, inputs: Float[AnyArray, "*batch inputs"]) -> Any:
    """Entries beyond the first layer's width are not read: a policy senses only the start of the state."""
    values: Any = inputs[..., : len(network.weights[0])]
    for weight, bias in zip(network.weights[:-1], network.biases, strict=False):
        values = activate(values @ weight + bias, network.activation)
    return values
