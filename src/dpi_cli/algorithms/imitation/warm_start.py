"""Beginning a run with an earlier run's policy, or with an imitation of an expert."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from dpi_cli.algorithms.imitation.expert_source import locate_expert
from dpi_cli.algorithms.imitation.labels import Labels
from dpi_cli.algorithms.imitation.latents import LatentSpace
from dpi_cli.algorithms.imitation.leader import Objective, fit_network
from dpi_cli.algorithms.imitation.loading import load_expert
from dpi_cli.algorithms.imitation.settings import FitSettings
from dpi_cli.algorithms.imitation.start_settings import StartSettings, in_terms_of_start
from dpi_cli.core.algorithm import Algorithm
from dpi_cli.core.keys import host_generator
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.sampler import tally
from dpi_cli.core.task import Task, Variant
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import load_policy

ROUNDS = 4
LONGEST_EPISODE = 200
"""Short episodes spend the steps on many starts."""
SATURATED = 0.99
"""tanh never reaches a limit, so this share of the half range stands for it."""


class Started(NamedTuple):
    state: Any
    episodes: int = 0
    steps: int = 0


class WarmStart:
    """Copies a run's weights if they fit. Otherwise it runs DAgger: the expert acts first, and then its imitation."""

    def __init__(
        self, settings: StartSettings, task: Task, algorithm: Algorithm, state: Any, variants: Sequence[Variant]
    ) -> None:
        self._settings, self._task, self._algorithm, self._variants = settings, task, algorithm, variants
        blank = algorithm.controller(state)
        algorithm.started_from(state, blank, settings.noise)  # an algorithm that cannot refuses before the run exists
        with in_terms_of_start():
            self._expert = load_expert(settings.as_expert(), task).expert
        self._copied = self._copyable(blank)
        each = settings.steps // (ROUNDS * len(variants))
        length = max(min(task.spec.horizon, LONGEST_EPISODE, each), 1)
        self._plan = Plan(max(each // length, 1), length)

    def most_steps(self) -> int:
        return 0 if self._copied else ROUNDS * len(self._variants) * self._plan.envs * self._plan.length

    def __call__(self, state: Any, key: PRNGKeyArray) -> Started:
        algorithm, expert, noise = self._algorithm, self._expert, self._settings.noise
        if self._copied:
            return Started(algorithm.started_from(state, jax.device_put(self._copied), noise))
        collector, generator = self._task.collector(self._plan, self._variants), host_generator(key)
        controller: Any = host_copy(algorithm.controller(state))
        started, cursor, observations, actions = Started(state), collector.start(key), [], []
        for index, round_key in enumerate(jax.random.split(key, ROUNDS)):
            acting = algorithm.explorer(started.state) if index else expert
            rollouts = host_copy(collector.collect(acting, cursor, round_key)[1])
            expert.raise_pending()
            valid = np.asarray(rollouts.valid)
            if not index and not valid.any():
                raise UserError(
                    f"Every episode of {self._settings.policy} gave NaN or blew up. Check it, or drop start=."
                )
            observations.append(np.asarray(rollouts.observations)[valid])
            times = np.nonzero(valid)[-1]
            actions.append(host_copy(expert).decide(observations[-1], times, np.ones(len(times), bool)))
            controller = self._fitted(controller, np.concatenate(observations), np.concatenate(actions), generator)
            episodes, steps = len(self._variants) * self._plan.envs, tally(rollouts, self._task.spec).steps
            warmed = algorithm.started_from(state, jax.device_put(controller), noise)
            started = Started(warmed, started.episodes + episodes, started.steps + steps)
        return started

    def _copyable(self, blank: Policy) -> Controller | None:
        source = locate_expert(self._settings.policy)
        if source.kind != "run" or source.file is None:
            return None
        saved, names = load_policy(source.file), self._task.spec.observation_names
        for theirs, ours in zip(saved.observation_names, names, strict=True):
            if theirs != ours and not (theirs.isdecimal() or ours.isdecimal()):
                raise UserError(
                    f"{source.file} observes {theirs} where this environment gives {ours}. "
                    "Start from a run with the same observations."
                )
        if not isinstance(saved.policy, Controller) or not isinstance(blank, Controller):
            return None
        shapes = [jax.tree.map(np.shape, controller) for controller in (saved.policy, blank)]
        fits = eqx.tree_equal(*shapes) and eqx.tree_equal(
            saved.policy.action_transform, host_copy(blank.action_transform)
        )
        return saved.policy if fits else None

    def _fitted(
        self,
        controller: Controller,
        observations: Float[np.ndarray, "label state"],
        actions: Float[np.ndarray, "label action"],
        generator: np.random.Generator,
    ) -> Controller:
        space = LatentSpace.for_task(self._task.spec)
        targets = space.encode(actions)
        importance = np.ones_like(targets)
        if controller.action_transform.squash == "tanh":
            squashed, limit = np.isfinite(space.high - space.low), np.arctanh(SATURATED, dtype=np.float32)
            shares = targets.clip(-SATURATED, SATURATED)
            targets, importance = np.where(squashed, np.arctanh(shares), targets), np.where(squashed, 1 - shares**2, 1)
            space = space._replace(
                low=np.where(squashed, -limit, space.low), high=np.where(squashed, limit, space.high)
            )
        normalizer = controller.normalizer.blend(
            jax.device_put(observations), jax.numpy.ones(len(observations), bool), 1.0
        )
        curvatures = importance[:, :, None] * np.eye(space.size, dtype=np.float32)
        labels = Labels(np.asarray(normalizer(observations)), targets, targets, curvatures)
        network = fit_network(
            controller.network, Objective(labels, np.ones(labels.size), space), FitSettings(), generator
        )
        return dataclasses.replace(controller, normalizer=host_copy(normalizer), network=network)
