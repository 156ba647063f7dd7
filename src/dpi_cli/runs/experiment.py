"""A run's task and algorithm, and the steps that move them. Nothing here touches the disk."""

import functools
import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from dpi_cli.algorithms.imitation.warm_start import WarmStart
from dpi_cli.core.algorithm import Algorithm
from dpi_cli.core.keys import Purpose, derive_key
from dpi_cli.core.policy import Policy
from dpi_cli.core.task import Cursor, Task
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.runs.directory import Row, strict_row
from dpi_cli.runs.evaluation import Evaluation, RunEvaluator
from dpi_cli.runs.settings import RunSettings
from dpi_cli.runs.variants import draw_variants

COUNTERS = ("iteration", "episodes", "steps", "eval_steps", "seconds")
MOST_BROKEN_ITERATIONS = 5


class Arrays(NamedTuple):
    state: Any
    cursor: Cursor
    best_policy: Policy


class Notes(NamedTuple):
    row: Row
    best_iteration: int = 0
    best_cost: float | None = None
    broken_iterations: int = 0
    """How many iterations in a row had mostly failed episodes."""


class Progress(NamedTuple):
    """All that a checkpoint holds."""

    arrays: Arrays
    notes: Notes


class Experiment:
    """Building one raises `UserError` if the settings do not fit together."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.task: Task = settings.env.for_seed(settings.seed).build()
        self.algorithm: Algorithm = settings.algo.build(self.task.spec)
        self._variants = draw_variants(self.task, settings.variants, settings.seed)
        self._sampler = self.algorithm.sampler(self.task, self._variants.train)
        if 0 < settings.steps < (needed := self._sampler.most_steps(1)):
            raise UserError(f"steps={settings.steps} is less than one iteration of {needed} steps. Raise steps.")
        self.evaluator = RunEvaluator(self.task, settings.eval.episodes, settings.seed, self._variants)
        self._warm_start = None
        if settings.start:
            blank = self.start().arrays.state
            self._warm_start = WarmStart(settings.start, self.task, self.algorithm, blank, self._variants.train)
            if settings.steps < (needed := self._warm_start.most_steps()):
                raise UserError(
                    f"Imitating start= takes {needed} steps, more than steps={settings.steps}. Raise steps."
                )

    def start(self) -> Progress:
        seed = self.settings.seed
        state = self.algorithm.init(len(self._variants.train), derive_key(seed, 0, Purpose.INITIALIZE))
        cursor = self._sampler.start(derive_key(seed, 0, Purpose.START))
        arrays = Arrays(state, cursor, host_copy(self.algorithm.controller(state)))
        return Progress(arrays, Notes(dict.fromkeys(COUNTERS, 0)))

    def warmed(self, progress: Progress) -> Progress:
        """A fresh run with the policy of `start`, if it has one. Row 0 counts the steps that this took."""
        if self._warm_start is None:
            return progress
        (state, cursor, _), began = progress.arrays, time.perf_counter()
        state, episodes, steps = self._warm_start(state, derive_key(self.settings.seed, 0, Purpose.WARM_START))
        row = progress.notes.row | {"episodes": episodes, "steps": steps, "seconds": time.perf_counter() - began}
        return Progress(Arrays(state, cursor, host_copy(self.algorithm.controller(state))), Notes(row))

    def has_budget(self, row: Row) -> bool:
        """Only whole iterations run, so that a larger budget extends a run exactly."""
        iteration, cap = row["iteration"] + 1, self.settings.iterations
        within_cap = cap is None or iteration <= cap
        return within_cap and row["steps"] + self._sampler.most_steps(iteration) <= self.settings.steps

    def advance(self, progress: Progress) -> Progress:
        """One iteration, evaluated if an evaluation is due."""
        (state, cursor, best_policy), notes = progress
        began, seed, iteration = time.perf_counter(), self.settings.seed, notes.row["iteration"] + 1
        explorer = self.algorithm.explorer(state)
        cursor, sample = self._sampler.sample(explorer, cursor, iteration, derive_key(seed, iteration, Purpose.COLLECT))
        broken = notes.broken_iterations + 1 if 2 * sample.failed_episodes > sample.episodes else 0
        if broken >= MOST_BROKEN_ITERATIONS:
            raise UserError(
                f"Most episodes failed in each of the last {broken} iterations: the environment gave NaN or infinity, "
                "or the simulation blew up. Check its observations and rewards, or shorten its time step."
            )
        state, metrics = self.algorithm.step(state, sample.batch, derive_key(seed, iteration, Purpose.UPDATE))
        diagnostics = strict_row({**sample.metrics, "failed_episodes": sample.failed_episodes, **metrics})
        used = (1, sample.episodes, sample.steps, 0, time.perf_counter() - began)
        row = {name: notes.row[name] + more for name, more in zip(COUNTERS, used, strict=True)} | diagnostics
        progress = Progress(Arrays(state, cursor, best_policy), notes._replace(row=row, broken_iterations=broken))
        every = self.settings.eval.every or 1
        return self.evaluate(progress) if row["steps"] // every > notes.row["steps"] // every else progress

    def evaluate(self, progress: Progress) -> Progress:
        """Add the scores to the row, and keep the policy if it is the best so far."""
        arrays, notes = progress
        policy = self.algorithm.controller(arrays.state)
        metrics, steps = self.evaluator(policy)
        companions = self._score(self.algorithm.companions(arrays.state))
        metrics |= companions.metrics | self._references.metrics
        steps += companions.steps + (0 if notes.row["iteration"] else self._references.steps)
        notes = notes._replace(row=notes.row | strict_row(metrics) | {"eval_steps": notes.row["eval_steps"] + steps})
        record = math.inf if notes.best_cost is None else notes.best_cost
        if metrics["eval_cost"] < record and "eval_failed_episodes" not in metrics:
            notes = notes._replace(best_iteration=notes.row["iteration"], best_cost=notes.row["eval_cost"])
            arrays = arrays._replace(best_policy=host_copy(policy))
        return Progress(arrays, notes)

    @functools.cached_property
    def _references(self) -> Evaluation:
        return self._score(self.algorithm.references(self._sampler))

    def _score(self, policies: Mapping[str, Policy]) -> Evaluation:
        metrics, steps = {}, 0
        for name, policy in policies.items():
            result = self.evaluator.training(policy)
            metrics |= {f"{name}_{kind}": result.metrics[kind] for kind in ("cost", "return") if kind in result.metrics}
            steps += result.steps
        return Evaluation(metrics, steps)

    def has_diverged(self, progress: Progress) -> bool:
        # Infinite action limits are part of a sound policy, so only NaN counts.
        policy = self.algorithm.controller(progress.arrays.state)
        return any(np.isnan(leaf).any() for leaf in jax.tree.leaves(policy))
