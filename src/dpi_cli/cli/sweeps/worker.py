"""What runs in a sweep's workers, which may be the sweep's own process or lie on another machine."""

import dataclasses
import functools
import importlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dpi_cli.cli.progress import describe_scores, share_done
from dpi_cli.cli.signals import StopRequest, postponed
from dpi_cli.cli.sweeps.board import Board, JobState
from dpi_cli.errors import UserError
from dpi_cli.runs.directory import Row
from dpi_cli.runs.observer import Observer
from dpi_cli.runs.settings import RunSettings
from dpi_cli.runtime import THREADS_VARIABLE
from dpi_cli.settings.user_code import search_in

POST_SECONDS = 1.0
MOST_COMPILED = 50
"""A worker keeps the compiled code of this many different settings, so that a long sweep's memory is bounded."""

_compiled: set[str] = set()
_busy = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Surroundings:
    """What a worker takes from the sweep's process, so that it finds the same files and modules."""

    directory: Path = dataclasses.field(default_factory=Path.cwd)
    import_path: Sequence[str] = dataclasses.field(default_factory=lambda: list(sys.path))
    process: int = dataclasses.field(default_factory=os.getpid)
    variables: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    """Environment variables to set, or to remove."""

    def enter(self) -> None:
        for name, value in self.variables.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        if os.getppid() == self.process:
            _end_with_parent(self.process)
        os.environ.setdefault(THREADS_VARIABLE, "1")
        os.chdir(self.directory)
        search_in(self.import_path)


def check_jobs(surroundings: Surroundings, jobs: Sequence[Mapping[str, Any]]) -> list[UserError | JobState | None]:
    """For each job: why it cannot start, or how it ended earlier, or None if it has work to do."""
    from dpi_cli.runs.loop import check_run, code_notices, experiment_type, has_ended

    surroundings.enter()
    results: list[UserError | JobState | None] = [None] * len(jobs)
    settings = [RunSettings.from_dict(values) for values in jobs]
    experiment = None
    for index in sorted(range(len(jobs)), key=lambda index: _apart_from_seed(settings[index])):
        try:
            summary = check_run(settings[index])
            if experiment is None or _apart_from_seed(experiment.settings) != _apart_from_seed(settings[index]):
                _bound_compiled_code(settings[index])
                # Only its budget is asked for later. An environment may hold a device, so it is closed at once.
                with experiment_type(settings[index])(settings[index]) as built:
                    experiment = built
        except UserError as error:
            results[index] = error
            break
        except Exception, SystemExit:
            continue  # No fault of the settings: the job meets it again, and reports it.
        if has_ended(experiment, summary):
            results[index] = _ending(summary, 1, code_notices(summary))
    return results


@dataclasses.dataclass(frozen=True)
class Worker:
    """Hydra's task function. It posts every failure, because a launcher would stop at the first one raised."""

    board: Board
    surroundings: Surroundings
    local: bool
    """Local jobs stop with the sweep's process. A cluster's outlive it."""
    submitit: bool

    def __call__(self, config: Any) -> None:
        job, board = int(config.job), self.board
        # Submitit's own handler requeues the job and exits, so it waits until the checkpoint is written.
        with _busy, postponed(_preemption_signal() if self.submitit else None) as preemption:
            board.post(job, JobState("running"))
            state = JobState("interrupted") if self.should_stop() else self._train(job, preemption)
            if preemption.signal is not None and state.status == "interrupted":
                state = msgspec.structs.replace(state, status="requeued")
            else:
                preemption.signal = None
            board.post(job, state)
        if not self.submitit and self.should_stop() and not board.running():
            raise KeyboardInterrupt  # Or the launcher would go through every job that is still queued.

    def should_stop(self) -> bool:
        return self.local and self.board.should_stop()

    def _train(self, job: int, preemption: StopRequest) -> JobState:
        try:
            self.surroundings.enter()

            from dpi_cli.runs.loop import train

            settings = RunSettings.from_dict(self.board.assignment(job))
            _bound_compiled_code(settings)
            observer = _Poster(self, job, settings, preemption)
            summary = train(settings, observer).summary
        except UserError as error:
            return JobState("failed", message=str(error))
        except (Exception, SystemExit) as error:
            self.board.log_path(job).write_text(traceback.format_exc())
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            return JobState("failed", message=f"{cause} (traceback in {self.board.log_path(job)})")
        return _ending(summary, share_done(settings, summary), observer.notices)


class _Poster(Observer):
    def __init__(self, worker: Worker, job: int, settings: RunSettings, preemption: StopRequest) -> None:
        self._worker, self._job, self._settings, self._preemption = worker, job, settings, preemption
        self._scores, self._posted_at = "", time.monotonic()
        self.notices: tuple[str, ...] = ()

    def on_notice(self, message: str) -> None:
        self.notices += (message,)

    def on_row(self, row: Row) -> None:
        self._scores = describe_scores(row) or self._scores
        if time.monotonic() - self._posted_at > POST_SECONDS:
            self._worker.board.post(self._job, JobState("running", share_done(self._settings, row), self._scores))
            self._posted_at = time.monotonic()

    def should_stop(self) -> bool:
        return self._preemption.signal is not None or self._worker.should_stop()


def _ending(summary: Mapping[str, Any], done: float, notices: tuple[str, ...]) -> JobState:
    notices += (summary["no_progress"],) if summary.get("no_progress") else ()
    return JobState(summary["status"], done, describe_scores(summary), notices, summary.get("eval_cost"))


def _preemption_signal() -> int:
    """SIGUSR2, unless SUBMITIT_PREEMPT_SIGNAL names another."""
    return signal.Signals[f"SIG{importlib.import_module('submitit').JobEnvironment.USR_SIG}"]


@functools.cache
def _end_with_parent(parent: int) -> None:
    """A joblib worker whose parent was killed outright would otherwise wait for it for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POST_SECONDS)
        with _busy:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _apart_from_seed(settings: RunSettings) -> str:
    return repr(msgspec.structs.replace(settings, seed=0, out=None))


def _bound_compiled_code(settings: RunSettings) -> None:
    import equinox
    import jax

    if len(_compiled | {_apart_from_seed(settings)}) > MOST_COMPILED:
        equinox.clear_caches()
        jax.clear_caches()
        _compiled.clear()
    _compiled.add(_apart_from_seed(settings))
