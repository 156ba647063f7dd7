"""Train one of the peers, and write its curve in the form of dpi's metrics.jsonl. Needs sb3-contrib and sbx-rl."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, sync_envs_normalization

EVALUATION_EPISODES = 10
EVALUATION_SEED = 10**6


def build(name: str, make: Callable[[], gymnasium.Env], seed: int) -> tuple[Any, Any]:
    """The learner, and environments to evaluate it in."""
    test = DummyVecEnv([make] * EVALUATION_EPISODES)
    if name == "trpo":
        from sb3_contrib import TRPO

        # RL Zoo's general MuJoCo settings.
        settings = {"n_steps": 1024, "cg_max_steps": 25, "n_critic_updates": 20, "learning_rate": 1e-3}
        learner = TRPO("MlpPolicy", VecNormalize(DummyVecEnv([make] * 2)), seed=seed, **settings)
        return learner, VecNormalize(test, training=False, norm_reward=False)

    import sbx

    if name == "crossq":
        return sbx.CrossQ("MlpPolicy", make(), learning_starts=2000, seed=seed), test
    droq = {
        "gradient_steps": 10,
        "policy_delay": 10,
        "qf_learning_rate": 1e-3,
        "policy_kwargs": {"dropout_rate": 0.01, "layer_norm": True},
    }
    return sbx.SAC("MlpPolicy", make(), learning_starts=2000, seed=seed, **(droq if name == "droq" else {})), test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["trpo", "sac", "crossq", "droq"])
    parser.add_argument("task")
    parser.add_argument("--kwargs", type=json.loads, default={})
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, required=True, help="stop after this much processor time in training")
    parser.add_argument("--steps", type=int, default=10**9, help="or after this many steps")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    learner, test = build(arguments.peer, lambda: gymnasium.make(arguments.task, **arguments.kwargs), arguments.seed)
    between_evaluations = {"trpo": 12 * 2048, "sac": 2500}.get(arguments.peer, 1000)
    seconds = processor_seconds = 0.0
    with (arguments.out / "metrics.jsonl").open("w") as file:
        while processor_seconds < arguments.seconds and learner.num_timesteps < arguments.steps:
            began, processor_began = time.perf_counter(), time.process_time()
            learner.learn(between_evaluations, reset_num_timesteps=False)
            seconds += time.perf_counter() - began
            processor_seconds += time.process_time() - processor_began
            if isinstance(test, VecNormalize):
                sync_envs_normalization(learner.get_env(), test)
            test.seed(EVALUATION_SEED + arguments.seed)
            returns = evaluate_policy(learner, test, EVALUATION_EPISODES, return_episode_rewards=True, warn=False)[0]
            row = {"steps": learner.num_timesteps, "seconds": seconds, "eval_return": float(np.mean(returns))}
            print(json.dumps(row), file=file, flush=True)


if __name__ == "__main__":
    main()
