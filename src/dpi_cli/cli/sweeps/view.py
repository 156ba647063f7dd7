"""What a person sees of a sweep."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from dpi_cli.cli.progress import plain_console
from dpi_cli.cli.sweeps.board import Board, JobState
from dpi_cli.cli.sweeps.plan import Job

POLL_SECONDS = 0.5
QUIET_SECONDS = 60.0
"""The longest that piped output goes without a line."""
MOST_BARS = 12


class SweepView:
    """A line for each job that ends and, on a terminal, a bar for the sweep and for each running job."""

    def __init__(self, jobs: Sequence[Job], quiet: bool) -> None:
        self._jobs, self._console = jobs, plain_console()
        self._console.quiet = quiet
        description = TextColumn("{task.description}", markup=False)
        columns = (BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), description)
        self._bars = Progress(*columns, console=self._console, transient=True, auto_refresh=False)
        self._whole = self._bars.add_task("checking the settings", total=None)
        self._tasks: dict[int, TaskID] = {}
        self._board: Board | None = None
        self._earlier: dict[int, JobState] = {}
        self._printed_at = time.monotonic()
        self.ended: dict[int, JobState] = {}

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        closing = threading.Event()

        def poll() -> None:
            while not closing.wait(POLL_SECONDS):
                self._refresh()

        thread = threading.Thread(target=poll, daemon=True)
        with self._bars if self._console.is_interactive and not self._console.quiet else contextlib.nullcontext():
            thread.start()
            try:
                yield
            finally:
                closing.set()
                thread.join()
                self._refresh()

    def say(self, message: str) -> None:
        self._console.print(message)
        self._printed_at = time.monotonic()

    def follow(self, board: Board | None, earlier: dict[int, JobState]) -> None:
        """`earlier` holds the jobs that had ended before this command."""
        notices = [notice for state in earlier.values() for notice in state.notices]
        for notice in dict.fromkeys(notices):
            self.say(f"For {notices.count(notice)} of those that had ended: {notice}")
        self._earlier, self.ended, self._board = earlier, dict(earlier), board

    def _refresh(self) -> None:
        if self._board is not None:
            states = {job: self._board.state(job) for job in sorted(self._board.started() - self.ended.keys())}
            for job, state in states.items():
                self._show_job(job, state)
            running = [state.share_done for state in states.values() if not state.has_ended]
            counts = f"{len(self.ended)} of {len(self._jobs)} jobs ended, {len(running)} running"
            done, total = len(self.ended) + sum(running) - len(self._earlier), len(self._jobs) - len(self._earlier)
            self._bars.update(self._whole, completed=done, total=total, description=counts)
            if not self._console.is_interactive and time.monotonic() - self._printed_at > QUIET_SECONDS:
                self.say(f"{counts}, {done / total:.0%} of the work done")
        if self._console.is_interactive:
            self._bars.refresh()

    def _show_job(self, job: int, state: JobState) -> None:
        label = self._jobs[job].label
        if state.has_ended:
            self.ended[job] = state
            if job in self._tasks:
                self._bars.remove_task(self._tasks.pop(job))
            if state.status != "interrupted" or state.share_done:
                news = f"{state.status}, {state.message}".partition("\n")[0].removesuffix(", ")
                self.say(f"[{len(self.ended)}/{len(self._jobs)}] {label}: {news}")
            for notice in state.notices:
                self.say(f"  {notice}")
            return
        if job not in self._tasks and len(self._tasks) < MOST_BARS:
            self._tasks[job] = self._bars.add_task(label, total=1)
        if job in self._tasks:
            news = "requeued" if state.status == "requeued" else state.message
            self._bars.update(self._tasks[job], completed=state.share_done, description=f"{label}  {news}")
