"""Run directories with chosen scores, for reports whose right answers are known."""

import csv
import io
import json
from pathlib import Path

import yaml


def write_run(
    path, scores, seed=0, status="finished", env="cartpole", algo="trpo_gae", metric="eval_cost", every=100, **more
):
    """An evaluation every `every` steps, which take a tenth as many episodes and a hundredth as many seconds.

    A score is a number, or a row's entries. `env` is a name, or the environment's settings.
    """
    summary, env = more.pop("summary", {}), {"name": env} if isinstance(env, str) else env
    path = Path(path)
    path.mkdir(parents=True)
    config = {"env": env, "algo": {"name": algo, **more.pop("options", {})}, "seed": seed, "steps": 1000}
    (path / "config.yaml").write_text(yaml.safe_dump(config | {"out": str(path)} | more))
    rows = [
        {"iteration": index, "steps": index * every, "episodes": index * every // 10, "seconds": index * every / 100}
        | (score if isinstance(score, dict) else {metric: score})
        for index, score in enumerate(scores)
    ]
    (path / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    if status:
        (path / "summary.json").write_text(json.dumps({"status": status, "format_version": 1} | summary))
    return path


def write_group(parent, last_scores, start=(100, 50), **settings):
    for seed, score in enumerate(last_scores):
        write_run(Path(parent) / f"seed{seed}", [*start, score], seed, **settings)


def report(dpi, *words):
    result = dpi("report", *words, "--format", "csv")
    assert result.code == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


def numbers(row, *names):
    return [float(row[name]) for name in names]
