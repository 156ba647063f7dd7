"""Train the ready tasks with their defaults on makers' models, and judge each run in plain MuJoCo."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from judge_robot import judge_run

DRONE = Path(__file__).parent.parent / "examples" / "robots" / "drone.xml"
JOBS = {
    "go1": "env=walk env.path=unitree_go1/scene.xml",
    "g1": "env=walk env.path=unitree_g1/scene_mjx.xml",
    "reach": "env=reach env.path=franka_emika_panda/scene.xml env.tip=body.hand",
    "lift": "env=lift env.path=franka_emika_panda/mjx_single_cube.xml env.tip=site.gripper env.object=body.box",
    "fly": "env=fly env.path=DRONE",
    "spot": "env=walk env.path=boston_dynamics_spot/scene.xml",
    "barkour": "env=walk env.path=google_barkour_vb/scene.xml",
    "berkeley": "env=walk env.path=berkeley_humanoid/scene.xml",
    "h1": "env=walk env.path=unitree_h1/scene.xml",
    "t1": "env=walk env.path=booster_t1/scene.xml",
}


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("menagerie", type=Path, help="a clone of MuJoCo Menagerie")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--out", type=Path, default=Path("runs/bench-robots"))
    arguments = parser.parse_args()
    for job in arguments.jobs:
        words = [word.replace("DRONE", str(DRONE)) for word in JOBS[job].split()]
        with tempfile.TemporaryDirectory() as cache:  # so the first seed compiles, as a first run does
            variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "DPI_THREADS": "1"}
            for seed in arguments.seeds:
                run, began = (arguments.out / f"{job}-{seed}").absolute(), child_seconds()
                command = [sys.executable, "-m", "dpi_cli", "train", *words, f"seed={seed}", f"out={run}"]
                subprocess.run(command, cwd=arguments.menagerie, env=variables, check=True, stdout=subprocess.DEVNULL)
                row = {"job": job, "seed": seed, "cpu_seconds": round(child_seconds() - began)}
                print(json.dumps(row | judge_run(run)), flush=True)


if __name__ == "__main__":
    main()
