"""Conditions for failure and for success."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from dpi_cli.errors import UserError
from dpi_cli.tasks.language.settings import ConditionSettings
from dpi_cli.tasks.names import Names


class _Nearness(NamedTuple):
    projection: Float[np.ndarray, "state entry"]
    target: Float[np.ndarray, " entry"]
    distance: float


class Conditions:
    """Each bound on each entry is one condition, and so is each nearness."""

    def __init__(self, settings: Mapping[str, ConditionSettings], names: Names) -> None:
        identity, bounds = np.eye(len(names.entries)), []
        self._nearnesses: list[_Nearness] = []
        for name, condition in settings.items():
            for entries in names.match(name, "condition on"):
                limits = [(1, condition.below), (-1, condition.above)]
                bounds += [
                    (entry, sign, sign * limit) for sign, limit in limits if limit is not None for entry in entries
                ]
                if condition.near is not None and condition.within is not None:
                    projection, target = identity[:, entries], condition.near
                    if isinstance(target, str):
                        others = names.counterpart(target, len(entries), f"`near` of '{name}'")
                        projection, target = projection - identity[:, others], 0
                    if np.size(target) not in (1, len(entries)):
                        raise UserError(f"The `near` of '{name}' needs {len(entries)} numbers. Give that many, or one.")
                    self._nearnesses.append(_Nearness(projection, np.array(target), condition.within))
        entries, self._signs, self._limits = np.reshape(bounds, (-1, 3)).T
        self._entries = entries.astype(int)

    def __bool__(self) -> bool:
        return bool(len(self._entries) or self._nearnesses)

    def __call__(self, observations: Float[np.ndarray, "*batch state"]) -> Bool[np.ndarray, "*batch condition"]:
        held = [self._signs * observations[..., self._entries] < self._limits]
        for projection, target, distance in self._nearnesses:
            held.append(np.linalg.norm(observations @ projection - target, axis=-1, keepdims=True) < distance)
        return np.concatenate(held, -1)
