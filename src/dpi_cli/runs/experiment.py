"""A run's task and algorithm, and the steps that move them. Nothing here touches the disk."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from dpi_cli.algorithms.imitation.warm_start import WarmStart
from dpi_cli.core.algorithm import Algorithm
from dpi_cli.core.keys import Purpose, derive_key
from dpi_cli.core.policy import Policy
from dpi_cli.core.task import Cursor, Task
from dpi_cli.errors import UserError
from dpi_cli.networks.tensors import fill_tree
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.policies.storage import SavedPolicy
from dpi_cli.runs.compile_time import compile_seconds
from dpi_cli.runs.directory import Row, budget_used, strict_row
from dpi_cli.runs.evaluation import Evaluation, RunEvaluator
from dpi_cli.runs.hand_over import standing
from dpi_cli.runs.settings import RunSettings
from dpi_cli.runs.variants import draw_variants
from dpi_cli.settings import user_code

COUNTERS = ("iteration", "episodes", "steps", "eval_steps", "seconds", "compile_seconds")
MOST_BROKEN_ITERATIONS = 5
UNKNOWN_FAILURE = (
    "The environment gave NaN or infinity, or the simulation blew up. "
    "Check its observations and rewards, or shorten its time step."
)


class Arrays(NamedTuple):
    state: Any
    cursor: Cursor
    best_policy: Policy


class Notes(NamedTuple):
    row: Row
    best_iteration: int = 0
    best_cost: float | None = None
    """Of the best policy's episodes that did not fail."""
    best_failed_episodes: int = 0
    broken_iterations: int = 0
    """How many iterations in a row had mostly failed episodes."""


class Progress(NamedTuple):
    """All that a run needs to go on."""

    arrays: Arrays
    notes: Notes


@contextlib.contextmanager
def exit_as_error() -> Iterator[None]:
    """`sys.exit` in a user's code must not pass for success."""
    try:
        yield
    except SystemExit as error:
        cause = user_code.describe_fault(error)
        raise UserError(f"Your code called sys.exit. Remove that call, or mend what led to it. {cause}") from error


def build_task(settings: RunSettings, saved: SavedPolicy | None) -> Task:
    """A stored policy needs its observations measured from the origin that it was trained with."""
    environment = settings.env.for_seed(settings.seed)
    task: Task = environment.build()
    if saved is None or task.spec.observation_origin == saved.observation_origin:
        return task
    task.close()
    return environment.build(saved.observation_origin or ())


