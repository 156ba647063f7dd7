"""The two-stage problem (Convergence of Value Aggregation, equation 8)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.task import TaskSpec
from dpi_cli.tasks.builtin.settings import TwoStageSettings
from dpi_cli.tasks.jax_task import JaxTask, Parameters

QUADRATURE_POINTS = 21


class TwoStage(JaxTask):
    """s1 = 0 and s2 = theta (s1 + a1). The only cost is (s2 - a2)^2."""

    theta: Float[np.ndarray, ""]
    noise: Float[np.ndarray, ""]

    def __init__(self, settings: TwoStageSettings) -> None:
        unlimited = np.full(1, np.inf, np.float32)
        self.spec, self.nominal = TaskSpec(("state", "stage"), -unlimited, unlimited, horizon=2), {}
        self.theta, self.noise = np.array(settings.theta), np.array(settings.noise)

    def reset(self, parameters: Parameters, key: PRNGKeyArray) -> Float[Array, "2"]:
        return jnp.zeros(2)

    def advance(
        self, parameters: Parameters, state: Float[Array, "2"], action: Float[Array, "1"], key: PRNGKeyArray
    ) -> Float[Array, "2"]:
        reached = self.theta * (state[0] + action[0]) + self.noise * jax.random.normal(key)
        return jnp.stack([jnp.where(state[1] == 0, reached, 0), state[1] + 1])

    def step_cost(
        self, state: Float[Array, "2"], action: Float[Array, "1"], reached: Float[Array, "2"]
    ) -> Float[Array, ""]:
        return jnp.where(state[1] == 1, (state[0] - action[0]) ** 2, 0)

    def exact_metrics(self, policy: Policy) -> dict[str, float]:
        """J by Gauss-Hermite quadrature over the noise, which is exact for a linear policy, and the first action x."""
        policy = jax.device_get(policy)

        def act(states: Float[np.ndarray, " point"], stage: int) -> Float[np.ndarray, " point"]:
            stages = np.full(len(states), stage)
            return np.asarray(policy.act(np.c_[states, stages], stages, np.zeros((len(states), 0)))[1])[:, 0]

        points, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS if self.noise else 1)
        first = act(np.zeros(1), 0)[0]
        states = self.theta * first + self.noise * points
        return {"cost": float(np.average((states - act(states, 1)) ** 2, weights=weights)), "x": float(first)}
