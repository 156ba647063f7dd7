"""Times sweeps and reports as whole commands, with a warm compile cache. It needs an otherwise idle machine.

workers  two joblib workers against one
reuse    one sweep over 20 seeds against 20 separate commands, one after another
report   dpi report on 1,000 runs
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import yaml
from timing import DPI, measure

from dpi_cli.runs.directory import rows_digest

SEEDS = 20
SEPARATE_COMMANDS = 3
"""Separate commands all take the same time, so a few stand for the twenty."""
LINEAR = ("algo=aggrevated_ilqg", "algo.model=linear")


def timed(*words: object) -> float:
    return measure(*DPI, *words).seconds


def workers(scratch: Path) -> None:
    run = ("train", "env=hopper", *LINEAR)
    timed(*run, "iterations=1", f"out={scratch}/warm")
    sweep = (*run, "-m", "steps=30000", "seed=range(0,8)", "hydra/launcher=joblib")
    one, two = (timed(*sweep, f"hydra.launcher.n_jobs={count}", f"out={scratch}/{count}") for count in (1, 2))
    print(f"8 hopper jobs: one worker {one:.0f} s, two workers {two:.0f} s: {one / two:.2f} times the throughput")


def reuse(scratch: Path) -> None:
    for environment in ("cartpole", "helicopter_hover"):
        run = ("train", f"env={environment}", *LINEAR)
        timed(*run, "iterations=1", f"out={scratch}/{environment}-warm")
        alone = [timed(*run, f"seed={seed}", f"out={scratch}/{environment}{seed}") for seed in range(SEPARATE_COMMANDS)]
        separate = SEEDS * np.mean(alone)
        for launcher in ("basic", "joblib"):
            out = f"out={scratch}/{environment}-{launcher}"
            sweep = timed(*run, "-m", f"seed=range(0,{SEEDS})", f"hydra/launcher={launcher}", out)
            times = f"separately {separate:.0f} s, on the {launcher} launcher {sweep:.0f} s"
            print(f"{SEEDS} {environment} seeds: {times}: {separate / sweep:.1f} times the throughput", flush=True)


def report(scratch: Path) -> None:
    """Copies of one real run of 120 iterations, as 5 tasks x 10 settings x 20 seeds with perturbed scores."""
    source, generator = scratch / "source", np.random.default_rng(0)
    timed("train", "env=cartpole", *LINEAR, "iterations=120", "steps=10000000", f"out={source}")
    config = yaml.safe_load((source / "config.yaml").read_text())
    rows = [json.loads(line) for line in (source / "metrics.jsonl").read_text().splitlines()]
    summary = json.loads((source / "summary.json").read_text())
    for task, setting, seed in np.ndindex(5, 10, SEEDS):
        (run := scratch / "many" / f"{task}-{setting}-{seed}").mkdir(parents=True)
        config["env"]["cart_mass"], config["algo"]["expert_kl"], config["seed"] = task + 1, setting / 10, seed
        (run / "config.yaml").write_text(yaml.safe_dump(config))
        factor = generator.lognormal()
        scaled = [row | {"eval_cost": row["eval_cost"] * factor} if "eval_cost" in row else row for row in rows]
        lines = [f"{json.dumps(row)}\n".encode() for row in scaled]
        (run / "metrics.jsonl").write_bytes(b"".join(lines))
        (run / "summary.json").write_text(json.dumps(summary | {"metrics_digest": rows_digest(lines)}))
    files = [f"--out={scratch}/report.{suffix}" for suffix in ("html", "csv", "md", "tex")]
    print(f"1,000 runs: to the terminal {timed('report', scratch / 'many'):.1f} s")
    print(f"1,000 runs: in every format {timed('report', scratch / 'many', *files):.1f} s")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (workers, reuse, report)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](Path(directory))
