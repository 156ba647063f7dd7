"""Score a run's policy under other masses and frictions, action delay and sensor noise.

Every condition runs the same episodes. It writes a heat map, and the scores beside it as JSON.
An episode fails by the task's own criterion, by falling, or by --fail-at. Without any, no failure rate is given.
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from dpi_cli.cli.run_arguments import add_run_arguments, open_named_run, seed_number, whole_number
from dpi_cli.errors import UserError

MOST_VALUES = 20


def _numbers(least: float, most: float, kind: type = float) -> Callable[[str], list[float]]:
    def parse(text: str) -> list[float]:
        try:
            values = sorted({kind(word) for word in text.strip("[]").split(",")})
        except ValueError:
            values = []
        if not (0 < len(values) <= MOST_VALUES and all(least <= value <= most for value in values)):
            noun = "whole numbers" if kind is int else "numbers"
            raise argparse.ArgumentTypeError(
                f"'{text}' is not a,b,c: up to {MOST_VALUES} {noun} from {least} to {most}"
            )
        return values

    return parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    for flag, parse, default, meaning in (
        ("--factors", _numbers(0.001, 100), "0.5,0.75,1,1.25,1.5", "on each parameter"),
        ("--delays", _numbers(0, 100, int), "0,1,2,3", "in control steps"),
        ("--noises", _numbers(0, 100), "0,0.05,0.15,0.5", "in each observation's nominal standard deviations"),
    ):
        parser.add_argument(flag, type=parse, default=default, metavar="A,B", help=f"{meaning} (default: {default})")
    parser.add_argument("--parameters", metavar="A,B", help="one or two to scale (default: mass,friction on MuJoCo)")
    parser.add_argument("--fail-at", type=float, metavar="SCORE", help="an episode with a worse cost or return fails")
    parser.add_argument("--episodes", type=whole_number(1, 1000), default=10, help="in each condition (default: 10)")
    parser.add_argument("--seed", type=seed_number, help="the episodes' seed (default: the run's)")
    parser.add_argument("--out", metavar="FILE", help="a .png, .pdf or .svg (default: robustness.png in the run)")


def run(arguments: argparse.Namespace) -> int:
    out = Path(arguments.out or Path(arguments.run, "robustness.png")).expanduser()
    names = arguments.parameters and arguments.parameters.split(",")
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"Cannot tell the format of {out}. End --out with .png, .pdf or .svg.")
    if names and len(names) > 2:
        raise UserError("A heat map has room for two parameters. Name one or two in --parameters.")
    if arguments.fail_at is not None and not math.isfinite(arguments.fail_at):
        raise UserError("--fail-at must be a finite number.")
    directory, settings, task, saved = open_named_run(arguments)

    from dpi_cli.analysis import robustness_report as report
    from dpi_cli.analysis.robustness import DELAY, NOISE, Axis, measure, parameter_axes
    from dpi_cli.files import write_atomically

    with task:
        if task.logged_steps() is not None:
            raise UserError("A model of a log cannot show how robust its own policy is. Try it with 'dpi export'.")
        if (scores := out.with_suffix(".json")).resolve() == directory.summary_path.resolve():
            raise UserError(f"The scores would replace {scores}. Choose another --out.")
        parameters = parameter_axes(task, names, arguments.factors)
        grids = (parameters, (Axis(DELAY, arguments.delays), Axis(NOISE, arguments.noises)))
        sign, seed = -1 if task.spec.has_reward else 1, settings.seed if arguments.seed is None else arguments.seed
        most_cost = None if arguments.fail_at is None else sign * arguments.fail_at
        result = measure(task, saved.policy, grids, arguments.episodes, seed, most_cost)
    if names and set(names) <= set(result.inert):
        raise UserError(
            f"Scaling {' and '.join(names)} changes nothing in this environment. Choose other --parameters."
        )
    if not parameters:
        print("This environment has no physical parameters that dpi can scale.\n")
    print(report.as_text(result, sign))
    title = f"{settings.env.label()}, policy of iteration {saved.iteration}"
    figure = report.as_figure(result, sign, task.metric_directions(), title, out.suffix[1:].lower())
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, figure)
    write_atomically(scores, report.as_json(result, sign, saved.iteration))
    print(f"Wrote {out} and {scores.name}")
    return 0
