"""iLQR on a task's true model: the reference cost of the cartpole and the helicopter, and a built-in expert."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dpi_cli.core.policy import Policy
from dpi_cli.numerics.arrays import AnyArray, select
from dpi_cli.numerics.riccati import Quadratic, Solution, Stage, backward_pass
from dpi_cli.tasks.jax_task import JaxTask

ITERATIONS = 60
STEP_SIZES = (1.0, 0.5, 0.25, 0.1, 0.03, 0.01)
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

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch noise"],
    ) -> tuple[Float[AnyArray, "*batch action"], Float[AnyArray, "*batch action"]]:
        offset = observation - self.observations[time]
        wanted = self.actions[time] + (self.feedback[time] * offset[..., None, :]).sum(-1)
        return wanted, wanted.clip(self.low, self.high)


class _Plan(NamedTuple):
    observations: Float[Array, "time state"]
    actions: Float[Array, "time action"]
    cost: Float[Array, ""]


@eqx.filter_jit
def solve_ilqr(task: JaxTask) -> TrackingController:
    """Plan from the zero observation, the middle of the start states. At an equilibrium this is finite-horizon LQR."""
    spec, cost = task.spec, task.spec.cost
    assert cost is not None
    states, actions, horizon = spec.observation_size, spec.action_size, spec.horizon

    def expand(observation: Float[Array, " state"], action: Float[Array, " action"]) -> Stage:
        transition = jnp.hstack(jax.jacfwd(task.predict, (0, 1))(observation, action))
        to_arguments = jnp.vstack([transition, jnp.eye(actions, states + actions, states)])
        gradient, hessian = cost.expand(task.predict(observation, action), action)
        return Stage(transition, jnp.zeros(states), gradient @ to_arguments, to_arguments.T @ hessian @ to_arguments)

    def solve(plan: _Plan) -> Solution:
        return backward_pass(jax.vmap(expand)(plan.observations, plan.actions), jnp.ones(actions), UNDAMPED)

    def follow(plan: _Plan, solution: Solution, step_size: Float[Array, ""]) -> _Plan:
        def step(observation: Array, planned: tuple[Array, ...]) -> tuple[Array, _Plan]:
            reference, action, feedback, feedforward = planned
            action += step_size * feedforward + feedback @ (observation - reference)
            action = jnp.clip(action, spec.action_low, spec.action_high)
            reached = task.predict(observation, action)
            return reached, _Plan(observation, action, cost(reached, action))

        planned = (plan.observations, plan.actions, solution.feedback, solution.feedforward)
        flown = jax.lax.scan(step, jnp.zeros(states), planned)[1]
        return flown._replace(cost=jnp.nan_to_num(flown.cost.sum(), nan=jnp.inf))

    def improve(_: Any, plan: _Plan) -> _Plan:
        trials = jax.vmap(follow, (None, None, 0))(plan, solve(plan), jnp.array(STEP_SIZES))
        best = jax.tree.map(lambda values: values[jnp.argmin(trials.cost)], trials)
        return select(best.cost < plan.cost, best, plan)

    # The first plan is to sit at the target. It may not be flyable, but its feedback gives a plan that is.
    plan = _Plan(jnp.zeros((horizon, states)), jnp.zeros((horizon, actions)), jnp.float32(jnp.inf))
    plan = jax.lax.fori_loop(0, ITERATIONS, improve, plan)
    solution = solve(plan)
    return TrackingController(
        plan.observations, plan.actions, solution.feedback, solution.cost_to_go, spec.action_low, spec.action_high
    )