class Experiment:
    """Building one raises `UserError` if the settings do not fit together. Leaving a `with` block closes it.

    `earlier` is a policy of the run, if that is being continued. `task` replaces that of the settings.
    """

    def __init__(self, settings: RunSettings, earlier: SavedPolicy | None = None, task: Task | None = None) -> None:
        self.settings = settings
        with contextlib.ExitStack() as opened:
            self.task: Task = opened.enter_context(task or build_task(settings, earlier))
            self.algorithm: Algorithm = settings.algo.build(self.task.spec)
            self._variants = draw_variants(self.task, settings.variants, settings.seed)
            self._sampler = self.algorithm.sampler(self.task, self._variants.train)
            if 0 < settings.steps < (needed := self._sampler.most_steps(1)):
                raise UserError(f"steps={settings.steps} is less than one iteration of {needed} steps. Raise steps.")
            self.evaluator = RunEvaluator(self.task, settings.eval.episodes, settings.seed, self._variants)
            opened.callback(self.evaluator.close)
            # Checking `start` takes a blank state, which is kept for `start()` since it may be large.
            self._unused_state = self._blank_state() if settings.start else None
            self._warm_start = settings.start and WarmStart(
                settings.start, self.task, self.algorithm, self._unused_state, self._variants.train
            )
            if self._warm_start and settings.steps < (needed := self._warm_start.most_steps()):
                raise UserError(
                    f"Imitating start= takes {needed} steps, more than steps={settings.steps}. Raise steps."
                )
            self.close = opened.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _blank_state(self) -> Any:
        return self.algorithm.init(len(self._variants.train), derive_key(self.settings.seed, 0, Purpose.INITIALIZE))

    def start(self) -> Progress:
        state = self._blank_state() if self._unused_state is None else self._unused_state
        self._unused_state = None
        cursor = self._sampler.start(derive_key(self.settings.seed, 0, Purpose.START))
        arrays = Arrays(state, cursor, host_copy(self.algorithm.controller(state)))
        return Progress(arrays, Notes(self._with_simulator_steps(dict.fromkeys(COUNTERS, 0))))

    def restored(self, blank: Arrays, arrays: Mapping[str, np.ndarray], row: Row) -> Arrays:
        """From a checkpoint's arrays. Raises `KeyError` or `ValueError` if they do not fit."""
        return fill_tree(blank, arrays)

    def warmed(self, progress: Progress) -> Progress:
        """A fresh run with the policy of `start`, if it has one. Row 0 counts the steps that this took."""
        if self._warm_start is None:
            return progress
        (state, cursor, _), elapsed = progress.arrays, stopwatch()
        state, episodes, steps = self._warm_start(state, derive_key(self.settings.seed, 0, Purpose.WARM_START))
        row = progress.notes.row | {"episodes": episodes, "steps": steps} | elapsed()
        arrays = Arrays(state, cursor, host_copy(self.algorithm.controller(state)))
        return Progress(arrays, Notes(self._with_simulator_steps(row)))

    def _with_simulator_steps(self, row: Row) -> Row:
        repeat = self.task.spec.action_repeat
        return row | {"simulator_steps": row["steps"] * repeat} if repeat > 1 else row

    def notices(self) -> list[str]:
        """What building the environment and its variants found out."""
        return [*self.task.findings(), *self._variants.notes]

    def has_budget(self, row: Row) -> bool:
        """Only whole iterations run, so that a larger budget extends a run exactly."""
        (steps, iterations), cap = budget_used(row), self.settings.iterations
        within_cap = cap is None or iterations < cap
        return within_cap and steps + self._sampler.most_steps(row["iteration"] + 1) <= self.settings.steps

    def advance(self, progress: Progress) -> Progress:
        """One iteration, evaluated if an evaluation is due."""
        (state, cursor, best_policy), notes = progress
        elapsed, seed, iteration = stopwatch(), self.settings.seed, notes.row["iteration"] + 1
        explorer = self.algorithm.explorer(state)
        cursor, sample = self._sampler.sample(explorer, cursor, iteration, derive_key(seed, iteration, Purpose.COLLECT))
        broken = notes.broken_iterations + 1 if 2 * sample.failed_episodes > sample.episodes else 0
        if broken >= MOST_BROKEN_ITERATIONS:
            causes = " ".join(sample.failures or self.evaluator.training.failures) or UNKNOWN_FAILURE
            raise UserError(f"Most episodes failed in each of the last {broken} iterations. {causes}")
        state, metrics = self.algorithm.step(state, sample.batch, derive_key(seed, iteration, Purpose.UPDATE))
        diagnostics = strict_row({**sample.metrics, "failed_episodes": sample.failed_episodes, **metrics})
        used = {"iteration": 1, "episodes": sample.episodes, "steps": sample.steps} | elapsed()
        row = {name: notes.row.get(name, 0) + used.get(name, 0) for name in COUNTERS} | diagnostics
        row = self._with_simulator_steps(row)
        progress = Progress(Arrays(state, cursor, best_policy), notes._replace(row=row, broken_iterations=broken))
        every = self.settings.eval.every or 1
        return self.evaluate(progress) if row["steps"] // every > notes.row["steps"] // every else progress

    def evaluate(self, progress: Progress) -> Progress:
        """Add the scores to the row, and keep the policy if it is the best so far."""
        (arrays, notes), policy = progress, self.policy(progress)
        companions, references = self._score(self.algorithm.companions(arrays.state)), self._references
        metrics, steps = self.evaluator(policy)
        steps += companions.steps + (0 if notes.row["iteration"] else references.steps)
        row = notes.row | strict_row(metrics | companions.metrics | references.metrics)
        notes = notes._replace(row=row | {"eval_steps": row["eval_steps"] + steps})
        failed, cost = standing(row)
        if math.isfinite(cost) and (
            notes.best_cost is None or (failed, cost) < (notes.best_failed_episodes, notes.best_cost)
        ):
            notes = notes._replace(best_iteration=row["iteration"], best_cost=cost, best_failed_episodes=failed)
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

    def policy(self, progress: Progress) -> Policy:
        return self.algorithm.controller(progress.arrays.state)

    def evaluation_failures(self) -> list[str]:
        return self.evaluator.training.failures

    def directions(self) -> dict[str, str]:
        return self.evaluator.directions()

    def pictures(self, progress: Progress, summary: Mapping[str, Any]) -> dict[str, bytes]:
        """Files that a finished run leaves beside its learning curve, by name."""
        return {}

    def has_diverged(self, progress: Progress) -> bool:
        return bool(progress.notes.row.get("diverged")) or has_nan(self.policy(progress))


def has_nan(policy: Policy) -> bool:
    """Infinite action limits are part of a sound policy, so only NaN counts."""
    return any(np.isnan(leaf).any() for leaf in jax.tree.leaves(policy))


def stopwatch() -> Callable[[], dict[str, float]]:
    began, compiled = time.perf_counter(), compile_seconds()

    def elapsed() -> dict[str, float]:
        compiling = compile_seconds() - compiled
        return {"seconds": max(time.perf_counter() - began - compiling, 0.0), "compile_seconds": compiling}

    return elapsed
