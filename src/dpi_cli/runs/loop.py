"""The training loop, which runs an experiment from wherever it last stood."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

import jax

from dpi_cli.core.policy import Policy
from dpi_cli.errors import UserError
from dpi_cli.policies.storage import SavedPolicy, load_policy
from dpi_cli.runs import hand_over, trust
from dpi_cli.runs.diagnosis import no_progress
from dpi_cli.runs.directory import Row, RunDirectory, Status, budget_used, stamped
from dpi_cli.runs.experiment import Experiment, Progress, exit_as_error
from dpi_cli.runs.from_logs import LogsExperiment
from dpi_cli.runs.mirrors import mirrored, require_extras
from dpi_cli.runs.observer import Observer, Outcome
from dpi_cli.runs.provenance import other_code
from dpi_cli.runs.repair import damaged_files, repair
from dpi_cli.runs.settings import RunSettings
from dpi_cli.runs.store import DirectoryStore, Store
from dpi_cli.runtime import heal_compile_cache
from dpi_cli.tasks.gymnasium.settings import GymSettings
from dpi_cli.tasks.logs.settings import LogsSettings


class Result(NamedTuple):
    rows: list[Row]
    summary: dict[str, Any]
    policy: Policy
    best_policy: Policy


def train(settings: RunSettings, observer: Observer | None = None) -> Outcome:
    """Start, continue or extend the run that `settings` describe. Bad settings leave nothing on the disk."""
    observer, run = observer or Observer(), RunDirectory.for_settings(settings)
    heal_compile_cache()
    check_run(settings)
    restored: list[str] = []
    if run.config_path.exists():
        repair(run, restored.append)
    with exit_as_error(), open_experiment(settings, run, observer) as experiment:
        observer.on_start(run)
        with run.locked():
            summary = check_run(settings)
            for notice in (*restored, *code_notices(summary), *experiment.notices()):
                observer.on_notice(notice)
            if has_ended(experiment, summary):
                trust.remember(run, settings)
                with mirrored(observer, run, settings) as observer:
                    observer.on_history(run.rows())
                return Outcome(run, summary, fresh=False)
            with mirrored(observer, run, settings) as observer:
                store = DirectoryStore(experiment, run, observer.on_notice)
                result = _Loop(experiment, store, observer).run()
            return Outcome(run, stamped(result.summary), fresh=True)


def train_in_memory(settings: RunSettings, observer: Observer | None = None) -> Result:
    """The same run, with nothing written. It makes no comparison on fresh episodes, since nothing is handed over."""
    heal_compile_cache()
    with exit_as_error(), experiment_type(settings)(settings) as experiment:
        return _Loop(experiment, Store(), observer or Observer(), hands_over=False).run()


def check_run(settings: RunSettings) -> dict[str, Any]:
    """Refuse settings that do not fit their directory. Give its summary so far, or none if a file needs restoring."""
    require_extras(settings)
    run = RunDirectory.for_settings(settings)
    _refuse_damaged_teachers(settings)
    run.check_holds(settings)
    summary = run.summary_if_whole()
    limits = settings.steps, settings.iterations
    for name, limit, used in zip(("steps", "iterations"), limits, budget_used(summary), strict=True):
        if limit is not None and used > limit:
            raise UserError(
                f"{run.path} has already used {used} {name}, more than {name}={limit}. Choose another out=."
            )
    return {} if summary and damaged_files(run) else summary


def _refuse_damaged_teachers(settings: RunSettings) -> None:
    """Another run's policy, named as the expert or as `start`, may be of format version 1 and have no digest."""
    named = [getattr(settings.algo, "expert", None), settings.start and settings.start.policy]
    for path in (Path(text) for text in named if isinstance(text, str) and text.endswith(".safetensors")):
        if (source := RunDirectory(path.parent)).config_path.is_file() and path in damaged_files(source):
            raise UserError(f"{path} is damaged. Run 'dpi eval {source.path}', which restores it, and try again.")


def experiment_type(settings: RunSettings) -> type[Experiment]:
    return LogsExperiment if isinstance(settings.env, LogsSettings) else Experiment


def open_experiment(settings: RunSettings, run: RunDirectory, observer: Observer) -> Experiment:
    if isinstance(settings.env, GymSettings) and settings.env.hardware:
        from dpi_cli.runs.live import LiveExperiment  # Gymnasium is slow to import

        return LiveExperiment(settings, run, observer)
    return experiment_type(settings)(settings, _any_policy(run))


def _any_policy(run: RunDirectory) -> SavedPolicy | None:
    for best in (False, True):
        with contextlib.suppress(UserError):
            return load_policy(run.policy_path(best))
    return None


