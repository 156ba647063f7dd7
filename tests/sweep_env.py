"""A user's environment that can misbehave on request. Files in the working directory switch each fault on."""

import os
import signal
import sys
import time
import traceback
from pathlib import Path

import gymnasium
import numpy as np

FAULTY_STEP = 15
"""Of training, and so in the second iteration. The checks and evaluations are not counted."""


def is_training():
    names = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
    return "advance" in names and "evaluate" not in names


class Drift(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, fault="none"):
        self.fault, self.steps = fault, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.position, {}

    def step(self, action):
        self.steps += is_training()
        if self.steps == FAULTY_STEP and Path(self.fault).exists():
            getattr(self, self.fault)()
        self.position = (self.position + 0.2 * action).astype(np.float32)
        return self.position, -float(self.position[0] ** 2), False, False, {}

    def raises(self):
        raise RuntimeError("the motor is on fire")

    def exits(self):
        sys.exit("the licence has run out")

    def crashes(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def interrupts(self):
        Path(self.fault).unlink()
        signal.raise_signal(signal.SIGINT)

    def is_preempted(self):
        Path(self.fault).unlink()
        Path("gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
        signal.raise_signal(signal.SIGUSR1)

    def waits(self):
        Path(f"worker-{os.getpid()}").write_text(os.environ["PJRT_NPROC"])
        while Path(self.fault).exists():
            time.sleep(0.05)


gymnasium.register("Drift-v0", Drift, max_episode_steps=5)
