"""Costs whose form the algorithm may know."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dpi_cli.errors import unknown_name
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.settings.builtin_envs import CostTerm


class Cost(eqx.Module):
    """The cost of one step, from the action and the observation that it led to."""

    @abc.abstractmethod
    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]: ...

    @abc.abstractmethod
    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        """The gradient and a positive semi-definite Hessian, over the two arguments joined."""


def _unchanged(observation: Float[Array, " state"]) -> Float[Array, " state"]:
    return observation


class QuadraticCost(Cost):
    """(s - s*)' Q (s - s*) + a' R a with diagonal Q and R (appendix B.3), where s may be features of the state."""

    weights: Float[AnyArray, " feature"]
    targets: Float[AnyArray, " feature"]
    action_weight: Float[AnyArray, "*#action"]
    features: Callable[[Float[Array, " state"]], Float[Array, " feature"]] = eqx.field(static=True, default=_unchanged)

    @classmethod
    def from_terms(
        cls,
        terms: Mapping[str, CostTerm],
        names: Sequence[str],
        action_weight: float,
        features: Callable[[Float[Array, " state"]], Float[Array, " feature"]] = _unchanged,
    ) -> Self:
        weights, targets = np.zeros((2, len(names)), np.float32)
        for name, term in terms.items():
            if name not in names:
                raise unknown_name("cost term", name, names)
            weights[names.index(name)], targets[names.index(name)] = term.weight, term.target
        return cls(weights, targets, np.asarray(action_weight, np.float32), features)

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
        return jnp.concatenate([self.features(reached) - self.targets, action])

    def _all_weights(self, action: Float[Array, " action"]) -> Float[Array, " term"]:
        return jnp.concatenate([self.weights, jnp.broadcast_to(self.action_weight, action.shape)])
