"""Paths in a run's settings, which must survive a move of the project's folder.

A path setting is an absolute path, possibly followed by `:function`. `config.yaml` records under `out` where the run
lay when it was written, so every path can be found again relative to the run.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def relocated(config: Mapping[str, Any], run: Path) -> dict[str, Any]:
    """Stored settings for a run that now lies at `run`. A path stays as it is unless its file moved with the run."""
    run, origin = run.resolve(), config.get("out")
    if origin == str(run):
        return dict(config)

    def relocate(setting: str, text: str) -> str:
        path = Path(file := re.sub(r"(?<=\.py):[\w.]+$", "", text))
        if isinstance(origin, str) and Path(origin).is_absolute():
            moved = Path(os.path.normpath(run / os.path.relpath(path, origin)))
            # Every run has folders above it, so finding one of those says little.
            candidates = [path, moved] if run.is_relative_to(moved) else [moved, path]
        else:
            candidates = [path, *_guesses(path, run)]
        found = next(filter(os.path.exists, candidates), path)
        return text if found == path else f"{found}{text.removeprefix(file)}"

    return _map_paths(config, relocate) | {"out": str(run)}


def _guesses(path: Path, run: Path) -> list[Path]:
    """Format version 1 has no record of where the run lay: try the path's endings under each folder above the run."""
    endings = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
    return [folder / ending for folder in run.parents[:-1] for ending in endings]


def portable(config: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that are the same wherever the project lies: a path whose content has a digest keeps only its name.

    That is so if the group's `inputs` has a key that is, or begins with, the name of the file or of the setting.
    """

    def without_folders(group: Any) -> Any:
        if not isinstance(group, Mapping):
            return group
        inputs = group.get("inputs")
        digested = {str(key).partition("/")[0] for key in inputs} if isinstance(inputs, Mapping) else set[str]()

        def shorten(setting: str, text: str) -> str:
            name = Path(text).name
            return name if group.get("digest") or not digested.isdisjoint((setting, name)) else text

        return _map_paths(group, shorten)

    return {key: without_folders(value) for key, value in config.items()}


def _map_paths(value: Any, change: Callable[[str, str], str], setting: str = "") -> Any:
    if isinstance(value, Mapping):
        return {key: _map_paths(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_paths(item, change, setting) for item in value]
    return change(setting, value) if isinstance(value, str) and value.startswith("/") else value
