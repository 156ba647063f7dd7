"""The YAML file that holds a search's winner, and the command that trains it."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from dpi_cli.cli.catalogue import BUILT_IN
from dpi_cli.cli.compose import Composer
from dpi_cli.cli.config_files import SELF, TRAIN, literal
from dpi_cli.cli.tuning.words import SearchWords
from dpi_cli.files import write_atomically
from dpi_cli.tuning.space import as_words
from dpi_cli.tuning.study import Trial

NOT_CARRIED = ("out", "seed")


def write_winner(path: Path, winner: Trial, search: SearchWords, composer: Composer) -> str:
    """Write the names of the environment and the algorithm, and what differs from their defaults. Give the command."""
    plain, winners, defaults, chosen = Composer(composer.files.directories, TRAIN), [], [], []
    for task in search.tasks.values():
        words = composer.with_algorithm([*search.fixed, *task, *as_words(winner.values)])
        choices = composer.config(words).hydra.runtime.choices
        chosen.append({group: choices[group] for group in ("env", "algo") if choices.get(group)})
        winners.append({key: value for key, value in composer.values(words).items() if key not in NOT_CARRIED})
        named = plain.values([f"{group}={name}" for group, name in chosen[-1].items()])
        defaults.append({key: value for key, value in named.items() if key not in NOT_CARRIED})
    changes, removed = _difference(winners, defaults)
    groups = [{group: name} for group, name in chosen[0].items() if all(each.get(group) == name for each in chosen)]
    content = yaml.safe_dump({"defaults": [*groups, SELF], **literal(changes)}, sort_keys=False, allow_unicode=True)
    write_atomically(path, f"# Trial {winner.number}, the winner of dpi tune.\n{content}".encode())
    own = [directory for directory in composer.files.directories if directory != BUILT_IN]
    flags = [word for directory in own[-1:] for word in ("--config-dir", str(directory))]
    sweep = ["-m", *search.task_sweeps] if search.task_sweeps else []
    return shlex.join(["dpi", "train", *flags, "-cn", str(path), *sweep, *(f"~{key}" for key in removed)])


def _difference(
    winners: Sequence[Mapping[str, Any]], defaults: Sequence[Mapping[str, Any]], prefix: str = ""
) -> tuple[dict[str, Any], list[str]]:
    """The values that all tasks share and some task lacks by default, and the keys that were deleted."""
    changes, removed = {}, [prefix + key for key in defaults[0] if prefix and all(key not in each for each in winners)]
    for key, value in winners[0].items():
        ours, theirs = [each.get(key, ...) for each in winners], [each.get(key, ...) for each in defaults]
        if all(isinstance(each, dict) for each in ours + theirs):
            inner, gone = _difference(ours, theirs, f"{prefix}{key}.")
            changes |= {key: inner} if inner else {}
            removed += gone
        elif all(each == value for each in ours) and any(each != value for each in theirs):
            changes[key] = value
    return changes, removed
