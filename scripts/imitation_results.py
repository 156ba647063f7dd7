"""Prints the tables of docs/imitation.md. Given a run of `env=hopper` as the expert, the Hopper's rows."""

import argparse
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dpi_cli.cli.compose import run_settings
from dpi_cli.runtime import configure_jax

CLONING = ("algo=dagger", "algo.mixing=1", "algo.regularization=0")
METHODS = {"aggrevate": ("algo=aggrevate",), "dagger": ("algo=dagger",), "behaviour cloning": CLONING}
HIDDEN_SENSORS = "algo.unseen=[0,1,2,3,8,9,10,11,12,13]"
"""The helicopter's controls, velocity and position."""


def run(*words: str) -> list[dict[str, Any]]:
    """The rows that `dpi train WORDS` would log. The last has the processor time too."""
    from dpi_cli.runs.loop import train_in_memory

    began = time.process_time()
    *rows, last = train_in_memory(run_settings(words)).rows
    return [*rows, last | {"cpu_seconds": time.process_time() - began}]


def show(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def spread(values: Iterable[float], form: str = ",.1f") -> str:
    """The median, and the range."""
    low, middle, high = np.quantile(list(values), [0, 0.5, 1])
    return f"{middle:{form}} ({low:{form}} to {high:{form}})"


def gap_closed(task: str, words: Sequence[str], methods: dict[str, Sequence[str]], seeds: int) -> None:
    for name, method in methods.items():
        runs = [run(f"env={task}", *method, *words, f"seed={seed}") for seed in range(seeds)]
        last = [rows[-1] for rows in runs]
        costs = np.array([[row["eval_cost"] - row["expert_cost"] for row in rows] for rows in runs])
        closed = 100 * (1 - costs / costs[:, :1])
        settled = [np.flatnonzero(~(curve >= 95))[-1] + 1 for curve in closed]
        labels = [
            rows[index]["labels"] if index < len(rows) else np.inf for rows, index in zip(runs, settled, strict=True)
        ]
        scores = [spread(row[key] for row in last) for key in ("eval_cost", "mean_cost", "expert_cost")]
        used = [f"{np.median([row[key] for row in last]):,.0f}" for key in ("labels", "expert_steps", "cpu_seconds")]
        readouts = {
            key: min(row[key] for row in last) for key in ("eval_speed", "eval_lowest_height") if key in last[0]
        }
        show(task, name, *scores, f"{closed[:, -1].min():.1f}%", ", ".join(map(str, labels)), *used, readouts)


def stability(seeds: int) -> None:
    words = "env=helicopter_hover", "algo=aggrevate", "algo.hidden=[]", HIDDEN_SENSORS
    for name, method in {"plain": ("algo.regularization=0",), "auto": (), "cloning": CLONING[1:]}.items():
        runs = [run(*words, *method, f"seed={seed}") for seed in range(seeds)]
        costs = [spread((rows[index]["eval_cost"] for rows in runs), ",.0f") for index in (0, 1, -1)]
        show(name, *costs, spread((rows[-1]["theta"] for rows in runs), ".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hopper_expert", nargs="?")
    expert = parser.parse_args().hopper_expert
    configure_jax()
    show("task", "method", "last", "mean", "expert", "least closed", "labels to 95%", "labels", "expert steps", "CPU s")
    if expert:
        gap_closed("hopper", [f"algo.expert={expert}", "env.horizon=100"], METHODS, seeds=3)
        return
    gap_closed("helicopter_hover", [], METHODS, seeds=5)
    gap_closed("helicopter_hover", ["algo.hidden=[64,64]"], {**METHODS, "aggrevated": ("algo=aggrevated",)}, seeds=5)
    show("regularization", "doing nothing", "after round 1", "last", "theta")
    stability(seeds=10)


if __name__ == "__main__":
    main()
