"""The arguments of every command that opens a run."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpi_cli.analysis.opened_run import OpenedRun


def add_run_arguments(parser: argparse.ArgumentParser, builds_environment: bool = True) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--best", action="store_true", help="the best policy of the run, not the last")
    if builds_environment:
        parser.add_argument(
            "--trust", action="store_true", help="import the Python code that a run names, if you did not train it here"
        )
        parser.add_argument("--changed", action="store_true", help="go on though the run's model or code has changed")


def open_named_run(arguments: argparse.Namespace) -> "OpenedRun":
    from dpi_cli.runs.directory import RunDirectory

    directory = RunDirectory.open(arguments.run)  # a mistyped path is refused before JAX loads

    from dpi_cli.analysis.opened_run import open_run

    return open_run(directory, arguments.best, arguments.trust, arguments.changed)


def whole_number(least: int, most: int) -> Callable[[str], int]:
    """An argument's type."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {least} to {most}")
        return int(text)

    return parse


seed_number = whole_number(0, 2**32 - 1)
