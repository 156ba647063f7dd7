"""The files through which a sweep and its jobs talk. They work alike for every launcher, and across machines."""

import contextlib
import dataclasses
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

import filelock
import msgspec

from dpi_cli.files import make_own_directory, write_atomically
from dpi_cli.runs.directory import Status
from dpi_cli.runs.settings import RunSettings


class JobState(msgspec.Struct, frozen=True):
    status: Status | Literal["running", "requeued"]
    share_done: float = 0.0
    message: str = ""
    """The latest scores, or the cause of a failure."""
    notices: tuple[str, ...] = ()
    cost: float | None = None
    """Of the last evaluation."""

    @property
    def has_ended(self) -> bool:
        return self.status not in ("running", "requeued")


@dataclasses.dataclass(frozen=True)
class Board:
    path: Path

    @classmethod
    def create(cls, parent: Path) -> Self:
        parent.mkdir(parents=True, exist_ok=True)
        make_own_directory(boards := parent.absolute() / ".sweeps")
        board = cls(Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=boards)))
        (board.path / "states").mkdir()
        return board

    def remove(self) -> None:
        # Submitit's processes may still be closing their logs, and another sweep may share the parent.
        shutil.rmtree(self.path, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.path.parent.rmdir()

    def assign(self, job: int, settings: RunSettings) -> None:
        (self.path / f"{job}.json").write_text(json.dumps(settings.to_dict()))  # msgspec would turn inf into null

    def assignment(self, job: int) -> dict[str, Any]:
        return json.loads((self.path / f"{job}.json").read_text())

    def log_path(self, job: int) -> Path:
        return self.path / f"{job}.log"

    def post(self, job: int, state: JobState) -> None:
        write_atomically(self.path / "states" / str(job), msgspec.json.encode(state))

    def state(self, job: int) -> JobState:
        return msgspec.json.decode((self.path / "states" / str(job)).read_bytes(), type=JobState)

    def started(self) -> set[int]:
        return {int(path.name) for path in self.path.glob("states/[0-9]*")}

    def running(self) -> list[int]:
        return [job for job in sorted(self.started()) if self.state(job).status == "running"]

    @contextlib.contextmanager
    def attended(self) -> Iterator[None]:
        """Held by the sweep's own process. The system frees the lock however that process ends."""
        with filelock.FileLock(self.path / "attended.lock"):
            yield

    def ask_to_stop(self) -> None:
        (self.path / "stop").touch()

    def should_stop(self) -> bool:
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(self.path / "attended.lock", blocking=False):
            self.ask_to_stop()
        return (self.path / "stop").exists()
