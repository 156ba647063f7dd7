"""A 40-trial search against random search at 80 trials: the table of docs/tuning.md.

Both have the default ranges, seeds and pruning, so only the sampler and the number of trials differ. Their winners
are compared on seeds that neither search saw.
"""

import argparse
import shutil
from pathlib import Path

from timing import DPI, ONE_THREAD, measure

from dpi_cli.runs.directory import RunDirectory
from dpi_cli.tuning.verdict import describe, judge

TASKS = {"cartpole": 100_000, "helicopter_hover": 200_000}
"""The steps of each run."""
SEARCHES = {"tpe": ("trials=40",), "random": ("sampler=random", "trials=80", "fresh_seeds=0")}
JUDGING_SEEDS = "seed=range(2000,2010)"


def last_costs(out: Path, *words: object) -> list[float | None]:
    measure(*DPI, "train", "-m", *words, JUDGING_SEEDS, f"out={out}", **ONE_THREAD)
    return [RunDirectory.open(path.parent).summary()["eval_cost"] for path in sorted(out.glob("*/config.yaml"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench-tuning"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--sampler-seed", type=int, default=0)
    parser.add_argument("--launcher", default="basic", help="processor time is counted in full only under basic")
    arguments = parser.parse_args()
    print("| task | settings | processor seconds | seconds by the clock | last cost |\n|---|---|---|---|---|")
    for task in arguments.tasks:
        out, costs = arguments.out / f"{task}-{arguments.sampler_seed}", {}
        shutil.rmtree(out, ignore_errors=True)  # a resumed search's time would be counted only in part
        words = f"env={task}", "algo=trpo_gae", f"steps={TASKS[task]}"
        print(f"| `{task}` | defaults | | | {describe(last_costs(out / 'defaults', *words))} |", flush=True)
        for name, search in SEARCHES.items():
            options = f"sampler_seed={arguments.sampler_seed}", f"hydra/launcher={arguments.launcher}"
            usage = measure(*DPI, "tune", *words, *search, *options, f"out={out / name}", **ONE_THREAD)
            costs[name] = last_costs(out / f"{name}-winner", "-cn", out / name / "best.yaml")
            times = f"{usage.processor_seconds:.0f} | {usage.seconds:.0f}"
            print(f"| | `{' '.join(search[:2])}` | {times} | {describe(costs[name])} |", flush=True)
        verdict = judge({task: costs["tpe"]}, {task: costs["random"]})
        print(f"| | TPE against random | | | better on {verdict.wins} of 10 seeds, p = {verdict.p_value:.2g} |")


if __name__ == "__main__":
    main()
