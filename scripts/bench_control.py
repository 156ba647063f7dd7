"""aggrevated_ilqg with its defaults on the built-in tasks: the tables of docs/performance.md.

Finished runs are kept, so repeating the command goes on from there.
"""

import argparse
import math
import runpy
from pathlib import Path

import gymnasium
import numpy as np

from dpi_cli import api
from dpi_cli.cli.main import main as dpi
from dpi_cli.runs.directory import RunDirectory

SMOOTH = ("cartpole", "helicopter_hover", "helicopter_funnel")
LOCOMOTION = {"hopper": ("Hopper-v5", 3.2), "half_cheetah": ("HalfCheetah-v5", 5.0), "swimmer": ("Swimmer-v5", 40.0)}
"""The plain Gymnasium body, and the seconds that the exported controller runs it for."""
EPISODES = 5


def train(env: str, algo: str, seed: int, out: Path) -> api.Run:
    return api.train(env=env, algo=algo, seed=seed, out=out / env / algo / f"seed{seed}")


def steps_to(run: api.Run, cost: float) -> float:
    return min((row["steps"] for row in run.metrics if (row.get("eval_cost") or math.inf) <= cost), default=math.inf)


def against_references(env: str, seed: int, out: Path) -> str:
    ours, baseline = (train(env, algo, seed, out) for algo in ("aggrevated_ilqg", "trpo_gae"))
    from dpi_cli.algorithms.imitation.ilqr import solve_ilqr
    from dpi_cli.runs.evaluation import Evaluator

    settings = RunDirectory.open(ours.path).settings()
    task = settings.env.build()
    reference = Evaluator(task, settings.eval.episodes, seed)(solve_ilqr(task)).metrics["cost"]
    goal = 1.1 * baseline.summary["best_eval_cost"]
    return (
        f"last cost {ours.summary['eval_cost'] / reference:.2f} x (i)LQR's {reference:.4g}; "
        f"TRPO-GAE's last {baseline.summary['eval_cost'] / reference:.2f} x "
        f"and best {goal / 1.1 / reference:.2f} x, within 10% in {steps_to(ours, goal)} steps "
        f"against its {steps_to(baseline, goal)}"
    )


def in_plain_gymnasium(env: str, seed: int, out: Path) -> str:
    run, (body, seconds) = train(env, "aggrevated_ilqg", seed, out), LOCOMOTION[env]
    dpi(["export", str(run.path), "--format", "numpy", "--out", str(run.path / "controller.py")])
    controller = runpy.run_path(str(run.path / "controller.py"))
    plain = gymnasium.make(body).unwrapped
    data, repeats, speeds, heights = plain.data, round(controller["CONTROL_PERIOD"] / plain.dt), [], []
    unobserved = data.qpos.size + data.qvel.size - len(controller["OBSERVATION_NAMES"])
    for episode in range(EPISODES):
        plain.reset(seed=1000 + episode)
        start = data.qpos[0]
        for step in range(round(seconds / plain.dt)):
            if step % repeats == 0:
                action = controller["act"](np.concatenate([data.qpos[unobserved:], data.qvel]))
            plain.step(action)
            heights.append(data.body("torso").xpos[2])
        speeds.append((data.qpos[0] - start) / seconds)
    return (
        f"{np.mean(speeds):.2f} m/s (slowest episode {min(speeds):.2f}), lowest torso {min(heights):.2f} m, "
        f"cost {run.summary['eval_cost']:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench-control"))
    parser.add_argument("--envs", nargs="+", choices=[*SMOOTH, *LOCOMOTION], default=[*SMOOTH, *LOCOMOTION])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    arguments = parser.parse_args()
    for env in arguments.envs:
        measure = against_references if env in SMOOTH else in_plain_gymnasium
        for seed in arguments.seeds:
            print(f"{env}, seed {seed}: {measure(env, seed, arguments.out)}", flush=True)


if __name__ == "__main__":
    main()
