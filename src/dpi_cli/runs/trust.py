"""Which runs this user trained. Only those may have the Python code that their settings name imported unasked.

The record lies outside the run directory, since whoever hands over a directory can write anything into it. It is
found by the run's path or by its inode, which a move within one file system keeps and a copy does not.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from dpi_cli.files import write_atomically
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code

GROUPS_THAT_NAME_CODE = ("env", "algo", "start")
REMEDY = (
    "You did not train this run in this directory. If you trust its config.yaml, "
    "add --trust, with that module installed or in the working directory."
)


def remember(run: RunDirectory, given: RunSettings) -> None:
    """Note that the user gave the run's stored settings, and where their modules were found."""
    stored, place = run.settings(), run.path.resolve()
    if any(getattr(stored, group) != getattr(given, group) for group in GROUPS_THAT_NAME_CODE):
        return  # the same run by its digests, but it names other files
    directories = [(path, os.path.relpath(path, place), _inode(path)) for path in user_code.searched_directories()]
    with contextlib.suppress(OSError):  # with a read-only home, opening the run takes --trust
        for record in _records(run):
            record.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(record, json.dumps(directories).encode())


@contextlib.contextmanager
def code_of(run: RunDirectory, trusted: bool = False, environment_only: bool = False) -> Iterator[None]:
    """Within this, the run's settings may import code only if the user trained it, or vouches for it with `trusted`."""
    directories = _module_directories(run, environment_only)
    if trusted:
        directories = [*(directories or ()), str(Path.cwd())]
    user_code.search_in(path for path in directories or () if not Path(path).is_relative_to(run.path.resolve()))
    with user_code.refused(REMEDY) if directories is None else contextlib.nullcontext():
        yield


def _module_directories(run: RunDirectory, environment_only: bool) -> list[str] | None:
    place = run.path.resolve()
    for record in filter(Path.is_file, _records(run)):
        return [
            moved if _inode(moved := os.path.normpath(place / relative)) == inode else path
            for path, relative, inode in json.loads(record.read_bytes())
        ]
    # With format version 1, the record covered only the environment.
    record = _record((str(place), run.stored_config().get("env")))
    return json.loads(record.read_bytes()) if environment_only and record.is_file() else None


def _records(run: RunDirectory) -> list[Path]:
    config = run.stored_config()
    named = [config.get(group) for group in GROUPS_THAT_NAME_CODE]
    return [_record((place, named)) for place in (str(run.path.resolve()), _inode(run.path))]


def _record(identity: object) -> Path:
    return platformdirs.user_state_path("dpi") / "trusted" / hashlib.sha256(repr(identity).encode()).hexdigest()


def _inode(path: str | Path) -> list[int] | None:
    with contextlib.suppress(OSError):
        status = Path(path).stat()
        return [status.st_dev, status.st_ino]
    return None
