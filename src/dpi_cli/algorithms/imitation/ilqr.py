"""iLQR on a task's true model: the reference cost of the cartpole and the helicopter, and a built-in expert."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dpi_cli.algorithms.imitation.experts import Action, Noise, Observation, Time
from dpi_cli.core.policy import Policy
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.numerics.linearize import linearize
from dpi_cli.numerics.riccati import Quadratic, Solution, Stage, backward_pass
from dpi_cli.tasks.jax_task import JaxTask

ITERATIONS = 60
STEP_SIZE = 0.25
UNDAMPED = 1e6
"""A temperature at which the Riccati pass's KL term vanishes beside the cost."""


class TrackingController(Policy):
    """Time-varying linear feedback about a planned trajectory."""

    observations: Float[Array, "time state"]
    actions: Float[Array, "time action"]
    feedback: Float[Array, "time action state"]
    cost_to_go: Quadratic
    """At each time, over the offsets of the observation and the action from the plan."""
    low: Float[AnyArray, " action"]
    high: Float[AnyArray, " action"]

    def act(self, observation: Observation, time: Time, noise: Noise) -> tuple[Action, Action]:
        offset = observation - self.observations[time]
        wanted = self.actions[time] + (self.feedback[time] * offset[..., None, :]).sum(-1)
        return wanted, wanted.clip(self.low, self.high)


class _Plan(NamedTuple):
    observations: Float[Array, "time state"]
    actions: Float[Array, "time action"]


@eqx.filter_jit
def solve_ilqr(task: JaxTask) -> TrackingController:
    """Plan from the zero observation, the middle of the start states. At an equilibrium this is finite-horizon LQR."""
    spec, cost = task.spec, task.spec.cost
    assert cost is not None
    states, actions, horizon = spec.observation_size, spec.action_size, spec.horizon

    def transition(observations: Array, actions: Array) -> tuple[Array, Array]:
        return jax.vmap(task.predict)(observations, actions), actions

    def solve(plan: _Plan) -> tuple[Stage, Solution]:
        reached = transition(*plan)[0]
        costs = Quadratic(*jax.vmap(cost.expand)(reached, plan.actions))
        stages = linearize(transition, *plan, costs, reached - jnp.roll(plan.observations, -1, 0))
        return stages, backward_pass(stages, jnp.ones(actions), UNDAMPED)

    def improve(_: Any, plan: _Plan) -> _Plan:
        def step(offset: Array, stage_and_expert: tuple[Stage, Solution]) -> tuple[Array, _Plan]:
            stage, expert = stage_and_expert
            change = expert.feedforward + expert.feedback @ offset
            return stage.transition @ jnp.concatenate([offset, change]) + stage.drift, _Plan(offset, change)

        changes = jax.lax.scan(step, jnp.zeros(states), solve(plan))[1]
        return jax.tree.map(lambda planned, change: planned + STEP_SIZE * change, plan, changes)

    # Multiple shooting: the first plan sits at the target, and its defects close step by step. Single
    # shooting from an unstable plan ends in poor local optima.
    at_target = _Plan(jnp.zeros((horizon, states)), jnp.zeros((horizon, actions)))
    plan = jax.lax.fori_loop(0, ITERATIONS, improve, at_target)
    _, solution = solve(plan)
    return TrackingController(
        plan.observations, plan.actions, solution.feedback, solution.cost_to_go, spec.action_low, spec.action_high
    )
