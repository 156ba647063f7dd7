"""Stable-Baselines3's PPO on a ready task, for a given processor time, judged as dpi's runs are.

python scripts/robot_peer.py SECONDS env=walk env.path=scene.xml
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
import torch
from judge_robot import judge
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from dpi_cli.cli.compose import run_settings
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.policies.controller import ActionTransform, Controller
from dpi_cli.policies.storage import SavedPolicy, encode_policy, load_policy

ENVIRONMENTS, STEPS_BETWEEN_CHECKS = 8, 16_384
REPORTED_SHARES = (0.1, 0.5, 1.0)
PPO_SETTINGS: dict[str, Any] = {"n_steps": 512, "batch_size": 512, "n_epochs": 5, "learning_rate": 5e-4}


class SensedEnvironment(gymnasium.Env):
    """The task as its policy meets it: the noisy sensors, and the negated cost as the reward."""

    def __init__(self, task: Any, cost: Any) -> None:
        self._spec, self._simulator, self._cost = task.spec, task.simulator({}), cost
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (task.spec.sensed_size,))
        self.action_space = gymnasium.spaces.Box(task.spec.action_low, task.spec.action_high)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._time = 0
        return self._sensed(self._simulator.reset(int(self.np_random.integers(2**31)))), {}

    def step(self, action: np.ndarray) -> Any:
        state, _, fell, _ = self._simulator.step(action)
        self._time += 1
        return self._sensed(state), -float(self._cost(state, action)), fell, self._time >= self._spec.horizon, {}

    def _sensed(self, state: np.ndarray) -> np.ndarray:
        noisy = state + self._spec.structure.sensor_noise * self.np_random.normal(size=len(state))
        return noisy[: self._spec.sensed_size].astype(np.float32)


def as_saved_policy(model: PPO, statistics: Any, spec: Any) -> SavedPolicy:
    layers = [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]
    weights = tuple(layer.weight.detach().numpy().T for layer in layers)
    network = Mlp(weights, tuple(layer.bias.detach().numpy() for layer in layers), "tanh")
    unsensed = (0, spec.observation_size - spec.sensed_size)
    mean, scale = np.pad(statistics.mean, unsensed), np.pad(np.sqrt(statistics.var + 1e-8), unsensed, "edge")
    normalizer = Normalizer(*np.float32([mean, scale, scale]))
    with tempfile.TemporaryDirectory() as folder:
        controller = Controller(normalizer, network, ActionTransform.for_task(spec, "clip"))
        (path := Path(folder, "policy")).write_bytes(encode_policy(controller, spec, 0))
        return load_policy(path)


def main(seconds: float, words: list[str]) -> None:
    torch.set_num_threads(1)
    settings = run_settings(words)
    task, discount = settings.env.build(), settings.algo.discount
    cost = jax.jit(lambda state, action: task.spec.cost(state, action))
    environments = DummyVecEnv([lambda: SensedEnvironment(task, cost)] * ENVIRONMENTS)
    environments = VecNormalize(environments, clip_obs=np.inf, gamma=discount)
    networks = {"net_arch": [128, 128], "log_std_init": -1.0}
    model = PPO("MlpPolicy", environments, gamma=discount, policy_kwargs=networks, seed=settings.seed, **PPO_SETTINGS)
    trained = 0.0
    for share in REPORTED_SHARES:
        while trained < share * seconds:
            began = time.process_time()
            model.learning_rate = PPO_SETTINGS["learning_rate"] * (1 - trained / seconds)
            model.lr_schedule = lambda _: model.learning_rate
            model.learn(STEPS_BETWEEN_CHECKS, reset_num_timesteps=False)
            trained += time.process_time() - began
        scores = judge(settings.to_dict()["env"], as_saved_policy(model, environments.obs_rms, task.spec))
        print(json.dumps({"cpu_seconds": round(trained), "steps": model.num_timesteps} | scores), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
