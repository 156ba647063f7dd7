"""A run's environment and policy, rebuilt without running code on the word of its directory."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from dpi_cli.core.task import Task
from dpi_cli.errors import UserError
from dpi_cli.policies.storage import SavedPolicy, load_policy
from dpi_cli.runs import trust
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code

ANY_ALGORITHM = {"name": "", "schema": "dpi_cli.settings.base:AlgoSettings"}
"""A saved policy runs without the algorithm that made it, which may be a user's code too."""
REMEDY = (
    "You did not train this run at this path. If you trust its config.yaml, "
    "add --trust, with that module installed or in the working directory."
)


class OpenedRun(NamedTuple):
    directory: RunDirectory
    settings: RunSettings
    task: Task
    saved: SavedPolicy


def open_run(directory: RunDirectory, best: bool = False, trusted: bool = False, changed: bool = False) -> OpenedRun:
    config = directory.config()
    module_directories = [Path.cwd()] if trusted else trust.module_directories(directory.path, config.get("env"))
    run = directory.path.resolve()
    user_code.search_in(path for path in module_directories or () if not Path(path).is_relative_to(run))
    saved = load_policy(directory.policy_path(best))
    with user_code.refused(REMEDY) if module_directories is None else contextlib.nullcontext():
        try:
            settings = RunSettings.from_dict(config | {"algo": ANY_ALGORITHM})
        except UserError as error:
            raise UserError(f"Cannot use {directory.config_path}: {error}") from None
        stored, present = settings.env.inputs, settings.env.input_digests()
        if not changed and (files := [name for name in stored if present.get(name, stored[name]) != stored[name]]):
            raise UserError(
                f"{', '.join(files)} changed after {directory.path} was trained. "
                "Restore that, or add --changed to use it as it is now."
            )
        task: Task = settings.env.for_seed(settings.seed).build()
    if saved.observation_names != task.spec.observation_names:
        raise UserError(
            f"{settings.env.label()} no longer gives the observations that this policy was trained on. "
            "Restore the environment, or train again."
        )
    return OpenedRun(directory, settings, task, saved)
