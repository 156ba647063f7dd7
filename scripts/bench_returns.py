"""Compare aggrevated_neural with its peers on stock Gymnasium tasks: return against steps and against seconds.

Each job is a process of its own on one thread, so that its time and memory can be measured. For returns alone, use
`make bench-gymnasium`. Finished jobs are kept, so repeating the command goes on from there.
"""

import argparse
import itertools
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from timing import DPI, ONE_THREAD, measure


class Benchmark(NamedTuple):
    kwargs: dict[str, bool]
    goal: float
    """The return at which the clock is read."""
    published: dict[str, tuple[float, float]]
    """Mean return at 50,000 and 100,000 steps, on v4 of the task. docs/neural.md names the sources."""


TASKS = {
    "HalfCheetah-v5": Benchmark({}, 4000, {"DHMBPO": (7356, 9878), "MBPO": (7963, 9553), "XQC": (6754, 8597)}),
    "Hopper-v5": Benchmark({}, 2500, {"DHMBPO": (3470, 3399), "MBPO": (1702, 3315), "XQC": (2735, 2828)}),
    "Walker2d-v5": Benchmark({}, 2500, {"DHMBPO": (4264, 6457), "MBPO": (836, 3476), "XQC": (2374, 3612)}),
    "Ant-v5": Benchmark(
        {"include_cfrc_ext_in_observation": False},
        3000,
        {"DHMBPO": (4690, 6064), "MBPO": (782, 1453), "XQC": (1249, 3018)},
    ),
}
PUBLISHED_STEPS = (50_000, 100_000)
OURS = {
    "neural": ["algo=aggrevated_neural"],
    "neural-large": ["algo=aggrevated_neural_large"],
}
PEERS = ("trpo", "sac", "crossq", "droq")
METHODS = (*OURS, *PEERS)


class Run(NamedTuple):
    steps: np.ndarray
    seconds: np.ndarray
    """Processor time in training, with compilation and without evaluation."""
    returns: np.ndarray
    usage: dict[str, float]
    """Of the whole command."""

    @classmethod
    def read(cls, directory: Path) -> Run:
        usage = json.loads((directory / "usage.json").read_text())
        rows = [json.loads(line) for line in (directory / "metrics.jsonl").read_text().splitlines()]
        evaluated = [
            [row["steps"], row["seconds"] + row.get("compile_seconds", 0), row["eval_return"]]
            for row in rows
            if "eval_return" in row
        ]
        steps, seconds, returns = np.array(evaluated, float).T
        # Rows hold time by the clock, which other work on the machine stretches.
        return cls(steps, seconds * min(1, usage["processor_seconds"] / usage["seconds"]), returns, usage)

    def seconds_to(self, goal: float) -> float:
        return self.seconds[self.returns >= goal].min(initial=np.inf)


def run_job(method: str, task: str, seed: int, arguments: argparse.Namespace) -> None:
    directory, kwargs = arguments.out / task / method / f"seed{seed}", TASKS[task].kwargs
    if (directory / "usage.json").exists():
        return
    shutil.rmtree(directory, ignore_errors=True)  # a resumed run's time would be counted only in part
    directory.mkdir(parents=True)
    if method in OURS:
        command = [*DPI, "train", f"env={task}", *OURS[method]]
        command += [f"+env.kwargs.{name}={value}" for name, value in kwargs.items()]
        command += [f"seed={seed}", f"steps={arguments.steps}", f"out={directory}"]
    else:
        command = [arguments.peer_python, str(Path(__file__).with_name("run_peer.py")), method, task]
        command += [f"--kwargs={json.dumps(kwargs)}", f"--seed={seed}", f"--seconds={arguments.peer_seconds}"]
        command += [f"--out={directory}"]
    print(f"{method} on {task}, seed {seed}", flush=True)
    (directory / "usage.json").write_text(json.dumps(measure(*command, **ONE_THREAD)._asdict()))


