"""Describe an environment, and find its faults before any training.

  dpi check env=mjcf env.path=robot.xml env.cost=cost.yaml
  dpi check env=gym env.id=my_module:MyEnv-v0

It takes the settings of 'dpi train', and runs a few episodes of random actions. The exit code is 1 if it finds a fault.
"""

import argparse
import sys
from typing import TYPE_CHECKING

from dpi_cli.cli.catalogue import config_directories
from dpi_cli.cli.overrides import split_overrides

if TYPE_CHECKING:
    from dpi_cli.core.task import Task
    from dpi_cli.tasks.probe import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, such as env=hopper")
    parser.add_argument("--config-dir", metavar="DIR", help="your own env/ and algo/ files, which outrank the built-in")


def run(arguments: argparse.Namespace) -> int:
    directories = config_directories(arguments.config_dir)
    overrides = split_overrides(arguments.overrides, directories)

    from dpi_cli.cli.compose import Composer
    from dpi_cli.errors import UserError

    composer = Composer(directories)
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

    from dpi_cli.tasks.probe import probe

    task = environment.for_seed(whole.seed if whole else 0).build()
    if whole:
        whole.algo.build(task.spec)
    findings = probe(task)
    print(environment.label(), *_describe(task, findings), sep="\n")
    notes += findings.notes if findings else []
    for note in notes:
        print(f"Note: {note}")
    faults = findings.faults if findings else []
    for fault in faults:
        print(f"dpi: {fault}", file=sys.stderr)
    if not faults:
        print("No faults found.")
    return int(bool(faults))


def _describe(task: "Task", findings: "Findings | None") -> list[str]:
    from dpi_cli.tasks.mujoco.task import MjcfTask, control_names

    spec, period = task.spec, task.spec.control_period
    actions = control_names(task.model) if isinstance(task, MjcfTask) else [""] * spec.action_size
    width = max(map(len, [*spec.observation_names, *actions]))
    lines = [
        f"\nObservation: {spec.observation_size} wide"
        + (", with these ranges under random actions" if findings else "")
    ]
    for index, name in enumerate(spec.observation_names):
        seen = findings.observations[:, index] if findings else None
        span = "" if seen is None else f"{seen.min():>10.3g} to {seen.max():.3g}"
        lines.append(f"{index:>5}  {name:<{width}}{span}")
    lines.append(
        f"\nAction: one of {spec.choices} choices"
        if spec.choices
        else f"\nAction: {spec.action_size} wide, with these limits"
    )
    for index, (name, low, high) in enumerate(zip(actions, spec.action_low, spec.action_high, strict=True)):
        lines.append(f"{index:>5}  {name:<{width}}{low:>10.3g} to {high:.3g}")

    facts = {"Control period": f"{period:g} s" if period else "unknown"}
    facts["Episode"] = f"{spec.horizon:,} steps" + (f", {spec.horizon * period:g} s" if period else "")
    if isinstance(task, MjcfTask):
        facts["Control period"] += f", {task.substeps} timesteps of {task.model.opt.timestep:g} s"
        start, keyframes = task.settings.keyframe, ", ".join(task.keyframes()) or "none"
        facts["Start"] = f"keyframe {start}" if start else f"the model's own pose (keyframes: {keyframes})"
        others = dict.fromkeys(".".join(quantity.name.split(".")[:2]) for quantity in task.layout.offered)
        facts["Other names"] = ", ".join(others) or "none"
    facts["Cost"] = (
        "known"
        if spec.cost is not None
        else "the negated reward, of unknown form"
        if spec.has_reward
        else "of unknown form"
    )
    if findings:
        if spec.cost is not None or spec.has_reward:
            facts["Cost"] += f"; {findings.costs.mean():.4g} a step under random actions"
        facts["Speed"] = f"{findings.steps_per_second:,.0f} steps a second, in one environment"
    return [*lines, "", *(f"{name + ':':<16}{text}" for name, text in facts.items()), ""]
