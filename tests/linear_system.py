"""A linear-quadratic problem with a known optimum, and some awkward variations of it."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from dpi_cli.core.cost import QuadraticCost
from dpi_cli.core.task import TaskSpec
from dpi_cli.settings.base import EnvSettings
from dpi_cli.tasks.jax_task import JaxTask

HORIZON = 40
DYNAMICS = np.array([[1.0, 0.2], [0.01, 1.0]])
ACTUATORS = np.array([[0.0, 0.1], [0.3, 0.1]])
STATE_WEIGHTS = np.array([1.0, 0.5])

ILQG = {
    "schema": "dpi_cli.algorithms.ilqg.settings:IlqgSettings",
    "model": "linear",
    "hidden": [],
    "hindsight": False,
    "discount": 1.0,
    "expert_kl": 3.0,
    "policy_kl": 0.5,
    "final_policy_kl": 0.05,
    "anneal_iterations": 60,
}
TRPO = {
    "schema": "dpi_cli.algorithms.trpo.settings:TrpoSettings",
    "hidden": [16],
    "lanes": 16,
    "lane_steps": 120,
    "discount": 0.9,
}


class LinearSettings(EnvSettings, frozen=True, kw_only=True):
    builder: ClassVar[str] = "linear_system:LinearSystem"

    cost_scale: float = 1.0
    action_weight: float = 0.2
    twin_actuators: bool = False


class LinearSystem(JaxTask):
    """An unstable system. Its third observation never changes."""

    actuators: np.ndarray

    def __init__(self, settings):
        self.actuators = np.float32(ACTUATORS[:, [0, 0]] if settings.twin_actuators else ACTUATORS)
        weights = np.float32([*STATE_WEIGHTS, 0, settings.action_weight]) * settings.cost_scale
        cost = QuadraticCost(weights[:3], np.zeros(3, np.float32), weights[3:])
        unlimited = np.full(2, np.inf, np.float32)
        self.spec = TaskSpec(("position", "velocity", "constant"), -unlimited, unlimited, HORIZON, cost=cost)
        self.nominal = {"gain": 1.0}

    def reset(self, parameters, key):
        return jnp.append(jax.random.normal(key, (2,)), 7.3)

    def advance(self, parameters, state, action, key):
        return state.at[:2].set(DYNAMICS @ state[:2] + parameters["gain"] * self.actuators @ action)


def optimal_costs(starts, action_weight=0.2):
    """The least cost from each start, by least squares over the whole action sequence."""
    state_map, start_map, rows, targets = np.zeros((2, 2 * HORIZON)), np.eye(2), [], []
    for time in range(HORIZON):
        state_map = DYNAMICS @ state_map + ACTUATORS @ np.eye(2, 2 * HORIZON, 2 * time)
        start_map = DYNAMICS @ start_map
        rows.append(np.sqrt(STATE_WEIGHTS)[:, None] * state_map)
        targets.append(-np.sqrt(STATE_WEIGHTS)[:, None] * start_map @ starts.T)
    rows.append(np.sqrt(action_weight) * np.eye(2 * HORIZON))
    targets.append(np.zeros((2 * HORIZON, len(starts))))
    return np.linalg.lstsq(np.vstack(rows), np.vstack(targets))[1]