def tabulate(results: dict[str, dict[str, list[Run]]]) -> str:
    lines = [
        "| task | method | steps | mean last return | each seed | median seconds to goal | whole command | memory |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for task, methods in results.items():
        for method, runs in methods.items():
            last, goal = [run.returns[-1] for run in runs], TASKS[task].goal
            reached = np.median([run.seconds_to(goal) for run in runs])
            cells = (
                task,
                method,
                f"{np.mean([run.steps[-1] for run in runs]):,.0f}",
                f"{np.mean(last):.0f}",
                ", ".join(f"{value:.0f}" for value in last),
                f"{goal} in {reached:.0f}" if np.isfinite(reached) else f"{goal} not reached",
                f"{max(run.usage['processor_seconds'] for run in runs):.0f} s",
                f"{max(run.usage['gigabytes'] for run in runs):.1f} GB",
            )
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def draw(results: dict[str, dict[str, list[Run]]], path: Path) -> None:
    """Thin lines are seeds, and thick ones their mean."""
    figure = Figure((3.8 * len(results), 7.2), layout="constrained")
    columns = figure.subplots(2, len(results), sharey="col", squeeze=False).T
    for (task, methods), (by_steps, by_seconds) in zip(results.items(), columns, strict=True):
        for (method, runs), (axes, name) in itertools.product(
            methods.items(), ((by_steps, "steps"), (by_seconds, "seconds"))
        ):
            colour, shared = f"C{METHODS.index(method)}", min(len(run.returns) for run in runs)
            for run in runs:
                axes.plot(getattr(run, name), run.returns, color=colour, alpha=0.3, linewidth=0.7)
            mean = np.mean([(getattr(run, name)[:shared], run.returns[:shared]) for run in runs], 0)
            axes.plot(*mean, color=colour, linewidth=2, label=f"{method} (n={len(runs)})")
        for (name, returns), marker in zip(TASKS[task].published.items(), "*s^", strict=True):
            by_steps.plot(PUBLISHED_STEPS, returns, marker, color="black", fillstyle="none", label=f"{name}, v4")
        by_seconds.axhline(TASKS[task].goal, color="grey", linestyle=":")
        by_steps.set(title=task, xlabel="environment steps", xscale="log", xlim=(4000, None))
        by_seconds.set(xlabel="processor seconds of training")
        entries = by_steps.get_legend_handles_labels()
        by_seconds.legend(*entries, fontsize=7, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    for axes in columns[0]:
        axes.set_ylabel("return")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench-returns"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["neural", "trpo", "sac", "crossq"])
    parser.add_argument("--seeds", nargs="*", type=int, default=range(5), help="with none, only draw what is there")
    parser.add_argument("--steps", type=int, default=50_000, help="the budget of dpi's runs")
    parser.add_argument("--peer-seconds", type=float, default=300, help="the peers' budget of processor time")
    parser.add_argument("--peer-python", default=".peers/bin/python", help="has sb3-contrib and sbx-rl")
    arguments = parser.parse_args()
    if arguments.seeds and set(arguments.methods) & set(PEERS) and not shutil.which(arguments.peer_python):
        parser.error(f"the peers need {arguments.peer_python}. Run make bench-returns, or give --peer-python")

    for seed, task, method in itertools.product(arguments.seeds, arguments.tasks, arguments.methods):
        run_job(method, task, seed, arguments)
    results: dict[str, dict[str, list[Run]]] = {}
    for task, method in itertools.product(TASKS, METHODS):
        if finished := sorted((arguments.out / task / method).glob("seed*/usage.json")):
            results.setdefault(task, {})[method] = [Run.read(path.parent) for path in finished]
    if not results:
        parser.error(f"{arguments.out} holds no finished job. Give --seeds")
    draw(results, arguments.out / "returns.png")
    (arguments.out / "returns.md").write_text(table := tabulate(results))
    print(table, f"Figure: {arguments.out / 'returns.png'}", sep="\n")


if __name__ == "__main__":
    main()
