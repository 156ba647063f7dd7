"""Runs each command briefly, so that the libraries that dpi declares are used. `make test-lowest` calls it."""

import argparse
import contextlib
import os
import shlex
import sys
import tempfile
import traceback
from pathlib import Path

from dpi_cli.cli.main import main as dpi

QUICK = "env=cartpole algo=trpo_gae algo.lanes=2 algo.lane_steps=70 algo.hidden=[8] eval.every=420 steps=840"
COMMANDS = (
    f"train {QUICK} tensorboard=true out=trpo",
    f"train -m {QUICK} seed=0,1 hydra/launcher=joblib out=sweep",
    f"train -m {QUICK} hydra/launcher=submitit_local out=submitted",
    "train env=cartpole algo=aggrevated_neural algo.warmup=1 iterations=2 out=neural",
    "train env=hopper algo=aggrevated_ilqg env.horizon=10 iterations=1 eval.episodes=1 out=hopper",
    "train env=garnet algo=aggrevated_vi iterations=2 out=garnet",
    "eval trpo",
    "export trpo --format onnx --out trpo.onnx",
    "train env=cartpole algo=dagger algo.expert=trpo.onnx iterations=2 out=dagger",
    "render trpo --out trpo.mp4",
    f"tune {QUICK} algo.policy_kl=interval(0.01,0.04) seed=0 trials=2 fresh_seeds=1 out=search",
    "render hopper --width 160 --out hopper.gif",
    "train env=Pendulum-v1 env.wrappers=[TimeAwareObservation] algo=trpo_gae algo.hidden=[8] iterations=1 out=gym",
    "report sweep ppo --out report.html",
    "plot sweep --out sweep.png",
)
PROGRESS = "time/total_timesteps,eval/mean_reward\n100,-9.5\n200,-4.0\n"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_STATE_HOME"] = folder
        Path("ppo").mkdir()
        Path("ppo/progress.csv").write_text(PROGRESS)
        failed = [command for command in COMMANDS if not succeeds(command)]
    if failed:
        sys.exit("\n  dpi ".join(["These commands failed:", *failed]))


def succeeds(command: str) -> bool:
    print(f"$ dpi {command}", flush=True)
    try:
        return dpi(shlex.split(command)) == 0
    except Exception:
        traceback.print_exc()
        return False


if __name__ == "__main__":
    main()
