"""What the training loop needs of an algorithm."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
from jaxtyping import ArrayLike, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.sampler import Sampler
from dpi_cli.core.task import Task, Variant
from dpi_cli.errors import UserError

Metrics = Mapping[str, ArrayLike]


class Algorithm[State](eqx.Module):
    """Built from (settings, task spec), and raises `UserError` there if the two do not fit.

    The state is a pytree of arrays with fixed shapes: the loop checkpoints it, and nothing else is remembered.
    No schedule may depend on the budget, because a larger budget extends a run.
    """

    @abc.abstractmethod
    def sampler(self, task: Task, variants: Sequence[Variant]) -> Sampler: ...

    @abc.abstractmethod
    def init(self, variants: int, key: PRNGKeyArray) -> State: ...

    @abc.abstractmethod
    def step(self, state: State, batch: Any, key: PRNGKeyArray) -> tuple[State, Metrics]:
        """Learn from one batch. It may donate `state`: the loop keeps no reference to it.

        A true value under the metric `diverged` ends the run with that status.
        """

    @abc.abstractmethod
    def explorer(self, state: State) -> Policy:
        """The policy that collects training data."""

    @abc.abstractmethod
    def controller(self, state: State) -> Policy:
        """The policy that is evaluated, saved and exported."""

    def started_from(self, state: State, controller: Any, noise: float) -> State:
        """A fresh state with this controller, which is shaped like its own, and this much exploration noise."""
        raise UserError("This algorithm cannot begin with another policy. Drop start=, or choose another algo=.")

    def carried_over(self, state: State, blank: State) -> State:
        """The state to go on from, once the task's model has been fitted to a longer log."""
        return state

    def companions(self, state: State) -> Mapping[str, Policy]:
        """Other policies to evaluate on the same episodes. Each is logged as `<name>_cost`."""
        return {}

    def references(self, sampler: Sampler) -> Mapping[str, Policy]:
        """Companions that never change, such as a fixed expert. They are evaluated once."""
        return {}
