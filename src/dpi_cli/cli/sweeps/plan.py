"""From a sweep's command line to the settings of each of its jobs."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from dpi_cli.cli.compose import Composer
from dpi_cli.cli.overrides import Override, to_hydra
from dpi_cli.errors import UserError
from dpi_cli.runs.settings import RunSettings

MOST_JOBS = 10_000
BUDGETS = ("steps", "iterations")


class Job(NamedTuple):
    label: str
    settings: RunSettings
    """Its `out` is the job's own directory."""


def plan_jobs(overrides: Sequence[Override], composer: Composer, parent: Path) -> list[Job]:
    """Every combination of the swept values, the last setting changing fastest."""
    latest = {override.key: override for override in overrides}
    choices = [_choices(override, composer.hydra.config_loader) for override in latest.values()]
    if math.prod(map(len, choices)) > MOST_JOBS:
        raise UserError(f"This sweep has more than {MOST_JOBS:,} jobs. Split it into several commands.")
    swept = [values[0].key for values in choices if len(values) > 1]
    jobs: dict[str, Job] = {}
    for combination in itertools.product(*choices):
        label = " ".join(f"{key}={value}" for key, value in combination if key in swept)
        try:
            settings = composer.settings(combination)
        except UserError as error:
            raise refusal(label, error) from None
        if "algo" not in latest:
            label = f"algo={settings.algo.name} {label}".strip()
        # A budget is no part of a run's name, so two jobs that differ only in it would share a directory.
        name = settings.directory_name() + "".join(f"-{key}{getattr(settings, key)}" for key in BUDGETS if key in swept)
        jobs.setdefault(name, Job(label or name, msgspec.structs.replace(settings, out=str(parent / name))))
    return list(jobs.values())


def refusal(label: str, error: UserError) -> UserError:
    return UserError(f"{error} No job was started" + (f", because of the one with {label}." if label else "."))


def _choices(override: Override, loader: ConfigLoader) -> list[Override]:
    try:
        parsed = OverridesParser.create(loader).parse_override(to_hydra(override))
        if not parsed.is_sweep_override():
            return [override]
        values = list(itertools.islice(parsed.sweep_string_iterator(), MOST_JOBS + 1))
    except HydraException:
        values = []
    if not values:
        raise UserError(f"{override.key}={override.value} gives no values to sweep over. Write a,b,c or range(0,5).")
    return [Override(override.key, value) for value in values]
