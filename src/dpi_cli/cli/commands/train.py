"""Train a policy, or continue an earlier run.

  dpi train env=hopper algo=aggrevated_ilqg seed=0 steps=60000 out=runs/first
  dpi train env=gym env.id=Walker2d-v5

Repeating a command continues its run, and a larger budget extends it. 'dpi list' shows the names,
and 'dpi list NAME' the settings of one.
"""

import argparse

from dpi_cli.cli.catalogue import config_directories
from dpi_cli.cli.overrides import split_overrides
from dpi_cli.settings.run import RunSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, such as env=hopper or seed=1")
    parser.add_argument("--config-dir", metavar="DIR", help="your own env/ and algo/ files, which outrank the built-in")


def run(arguments: argparse.Namespace) -> int:
    directories = config_directories(arguments.config_dir)
    overrides = split_overrides(arguments.overrides, directories)

    from dpi_cli.cli.compose import Composer

    return _train_one(Composer(directories).settings(overrides))


def _train_one(settings: RunSettings) -> int:
    from dpi_cli.cli.progress import RunView, print_outcome
    from dpi_cli.cli.signals import deferred_stop

    with deferred_stop() as stop:
        from dpi_cli.training.loop import train

        view = RunView(settings, stop)
        with view.shown():
            outcome = train(settings, view)
    print_outcome(outcome)
    return {"finished": 0, "interrupted": 128 + (stop.signal or 0)}.get(outcome.summary["status"], 1)
