"""A copy of a run's rows for TensorBoard. `metrics.jsonl` stays the record."""

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Any

from dpi_cli.errors import UserError
from dpi_cli.runs.directory import Row, RunDirectory
from dpi_cli.runs.observer import Observer

FLUSH_SECONDS = 5


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboardX") is None:
        raise UserError("tensorboard=true needs the tensorboard extra: pip install 'dpi-cli[tensorboard]'.")


@contextlib.contextmanager
def with_tensorboard(observer: Observer, run: RunDirectory) -> Iterator[Observer]:
    """Each command writes the log afresh from the rows, so a resumed run shows one curve without repeats."""
    from tensorboardX import SummaryWriter

    directory = run.path / "tensorboard"
    for old in directory.glob("events.out.tfevents.*"):
        old.unlink()
    # An absolute path cannot be taken for one of the library's s3:// or gs:// addresses.
    with SummaryWriter(str(directory.absolute()), flush_secs=FLUSH_SECONDS) as writer:
        mirror = _Mirror(observer, run, writer)
        yield mirror
        mirror.copy_earlier_rows()


class _Mirror(Observer):
    def __init__(self, observer: Observer, run: RunDirectory, writer: Any) -> None:
        self._observer, self._run, self._writer = observer, run, writer
        self._last: Row = {}

    def on_notice(self, message: str) -> None:
        self._observer.on_notice(message)

    def on_row(self, row: Row) -> None:
        self.copy_earlier_rows()
        self._copy(row)
        self._observer.on_row(row)

    def should_stop(self) -> bool:
        return self._observer.should_stop()

    def copy_earlier_rows(self) -> None:
        for row in [] if self._last else self._run.rows():
            self._copy(row)

    def _copy(self, row: Row) -> None:
        """The last row comes again with its closing evaluation."""
        copied = self._last if self._last.get("iteration") == row["iteration"] else {}
        for name, value in row.items():
            if name not in copied and name != "steps" and isinstance(value, int | float):
                self._writer.add_scalar(name, value, row["steps"])
        self._last = row
