"""Score a run's last policy.

  dpi eval runs/first --seed 1
  dpi eval runs/first env.kwargs.gravity=3.7

By default it runs the episodes that training evaluated on, so the logged score returns. --seed gives fresh ones.
Settings of the environment change it for this evaluation alone.
"""

import argparse
import contextlib
import json
import sys

from dpi_cli.cli.run_arguments import add_run_arguments, open_named_run, seed_number, whole_number
from dpi_cli.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.set_defaults(best=False)
    parser.add_argument("overrides", nargs="*", metavar="env.KEY=VALUE", help="changes to the run's environment")
    parser.add_argument("--episodes", type=whole_number(1, 10_000), help="how many (default: the run's eval.episodes)")
    parser.add_argument("--seed", type=seed_number, help="the episodes' seed (default: the run's)")
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")


def run(arguments: argparse.Namespace) -> int:
    for word in arguments.overrides:
        if not word.lstrip("+~").startswith("env."):
            raise UserError(f"'{word}' is not env.KEY=VALUE. For other episodes, give --episodes or --seed.")

    with open_named_run(arguments, arguments.overrides) as (_, settings, task, saved):
        from dpi_cli.cli.progress import describe_scores
        from dpi_cli.runs.directory import strict_row
        from dpi_cli.runs.evaluation import RunEvaluator
        from dpi_cli.runs.experiment import exit_as_error
        from dpi_cli.runs.variants import draw_variants

        episodes = arguments.episodes or settings.eval.episodes
        seed = settings.seed if arguments.seed is None else arguments.seed
        evaluator = RunEvaluator(task, episodes, seed, draw_variants(task, settings.variants, settings.seed))
        with exit_as_error(), contextlib.closing(evaluator):
            metrics = strict_row(evaluator(saved.policy).metrics)
    for cause in evaluator.training.failures:
        print(cause, file=sys.stderr)
    heading = f"{'Best' if arguments.best else 'Last'} policy (iteration {saved.iteration})"
    print(json.dumps(metrics) if arguments.json else f"{heading}: {describe_scores(metrics)}")
    return 0
