"""A sweep from start to end: check every job, launch the unfinished ones, and say how all ended."""

import collections
import contextlib
import functools
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from dpi_cli.cli.signals import StopRequest, deferred_stop, hidden_from_children
from dpi_cli.cli.sweeps.board import Board, JobState
from dpi_cli.cli.sweeps.launcher import Launcher, WorkerDied
from dpi_cli.cli.sweeps.plan import Job, refusal
from dpi_cli.cli.sweeps.view import SweepView
from dpi_cli.cli.sweeps.worker import check_jobs
from dpi_cli.errors import UserError
from dpi_cli.runs.directory import RunDirectory


class Sweep:
    """Runs batches of jobs on one launcher.

    sweep = Sweep(Launcher(composer.sweep_config(words)), parent)
    with sweep.attended():
        states = sweep.run(jobs)
    code = sweep.conclude()
    """

    def __init__(self, launcher: Launcher, parent: Path, quiet: bool = False) -> None:
        self.launcher, self._parent, self._quiet = launcher, parent, quiet
        self.stop = StopRequest()
        self.outcomes: dict[str | None, tuple[Job, JobState]] = {}
        """Under its directory, each job that passed the check."""
        self._jobs: Sequence[Job] = ()
        self._board: Board | None = None

    @contextlib.contextmanager
    def attended(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM lets the running jobs save, and then leaves this block with `stop.signal` set."""
        # Ctrl-C reaches a terminal's every process. Workers hear of it through the board, when they can save.
        shield = contextlib.nullcontext() if self.launcher.kind == "basic" else hidden_from_children(signal.SIGINT)
        with deferred_stop(self._on_stop) as self.stop, shield, contextlib.suppress(KeyboardInterrupt):
            yield

    def run(self, jobs: Sequence[Job]) -> list[JobState]:
        """Check every job, run those that have not ended, and give how each ended. One directory is run once."""
        self._jobs, self._board = list({job.settings.out: job for job in jobs}.values()), None
        view = SweepView(self._jobs, self._quiet)
        try:
            with view.shown():
                self._check_and_launch(view)
        finally:
            if self._board or view.ended:
                for index, job in enumerate(self._jobs):
                    self.outcomes[job.settings.out] = job, view.ended.get(index, JobState("interrupted"))
        states = [self.outcomes[job.settings.out][1] for job in jobs]
        if self._board and all(state.status in ("finished", "diverged") for state in states):
            self._board.remove()
        if self.stop.signal is not None:
            raise KeyboardInterrupt
        self._board = self._board if any(state.status == "interrupted" for state in states) else None
        return states

    def _check_and_launch(self, view: SweepView) -> None:
        check = functools.partial(check_jobs, self.launcher.surroundings)
        results = self.launcher.map_shares(check, [job.settings.to_dict() for job in self._jobs])
        for job, result in zip(self._jobs, results, strict=True):
            if isinstance(result, UserError):
                raise refusal(job.label, result)
        earlier = {index: result for index, result in enumerate(results) if isinstance(result, JobState)}
        waiting = [index for index in range(len(self._jobs)) if index not in earlier]
        view.say(
            f"{len(waiting)} of {len(self._jobs)} jobs to run in {self._parent}, on the {self.launcher.kind} launcher"
            + (f"; {len(earlier)} had already ended." if earlier else ".")
        )
        self._board = board = Board.create(self._parent) if waiting else None
        view.follow(board, earlier)
        if board is None:
            return
        for index in waiting:
            board.assign(index, self._jobs[index].settings)
        with board.attended():
            try:
                for batch in self.launcher.batches(waiting):
                    self._launch(batch, board)
            finally:
                if self.launcher.local:
                    board.ask_to_stop()

    def _launch(self, jobs: Sequence[int], board: Board) -> None:
        """A process that dies takes all of joblib's workers with it, so each job that was running goes again alone."""
        while jobs and not board.should_stop():
            try:
                return self.launcher.launch(jobs, board)
            except WorkerDied as cause:
                if board.should_stop():
                    return None
                started = board.started()
                suspects = [job for job in jobs if job in started and not board.state(job).has_ended]
                jobs = [job for job in jobs if job not in started]
                if self.launcher.kind != "joblib" or not suspects:
                    suspects, jobs = [*suspects, *jobs], []
                elif len(suspects) > 1:
                    for job in suspects:
                        board.post(job, JobState("requeued"))
                    for job in suspects:
                        self._launch([job], board)
                    continue
                for job in suspects:
                    self._record_death(job, board, str(cause))
        return None

    def _record_death(self, job: int, board: Board, cause: str) -> None:
        board.post(job, JobState("failed", message=cause))
        run = RunDirectory.for_settings(self._jobs[job].settings)
        if run.config_path.exists():
            with contextlib.suppress(UserError), run.locked():
                run.write_summary("failed", run.summary() | {"error": cause})

    def _on_stop(self) -> None:
        if self._board is None or not self.launcher.local:
            raise KeyboardInterrupt
        self._board.ask_to_stop()

    def conclude(self) -> int:
        """Say how all jobs ended. The exit code is 0 only if every one finished."""
        counts = collections.Counter(
            state.status.replace("interrupted", "unfinished") for _, state in self.outcomes.values()
        )
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        print(f"{len(self.outcomes)} jobs: {tally}." if tally else "No job was started.")
        for job, state in self.outcomes.values():
            if state.status in ("failed", "diverged"):
                cause = state.message if state.status == "failed" else f"see {job.settings.out}"
                print(f"dpi: {job.label} {state.status}: {cause}", file=sys.stderr)
        if self._board and counts["unfinished"] and not self.launcher.local:
            arrays = " ".join(sorted({job.partition("_")[0] for job in self.launcher.submitted(self._board)}))
            print(f"The submitted jobs go on. To stop them: scancel {arrays}")
        elif counts["unfinished"] or counts["failed"] or self.stop.signal:
            print("Repeat the command to run only what is unfinished.")
        else:
            print(f"Compare them with: dpi report {shlex.quote(str(self._parent))}")
        return 128 + self.stop.signal if self.stop.signal else int(counts["finished"] < len(self.outcomes))
