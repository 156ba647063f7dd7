"""`start=`: beginning a run with an earlier run's policy, or with an imitation of an expert."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from dpi_cli.algorithms.imitation.algorithm import ValueAggregation
from dpi_cli.algorithms.imitation.experts import PolicyExpert
from dpi_cli.algorithms.imitation.settings import StartSettings, in_terms_of_start
from dpi_cli.core.algorithm import Algorithm
from dpi_cli.core.task import Task, Variant
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.policies.controller import Controller

ROUNDS = 4
LONGEST_EPISODE = 200
"""Short episodes spend the steps on many start states."""


class Started(NamedTuple):
    state: Any
    episodes: int = 0
    steps: int = 0


class WarmStart:
    """Copies a run's weights if they fit. Otherwise DAgger trains the algorithm's own controller, with its noise."""

    def __init__(
        self, settings: StartSettings, task: Task, algorithm: Algorithm, state: Any, variants: Sequence[Variant]
    ) -> None:
        self._settings, self._algorithm, self._variants = settings, algorithm, len(variants)
        blank: Any = host_copy(algorithm.controller(state))
        algorithm.started_from(state, blank, settings.noise)  # an algorithm that cannot refuses before the run exists
        each = settings.steps // (ROUNDS * len(variants))
        length = max(min(task.spec.horizon, LONGEST_EPISODE, each), 1)
        dagger = msgspec.structs.replace(settings.as_expert(), episodes=max(each // length, 1), memory=settings.steps)
        self._dagger = ValueAggregation(dagger, task.spec, blank)
        with in_terms_of_start():
            self._sampler = self._dagger.sampler(task, variants, length)
        expert = self._sampler.expert
        self._copied = expert.policy if isinstance(expert, PolicyExpert) and _fits(expert.policy, blank) else None

    def most_steps(self) -> int:
        return 0 if self._copied else ROUNDS * self._sampler.most_steps(1)

    def __call__(self, state: Any, key: PRNGKeyArray) -> Started:
        def with_policy(controller: Any) -> Any:
            return self._algorithm.started_from(state, jax.device_put(controller), self._settings.noise)

        if self._copied:
            return Started(with_policy(self._copied))
        started, learned, totals = Started(state), self._dagger.init(self._variants, key), self._sampler.start(key)
        for number, (collect_key, fit_key) in enumerate(jax.random.split(key, (ROUNDS, 2)), 1):
            totals, sample = self._sampler.sample(self._algorithm.explorer(started.state), totals, number, collect_key)
            if not totals["labels"]:
                raise UserError(
                    f"Every episode of {self._settings.policy} gave NaN or blew up. Check it, or drop start=."
                )
            learned, _ = self._dagger.step(learned, sample.batch, fit_key)
            episodes = started.episodes + self._variants * self._dagger.settings.episodes
            started = Started(with_policy(learned.controller), episodes, started.steps + sample.steps)
        return started


def _fits(policy: Any, blank: Controller) -> bool:
    shapes = [jax.tree.map(np.shape, controller) for controller in (policy, blank)]
    return bool(eqx.tree_equal(*shapes) and eqx.tree_equal(policy.action_transform, blank.action_transform))
