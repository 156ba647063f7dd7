"""Train a policy, or continue an earlier run.

  dpi train env=hopper algo=aggrevated_ilqg seed=0 steps=60000 out=runs/first
  dpi train runs/first steps=200000
  dpi train env=Walker2d-v5
  dpi train -m env=cartpole,hopper algo=aggrevated_ilqg,trpo_gae seed=0,1,2 hydra/launcher=joblib out=runs/sweep
  dpi train -m +experiment=gymnasium

Repeating a command continues its run, and a larger budget extends it. So does naming the run's directory.
'dpi list' shows the names, and 'dpi list NAME' the settings of one.

With -m, every combination of the values runs, each in its own directory under out=. hydra/launcher= is
basic (one job at a time, the default), joblib (this machine's cores), submitit_slurm or submitit_local.
"""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from dpi_cli.cli.catalogue import add_config_arguments, primary_config
from dpi_cli.cli.overrides import LONGEST_NAME, Word, split_overrides
from dpi_cli.errors import UserError

if TYPE_CHECKING:
    from dpi_cli.runs.settings import RunSettings

INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
SWEEP_KEYS = ("hydra/launcher", "hydra/sweeper", "hydra.launcher.", "hydra.sweep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "overrides", nargs="*", metavar="key=value", help="settings, such as env=hopper or seed=1; or a run's directory"
    )
    add("-m", "--multirun", action="store_true", help="sweep over values: seed=0,1,2 or range(0,20)")
    add_config_arguments(parser)
    add("--trust", action="store_true", help="import the Python code that a run names, if you did not train it here")
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="show the settings, and run nothing")
    add("--resolve", action="store_true", help="with --cfg: resolve ${...}")
    add("-p", "--package", metavar="KEY", help="with --cfg: show only this part")
    add("-i", "--info", nargs="?", const="all", choices=INFO, metavar="TOPIC", help=f"one of: {', '.join(INFO)}")
    add("-sc", "--shell-completion", action="store_true", help='tab completion: eval "$(dpi train -sc install=bash)"')


def run(arguments: argparse.Namespace) -> int:
    if (arguments.resolve or arguments.package) and not arguments.cfg:
        raise UserError("--resolve and --package change what --cfg shows. Add --cfg job.")
    if sum(map(bool, (arguments.multirun, arguments.cfg, arguments.info, arguments.shell_completion))) > 1:
        raise UserError("Give only one of -m, --cfg, --info and -sc.")
    words = arguments.overrides
    if arguments.shell_completion:
        from dpi_cli.cli.hydra_flags import complete

        complete(words)
        return 0
    if runs := [word for word in words if _names_a_run(word)]:
        return _continue(runs[0], [word for word in words if word is not runs[0]], arguments)
    directories, name = primary_config(arguments.config_dir, arguments.config_name)
    words = split_overrides(words, directories)

    from dpi_cli.cli.compose import Composer

    composer = Composer(directories, name)
    if arguments.cfg or arguments.info:
        from dpi_cli.cli import hydra_flags

        if arguments.cfg == "job":
            hydra_flags.show_job(composer, words, arguments.resolve, arguments.package)
        else:
            flags = ["--info", arguments.info] if arguments.info else ["--cfg", arguments.cfg]
            flags += ["--resolve"] * arguments.resolve + ["--package", arguments.package] * bool(arguments.package)
            hydra_flags.show_with_hydra(composer, words, flags)
        return 0
    if arguments.multirun or composer.asks_for_sweep(words):
        from dpi_cli.cli.sweeps.multirun import multirun

        return multirun(composer, words)
    for key in (Word.of(word).key for word in words):
        if key.startswith(SWEEP_KEYS):
            raise UserError(f"{key} belongs to a sweep. Add -m, or leave it out.")
    settings = composer.settings(words)
    os.environ.update(composer.hydra_setting(composer.with_algorithm(words), "job.env_set"))
    return _train_one(settings)


def _names_a_run(word: str) -> bool:
    """A sweep's folders have `=` in their names."""
    if "=" in word:
        return len(word) < LONGEST_NAME and Path(word, "config.yaml").is_file()
    return word.startswith("~/") or (not word.startswith("~") and ("/" in word or Path(word).is_dir()))


def _continue(path: str, words: list[str], arguments: argparse.Namespace) -> int:
    if arguments.multirun or arguments.info or arguments.config_dir or arguments.config_name:
        raise UserError(f"{path} has its own settings. Give it only key=value, --trust or --cfg job.")

    from dpi_cli.cli.stored_run import continued_settings
    from dpi_cli.runs import trust
    from dpi_cli.runs.directory import RunDirectory

    directory = RunDirectory.open(path)
    with trust.code_of(directory, trusted=arguments.trust):
        settings = continued_settings(directory, words)
        if not arguments.cfg:
            return _train_one(settings)

    from dpi_cli.cli.hydra_flags import print_settings
    from dpi_cli.cli.plain_data import literal

    print_settings(literal(settings.to_dict()), arguments.package)
    return 0


def _train_one(settings: RunSettings) -> int:
    from dpi_cli.cli.progress import RunView, print_outcome
    from dpi_cli.cli.signals import deferred_stop
    from dpi_cli.runs.placement import placed

    settings = placed(settings)
    with deferred_stop() as stop:
        from dpi_cli.runs.loop import train

        view = RunView(settings, stop)
        with view.shown():
            outcome = train(settings, view)
    print_outcome(outcome)
    return {"finished": 0, "interrupted": 128 + (stop.signal or 0)}.get(outcome.summary["status"], 1)
