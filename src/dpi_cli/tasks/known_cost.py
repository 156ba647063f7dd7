"""From `env.cost` to a `Cost` over a task's observations."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dpi_cli.core.cost import Cost, QuadraticCost, unchanged
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.settings import user_code
from dpi_cli.settings.known_cost import CostedSettings, CostTerm

QUATERNION_PARTS = ("w", "x", "y", "z")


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
    names = (*names, *more_names)
    effort = terms.pop("action", CostTerm(weight=action_weight))
    parts = [term_residuals(name, term, names, aliases or {}) for name, term in terms.items()]
    parts = parts or [(np.zeros((0, len(names))), np.zeros(0), np.zeros(0))]
    projection, targets, weights = (np.concatenate(part).astype(np.float32) for part in zip(*parts, strict=True))
    effort_weight = _spread(effort.weight, actions, "action", "weight")
    effort_target = _spread(effort.target or 0, actions, "action", "target")
    if not weights.any() and not effort_weight.any():
        raise UserError("Every weight in env.cost is 0, so there is nothing to learn. Raise one.")
    return QuadraticCost(weights, targets, effort_weight, extend, projection, effort_target)


def groups_of(names: Sequence[str]) -> dict[str, list[int]]:
    """Entries whose names differ only after the last dot form a group."""
    groups = collections.defaultdict(list)
    for index, name in enumerate(names):
        if "." in name:
            groups[name.rpartition(".")[0]].append(index)
    return {"observation": list(range(len(names))), **groups} | {name: [index] for index, name in enumerate(names)}


def term_residuals(
    name: str, term: CostTerm, names: Sequence[str], aliases: Mapping[str, str]
) -> tuple[Float[np.ndarray, "residual feature"], Float[np.ndarray, " residual"], Float[np.ndarray, " residual"]]:
    """(projection, targets, weights): the term is sum(weights * (projection @ features - targets)^2)."""
    groups = groups_of(names)
    entries = groups.get(aliases.get(name, name))
    if entries is None and name.isdecimal():
        if int(name) >= len(names):
            raise UserError(f"The cost names entry {name}, and the observation's are 0 to {len(names) - 1}. Mend that.")
        entries = [int(name)]
    if entries is None:
        raise unknown_name("cost term", name, [*groups, *aliases, "action"])
    selection = np.eye(len(names))[entries]
    if tuple(names[entry].rpartition(".")[2] for entry in entries) == QUATERNION_PARTS:
        return _rotation_error(name, term.target) @ selection, np.zeros(3), _spread(term.weight, 3, name, "weight")
    size = len(entries)
    return selection, _spread(term.target or 0, size, name, "target"), _spread(term.weight, size, name, "weight")


def _rotation_error(name: str, target: float | Sequence[float] | None) -> Float[np.ndarray, "3 4"]:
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
