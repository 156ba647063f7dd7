"""Every algorithm and command on a usual input and on one ten times larger: a table of docs/performance.md."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import DPI, ONE_THREAD, measure

from dpi_cli.runs.directory import RunDirectory

TRAINING = (
    ("env=helicopter_hover algo=aggrevated_ilqg", "env.horizon", 100),
    ("env=helicopter_hover algo=aggrevated_ilqg", "algo.episodes", 5),
    ("env=half_cheetah algo=aggrevated_ilqg", "env.horizon", 100),
    ("env=gym env.id=HalfCheetah-v5 algo=trpo_gae", "algo.lane_steps", 500),
    ("env=cartpole algo=trpo_gae", "algo.lanes", 10),
    ("env=cartpole algo=aggrevated_neural algo.warmup=1", "algo.model.memory", 100_000),
    ("env=helicopter_hover algo=aggrevate", "algo.episodes", 5),
    ("env=helicopter_hover algo=dagger", "env.horizon", 100),
    ("env=garnet algo=aggrevated_vi", "env.states", 1000),
)
ITERATIONS = 5
COMMANDS = ("eval", "robustness --episodes 2", "render --width 160 --out {run}/film.gif")
"""Their input is a half-cheetah's run, whose horizon is what grows."""


def train(words: str, out: Path) -> tuple[float, float]:
    """The median seconds of an iteration, and the memory of the command once it has nothing to compile."""
    command = (*DPI, "train", *words.split(), "steps=1e9", "eval.episodes=2", f"out={out}")
    measure(*command, "iterations=2", **ONE_THREAD)
    usage = measure(*command, f"iterations={ITERATIONS + 2}", **ONE_THREAD)
    seconds = np.diff([row["seconds"] for row in RunDirectory.open(out).rows()[3:]])
    return float(np.median(seconds)), usage.gigabytes


def report(what: str, size: str, small: tuple[float, float], large: tuple[float, float]) -> None:
    print(f"| `{what}` | {size} | {small[0]:.3g}, {large[0]:.3g} | {small[1]:.2f}, {large[1]:.2f} |", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| work | what grows tenfold | seconds | GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for index, (words, setting, usual) in enumerate(TRAINING):
            sizes = [train(f"{words} {setting}={usual * n}", Path(scratch, f"{index}-{n}")) for n in (1, 10)]
            report(words, f"`{setting}={usual}`", *sizes)
        for command in COMMANDS:
            runs = [Path(scratch, f"2-{n}") for n in (1, 10)]
            used = [measure(*DPI, *command.format(run=run).split(), run, **ONE_THREAD) for run in runs]
            sizes = [(usage.seconds, usage.gigabytes) for usage in used]
            report(f"dpi {command.split()[0]}", "`env.horizon=100`", *sizes)


if __name__ == "__main__":
    main()
