"""Which runs this user trained. Only those may have the Python code that their settings name imported unasked.

The record lies outside the run directory, since whoever hands over a directory can write anything into it.
"""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from dpi_cli.files import write_atomically
from dpi_cli.settings import user_code


def remember(run: Path, environment: Mapping[str, Any]) -> None:
    """Note that the user named this environment for this run, and where its modules were found."""
    named = json.dumps({key: value for key, value in environment.items() if key != "schema"})
    if environment["schema"].startswith("dpi_cli.") and ":" not in named.replace('":', ""):
        return
    record = _record(run, environment)
    with contextlib.suppress(OSError):  # with a read-only home, opening the run takes --trust
        record.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(record, json.dumps(user_code.searched_directories()).encode())


def module_directories(run: Path, environment: Any) -> list[str] | None:
    """None unless this user trained this environment in this very directory."""
    record = _record(run, environment)
    return json.loads(record.read_bytes()) if record.is_file() else None


def _record(run: Path, environment: Any) -> Path:
    identity = repr((str(run.resolve()), environment))
    return platformdirs.user_state_path("dpi") / "trusted" / hashlib.sha256(identity.encode()).hexdigest()
