"""Score a run's policy.

By default it runs the episodes that training evaluated on, so the logged score returns. --seed gives fresh ones.
"""

import argparse
import json

from dpi_cli.cli.run_arguments import add_run_arguments, open_named_run, seed_number, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--episodes", type=whole_number(1, 10_000), help="how many (default: the run's eval.episodes)")
    parser.add_argument("--seed", type=seed_number, help="the episodes' seed (default: the run's)")
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")


def run(arguments: argparse.Namespace) -> int:
    _, stored, task, saved = open_named_run(arguments)

    from dpi_cli.cli.progress import describe_scores
    from dpi_cli.runs.directory import strict_row
    from dpi_cli.runs.evaluation import RunEvaluator
    from dpi_cli.runs.variants import draw_variants

    episodes, seed = (
        arguments.episodes or stored.eval.episodes,
        stored.seed if arguments.seed is None else arguments.seed,
    )
    variants = draw_variants(task, stored.variants, stored.seed)
    metrics = strict_row(RunEvaluator(task, episodes, seed, variants)(saved.policy).metrics)
    heading = f"{'Best' if arguments.best else 'Last'} policy (iteration {saved.iteration})"
    print(json.dumps(metrics) if arguments.json else f"{heading}: {describe_scores(metrics)}")
    return 0
