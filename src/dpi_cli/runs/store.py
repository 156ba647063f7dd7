"""Where the training loop keeps a run: nowhere, or in its directory."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.networks.tensors import named_arrays
from dpi_cli.policies.storage import encode_policy
from dpi_cli.runs import trust
from dpi_cli.runs.checkpoint_migration import migrate_arrays
from dpi_cli.runs.checkpoints import Checkpoint, Checkpoints
from dpi_cli.runs.directory import Row, RunDirectory, encode_row, encode_summary, rows_digest, whole_rows
from dpi_cli.runs.experiment import Experiment, Notes, Progress, has_nan
from dpi_cli.runs.learning_curve import draw_learning_curve
from dpi_cli.runs.migrations import migrated_cursor, migrated_row
from dpi_cli.runs.repair import iteration_reached

CHECKPOINT_SECONDS = 5.0


class Store:
    """Keeps nothing."""

    def restore(self, blank: Progress) -> tuple[Progress, list[Row]] | None:
        """Where the run last stood, and its rows so far."""
        return None

    def log(self, row: Row) -> None:
        pass

    def is_due(self) -> bool:
        """Whether it is time to save."""
        return False

    def save(self, progress: Progress, summary: dict[str, Any]) -> None:
        """Keep a state that the run can go on from."""

    def finish(self, progress: Progress, rows: Sequence[Row], summary: dict[str, Any]) -> None:
        """Keep the results, but not the state, which a longer run would not have passed through."""

    def fail(self, message: str) -> None:
        pass


class DirectoryStore(Store):
    """The files stay untouched until the run is past the iteration that they are of, so none is ever set back."""

    def __init__(self, experiment: Experiment, run: RunDirectory, announce: Callable[[str], None]) -> None:
        self._experiment, self._run, self._announce = experiment, run, announce
        self._checkpoints, self._reached = Checkpoints(run.checkpoints_path), iteration_reached(run)
        self._lines: list[bytes] = []
        self._saved_at: float | None = None
        """None until this process has written the files."""

    def _cannot_go_on(self, problem: str) -> UserError:
        return UserError(
            f"{self._run.path} {problem}, and its files are left as they are. "
            f"To train its policy further, add start={self._run.path} and choose another out=."
        )

    def restore(self, blank: Progress) -> tuple[Progress, list[Row]] | None:
        checkpoint = self._checkpoints.newest(self._announce)
        if checkpoint is None and self._reached > 0:
            raise self._cannot_go_on("has no whole checkpoint to go on from")
        restored = checkpoint and self._unpacked(checkpoint, blank)
        self._run.write_settings(self._experiment.settings)
        trust.remember(self._run, self._experiment.settings)
        return restored

    def _unpacked(self, checkpoint: Checkpoint, blank: Progress) -> tuple[Progress, list[Row]]:
        (arrays, notes, copies), run = checkpoint, self._run
        try:
            if not copies:  # format version 1
                template = named_arrays(blank.arrays)
                arrays = migrate_arrays(migrated_cursor(arrays, template), template)
            row = migrated_row(notes["row"])
            progress = Progress(self._experiment.restored(blank.arrays, arrays, row), Notes(**notes)._replace(row=row))
        except (KeyError, ValueError) as error:
            raise self._cannot_go_on(f"has a checkpoint that does not fit these settings ({error})") from None
        if not copies:
            self._announce("An earlier release stored this run. It goes on from that state, by this release's methods.")
        content = copies.get(run.metrics_path.name) or run.metrics_content()
        rows = [*(earlier for earlier in whole_rows(content) if earlier["iteration"] < row["iteration"]), row]
        if (lost := row["iteration"] + 1 - len(rows)) > 0:
            self._announce(f"{run.metrics_path} has lost {lost} rows, of which this checkpoint has no copy.")
        if row["iteration"] < self._reached:
            self._announce(f"The policies stay as they are until training is back at iteration {self._reached}.")
        self._lines = [encode_row(row) for row in rows]
        return progress, rows

    def log(self, row: Row) -> None:
        self._lines.append(encode_row(row))
        if self._saved_at is not None:
            with os.fdopen(os.open(self._run.metrics_path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "ab") as file:
                file.write(self._lines[-1])

    def is_due(self) -> bool:
        return self._saved_at is None or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS

    def save(self, progress: Progress, summary: dict[str, Any]) -> None:
        iteration = progress.notes.row["iteration"]
        is_last = not self._experiment.has_budget(progress.notes.row)
        if iteration < self._reached or (iteration == self._reached and self._saved_at is None and not is_last):
            return
        # The last row is left out of the digest, since the closing evaluation may yet add to it.
        files = self._files(progress, summary | {"metrics_digest": rows_digest(self._lines[:-1])})
        self._checkpoints.save(iteration, Checkpoint(named_arrays(progress.arrays), progress.notes._asdict(), files))
        if self._saved_at is not None:
            del files[self._run.metrics_path.name]  # it is appended to, so that it can be followed
            with self._run.metrics_path.open("rb") as file:
                os.fsync(file.fileno())
        self._write(files)

    def finish(self, progress: Progress, rows: Sequence[Row], summary: dict[str, Any]) -> None:
        if rows[-1]["iteration"] < self._reached:
            raise self._cannot_go_on(f"ended before iteration {self._reached}, which it had reached before")
        self._lines[-1] = encode_row(rows[-1])
        files = self._files(progress, summary | {"metrics_digest": rows_digest(self._lines)})
        if self._saved_at is not None:
            self._checkpoints.replace_copies(files)
        settings = self._experiment.settings
        title = f"{settings.algo.label()} on {settings.env.label()}, seed {settings.seed}"
        draw_learning_curve(rows, title, self._run.curve_path)
        self._write(self._experiment.pictures(progress, summary) | files)

    def fail(self, message: str) -> None:
        with contextlib.suppress(OSError):  # a full disk must not hide the error that it caused
            self._run.write_summary("failed", self._run.summary_if_whole() | {"error": message})

    def _files(self, progress: Progress, summary: dict[str, Any]) -> dict[str, bytes]:
        """In the order of writing. The summary vouches for the others, so it comes last."""
        run, spec, last = self._run, self._experiment.task.spec, self._experiment.policy(progress)
        (_, _, best), notes = progress
        # A policy that has become NaN does not replace the last sound one.
        keeps_last = has_nan(last) and run.policy_path().exists()
        files = {
            run.policy_path(): run.policy_path().read_bytes()
            if keeps_last
            else encode_policy(last, spec, notes.row["iteration"]),
            run.policy_path(best=True): encode_policy(best, spec, notes.best_iteration),
            run.metrics_path: b"".join(self._lines),
            run.summary_path: encode_summary(summary),
        }
        return {path.name: content for path, content in files.items()}

    def _write(self, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            write_atomically(self._run.path / name, content)
        self._saved_at = time.monotonic()
