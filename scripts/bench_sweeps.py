"""Times sweeps and reports as whole commands, with a warm compile cache. It needs an otherwise idle machine.

workers  two joblib workers against one
reuse    one sweep over 20 seeds against 20 separate commands
report   dpi report on 1,000 runs
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

SEEDS = 20
SEPARATE_COMMANDS = 3
"""Separate commands all take the same time, so a few stand for the twenty."""
LINEAR = ("algo=aggrevated_ilqg", "algo.model=linear")


class Timing(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.1f} s ({self.cpu:.1f} s of CPU)"


def timed(*words: object) -> Timing:
    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])

    before = clocks()
    subprocess.run([sys.executable, "-m", "dpi_cli", *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return Timing(*(clocks() - before))


def workers(scratch: Path) -> None:
    run = ("train", "env=hopper", *LINEAR)
    timed(*run, "iterations=1", f"out={scratch}/warm")
    sweep = (*run, "-m", "steps=30000", "seed=range(0,8)", "hydra/launcher=joblib")
    one, two = (timed(*sweep, f"hydra.launcher.n_jobs={count}", f"out={scratch}/{count}") for count in (1, 2))
    print(f"8 hopper jobs: one worker {one}, two workers {two}: {one.wall / two.wall:.2f} times the throughput")


def reuse(scratch: Path) -> None:
    for environment in ("cartpole", "helicopter_hover"):
        run = ("train", f"env={environment}", *LINEAR)
        timed(*run, "iterations=1", f"out={scratch}/{environment}-warm")
        alone = [timed(*run, f"seed={seed}", f"out={scratch}/{environment}{seed}") for seed in range(SEPARATE_COMMANDS)]
        separate = Timing(*(SEEDS * np.mean(alone, 0)))
        sweep = timed(*run, "-m", f"seed=range(0,{SEEDS})", f"out={scratch}/{environment}")
        ratios = f"{separate.wall / sweep.wall:.1f} times the throughput ({separate.cpu / sweep.cpu:.1f} by CPU time)"
        print(f"{SEEDS} {environment} seeds: separately {separate}, as a sweep {sweep}: {ratios}")


def report(scratch: Path) -> None:
    """Copies of one real run of 120 iterations, as 5 tasks x 10 settings x 20 seeds with perturbed scores."""
    source, generator = scratch / "source", np.random.default_rng(0)
    timed("train", "env=cartpole", *LINEAR, "iterations=120", "steps=10000000", f"out={source}")
    config = yaml.safe_load((source / "config.yaml").read_text())
    rows = [json.loads(line) for line in (source / "metrics.jsonl").read_text().splitlines()]
    for task, setting, seed in np.ndindex(5, 10, SEEDS):
        (run := scratch / "many" / f"{task}-{setting}-{seed}").mkdir(parents=True)
        config["env"]["cart_mass"], config["algo"]["expert_kl"], config["seed"] = task + 1, setting / 10, seed
        (run / "config.yaml").write_text(yaml.safe_dump(config))
        factor = generator.lognormal()
        scaled = [row | {"eval_cost": row["eval_cost"] * factor} if "eval_cost" in row else row for row in rows]
        (run / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in scaled))
        shutil.copy(source / "summary.json", run)
    files = [f"--out={scratch}/report.{suffix}" for suffix in ("html", "csv", "md", "tex")]
    print(f"1,000 runs: to the terminal {timed('report', scratch / 'many')}")
    print(f"1,000 runs: in every format {timed('report', scratch / 'many', *files)}")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (workers, reuse, report)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](Path(directory))
