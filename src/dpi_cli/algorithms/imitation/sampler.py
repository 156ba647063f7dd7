"""One round of imitation: run the learner, mixed with the expert, and have the expert label the states."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from dpi_cli.algorithms.imitation.branching import Visits
from dpi_cli.algorithms.imitation.experts import Expert, MixedPolicy
from dpi_cli.algorithms.imitation.labelling import Labeller
from dpi_cli.algorithms.imitation.labels import Labels
from dpi_cli.algorithms.imitation.settings import ImitationSettings
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.sampler import Sample, tally
from dpi_cli.core.task import Collector, Cursor, Task, Variant
from dpi_cli.tasks.jax_task import JaxTask

TOTALS = ("labels", "expert_queries", "expert_steps")
Totals = dict[str, Int[np.ndarray, ""]]


class Round(NamedTuple):
    labels: Labels
    """On the states of the learner's mixture with the expert."""
    demonstrations: Labels
    """On the expert's own states. Only the first round has any."""


class ExpertSampler:
    def __init__(
        self,
        settings: ImitationSettings,
        task: Task,
        variants: Sequence[Variant],
        expert: Expert,
        labeller: Labeller,
        length: int,
    ) -> None:
        self.expert, self._labeller = expert, labeller
        self._settings, self._task, self._variants, self._length = settings, task, variants, length
        # A host collector would go on asking the expert about episodes that have ended, so it runs one at a time.
        self._envs, self._envs_axis = (settings.episodes, 1) if isinstance(task, JaxTask) else (1, None)
        self._collector = functools.cache(self._make_collector)

    def _episodes(self, iteration: int) -> tuple[int, int]:
        """How many the learner and the expert run. The learner's grow as in Theorem 4."""
        settings, first = self._settings, iteration == 1
        grown = math.ceil(settings.episodes * iteration**settings.growth - 1e-9)
        demonstrates = first and (settings.warm_start or settings.regularization != 0)
        return 0 if first and settings.warm_start else grown, settings.episodes * demonstrates

    def most_steps(self, iteration: int) -> int:
        episodes = sum(self._episodes(iteration)) * len(self._variants)
        return episodes * (self._length + self._labeller.most_steps())

    def start(self, key: PRNGKeyArray) -> Totals:
        return {name: np.zeros((), np.int64) for name in TOTALS}

    def sample(self, policy: Policy, cursor: Totals, iteration: int, key: PRNGKeyArray) -> tuple[Totals, Sample]:
        settings, used = self._settings, Counter({name: int(total) for name, total in cursor.items()})
        mixing = settings.mixing * settings.mixing_decay ** (iteration - 1)
        own, demonstrated = self._episodes(iteration)
        own_key, demonstration_key = jax.random.split(key)
        batch = Round(
            self._gather(policy, mixing, own, own_key, used),
            self._gather(policy, 1.0, demonstrated, demonstration_key, used),
        )
        metrics = {name: used[name] for name in TOTALS} | {"mixing": mixing if own else 1.0}
        sample = Sample(batch, used["steps"], used["episodes"], used["failed_episodes"], metrics)
        return {name: np.array(used[name], np.int64) for name in TOTALS}, sample

    def _make_collector(self, envs: int) -> tuple[Collector, Cursor]:
        collector = self._task.collector(Plan(envs, self._length), self._variants)
        return collector, collector.start(jax.random.key(0))  # each batch starts fresh episodes from its own key

    def _gather(self, policy: Policy, mixing: float, episodes: int, key: PRNGKeyArray, used: Counter[str]) -> Labels:
        mixed = MixedPolicy(policy, self.expert, np.array(mixing, np.float32), self._envs_axis)
        parts = [Labels.zeros(0, self._task.spec.observation_size, self._labeller.space.size)]
        for envs in [self._envs] * (episodes // self._envs) + [1] * (episodes % self._envs):
            key, collect_key, label_key = jax.random.split(key, 3)
            collector, start = self._collector(envs)
            cursor, rollouts = collector.collect(mixed, start, collect_key)
            rollouts = jax.device_get(rollouts)
            self.expert.raise_pending()
            sample, expert_steps = tally(rollouts, self._task.spec), int(rollouts.latents.sum())
            used.update(steps=sample.steps, episodes=sample.episodes, failed_episodes=sample.failed_episodes)
            used.update(expert_steps=expert_steps, expert_queries=expert_steps)
            if rollouts.valid.any():
                parts.append(self._label(Visits(rollouts, cursor, *np.nonzero(rollouts.valid)), label_key, used))
        return self._labeller.completed(Labels.joined(parts))

    def _label(self, visits: Visits, key: PRNGKeyArray, used: Counter[str]) -> Labels:
        where, observations = (visits.variants, visits.envs, visits.times), visits.observations
        # Where the expert took the step, its answer is known already.
        unasked, taken = (
            np.asarray(visits.rollouts.latents)[where][:, 0] == 0,
            np.asarray(visits.rollouts.actions)[where],
        )
        actions = np.where(unasked[:, None], self.expert.decide(observations, visits.times, unasked), taken)
        advised = self._labeller.space.encode(actions)
        targets, curvatures, steps, expert_steps = self._labeller(visits, advised, key)
        self.expert.raise_pending()
        used.update(labels=len(advised), steps=steps, expert_steps=expert_steps)
        used.update(expert_queries=int(unasked.sum()) + expert_steps)
        return Labels(observations, advised, targets, curvatures)
