"""Train a policy, or continue an earlier run.

  dpi train env=hopper algo=aggrevated_ilqg seed=0 steps=60000 out=runs/first
  dpi train env=gym env.id=Walker2d-v5
  dpi train -m env=cartpole,hopper algo=aggrevated_ilqg,trpo_gae seed=0,1,2 hydra/launcher=joblib out=runs/sweep

Repeating a command continues its run, and a larger budget extends it. 'dpi list' shows the names,
and 'dpi list NAME' the settings of one.

With -m, every combination of the values runs, each in its own directory under out=. hydra/launcher= is
basic (one job at a time, the default), joblib (this machine's cores), submitit_slurm or submitit_local.
"""

import argparse
from pathlib import Path

from dpi_cli.cli.catalogue import config_directories
from dpi_cli.cli.overrides import split_overrides
from dpi_cli.errors import UserError
from dpi_cli.runs.settings import RunSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, such as env=hopper or seed=1")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values: seed=0,1,2 or range(0,20)")
    parser.add_argument("--config-dir", metavar="DIR", help="your own env/ and algo/ files, which outrank the built-in")


def run(arguments: argparse.Namespace) -> int:
    directories = config_directories(arguments.config_dir)
    overrides = split_overrides(arguments.overrides, directories)

    from dpi_cli.cli.compose import Composer

    for_launcher = [override for override in overrides if override.key.startswith(("hydra/", "hydra."))]
    if not arguments.multirun:
        if for_launcher:
            raise UserError(f"{for_launcher[0].key} belongs to a sweep. Add -m, or leave it out.")
        return _train_one(Composer(directories).settings(overrides))

    from dpi_cli.cli.sweeps.launcher import Launcher
    from dpi_cli.cli.sweeps.plan import plan_jobs
    from dpi_cli.cli.sweeps.sweep import Sweep

    composer, parent = Composer(directories), Path(dict(overrides).get("out", "runs")).expanduser()
    launcher = Launcher(for_launcher, composer)
    for_jobs = [override for override in overrides if override not in for_launcher and override.key != "out"]
    return Sweep(plan_jobs(for_jobs, composer, parent), launcher, parent).run()


def _train_one(settings: RunSettings) -> int:
    from dpi_cli.cli.progress import RunView, print_outcome
    from dpi_cli.cli.signals import deferred_stop

    with deferred_stop() as stop:
        from dpi_cli.runs.loop import train

        view = RunView(settings, stop)
        with view.shown():
            outcome = train(settings, view)
    print_outcome(outcome)
    return {"finished": 0, "interrupted": 128 + (stop.signal or 0)}.get(outcome.summary["status"], 1)
