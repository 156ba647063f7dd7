"""Observations far from zero, such as map coordinates, measured from an origin so that float32 keeps their detail."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Float

from dpi_cli.core.cost import Cost, ShapedCost
from dpi_cli.settings import user_code
from dpi_cli.settings.known_cost import CostTerm
from dpi_cli.tasks.gymnasium.settings import GymSettings
from dpi_cli.tasks.known_cost import known_cost

FLATTENING = 2**12
"""An entry this many times its own range from zero has lost half of float32's 24 bits."""


def origin_for(observations: Float[np.ndarray, "step state"]) -> tuple[float, ...] | None:
    """A round number near each entry that float32 would flatten, and 0 for the others. None if all would be 0."""
    finite = observations[np.isfinite(observations).all(-1)]
    if not len(finite):
        return None
    middle, span = np.median(finite, 0), np.ptp(finite, 0)
    span = np.where(span > 1e-12 * np.abs(middle), span, 1.0)  # an entry that stood still may move later
    grid = 10 ** np.ceil(np.log10(span))
    origin = np.where(np.abs(middle) > FLATTENING * span, np.round(middle / grid) * grid, 0.0)
    return tuple(origin.tolist()) if origin.any() else None


def cost_from_origin(
    settings: GymSettings, names: Sequence[str], actions: int, origin: tuple[float, ...] | None
) -> Cost | None:
    """`env.cost` is written in the environment's own units. This is that cost, of observations less the origin."""
    if isinstance(settings.cost, str):
        user_code.load(settings.cost, "env.cost")  # its module may choose a precision
        with user_code.own_precision():
            cost: Any = known_cost(settings, names, actions)
        return _Float64Cost(cost, origin or (0.0,)) if origin or user_code.chose_x64() else cost
    cost = known_cost(settings, names, actions)
    if cost is None or origin is None:
        return cost
    # A cost holds its targets in float32. A second one, whose targets are what that rounds off, restores them.
    remainders = {name: msgspec.to_builtins(_rounded_off(term)) for name, term in settings.cost_terms().items()}
    rest: Any = known_cost(msgspec.structs.replace(settings, cost=remainders), names, actions)
    targets = np.float64(cost.targets) + rest.targets - cost.projection[:, : len(origin)] @ np.array(origin)
    if isinstance(cost, ShapedCost):  # a bound far from zero moves into the target
        low, high = np.asarray(cost.bounds)
        nearer = np.where(np.isfinite(low), low, np.nan_to_num(high, posinf=0))
        cost, targets = dataclasses.replace(cost, bounds=cost.bounds - nearer), targets + nearer
    return dataclasses.replace(cost, targets=targets.astype(np.float32))


def _rounded_off(term: CostTerm) -> CostTerm:
    if term.target is None or isinstance(term.target, str):
        return term
    target = np.array(term.target)
    return msgspec.structs.replace(term, target=(target - target.astype(np.float32)).tolist())


class _Float64Cost(Cost):
    """A function of the raw observation, in float64. It takes its own gradient, as a caller's would be in float32."""

    cost: Cost
    origin: tuple[float, ...] = eqx.field(static=True)

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        with jax.enable_x64(True):
            raw = self._raw(*jax.lax.stop_gradient((reached, action)))
            value, gradients = _float32(jax.value_and_grad(self.cost.__call__, (0, 1))(*raw))
        # Each change is zero, and carries the gradient.
        changes = (jnp.asarray(point) - jax.lax.stop_gradient(point) for point in (reached, action))
        return value + sum(
            jnp.nan_to_num(gradient) @ change for gradient, change in zip(gradients, changes, strict=True)
        )

    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        with jax.enable_x64(True):
            return _float32(self.cost.expand(*self._raw(reached, action)))

    def _raw(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> tuple[Array, Array]:
        return jnp.asarray(reached, jnp.float64) + np.array(self.origin), jnp.asarray(action, jnp.float64)


def _float32(arrays: Any) -> Any:
    return jax.tree.map(lambda values: values.astype(jnp.float32), arrays)
