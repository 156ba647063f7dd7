"""A sweep from start to end: check every job, launch the unfinished ones, and say how all ended."""

import collections
import contextlib
import functools
import shlex
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from dpi_cli.cli.signals import deferred_stop, hidden_from_children
from dpi_cli.cli.sweeps.board import Board, JobState
from dpi_cli.cli.sweeps.launcher import Launcher, WorkerDied
from dpi_cli.cli.sweeps.plan import Job, refusal
from dpi_cli.cli.sweeps.view import SweepView
from dpi_cli.cli.sweeps.worker import Surroundings, check_jobs
from dpi_cli.errors import UserError
from dpi_cli.runs.directory import RunDirectory


class Sweep:
    def __init__(self, jobs: Sequence[Job], launcher: Launcher, parent: Path) -> None:
        self._jobs, self._launcher, self._parent = jobs, launcher, parent
        self._view = SweepView(jobs)
        self._board: Board | None = None

    def run(self) -> int:
        """The exit code: 0 only if every job finished."""
        if RunDirectory(self._parent).config_path.exists():
            raise UserError(f"{self._parent} is a run. Under -m, out= is the parent of the runs: choose another.")
        # Ctrl-C reaches a terminal's every process. Workers hear of it through the board, when they can save.
        shield = contextlib.nullcontext() if self._launcher.kind == "basic" else hidden_from_children(signal.SIGINT)
        with deferred_stop(self._on_stop) as stop, self._view.shown(), shield, contextlib.suppress(KeyboardInterrupt):
            self._check_and_launch()
        code = self._conclude()
        return code if stop.signal is None else 128 + stop.signal

    def _check_and_launch(self) -> None:
        check = functools.partial(check_jobs, Surroundings())
        results = self._launcher.map_shares(check, [job.settings.to_dict() for job in self._jobs])
        for job, result in zip(self._jobs, results, strict=True):
            if isinstance(result, UserError):
                raise refusal(job.label, result)
        earlier = {index: result for index, result in enumerate(results) if isinstance(result, JobState)}
        waiting = [index for index in range(len(self._jobs)) if index not in earlier]
        self._view.say(
            f"{len(waiting)} of {len(self._jobs)} jobs to run in {self._parent}, on the {self._launcher.kind} launcher"
            + (f"; {len(earlier)} had already ended." if earlier else ".")
        )
        self._board = board = Board.create(self._parent) if waiting else None
        self._view.follow(board, earlier)
        if board is None:
            return
        for index in waiting:
            board.assign(index, self._jobs[index].settings)
        with board.attended():
            try:
                for batch in self._launcher.batches(waiting):
                    self._launch(batch, board)
            finally:
                if self._launcher.local:
                    board.ask_to_stop()

    def _launch(self, jobs: Sequence[int], board: Board) -> None:
        """A process that dies takes all of joblib's workers with it, so each job that was running goes again alone."""
        while jobs and not board.should_stop():
            try:
                return self._launcher.launch(jobs, board)
            except WorkerDied as cause:
                if board.should_stop():
                    return None
                started = board.started()
                suspects = [job for job in jobs if job in started and not board.state(job).has_ended]
                jobs = [job for job in jobs if job not in started]
                if self._launcher.kind != "joblib" or not suspects:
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
        if self._board is None or not self._launcher.local:
            raise KeyboardInterrupt
        self._board.ask_to_stop()

    def _conclude(self) -> int:
        ended: Mapping[int, JobState] = self._view.ended
        statuses = [ended[index].status if index in ended else "interrupted" for index in range(len(self._jobs))]
        counts = collections.Counter(status.replace("interrupted", "unfinished") for status in statuses)
        print(f"{len(statuses)} jobs: {', '.join(f'{count} {status}' for status, count in sorted(counts.items()))}.")
        for index, job in enumerate(self._jobs):
            if statuses[index] in ("failed", "diverged"):
                cause = ended[index].message if statuses[index] == "failed" else f"see {job.settings.out}"
                print(f"dpi: {job.label} {statuses[index]}: {cause}", file=sys.stderr)
        if self._board and counts["unfinished"] and not self._launcher.local:
            arrays = " ".join(sorted({job.partition("_")[0] for job in self._launcher.submitted(self._board)}))
            print(f"The submitted jobs go on. To stop them: scancel {arrays}")
        elif counts["unfinished"] or counts["failed"]:
            print("Repeat the command to run only what is unfinished.")
        else:
            print(f"Compare them with: dpi report {shlex.quote(str(self._parent))}")
        if self._board and not counts["failed"] and not counts["unfinished"]:
            self._board.remove()
        return int(counts["finished"] < len(statuses))
