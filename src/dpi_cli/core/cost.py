"""Costs whose form the algorithm may know."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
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


class CostSum(Cost):
    parts: tuple[Cost, ...]

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        return jnp.stack([part(reached, action) for part in self.parts]).sum()

    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        return jax.tree.map(lambda *terms: sum(terms), *(part.expand(reached, action) for part in self.parts))
