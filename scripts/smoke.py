"""Runs each command briefly, so that every library that dpi declares is used. `make test-lowest` calls it."""

import contextlib
import os
import shlex
import sys
import tempfile

from dpi_cli.cli.main import main as dpi

QUICK = "env=cartpole algo=trpo_gae algo.lanes=2 algo.lane_steps=70 algo.hidden=[8] eval.every=420 steps=840"
COMMANDS = (
    f"train {QUICK} tensorboard=true out=trpo",
    f"train -m {QUICK} seed=0,1 hydra/launcher=joblib out=sweep",
    "train env=cartpole algo=aggrevated_neural algo.warmup=1 iterations=2 out=neural",
    "train env=hopper algo=aggrevated_ilqg env.horizon=10 iterations=1 eval.episodes=1 out=hopper",
    "train env=garnet algo=aggrevated_vi iterations=2 out=garnet",
    "eval trpo",
    "export trpo --format onnx --out trpo.onnx",
    "train env=cartpole algo=dagger algo.expert=trpo.onnx iterations=2 out=dagger",
    "render trpo --out trpo.mp4",
    f"tune {QUICK} algo.policy_kl=interval(0.01,0.04) seed=0 trials=2 fresh_seeds=1 out=search",
    "report sweep",
    "plot sweep --out sweep.png",
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_STATE_HOME"] = folder
        for command in COMMANDS:
            print(f"$ dpi {command}", flush=True)
            if code := dpi(shlex.split(command)):
                sys.exit(code)


if __name__ == "__main__":
    main()
