"""From the words of a sweeper's jobs to their settings and directories."""

import contextlib
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from dpi_cli.cli.compose import Composer
from dpi_cli.cli.overrides import Word
from dpi_cli.errors import UserError
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.placement import DEFAULT_PARENT, budget, earlier_runs
from dpi_cli.runs.settings import RunSettings

LONGEST_NAME = 200
"""In bytes. File systems allow 255."""


class Job(NamedTuple):
    label: str
    settings: RunSettings
    """Its `out` is the job's own directory."""


class _Draft(NamedTuple):
    swept: list[Word]
    settings: RunSettings
    parent: Path
    subdir: str
    """`hydra.sweep.subdir`, which may be empty."""


def plan_jobs(
    composer: Composer, commands: Sequence[Sequence[str]], fixed: Collection[str], first: int = 0
) -> list[Job]:
    """A job for each command. `fixed` holds the words that all share, and `first` is the first job's number.

    Commands that give the same settings get the same directory.
    """
    drafts: dict[int, _Draft] = {}
    # Seeds of one command share a composition if they come one after another.
    for index in sorted(range(len(commands)), key=lambda index: _apart_from_seed(commands[index])):
        words = commands[index]
        swept = [Word.of(word)._replace(prefix="") for word in words if word not in fixed]
        try:
            settings = composer.settings(words, job := first + index)
            words = composer.with_algorithm(words)
            parent = settings.out or composer.hydra_setting(words, "sweep.dir", job)
            subdir = composer.hydra_setting(words, "sweep.subdir", job)
        except UserError as error:
            raise refusal(_label(swept), error) from None
        drafts[index] = _Draft(swept, settings, Path(parent).expanduser(), subdir)
    ordered = [drafts[index] for index in range(len(commands))]
    paths = _directories(ordered)
    return [
        Job(_label(draft.swept) or path.name, msgspec.structs.replace(draft.settings, out=str(path)))
        for draft, path in zip(ordered, (paths[_key(draft)] for draft in ordered), strict=True)
    ]


def refusal(label: str, error: UserError) -> UserError:
    return UserError(f"{error} No job was started" + (f", because of the one with {label}." if label else "."))


def _directories(drafts: Sequence[_Draft]) -> dict[tuple, Path]:
    distinct: dict[tuple, _Draft] = {}
    for draft in drafts:
        distinct.setdefault(_key(draft), draft)
    paths: dict[tuple, Path] = {}
    sweeps_budget = any(word.key in ("steps", "iterations") for draft in drafts for word in draft.swept)
    for parent in {draft.parent for draft in drafts}:
        require_parent(parent)
        siblings = [draft for draft in distinct.values() if draft.parent == parent]
        found = earlier_runs([draft.settings for draft in siblings], parent, extend=not sweeps_budget)
        paths |= {_key(draft): path for draft, path in zip(siblings, found, strict=True) if path}
    owners = {path: distinct[key] for key, path in paths.items()}
    for key, draft in distinct.items():
        if key in paths:
            continue
        path = draft.parent / (draft.subdir or _name(draft, with_digest=False))
        # Every command shares the default parent, also at the same moment, so there a name must be unique by itself.
        if not draft.subdir and (draft.parent == DEFAULT_PARENT or path in owners or _holds_a_run(path)):
            path = draft.parent / _name(draft, with_digest=True)
        if (owner := owners.setdefault(path, draft)) is not draft:
            raise UserError(
                f"The jobs with {_label(owner.swept)} and {_label(draft.swept)} would both go to {path}. "
                "Put each swept setting in hydra.sweep.subdir, or leave that unset."
            )
        paths[key] = path
    return paths


def require_parent(parent: Path) -> None:
    if RunDirectory(parent).config_path.exists() and RunDirectory(parent).metrics_path.exists():
        raise UserError(f"{parent} is a run. Under -m, out= is the parent of the runs: choose another.")


def _name(draft: _Draft, with_digest: bool) -> str:
    """Such as `cartpole-trpo_gae-algo.policy_kl=0.01-seed0`."""
    settings = draft.settings
    names = [settings.env.label(), settings.algo.name]
    names += [str(word) for word in draft.swept if word.key != "seed" and str(word.value).strip("'") not in names]
    readable = re.sub(r"[^\w.=+-]+", "_", re.sub(r"""[][{}'"]""", "", "-".join(names))).lstrip(".")
    shortened = readable.encode()[:LONGEST_NAME].decode(errors="ignore")
    digest = settings.directory_name().split("-")[-2]
    return f"{shortened}{f'-{digest}' * with_digest}-seed{settings.seed}"


def _holds_a_run(path: Path) -> bool:
    """A damaged one does not count: it may be this very job, and the check of the jobs then names it."""
    with contextlib.suppress(UserError, OSError):
        return bool(RunDirectory(path).config())
    return False


def _key(draft: _Draft) -> tuple:
    return draft.parent, repr(draft.settings.identity()), budget(draft.settings)


def _label(swept: Sequence[Word]) -> str:
    return " ".join(map(str, swept))


def _apart_from_seed(words: Sequence[str]) -> list[str]:
    return [word for word in words if Word.of(word).key != "seed"]
