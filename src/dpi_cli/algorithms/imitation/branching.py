"""Trying other actions in the middle of an episode, with the expert taking over afterwards."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import Cursor


class Visits(NamedTuple):
    """Some of the steps of a batch of whole episodes, in order of variant, lane and time."""

    rollouts: Rollouts
    cursor: Cursor
    """What the collector returned with the rollouts."""
    variants: Int[np.ndarray, " visit"]
    lanes: Int[np.ndarray, " visit"]
    times: Int[np.ndarray, " visit"]

    @property
    def observations(self) -> Float[np.ndarray, "visit state"]:
        return np.asarray(self.rollouts.observations)[self.variants, self.lanes, self.times]

    def take(self, rows: np.ndarray) -> "Visits":
        return self._replace(variants=self.variants[rows], lanes=self.lanes[rows], times=self.times[rows])


class ActionValues(NamedTuple):
    costs: Float[np.ndarray, "visit probe"]
    """Of each action and of the expert's steps after it. NaN where the simulation broke."""
    steps: int = 0
    expert_steps: int = 0


class Brancher(Protocol):
    def most_steps(self, visits: int, probes: int) -> int:
        """For one episode."""
        ...

    def __call__(
        self, visits: Visits, actions: Float[np.ndarray, "visit probe action"], key: PRNGKeyArray
    ) -> ActionValues: ...
