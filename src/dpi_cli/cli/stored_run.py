"""`dpi train RUN key=value`: a run's own settings, with those of the command on top."""

import sys
from collections.abc import Sequence

import msgspec

from dpi_cli.cli.compose import overridden
from dpi_cli.cli.overrides import Word
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.settings import RunSettings


def continued_settings(run: RunDirectory, words: Sequence[str]) -> RunSettings:
    """Call it where the run's code may be imported, if it is trusted. With `out=`, these are a new run's settings."""
    keys = {Word.of(word).key for word in words}
    stored = run.config() | {"out": str(run.path)}
    settings = RunSettings.from_dict(overridden(stored, words)).resolved()
    command = [word for word in settings.command if Word.of(word).key not in keys]
    if "steps" in keys and "iterations" not in keys and settings.iterations is not None:
        is_given = any(Word.of(word).key == "iterations" for word in command)
        if settings.iterations == settings.algo.default_iterations and not is_given:
            settings = msgspec.structs.replace(settings, iterations=None)  # as steps= does on any command
        else:
            print(
                f"dpi: This run stops at iterations={settings.iterations}. iterations=null lifts that.", file=sys.stderr
            )
    command += [word for word in words if Word.of(word).key != "out"]
    return msgspec.structs.replace(settings, command=tuple(command) if settings.command else ())
