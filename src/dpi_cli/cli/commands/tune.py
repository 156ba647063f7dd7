"""Search for the settings that give the lowest cost.

  dpi tune env=cartpole algo=trpo_gae out=runs/search
  dpi tune env=cartpole algo=trpo_gae 'algo.policy_kl=tag(log,interval(1e-3,0.1))' 'algo.noise=choice(0.3,0.8)'
  dpi tune env=cartpole,helicopter_hover algo=trpo_gae seed=0,1,2 trials=80 hydra/launcher=joblib

Without ranges, the algorithm's default ones are searched. Every trial runs on each task and seed (0,1,2 unless given),
and poor trials are stopped early. At the end, the winner and the defaults are compared on fresh seeds, and the winner
is written to best.yaml. Repeating the command goes on, and a larger trials= extends the search.

  trials=40  sampler=tpe (or random)  sampler_seed=0  prune=true  fresh_seeds=10
"""

import argparse

from dpi_cli.cli.catalogue import add_config_arguments, primary_config
from dpi_cli.cli.overrides import split_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, as for dpi train, and ranges")
    add_config_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    directories, name = primary_config(arguments.config_dir, arguments.config_name)
    words = split_overrides(arguments.overrides, directories)

    from dpi_cli.cli.compose import Composer
    from dpi_cli.cli.tuning.launch import tune

    return tune(Composer(directories, name), words)
