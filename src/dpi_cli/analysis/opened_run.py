"""A run's policy and environment, rebuilt without running code on the word of its directory."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from dpi_cli.core.finite import FiniteSpec, TablePolicy
from dpi_cli.core.task import Task, TaskSpec
from dpi_cli.errors import UserError
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import SavedPolicy, load_policy
from dpi_cli.runs import trust
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.experiment import build_task
from dpi_cli.runs.hand_over import Choice, choose_policy
from dpi_cli.runs.repair import repair
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code
from dpi_cli.settings.base import EnvSettings

ANY_ALGORITHM = {"name": "", "schema": "dpi_cli.settings.base:AlgoSettings"}
"""A saved policy runs without the algorithm that made it, which may be a user's code too."""


class OpenedRun(NamedTuple):
    """Leaving a `with` block closes the task."""

    directory: RunDirectory
    settings: RunSettings
    task: Task
    saved: SavedPolicy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.task.close()


def open_policy(
    directory: RunDirectory, best: bool | None, announce: Callable[[str], None]
) -> tuple[SavedPolicy, Choice]:
    """The policy that the run hands over, or the one asked for. Damaged files are restored first."""
    damaged = [path for path in repair(directory, announce) if path.exists()]
    choice = choose_policy(directory, best)
    for path in damaged:
        message = f"{path} is damaged, and was not restored. Repeat the run's command to make it again."
        if path == directory.policy_path(choice.best):
            raise UserError(message)
        announce(message)
    return load_policy(directory.policy_path(choice.best)), choice


def open_run(
    directory: RunDirectory,
    saved: SavedPolicy,
    trusted: bool = False,
    changed: bool = False,
    edit: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
) -> OpenedRun:
    """`edit` changes the stored settings. The files of a model or module that it replaces may differ."""
    config = directory.config() | {"algo": ANY_ALGORITHM}
    with trust.code_of(directory, trusted, environment_only=True):
        try:
            settings = stored = RunSettings.from_dict(config)
        except UserError as error:
            raise UserError(f"Cannot use {directory.config_path}: {error}") from None
        if edit:
            user_code.search_in({Path.cwd()} - {directory.path.resolve()})
            settings = RunSettings.from_dict(edit(config))
            settings = msgspec.structs.replace(settings, env=settings.env.resolved())
        if not changed:
            _refuse_changed_files(directory, stored.env, settings.env)
        task = build_task(settings, saved)
    if misfit := _misfit(saved, task.spec):
        task.close()
        raise UserError(
            f"{settings.env.label()} does not have the {misfit} that this policy was trained on. "
            "Restore the environment, or train again."
        )
    return OpenedRun(directory, settings, task, saved)


def _misfit(saved: SavedPolicy, spec: TaskSpec) -> str | None:
    if saved.observation_names != spec.observation_names:
        return "observations"
    if isinstance(saved.policy, TablePolicy):
        fits = isinstance(spec, FiniteSpec) and saved.policy.probabilities.shape == spec.costs.shape
        return None if fits else "states and actions"
    outputs = len(saved.policy.network.biases[-1]) if isinstance(saved.policy, Controller) else None
    return None if outputs in (None, spec.choices or spec.action_size) else "actions"


def _refuse_changed_files(directory: RunDirectory, stored: EnvSettings, used: EnvSettings) -> None:
    digests = used.input_digests()
    files = [name for name, digest in stored.inputs.items() if digests.get(name, digest) != digest]
    if files and used != stored:
        with contextlib.suppress(UserError):  # the run's own files may be gone
            before, now = stored.input_files(), used.input_files()
            files = [name for name in files if before.get(name) == now[name]]
    if files:
        raise UserError(
            f"{', '.join(files)} changed after {directory.path} was trained. "
            "Restore that, or add --changed to use it as it is now."
        )
