"""Running an experiment in its directory, from wherever it last stood."""

import contextlib
import time
from typing import Any

import jax

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.policies.storage import encode_policy
from dpi_cli.runs.checkpoints import Checkpoints
from dpi_cli.runs.directory import RunDirectory, Status
from dpi_cli.runs.experiment import Experiment, Notes, Progress
from dpi_cli.runs.learning_curve import draw_learning_curve
from dpi_cli.runs.observer import Observer, Outcome
from dpi_cli.runs.provenance import other_code
from dpi_cli.runs.settings import RunSettings
from dpi_cli.runs.tensorboard import require_tensorboard, with_tensorboard

CHECKPOINT_SECONDS = 5.0


def train(settings: RunSettings, observer: Observer | None = None) -> Outcome:
    """Start, continue or extend the run that `settings` describe. Bad settings leave nothing on the disk."""
    observer, run = observer or Observer(), RunDirectory.for_settings(settings)
    check_run(settings)
    experiment = Experiment(settings)
    with run.locked():
        summary = check_run(settings)
        observer.on_start(run)
        for notice in code_notices(summary):
            observer.on_notice(notice)
        with with_tensorboard(observer, run) if settings.tensorboard else contextlib.nullcontext(observer) as observer:
            if has_ended(experiment, summary):
                return Outcome(run, summary, fresh=False)
            return Outcome(run, _Session(experiment, run, observer).run(), fresh=True)


def check_run(settings: RunSettings) -> dict[str, Any]:
    """Refuse settings that do not fit their directory, and give its summary so far."""
    if settings.tensorboard:
        require_tensorboard()
    run = RunDirectory.for_settings(settings)
    run.check_holds(settings)
    summary = run.summary()
    _refuse_smaller_budget(settings, run, summary)
    return summary


def has_ended(experiment: Experiment, summary: dict[str, Any]) -> bool:
    status = summary.get("status")
    return status == "diverged" or (status == "finished" and not experiment.has_budget(summary))


def code_notices(summary: dict[str, Any]) -> tuple[str, ...]:
    code = summary and other_code(summary)
    return (f"This run was made by other code ({code}). For a fresh one, choose another out=.",) if code else ()


def _refuse_smaller_budget(settings: RunSettings, run: RunDirectory, summary: dict[str, Any]) -> None:
    for name, limit, used in (
        ("steps", settings.steps, summary.get("steps", 0)),
        ("iterations", settings.iterations, summary.get("iteration", 0)),
    ):
        if limit is not None and used > limit:
            raise UserError(
                f"{run.path} has already used {used} {name}, more than {name}={limit}. Choose another out=."
            )


class _Session:
    """One command's share of a run."""

    def __init__(self, experiment: Experiment, run: RunDirectory, observer: Observer) -> None:
        self._experiment, self._run, self._observer = experiment, run, observer
        self._checkpoints = Checkpoints(run.checkpoints_path)
        self._saved_at = time.monotonic()

    def run(self) -> dict[str, Any]:
        self._run.write_settings(self._experiment.settings)
        try:
            return self._finish(self._iterate(self._resume()))
        except (Exception, SystemExit) as error:
            with contextlib.suppress(OSError):  # a full disk must not hide the error that it caused
                self._run.write_summary("failed", self._run.summary() | {"error": str(error) or repr(error)})
            raise

    def _resume(self) -> Progress:
        progress = self._experiment.start()
        if restored := self._checkpoints.restore(progress.arrays, self._observer.on_notice):
            progress = Progress(restored[0], Notes(**restored[1]))
            row = progress.notes.row
            self._observer.on_notice(f"Continuing from iteration {row['iteration']}, step {row['steps']:,}.")
        else:
            progress = self._experiment.evaluate(self._experiment.warmed(progress))
        self._rewrite_last_row(progress)
        self._save(progress)
        return progress

    def _iterate(self, progress: Progress) -> Progress:
        experiment = self._experiment
        self._observer.on_row(progress.notes.row)
        while experiment.has_budget(progress.notes.row) and not self._observer.should_stop():
            try:
                progress = experiment.advance(progress)
            except Exception:
                # The environment raised, most likely. Keep the iterations since the last checkpoint too.
                if not any(
                    isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in jax.tree.leaves(progress.arrays)
                ):
                    self._save(progress)
                raise
            self._run.append_row(progress.notes.row)
            self._observer.on_row(progress.notes.row)
            if experiment.has_diverged(progress):
                break
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self._save(progress)
        return progress

    def _finish(self, progress: Progress) -> dict[str, Any]:
        status: Status = "diverged"
        if not self._experiment.has_diverged(progress):
            # The checkpoint comes before the closing evaluation, which a longer run would not have made.
            summary = self._save(progress)
            if self._experiment.has_budget(progress.notes.row):
                return summary
            if "eval_cost" not in progress.notes.row:
                progress = self._experiment.evaluate(progress)
                self._rewrite_last_row(progress)
                self._observer.on_row(progress.notes.row)
                self._write_policies(progress)
            status = "diverged" if progress.notes.row["eval_cost"] is None else "finished"
        settings = self._experiment.settings
        title = f"{settings.algo.label()} on {settings.env.label()}, seed {settings.seed}"
        draw_learning_curve(self._run.rows(), title, self._run.curve_path)
        return self._write_summary(status, progress)

    def _rewrite_last_row(self, progress: Progress) -> None:
        row = progress.notes.row
        self._run.write_rows([*self._run.rows()[: row["iteration"]], row])

    def _save(self, progress: Progress) -> dict[str, Any]:
        """The summary says `interrupted` until the end, which stays true if the process is killed."""
        self._run.flush_rows()
        self._checkpoints.save(progress.notes.row["iteration"], progress.arrays, progress.notes._asdict())
        self._write_policies(progress)
        self._saved_at = time.monotonic()
        return self._write_summary("interrupted", progress)

    def _write_policies(self, progress: Progress) -> None:
        (state, _, best_policy), notes = progress
        spec, last_policy = self._experiment.task.spec, self._experiment.algorithm.controller(state)
        write_atomically(self._run.policy_path(), encode_policy(last_policy, spec, notes.row["iteration"]))
        write_atomically(self._run.policy_path(best=True), encode_policy(best_policy, spec, notes.best_iteration))

    def _write_summary(self, status: Status, progress: Progress) -> dict[str, Any]:
        notes = progress.notes
        best = {"best_iteration": notes.best_iteration, "best_eval_cost": notes.best_cost}
        return self._run.write_summary(
            status, notes.row | best | {"directions": self._experiment.evaluator.directions()}
        )
