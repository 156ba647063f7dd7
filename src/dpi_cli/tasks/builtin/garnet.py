"""Garnet: a random finite MDP with few successors for each state and action."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.core.finite import FiniteSpec, TablePolicy
from dpi_cli.core.policy import Policy
from dpi_cli.numerics.bellman import Mdp, Table, evaluate_policy, optimal_values
from dpi_cli.tasks.builtin.settings import GarnetSettings
from dpi_cli.tasks.jax_task import JaxTask, Parameters

MDP_STREAM = (0, 2**31)
"""Keeps an MDP's random numbers apart from those of the run with the same seed."""


def draw_mdp(settings: GarnetSettings, instance: int) -> Mdp:
    generator = np.random.default_rng([instance, *MDP_STREAM])
    states, slots, pairs = settings.states, settings.branching, (settings.states, settings.actions)
    successors = np.zeros((slots, *pairs), np.int32)
    for slot, last in enumerate(range(states - slots, states)):  # Floyd's way to choose without replacement
        drawn = generator.integers(last + 1, size=pairs)
        successors[slot] = np.where((successors[:slot] == drawn).any(0), last, drawn)
    # Cut points in float32 are multiples of 2^-24, so the gaps between them sum to exactly 1.
    cuts = np.sort(generator.random((slots - 1, *pairs), np.float32), 0)
    probabilities = np.diff(cuts, axis=0, prepend=np.float32(0), append=np.float32(1))
    costs = generator.random(pairs, np.float32)
    return Mdp(jnp.asarray(successors), jnp.asarray(probabilities), jnp.asarray(costs), np.array(settings.discount))


@jax.jit
def _exact_cost(mdp: Mdp, policy: Table | None) -> Float[Array, ""]:
    """J from a uniform start, in float64. Without a policy, the least J."""
    mdp = mdp._replace(probabilities=mdp.probabilities.astype(float), costs=mdp.costs.astype(float))
    if policy is None:
        return optimal_values(mdp).level
    return evaluate_policy(mdp, policy / policy.astype(float).sum(-1, keepdims=True)).level


def exact_cost(mdp: Mdp, policy: Table | None = None) -> float:
    with jax.enable_x64(True):
        return float(_exact_cost(mdp, policy))


class Garnet(JaxTask):
    mdp: Mdp
    optimum: Float[np.ndarray, ""]

    def __init__(self, settings: GarnetSettings) -> None:
        self.mdp, self.nominal = draw_mdp(settings, settings.instance or 0), {}
        self.optimum = np.array(exact_cost(self.mdp))
        self.spec = FiniteSpec(
            ("state",),
            np.zeros(1, np.float32),
            np.full(1, settings.actions - 1, np.float32),
            settings.horizon,
            choices=settings.actions,
            costs=self.mdp.costs,
            discount=np.array(settings.discount),
            branching=settings.branching,
        )

    def reset(self, parameters: Parameters, key: PRNGKeyArray) -> Float[Array, "1"]:
        return jax.random.randint(key, (1,), 0, len(self.mdp.costs)).astype(float)

    def advance(
        self, parameters: Parameters, state: Float[Array, "1"], action: Float[Array, "1"], key: PRNGKeyArray
    ) -> Float[Array, "1"]:
        row, column = _pair(state, action)
        slot = jnp.sum(jnp.cumsum(self.mdp.probabilities[:, row, column])[:-1] <= jax.random.uniform(key))
        return self.mdp.successors[slot, row, column][None].astype(float)

    def step_cost(
        self, state: Float[Array, "1"], action: Float[Array, "1"], reached: Float[Array, "1"]
    ) -> Float[Array, ""]:
        return self.mdp.costs[_pair(state, action)]

    def exact_metrics(self, policy: Policy) -> dict[str, float]:
        if isinstance(policy, TablePolicy):
            table = policy.probabilities
        else:
            states = np.arange(len(self.mdp.costs), dtype=np.float32)[:, None]
            chosen = jax.device_get(policy).act(states, np.zeros(len(states), int), states[:, :0])[1]
            table = jnp.asarray(chosen == np.arange(self.mdp.costs.shape[1]), float)
        return {"cost": exact_cost(self.mdp, table), "optimum": float(self.optimum)}


def _pair(state: Float[Array, "1"], action: Float[Array, "1"]) -> tuple[Int[Array, ""], Int[Array, ""]]:
    return state[0].astype(int), action[0].astype(int)
