"""Describe an environment, and find its faults before any training.

  dpi check env=mjcf env.path=robot.xml env.cost=cost.yaml
  dpi check env=gym env.id=my_module:MyEnv-v0
  dpi check --config-dir DIR env=heater

It takes the settings of 'dpi train', and runs a few episodes of random actions. The exit code is 1 if it finds a fault.
For env=logs it describes the log and its model, and with env.hardware=true it takes no step.
"""

import argparse
import pkgutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from dpi_cli.cli.catalogue import add_config_arguments, primary_config
from dpi_cli.cli.overrides import split_overrides

if TYPE_CHECKING:
    from dpi_cli.core.task import Task
    from dpi_cli.tasks.probe import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, such as env=hopper")
    add_config_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    directories, name = primary_config(arguments.config_dir, arguments.config_name)
    overrides = split_overrides(arguments.overrides, directories)

    from dpi_cli.cli.compose import Composer
    from dpi_cli.errors import UserError

    composer = Composer(directories, name)
    environment = composer.environment(overrides)
    try:
        environment.require_trainable()
    except UserError:
        whole, notes = (
            None,
            ["There is no cost yet. Write one over the names above, and give it as env.cost=FILE.yaml."],
        )
    else:
        whole, notes = composer.settings(overrides), []

    if own_check := environment.own_check():
        lines, faults = pkgutil.resolve_name(own_check)(environment)
        print(environment.label(), *lines, *(f"Note: {note}" for note in notes), sep="\n")
        return _verdict(faults)

    from dpi_cli.tasks.probe import probe

    with environment.for_seed(whole.seed if whole else 0).build() as task:
        if whole:
            whole.algo.build(task.spec)
        findings = probe(task)
        print(environment.label(), *_layout(task, findings), "", *_facts(task, findings), "", sep="\n")
        for note in (*task.findings(), *notes, *findings.notes):
            print(f"Note: {note}")
    return _verdict(findings.faults)


def _verdict(faults: list[str]) -> int:
    for fault in faults:
        print(f"dpi: {fault}", file=sys.stderr)
    if not faults:
        print("No faults found.")
    return int(bool(faults))


def _layout(task: Task, findings: Findings) -> list[str]:
    spec = task.spec
    actions = spec.action_names or [""] * spec.action_size
    width = max(map(len, [*spec.observation_names, *actions]))

    def table(names: Iterable[str], lows: Iterable[float], highs: Iterable[float], digits: int = 3) -> list[str]:
        rows = enumerate(zip(names, lows, highs, strict=True))
        return [
            f"{index:>5}  {name:<{width}} {low:>9.{digits}g} to {high:.{digits}g}" for index, (name, low, high) in rows
        ]

    seen = findings.observations
    return [
        f"\nObservation: {spec.observation_size} wide, with these ranges under random actions",
        *table(spec.observation_names, seen.min(0), seen.max(0), 9 if spec.observation_origin else 3),
        f"\nAction: one of {spec.choices} choices"
        if spec.choices
        else f"\nAction: {spec.action_size} wide, with these limits",
        *table(actions, spec.action_low.tolist(), spec.action_high.tolist()),
    ]


def _facts(task: Task, findings: Findings) -> list[str]:
    spec, period = task.spec, task.spec.control_period
    cost = "of unknown form"
    if spec.cost is not None or spec.has_reward:
        form = "known" if spec.cost is not None else "the negated reward, of unknown form"
        cost = f"{form}; {findings.costs.mean():.4g} a step under random actions"
    facts = {
        "Control period": f"{period:g} s" if period else "unknown",
        "Episode": f"{spec.horizon:,} steps" + (f", {spec.horizon * period:g} s" if period else ""),
        "Cost": cost,
        "Speed": f"{findings.steps_per_second:,.0f} steps a second",
    }
    return [f"{name + ':':<15} {text}" for name, text in (facts | task.describe()).items()]
