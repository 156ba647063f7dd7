"""A run on hardware. An iteration fits a model to all trials so far, learns in it, and then runs one more trial."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
from jaxtyping import Float

from dpi_cli.core.keys import Purpose, derive_key, host_generator
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.task import NOMINAL, Collector, Task, TaskSpec, Variant
from dpi_cli.errors import UserError
from dpi_cli.files import make_own_directory
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.deployment import Deployment, Runner
from dpi_cli.policies.storage import SavedPolicy
from dpi_cli.runs.directory import Row, RunDirectory, strict_row
from dpi_cli.runs.experiment import COUNTERS, Arrays, Experiment, Notes, Progress, stopwatch
from dpi_cli.runs.from_logs import LogsExperiment
from dpi_cli.runs.observer import Observer
from dpi_cli.runs.settings import EvalSettings, RunSettings
from dpi_cli.tasks.gymnasium.rig import Actor, Rig, Trial, steps_taken, with_learned_limits
from dpi_cli.tasks.gymnasium.settings import GymSettings
from dpi_cli.tasks.language.commands import CommandSchedule
from dpi_cli.tasks.logs.identification import NoModelError
from dpi_cli.tasks.logs.model import cost_of_steps, plant_commands
from dpi_cli.tasks.logs.reading import read_log
from dpi_cli.tasks.logs.settings import log_files
from dpi_cli.tasks.logs.task import LogsTask

UNLIMITED = 10**9


class _Unmodelled(Task):
    """The rig before there is a model. Its policy gives the action at rest."""

    def collector(self, plan: Plan, variants: Sequence[Variant] = NOMINAL) -> Collector:
        raise NotImplementedError


class LiveExperiment(Experiment):
    """A row's score is that of its trial, which was measured under exploration noise. Row 0 is a random trial.

    The budget is counted from the trials on disk, so that a crash cannot hide a step.
    """

    def __init__(self, settings: RunSettings, run: RunDirectory, observer: Observer) -> None:
        if settings.start or settings.variants.train or settings.variants.test:
            raise UserError("start= and variants= need a simulator. Leave them out on hardware.")
        assert isinstance(settings.env, GymSettings)
        self.settings, self._environment, self._observer = settings, settings.env, observer
        self._folder, self._opened = run.path / "trials", contextlib.ExitStack()
        self._learner: LogsExperiment | None = None
        self.close = self._opened.close

    def notices(self) -> list[str]:
        return [f"Each trial is logged in {self._folder}."]

    def start(self) -> Progress:
        """Only now is the rig opened, when the run is locked and has work to do."""
        self._rig = self._opened.enter_context(contextlib.closing(Rig(self._environment)))
        plant = self._rig.plant
        low, high = np.transpose(np.array(list(plant.actions.values()), np.float32))
        spec = TaskSpec(
            plant.observations, low, high, self._rig.horizon, plant.control_period, action_centre=self._rig.rest
        )
        self.task = _Unmodelled(spec)
        self.settings.algo.build(spec)
        resting = host_copy(Controller.random(spec, (), "clip", jax.random.key(0)))
        return Progress(Arrays(None, None, resting), Notes(dict.fromkeys((*COUNTERS, "fitted_trials"), 0)))

    def restored(self, blank: Arrays, arrays: Mapping[str, np.ndarray], row: Row) -> Arrays:
        if row["fitted_trials"]:
            self._learner = self._fitted(row["fitted_trials"])
            self.task, blank = self._learner.task, self._learner.start().arrays._replace(cursor=None)
        return super().restored(blank, arrays, row)

    def has_budget(self, row: Row) -> bool:
        """A trial begins only if one as long as the longest so far would fit."""
        taken, cap = self._steps_taken(), self.settings.iterations
        within_cap = cap is None or row["iteration"] < cap
        return within_cap and sum(taken) + max([*taken, 1]) <= self.settings.steps

    def warmed(self, progress: Progress) -> Progress:
        if sum(self._steps_taken()) >= self.settings.steps:
            raise UserError(f"steps={self.settings.steps} leaves no step for a trial. Raise steps.")
        return progress._replace(notes=self._after_trial(progress.notes.row, None, stopwatch()))

    def advance(self, progress: Progress) -> Progress:
        (arrays, notes), elapsed, trials = progress, stopwatch(), len(self._files())
        row = {name: notes.row[name] for name in (*COUNTERS, "fitted_trials")} | {
            "iteration": notes.row["iteration"] + 1
        }
        began = time.process_time()
        try:
            learner = self._fitted(trials)
        except NoModelError as error:
            self._observer.on_notice(f"The next trial is random. {error}")
            return Progress(arrays, self._after_trial(row, None, elapsed))
        practice = learner.start_after(arrays.state)
        practice.notes.row.update(iteration=row["iteration"] * 10**4)  # so that its random numbers are new
        while practice.notes.row["steps"] < self._environment.practice and not self._observer.should_stop():
            practice = learner.advance(practice)
        if learner.has_diverged(practice):
            raise UserError("The policy diverged in the model, and was not tried. Lower algo.learning_rate.")
        policy = host_copy(learner.policy(practice))
        row |= {"fitted_trials": trials, "learning_cpu_seconds": time.process_time() - began}
        notes = self._after_trial(row, SavedPolicy.of(policy, learner.task.spec), elapsed)
        self._learner, self.task = learner, learner.task
        return Progress(Arrays(practice.arrays.state, None, policy), notes)

    def evaluate(self, progress: Progress) -> Progress:
        """Nothing is run for a score."""
        if "eval_cost" not in progress.notes.row and not self._observer.should_stop():
            raise UserError("The last policy was stopped before its trial, and no step is left for one. Raise steps.")
        return progress

    def policy(self, progress: Progress) -> Policy:
        """Each policy belongs to its own model's wiring, so only the newest is kept."""
        return progress.arrays.best_policy

    def evaluation_failures(self) -> list[str]:
        return []

    def directions(self) -> dict[str, str]:
        return {}

    def pictures(self, progress: Progress, summary: Mapping[str, Any]) -> dict[str, bytes]:
        self.close()  # the rig is not kept waiting for them
        return self._learner.pictures(progress, summary) if self._learner else {}

    def _files(self) -> list[Path]:
        return log_files(self._folder)

    def _steps_taken(self) -> list[int]:
        return list(map(steps_taken, self._files()))

    def _fitted(self, trials: int) -> LogsExperiment:
        files = [path for path in self._files()[:trials] if steps_taken(path)]
        log = read_log(files, self._rig.columns, self._rig.plant.control_period)
        task = LogsTask.of(with_learned_limits(self._rig, files) if files else self._rig.plant, log)
        unlimited = {"steps": UNLIMITED, "iterations": None, "eval": EvalSettings(every=UNLIMITED, episodes=1)}
        return LogsExperiment(msgspec.structs.replace(self.settings, **unlimited), task=task)

    def _after_trial(self, row: Row, saved: SavedPolicy | None, elapsed: Callable[[], dict[str, float]]) -> Notes:
        """Run a trial of the policy, or of random steps if there is none, and give its row."""
        scores = {} if self._observer.should_stop() else self._scores(*self._trial(saved))
        taken, times = self._steps_taken(), {name: row[name] + seconds for name, seconds in elapsed().items()}
        row = row | times | {"episodes": len(taken), "steps": sum(taken)} | strict_row(scores)
        return Notes(row, row["iteration"], row.get("eval_cost"))

    def _trial(self, saved: SavedPolicy | None) -> tuple[Trial, Float[np.ndarray, "step command"]]:
        rig, taken = self._rig, self._steps_taken()
        generator = host_generator(derive_key(self.settings.seed, len(taken), Purpose.COLLECT))
        length, seed = min(rig.horizon, self.settings.steps - sum(taken)), int(generator.integers(2**31))
        schedule = CommandSchedule(plant_commands(rig.plant, rig.plant.control_period), generator, length, False)
        commands = np.array([np.concatenate([[], *schedule.at(step, np.zeros(0))]) for step in range(length)])
        actor = _actor(saved, commands, seed) if saved else rig.random_actor(length, generator)
        make_own_directory(self._folder)
        number = 1 + max((int(file.stem) for file in self._files() if file.stem.isdecimal()), default=0)
        return rig.trial(actor, length, seed, self._folder / f"{number:05d}.csv", self._observer.should_stop), commands

    def _scores(self, trial: Trial, commands: Float[np.ndarray, "step command"]) -> dict[str, float]:
        if not (length := len(trial.controls)):
            return {}
        stated = cost_of_steps(self._rig.plant, trial.measured, trial.controls, commands[:length])
        costs = -trial.rewards if stated is None else stated
        # A trial that is cut short must not look cheap, so its missing steps count as its dearest.
        missing = 0 if stated is None and trial.ended_itself else max(self._steps_taken()) - length
        scores = {"eval_cost": costs.sum() + missing * costs.max(), "eval_episode_length": length}
        return scores | ({"eval_return": -scores["eval_cost"]} if stated is None else {})


def _actor(saved: SavedPolicy, commands: Float[np.ndarray, "step command"], seed: int) -> Actor:
    """It runs in NumPy, so nothing compiles inside an episode."""
    controller, upcoming = Runner(Deployment.of(saved).exploring(seed)), iter(commands)
    return lambda measured: controller(np.concatenate([measured, next(upcoming)]))
