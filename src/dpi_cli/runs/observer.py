"""How a run tells its caller what is happening."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dpi_cli.runs.directory import Row, RunDirectory


class Outcome(NamedTuple):
    run: RunDirectory
    summary: dict[str, Any]
    fresh: bool
    """False if the run had already ended, and nothing was done."""


class Observer:
    """Hears nothing and never asks to stop. Subclass it to show progress."""

    def on_start(self, run: RunDirectory) -> None:
        pass

    def on_notice(self, message: str) -> None:
        pass

    def on_history(self, rows: Sequence[Row]) -> None:
        """The earlier rows of a run that is continued."""

    def on_row(self, row: Row) -> None:
        pass

    def should_stop(self) -> bool:
        """Asked between iterations. A run that is stopped saves a checkpoint and ends as `interrupted`."""
        return False
