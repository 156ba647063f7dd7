"""What a search has done so far, and the files that hold it."""

import contextlib
import csv
import hashlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import filelock
import msgspec

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.tuning.space import Values

FORMAT_VERSION = 1
COPIES = ("study.json", "study.backup.json")
RESULTS = ("trials", "fresh", "trials.csv", "best.yaml", "verdict.json")
MOST_BYTES = 100_000_000


class Trial(msgspec.Struct):
    number: int
    values: Values
    status: Literal["running", "complete", "pruned", "failed"] = "running"
    stage: int = 0
    """The stage that it is to run, or at which it ended."""
    costs: dict[str, float | None] = {}
    """The last evaluation of each run, by the run's name. None if it has no score."""
    problem: str = ""


class Study(msgspec.Struct):
    definition: dict[str, Any]
    """All that must stay the same for trials to be comparable."""
    trials: list[Trial] = []


class _Stored(msgspec.Struct):
    format_version: int
    digest: str
    study: Study


def _digest(study: Study) -> str:
    return hashlib.sha256(msgspec.json.encode(study)).hexdigest()


class StudyDirectory:
    """The study is written whole after every change, in two copies, so that either can be restored from the other."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def opened(self, definition: dict[str, Any], announce: Callable[[str], None]) -> Iterator[Study]:
        """The stored study, or a new one. No other command may use it meanwhile."""
        if self.path.is_file() or (self.path / "config.yaml").exists():
            raise UserError(f"{self.path} is a run or a file. A search needs a directory: choose another out=.")
        self.path.mkdir(parents=True, exist_ok=True)
        if (lock_path := self.path / ".study.lock").is_symlink():
            lock_path.unlink()
        try:
            lock = filelock.FileLock(lock_path).acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another command is searching in {self.path}. Wait for it, or stop it.") from None
        with lock:
            definition = msgspec.json.decode(msgspec.json.encode(definition))
            study = self._read(announce) or Study(definition)
            for key in study.definition | definition:
                if (old := study.definition.get(key)) != (new := definition.get(key)):
                    raise UserError(
                        f"{self.path} holds a search in which {key} is {old}, not {new}. "
                        "Repeat its command, or choose another out=."
                    )
            self.save(study)
            yield study

    def save(self, study: Study) -> None:
        content = msgspec.json.format(msgspec.json.encode(_Stored(FORMAT_VERSION, _digest(study), study)))
        for name in COPIES:
            write_atomically(self.path / name, content)
        runs = list(dict.fromkeys(name for trial in study.trials for name in trial.costs))
        rows = [
            {"trial": trial.number, "status": trial.status, **trial.values, **dict.fromkeys(runs), **trial.costs}
            for trial in study.trials
        ]
        if rows:
            table = csv.DictWriter(text := io.StringIO(), list(rows[0]))
            table.writeheader()
            table.writerows(rows)
            write_atomically(self.path / "trials.csv", text.getvalue().encode())

    def _read(self, announce: Callable[[str], None]) -> Study | None:
        first, backup = (self.path / name for name in COPIES)
        if study := _read_copy(first):
            return study
        if study := _read_copy(backup):
            announce(f"{first} was damaged or missing, and has been restored from {backup.name}.")
            return study
        if first.exists() or backup.exists():
            raise UserError(
                f"{first} is damaged, and so is its backup. Restore one of them, or choose another out=. "
                "Nothing was changed, and 'dpi report' still reads the trials' runs."
            )
        if taken := next((name for name in RESULTS if (self.path / name).exists()), None):
            raise UserError(f"{self.path} holds {taken} but no {first.name}. Restore that, or choose another out=.")
        return None


def _read_copy(path: Path) -> Study | None:
    """None if it is missing or damaged."""
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        return None
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
    except ValueError, msgspec.DecodeError, RecursionError:
        return None
    if stored.format_version > FORMAT_VERSION:
        raise UserError(f"{path} was written by a later release of dpi. Upgrade, or choose another out=.")
    return stored.study if stored.digest == _digest(stored.study) else None