def has_ended(experiment: Experiment, summary: dict[str, Any]) -> bool:
    status = summary.get("status")
    return status == "diverged" or (status == "finished" and not experiment.has_budget(summary))


def code_notices(summary: dict[str, Any]) -> tuple[str, ...]:
    code = summary and other_code(summary)
    return (f"This run was made by other code ({code}). For a fresh one, choose another out=.",) if code else ()


class _Loop:
    """One command's share of a run."""

    def __init__(self, experiment: Experiment, store: Store, observer: Observer, hands_over: bool = True) -> None:
        self._experiment, self._store, self._observer, self._hands_over = experiment, store, observer, hands_over
        self._rows: list[Row] = []
        self._failures: set[str] = set()

    def run(self) -> Result:
        progress = self._resume()  # a run that cannot be continued is refused, and keeps its status
        try:
            with exit_as_error():
                if not self._rows:
                    progress = self._experiment.evaluate(self._experiment.warmed(progress))
                    self._log(progress.notes.row)
                progress, summary = self._finish(self._iterate(progress))
        except Exception as error:
            self._store.fail(str(error) or repr(error))
            raise
        return Result(self._rows, summary, self._experiment.policy(progress), progress.arrays.best_policy)

    def _resume(self) -> Progress:
        experiment, blank = self._experiment, self._experiment.start()
        if (restored := self._store.restore(blank)) is None:
            return blank
        progress, self._rows = restored
        row = progress.notes.row
        self._observer.on_notice(f"Continuing from iteration {row['iteration']}, step {row['steps']:,}.")
        if not experiment.task.is_deterministic():
            self._observer.on_notice("The environment is not deterministic, so this will differ from an unbroken run.")
        self._observer.on_history(self._rows[:-1])
        self._observer.on_row(row)
        return progress

    def _iterate(self, progress: Progress) -> Progress:
        experiment = self._experiment
        while experiment.has_budget(progress.notes.row) and not self._observer.should_stop():
            if self._store.is_due():
                self._save(progress)
            try:
                progress = experiment.advance(progress)
            except Exception, SystemExit:
                # Keep the iterations since the last checkpoint, unless the algorithm has already donated the state.
                leaves = jax.tree.leaves(progress.arrays)
                if not any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in leaves):
                    self._save(progress)
                raise
            self._log(progress.notes.row)
            if experiment.has_diverged(progress):
                break
        return progress

    def _finish(self, progress: Progress) -> tuple[Progress, dict[str, Any]]:
        experiment, status = self._experiment, "diverged"
        if not experiment.has_diverged(progress):
            # The checkpoint comes before the closing evaluation, which a longer run would not have made.
            summary = self._save(progress)
            if experiment.has_budget(progress.notes.row):
                return progress, summary
            if "eval_cost" not in progress.notes.row:
                progress = experiment.evaluate(progress)
                self._rows[-1] = progress.notes.row
                self._show(progress.notes.row)
            status = "finished" if hand_over.standing(progress.notes.row)[1] < float("inf") else "diverged"
        summary = self._summary(status, progress)
        if status == "finished" and (message := no_progress(self._rows)):
            summary["no_progress"] = message
        if status == "finished" and self._hands_over and progress.notes.best_iteration < summary["iteration"]:
            last, best = experiment.evaluator.training.fresh_costs(
                experiment.policy(progress), progress.arrays.best_policy
            )
            first = next(row for row in self._rows if "eval_cost" in row)
            summary["hand_over"] = hand_over.from_fresh_episodes(last, best, first).stored()
        self._store.finish(progress, self._rows, summary)
        return progress, summary

    def _log(self, row: Row) -> None:
        self._rows.append(row)
        self._store.log(row)
        self._show(row)

    def _show(self, row: Row) -> None:
        self._observer.on_row(row)
        for cause in sorted(set(self._experiment.evaluation_failures()) - self._failures):
            self._failures.add(cause)
            self._observer.on_notice(f"Evaluation episodes failed. {cause}")

    def _save(self, progress: Progress) -> dict[str, Any]:
        """The summary says `interrupted` until the end, which stays true if the process is killed."""
        summary = self._summary("interrupted", progress)
        self._store.save(progress, summary)
        return summary

    def _summary(self, status: Status, progress: Progress) -> dict[str, Any]:
        notes = progress.notes
        summary = {"status": status, **notes.row, "best_iteration": notes.best_iteration}
        summary["best_eval_cost"] = None if notes.best_failed_episodes else notes.best_cost
        if notes.best_failed_episodes:
            summary["best_failed_episodes"] = notes.best_failed_episodes
        summary["directions"] = self._experiment.directions()
        return summary | {"hand_over": hand_over.from_log(self._rows, summary).stored()}
