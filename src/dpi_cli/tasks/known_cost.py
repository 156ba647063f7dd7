"""From `env.cost` to a `Cost` over a task's observations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, Float

from dpi_cli.core.cost import Cost, QuadraticCost, ShapedCost, unchanged
from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.settings.known_cost import CostedSettings, CostTerm
from dpi_cli.tasks.names import CLOCK, Names


class FunctionCost(Cost):
    function: Callable[..., Any] = eqx.field(static=True)

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        return jnp.asarray(self.function(jnp.asarray(reached), jnp.asarray(action)), float).reshape(())

    def expand(
        self, reached: Float[Array, " state"], action: Float[Array, " action"]
    ) -> tuple[Float[Array, " state+action"], Float[Array, "state+action state+action"]]:
        def joined(point: Float[Array, " state+action"]) -> Float[Array, ""]:
            return self(point[: len(reached)], point[len(reached) :])

        # A norm has no derivative at zero, where 0 is a subgradient.
        point = jnp.concatenate([reached, action])
        gradient, hessian = (
            jnp.nan_to_num(take(joined)(point), posinf=0, neginf=0) for take in (jax.grad, jax.hessian)
        )
        curvatures, directions = jnp.linalg.eigh(hessian)
        return gradient, (directions * jnp.maximum(curvatures, 0)) @ directions.T


class Residuals(NamedTuple):
    """projection @ (features, action) - targets, for one quantity that a term names."""

    projection: Float[np.ndarray, "residual feature+action"]
    targets: Float[np.ndarray, " residual"]
    weights: Float[np.ndarray, " residual"]
    term: CostTerm


def known_cost(
    settings: CostedSettings,
    names: Sequence[str],
    actions: int,
    action_weight: float = 0.0,
    aliases: Mapping[str, str] | None = None,
    features: tuple[Callable[[Float[Array, " state"]], Float[Array, " feature"]], Sequence[str]] | None = None,
) -> Cost | None:
    """`action_weight` holds unless a term is named `action`. `features` appends named entries to the observation."""
    if isinstance(settings.cost, str):
        return _function_cost(settings.cost, len(names), actions)
    if not (terms := settings.cost_terms()):
        return None
    extend, more_names = features or (unchanged, ())
    known = Names((*names, *more_names), aliases)
    effort = term_residuals("action", terms.pop("action", CostTerm(weight=action_weight)), known, actions)[0]
    parts = [part for name, term in terms.items() for part in term_residuals(name, term, known, actions)]
    if not any(part.weights.any() for part in (*parts, effort)):
        raise UserError("Every weight in env.cost is 0, so there is nothing to learn. Raise one.")
    if not all(part.term.is_quadratic() for part in (*parts, effort)) or isinstance(effort.term.target, str):
        return _shaped_cost([part for part in (*parts, effort) if part.weights.any()], known, extend)
    projection, targets, weights = _stacked([*parts, effort])
    own = slice(-actions)  # the action's term comes last
    return QuadraticCost(
        weights[own], targets[own], weights[-actions:], extend, projection[own, own], targets[-actions:]
    )


def term_residuals(name: str, term: CostTerm, names: Names, actions: int) -> list[Residuals]:
    """A wildcard makes one term of each quantity that it matches."""
    features, parts = np.eye(len(names.entries) + actions), []
    for entries in [range(-actions, 0)] if name == "action" else names.match(name, "cost term", ["action"]):
        selection = features[list(entries)]
        if name != "action" and names.is_quaternion(entries):
            selection, targets = _rotation_error(name, term.target) @ selection, np.zeros(3)
        elif isinstance(term.target, str):
            others = names.counterpart(term.target, len(entries), f"target of '{name}'")
            selection, targets = selection - features[others], np.zeros(len(entries))
        else:
            targets = _spread(term.target or 0, len(entries), name, "target")
        parts.append(Residuals(selection, targets, _spread(term.weight, len(targets), name, "weight"), term))
    return parts


def _stacked(parts: Sequence[Residuals]) -> list[np.ndarray]:
    """The projections, the targets and the weights."""
    return [np.concatenate(arrays, dtype=np.float32) for arrays in zip(*(part[:3] for part in parts), strict=True)]


def _shaped_cost(parts: Sequence[Residuals], names: Names, features: Callable[..., Any]) -> ShapedCost:
    lifts, bounds, shares, radii, weights = [], [], [], [], []
    for projection, targets, entry_weights, term in parts:
        lift = np.zeros(projection.shape[1])
        if term.lift:
            if CLOCK[0] not in names.entries:
                raise UserError("A cost term with `lift` follows the clock. Set env.clock to the gait's frequency.")
            lag = 2 * np.pi * term.phase
            lift[[names.entries.index(name) for name in CLOCK]] = term.lift * np.array([np.cos(lag), -np.sin(lag)])
        low, high = term.within or (0, 0)
        unit = 1 if term.shape == "square" else term.scale
        lifts += [lift] * len(targets)
        bounds += [(-np.inf if low is None else low, np.inf if high is None else high)] * len(targets)
        shares.append(entry_weights / entry_weights.max() / unit**2)
        radii.append((term.keep_out or 0) / unit)
        weights.append(entry_weights.max() * (unit if term.shape == "smooth_abs" else 1))
    projection, targets, _ = _stacked(parts)
    arrays = projection, targets, lifts, np.transpose(bounds), scipy.linalg.block_diag(*shares), radii, weights
    return ShapedCost(
        *(np.array(array, np.float32) for array in arrays),
        shapes=tuple(part.term.shape for part in parts),
        features=features,
    )


def _rotation_error(name: str, target: float | Sequence[float] | str | None) -> Float[np.ndarray, "3 4"]:
    """Twice the vector part of conj(target) * q: near the target, the angles about its axes. Squared, q is as -q."""
    rotation = np.array((1.0, 0, 0, 0) if target is None else target)
    if rotation.shape != (4,) or not rotation.any():
        raise UserError(f"The target of '{name}' must be a quaternion [w, x, y, z]. Upright is [1, 0, 0, 0].")
    w, x, y, z = rotation / np.linalg.norm(rotation)
    return 2 * np.array([[-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])


def _spread(values: float | Sequence[float], size: int, name: str, field: str) -> Float[np.ndarray, " size"]:
    if isinstance(values, Sequence) and len(values) != size:
        raise UserError(
            f"The {field} of '{name}' has {len(values)} numbers, and needs {size}. Give that many, or one for all."
        )
    return np.full(size, values, np.float32)


def _function_cost(reference: str, observations: int, actions: int) -> FunctionCost:
    function = user_code.load(reference, "env.cost")
    arguments = (jax.ShapeDtypeStruct((size,), jnp.float32) for size in (observations, actions))
    try:
        # JAX would otherwise clamp an index past the end, and read the wrong entry in silence.
        with jax.disable_jit(), np.errstate(all="ignore"):
            function(np.full(observations, 0.5, np.float32), np.full(actions, 0.5, np.float32))
    except IndexError as error:
        raise UserError(f"The cost {reference} reads past the end: {user_code.describe_fault(error)}") from error
    except Exception:  # it may use what only JAX's arrays have, and is tried on those next
        pass
    try:
        result = jax.eval_shape(lambda observation, action: jnp.asarray(function(observation, action)), *arguments)
    except jax.errors.JAXTypeError as error:
        raise UserError(
            f"The cost {reference} must be differentiable by JAX. Use jax.numpy in place of numpy and math, "
            f"and jnp.where in place of if.\n{user_code.describe_fault(error)}"
        ) from error
    except Exception as error:
        raise UserError(
            f"The cost {reference} failed on an observation of {observations} numbers and an action of {actions}: "
            f"{user_code.describe_fault(error)}"
        ) from error
    if result.size != 1:
        raise UserError(f"The cost {reference} gives {result.size} numbers. Return one: their sum, perhaps.")
    return FunctionCost(function)
