"""Run directories with chosen scores, for reports whose right answers are known."""

import json
from pathlib import Path

import yaml


def write_run(
    path, scores, seed=0, status="finished", env="cartpole", algo="trpo_gae", metric="eval_cost", every=100, **more
):
    """An evaluation every `every` steps, which take a tenth as many episodes and a hundredth as many seconds."""
    path = Path(path)
    path.mkdir(parents=True)
    config = {"env": {"name": env}, "algo": {"name": algo, **more.pop("options", {})}, "seed": seed, "steps": 1000}
    (path / "config.yaml").write_text(yaml.safe_dump(config | {"out": str(path)} | more))
    rows = [
        {"iteration": index, "steps": index * every, "episodes": index * every // 10, "seconds": index * every / 100}
        | {metric: score}
        for index, score in enumerate(scores)
    ]
    (path / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    if status:
        (path / "summary.json").write_text(json.dumps({"status": status, "format_version": 1}))
    return path


def write_group(parent, last_scores, **settings):
    for seed, score in enumerate(last_scores):
        write_run(Path(parent) / f"seed{seed}", [100, 50, score], seed, **settings)
