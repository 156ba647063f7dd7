"""Costs whose form the algorithm may know."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dpi_cli.numerics.arrays import AnyArray


class Cost(eqx.Module):
    """The cost of one step, from the action and the observation that it led to."""

    @abc.abstractmethod
    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]: ...

    @abc.abstractmethod
    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        """The gradient and a positive semi-definite Hessian, over the two arguments joined."""


def unchanged(observation: Float[Array, " state"]) -> Float[Array, " state"]:
    return observation


class QuadraticCost(Cost):
    """(s - s*)' Q (s - s*) + a' R a with diagonal Q and R (appendix B.3), where s may be features of the state."""

    weights: Float[AnyArray, " feature"]
    targets: Float[AnyArray, " feature"]
    action_weight: Float[AnyArray, "*#action"]
    features: Callable[[Float[Array, " state"]], Float[Array, " feature"]] = eqx.field(static=True, default=unchanged)
    projection: Float[AnyArray, "feature raw"] | None = None
    """Picks the features that count, or mixes them, as a quaternion's error does."""
    action_target: Float[AnyArray, "*#action"] | float = 0.0

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        residuals, weights = self._residuals(reached, action), self._all_weights(action)
        return jnp.sum(weights * residuals**2)

    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        jacobian = jnp.hstack(jax.jacfwd(self._residuals, (0, 1))(reached, action))
        weighted = 2 * jacobian.T * self._all_weights(action)
        return weighted @ self._residuals(reached, action), weighted @ jacobian

    def _residuals(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, " term"]:
        features = self.features(reached) if self.projection is None else self.projection @ self.features(reached)
        return jnp.concatenate([features - self.targets, action - self.action_target])

    def _all_weights(self, action: Float[Array, " action"]) -> Float[Array, " term"]:
        return jnp.concatenate([self.weights, jnp.broadcast_to(self.action_weight, action.shape)])


def _square(squared: Array) -> Array:
    return squared


def _smooth_abs(squared: Array) -> Array:
    return jnp.sqrt(squared + 1) - 1


def _tanh(squared: Array) -> Array:
    """Its tip is rounded, so that it has a gradient at the target."""
    return jnp.tanh(jnp.sqrt(squared + 1e-4) - 1e-2)


SHAPES = {"square": _square, "smooth_abs": _smooth_abs, "tanh": _tanh, "log": jnp.log1p}
"""Of the squared distance, in units of a term's scale."""


class ShapedCost(Cost):
    """A sum of terms, each a concave function of the squared length of some residuals."""

    projection: Float[AnyArray, "residual feature+action"]
    targets: Float[AnyArray, " residual"]
    lifts: Float[AnyArray, "residual feature+action"]
    """The positive part of this projection raises the target."""
    bounds: Float[AnyArray, "2 residual"]
    """Within these a residual counts as zero."""
    membership: Float[AnyArray, "term residual"]
    """The weight of each squared residual in its term's squared distance."""
    keep_out: Float[AnyArray, " term"]
    """If positive, the distance that counts is the depth inside this radius."""
    weights: Float[AnyArray, " term"]
    shapes: tuple[str, ...] = eqx.field(static=True)
    features: Callable[[Float[Array, " state"]], Float[Array, " feature"]] = eqx.field(static=True, default=unchanged)

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        return self._of_squares(jnp.dot(self.membership, self._residuals(reached, action) ** 2))

    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        """The Hessian is that of iteratively reweighted least squares, which bounds a concave shape from above."""
        residuals = self._residuals(reached, action)
        jacobian = jnp.hstack(jax.jacfwd(self._residuals, (0, 1))(reached, action))
        weights = 2 * jax.grad(self._of_squares)(self.membership @ residuals**2) @ self.membership
        return (weights * residuals) @ jacobian, (jacobian.T * jnp.abs(weights)) @ jacobian

    def _residuals(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, " residual"]:
        values = jnp.concatenate([self.features(reached), action])
        residuals = jnp.dot(self.projection, values) - self.targets - jnp.maximum(self.lifts @ values, 0)
        return residuals - jnp.where(self.bounds[0] < self.bounds[1], jnp.clip(residuals, *self.bounds), self.bounds[0])

    def _of_squares(self, squares: Float[Array, " term"]) -> Float[Array, ""]:
        depths = jnp.maximum(self.keep_out - jnp.sqrt(squares + 1e-12), 0)
        squares = jnp.where(self.keep_out > 0, depths**2, squares)
        shaped = (
            jnp.where(np.array(self.shapes) == name, SHAPES[name](squares), 0) for name in dict.fromkeys(self.shapes)
        )
        return jnp.dot(self.weights, sum(shaped, jnp.zeros_like(squares)))


class ConstantCost(Cost):
    value: Float[AnyArray, ""]

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        return jnp.asarray(self.value)

    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        size = len(reached) + len(action)
        return jnp.zeros(size), jnp.zeros((size, size))


class CostSum(Cost):
    parts: tuple[Cost, ...]

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        return jnp.stack([part(reached, action) for part in self.parts]).sum()

    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        return jax.tree.map(lambda *terms: sum(terms), *(part.expand(reached, action) for part in self.parts))
