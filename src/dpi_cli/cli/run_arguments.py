"""The arguments of every command that opens a run."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dpi_cli.analysis.opened_run import OpenedRun
    from dpi_cli.policies.storage import SavedPolicy
    from dpi_cli.runs.directory import RunDirectory


def add_run_arguments(parser: argparse.ArgumentParser, builds_environment: bool = True) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--best", action="store_const", const=True, help="the policy with the run's best evaluation")
    which.add_argument("--last", action="store_const", const=False, dest="best", help="the run's last policy")
    if builds_environment:
        parser.add_argument(
            "--trust", action="store_true", help="import the Python code that a run names, if you did not train it here"
        )
        parser.add_argument("--changed", action="store_true", help="go on though the run's model or code has changed")


def load_named_policy(arguments: argparse.Namespace) -> tuple["RunDirectory", "SavedPolicy"]:
    """Without --best or --last: the last policy, unless it is clearly worse than the best. It says which."""
    from dpi_cli.runs.directory import RunDirectory

    directory = RunDirectory.open(arguments.run)  # a mistyped path is refused before JAX loads

    from dpi_cli.analysis.opened_run import open_policy
    from dpi_cli.runs.hand_over import LAST_IS_BEST

    saved, choice = open_policy(directory, arguments.best, lambda message: print(message, file=sys.stderr))
    if arguments.best is None:
        other = f" --{'last' if choice.best else 'best'} gives the other." * (choice != LAST_IS_BEST)
        print(choice.describe(saved.iteration) + other)
    return directory, saved


def open_named_run(arguments: argparse.Namespace, overrides: Sequence[str] = ()) -> OpenedRun:
    """The policy of `load_named_policy`, with the run's environment as changed by `overrides`."""
    directory, saved = load_named_policy(arguments)

    from dpi_cli.analysis.opened_run import open_run

    def edit(config: dict[str, Any]) -> dict[str, Any]:
        from dpi_cli.cli.compose import overridden

        return overridden(config, list(overrides))

    return open_run(directory, saved, arguments.trust, arguments.changed, edit if overrides else None)


def whole_number(least: int, most: int) -> Callable[[str], int]:
    """An argument's type."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {least} to {most}")
        return int(text)

    return parse


seed_number = whole_number(0, 2**32 - 1)
