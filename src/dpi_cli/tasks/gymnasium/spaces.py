"""Gymnasium's spaces as flat, named vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from jaxtyping import Float

from dpi_cli.errors import UserError

MOST_OBSERVATIONS = 2000
"""The models and experts hold matrices that are square in the observation's size."""
NO_LIMIT = 1e9
"""A limit this large stands for infinity, as the largest float or integer often does."""


def observation_names(space: spaces.Space) -> tuple[str, ...]:
    """In the order of `spaces.flatten`: `2` for an entry of a Box, `goal.2` for one under a Dict's key."""
    if not space.is_np_flattenable:
        raise UserError(
            f"The observation space {space} has no fixed size. Add a wrapper to env.wrappers that gives a Box."
        )
    if not 0 < (size := spaces.flatdim(space)) <= MOST_OBSERVATIONS:
        raise UserError(
            f"The observation has {size:,} numbers, and dpi takes 1 to {MOST_OBSERVATIONS:,}: it learns from states, "
            "not images. Add a wrapper to env.wrappers that gives the state."
        )
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return tuple(f"{key}.{name}" for key, part in parts for name in observation_names(part))
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise UserError(
            f"The observation space {space} is not numeric. Add a wrapper to env.wrappers that gives a Box."
        )
    return tuple(map(str, range(size)))


def observation_reader(space: spaces.Space) -> Callable[[Any], Float[np.ndarray, " state"]]:
    shape, is_box = (len(observation_names(space)),), isinstance(space, spaces.Box)

    def read(observation: Any) -> Float[np.ndarray, " state"]:
        flat: Any = np.asarray(observation).ravel() if is_box else spaces.flatten(space, observation)
        if flat.shape != shape:
            raise UserError(
                f"The environment gave an observation of {flat.size} numbers, and its observation_space has "
                f"{shape[0]}. Make the two agree."
            )
        return flat

    return read


def action_limits(space: spaces.Space) -> tuple[Float[np.ndarray, " action"], Float[np.ndarray, " action"], int | None]:
    """(low, high, the number of choices if the action is discrete)."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start], np.float32), np.array([space.start + space.n - 1], np.float32), int(space.n)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
        if len(stuck := np.flatnonzero((low == high) & ((low == 0) | (low == high).all()))):
            raise UserError(
                f"Action {', '.join(map(str, stuck))} cannot move: both its limits are {low[stuck[0]]:g}. Give the "
                'action space a range. In a MuJoCo model, give each actuator a ctrlrange="LOW HIGH".'
            )
        low, high = np.where(low > -NO_LIMIT, low, -np.inf), np.where(high < NO_LIMIT, high, np.inf)
        return low.astype(np.float32), high.astype(np.float32), None
    raise UserError(
        f"The action space {space} is not supported. "
        "Add a gymnasium.ActionWrapper to env.wrappers that takes a Box of floats or a Discrete."
    )


def action_writer(space: spaces.Space) -> Callable[[Float[np.ndarray, " action"]], Any]:
    if isinstance(space, spaces.Discrete):
        return lambda action: int(action[0])
    assert isinstance(space, spaces.Box)
    if space.dtype == np.float32:
        return lambda action: action.reshape(space.shape)
    # A limit rounded to float32 can lie just outside the space.
    return lambda action: action.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)
