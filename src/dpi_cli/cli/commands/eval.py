"""Score a run's policy.

By default it runs the episodes that training evaluated on, so the logged score returns. --seed gives fresh ones.
"""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--best", action="store_true", help="the best policy of the run, not the last")
    parser.add_argument("--episodes", type=int, help="how many episodes (default: the run's eval.episodes)")
    parser.add_argument("--seed", type=int, help="the episodes' seed (default: the run's)")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(arguments: argparse.Namespace) -> int:
    from dpi_cli.records.run_directory import RunDirectory, strict_row
    from dpi_cli.settings.run import RunSettings

    directory = RunDirectory.open(arguments.run)
    stored = directory.settings()
    values = stored.to_dict() | ({} if arguments.seed is None else {"seed": arguments.seed})
    values["eval"] |= {} if arguments.episodes is None else {"episodes": arguments.episodes}
    wanted = RunSettings.from_dict(values)

    from dpi_cli.cli.progress import describe_scores
    from dpi_cli.evaluation import RunEvaluator
    from dpi_cli.policies.storage import load_policy
    from dpi_cli.tasks.variants import draw_variants

    saved, task = load_policy(directory.policy_path(arguments.best)), stored.env.for_seed(stored.seed).build()
    variants = draw_variants(task, stored.variants, stored.seed)
    figures = strict_row(RunEvaluator(task, wanted.eval.episodes, wanted.seed, variants)(saved.policy).figures)
    heading = f"{'Best' if arguments.best else 'Last'} policy (iteration {saved.iteration})"
    print(json.dumps(figures) if arguments.json else f"{heading}: {describe_scores(figures)}")
    return 0
