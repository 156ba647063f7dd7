"""Train the ready tasks with their defaults on makers' models, and judge each run in plain MuJoCo."""

import argparse
import json
import tempfile
from pathlib import Path

from judge_robot import judge_run
from timing import DPI, ONE_THREAD, measure

DRONE = Path(__file__).parent.parent / "examples" / "robots" / "drone.xml"
JOBS = {
    "go1": "env=walk env.path={models}/unitree_go1/scene.xml",
    "g1": "env=walk env.path={models}/unitree_g1/scene_mjx.xml",
    "reach": "env=reach env.path={models}/franka_emika_panda/scene.xml env.tip=body.hand",
    "lift": "env=lift env.path={models}/franka_emika_panda/mjx_single_cube.xml "
    "env.tip=site.gripper env.object=body.box",
    "fly": "env=fly env.path={drone}",
    "spot": "env=walk env.path={models}/boston_dynamics_spot/scene.xml",
    "barkour": "env=walk env.path={models}/google_barkour_vb/scene.xml",
    "berkeley": "env=walk env.path={models}/berkeley_humanoid/scene.xml",
    "h1": "env=walk env.path={models}/unitree_h1/scene.xml",
    "t1": "env=walk env.path={models}/booster_t1/scene.xml",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("menagerie", type=Path, help="a clone of MuJoCo Menagerie")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--out", type=Path, default=Path("runs/bench-robots"))
    arguments = parser.parse_args()
    for job in arguments.jobs:
        words = [word.format(models=arguments.menagerie, drone=DRONE) for word in JOBS[job].split()]
        with tempfile.TemporaryDirectory() as cache:  # so the first seed compiles, as a first run does
            for seed in arguments.seeds:
                run = arguments.out / f"{job}-{seed}"
                command = [*DPI, "train", *words, f"seed={seed}", f"out={run}"]
                usage = measure(*command, JAX_COMPILATION_CACHE_DIR=cache, **ONE_THREAD)
                row = {
                    "job": job,
                    "seed": seed,
                    "cpu_seconds": round(usage.processor_seconds),
                    "gigabytes": round(usage.gigabytes, 1),
                }
                print(json.dumps(row | judge_run(run)), flush=True)


if __name__ == "__main__":
    main()
