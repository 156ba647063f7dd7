"""Labellers: from the states that a policy visited to the expert's quadratic Q at each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from dpi_cli.algorithms.imitation.branching import ActionValues, Brancher, JaxBrancher, MujocoBrancher, Probes, Visits
from dpi_cli.algorithms.imitation.experts import raw_observations
from dpi_cli.algorithms.imitation.ilqr import TrackingController
from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace
from dpi_cli.algorithms.imitation.loading import LoadedExpert, ValueFunction
from dpi_cli.algorithms.imitation.quadratic_q import Latents, fit_quadratic_q, regress_quadratic_q
from dpi_cli.algorithms.imitation.settings import CostToGoSettings
from dpi_cli.core.keys import host_generator
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.errors import UserError
from dpi_cli.settings.user_code import describe_fault
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.jax_task import JaxTask
from dpi_cli.tasks.mujoco.physics import is_mujoco


class QuadraticQ(NamedTuple):
    targets: Latents
    curvatures: Float[np.ndarray, "visit latent latent"]
    steps: int = 0
    expert_steps: int = 0


class Labeller:
    """DAgger's labels: the squared distance from the expert's action."""

    def __init__(self, space: LatentSpace) -> None:
        self.space = space

    def most_steps(self) -> int:
        """For one episode."""
        return 0

    def __call__(self, visits: Visits, advised: Latents, key: PRNGKeyArray) -> QuadraticQ:
        """A squashed entry counts by the derivative of tanh, so saturated targets do not dominate the fit."""
        weights = np.where(self.space.squashed, 1 - np.tanh(advised) ** 2, 1)
        return QuadraticQ(advised, weights[:, None] * np.eye(self.space.size))

    def completed(self, labels: Labels) -> Labels:
        """A whole round's labels, with any gaps filled."""
        return labels


class RiccatiLabeller(Labeller):
    """The cost-to-go of an LQR expert, which is quadratic already."""

    def __init__(self, space: LatentSpace, controller: TrackingController) -> None:
        super().__init__(space)
        self._controller, half_range = controller, np.asarray(space.action_transform.half_range)
        gradient = np.asarray(controller.cost_to_go.gradient)[:, -space.size :, None]
        hessian = np.asarray(controller.cost_to_go.hessian)[:, -space.size :, -space.size :]
        self._feedforward = -(np.linalg.pinv(hessian) @ gradient)[..., 0]
        self._curvatures = half_range[:, None] * hessian * half_range

    def __call__(self, visits: Visits, advised: Latents, key: PRNGKeyArray) -> QuadraticQ:
        unclipped = self._controller.act(visits.observations, visits.times, advised[:, :0])[0]
        return QuadraticQ(
            self.space.encode(unclipped + self._feedforward[visits.times]), self._curvatures[visits.times]
        )


class ProbingLabeller(Labeller):
    """Quadratics through the cost-to-go at the expert's action and at two more along each axis, or at every choice."""

    def __init__(self, space: LatentSpace, probed: int, horizon: int, values: Brancher, radius: float) -> None:
        """At most `probed` states of an episode are probed."""
        super().__init__(space)
        self._probed, self._horizon, self._values, self._radius = min(probed, horizon), horizon, values, radius

    def most_steps(self) -> int:
        return self._values.most_steps(
            self._probed, self.space.size if self.space.is_discrete else 2 * self.space.size + 1
        )

    def __call__(self, visits: Visits, advised: Latents, key: PRNGKeyArray) -> QuadraticQ:
        """The probed states are evenly spaced from a random start. The others' curvatures are left as NaN."""
        lengths = np.maximum(np.asarray(visits.rollouts.valid).sum(-1), 1)
        episode = visits.variants, visits.envs
        offset, length = host_generator(key).integers(lengths)[episode], lengths[episode]
        chosen = (visits.times * self._probed + offset) % length < self._probed
        measured = self._probe(visits.take(chosen), advised[chosen], key)
        targets, curvatures = advised.copy(), np.full((*advised.shape, self.space.size), np.nan)
        targets[chosen], curvatures[chosen] = measured.targets, measured.curvatures
        return measured._replace(targets=targets, curvatures=curvatures)

    def completed(self, labels: Labels) -> Labels:
        return regress_quadratic_q(labels, self.space) if self._probed < self._horizon and labels.size else labels

    def _probe(self, visits: Visits, advised: Latents, key: PRNGKeyArray) -> QuadraticQ:
        space, radius, axes = self.space, self._radius, np.eye(self.space.size, dtype=np.float32)
        if space.is_discrete:
            costs, *used = self._values(visits, np.tile(space.action_transform(axes), (len(advised), 1, 1)), key)
            best = np.where(costs[advised > 0] <= costs.min(1), advised.argmax(1), costs.argmin(1))
            ranges = np.nan_to_num(np.ptp(costs, axis=1), posinf=0)
            return QuadraticQ(2 * axes[best] - 1, ranges[:, None, None] * axes, *used)
        # Next to a limit, both probes go on the side that has room.
        down = np.where(advised - radius < space.low, 2 * radius, -radius)
        up = np.where(advised + radius > space.high, -2 * radius, radius)
        offsets = np.concatenate([np.zeros_like(advised)[:, None], down[:, None] * axes, up[:, None] * axes], 1)
        costs, *used = self._values(
            visits, np.asarray(space.action_transform(advised[:, None] + offsets), np.float32), key
        )
        shifts, curvatures = fit_quadratic_q(costs.astype(float), down, up, radius)
        return QuadraticQ(np.clip(advised + shifts, space.low, space.high), curvatures[:, None] * axes, *used)


class _ExpertCritic:
    """An expert's own Q function, in the place of rollouts."""

    def __init__(self, name: str, function: ValueFunction, spec: TaskSpec) -> None:
        self._name, self._function, self._spec = name, function, spec

    def most_steps(self, visits: int, probes: int) -> int:
        return 0

    def __call__(self, visits: Visits, actions: Probes, key: PRNGKeyArray) -> ActionValues:
        observations = np.repeat(raw_observations(visits.observations, self._spec), actions.shape[1], 0)
        try:
            costs = self._function(observations, actions.reshape(len(observations), -1))
            return ActionValues(np.asarray_chkfinite(costs, float).reshape(actions.shape[:2]))
        except Exception as error:
            raise UserError(
                f"The cost-to-go of the expert {self._name} failed. "
                f"It must give one finite number for an observation and an action. {describe_fault(error)}"
            ) from None


def cost_to_go_labeller(
    name: str, loaded: LoadedExpert, task: Task, variants: Sequence[Variant], settings: CostToGoSettings
) -> Labeller:
    space, own, horizon = LatentSpace.for_task(task.spec), loaded.cost_to_go, task.spec.horizon
    if settings.source != "rollouts":
        if isinstance(own, TrackingController):
            return RiccatiLabeller(space, own)
        if own is not None:
            return ProbingLabeller(space, horizon, horizon, _ExpertCritic(name, own, task.spec), settings.probe)
        if settings.source == "expert":
            raise UserError(
                f"The expert {name} has no value function. Drop algo.cost_to_go.source, or use algo=dagger."
            )
    if isinstance(task, JaxTask):
        brancher = JaxBrancher(task, variants, loaded.expert, settings.lookahead)
    elif isinstance(task, HostTask) and is_mujoco(task.simulator({})):
        brancher = MujocoBrancher(task, variants, loaded.expert, settings.lookahead)
    else:
        reason = "algo.cost_to_go.source is rollouts" if own else f"the expert {name} has no value function"
        raise UserError(
            f"There is no cost-to-go: {reason}, and this simulator's state cannot be restored to branch rollouts off. "
            "Use algo=dagger, which needs only the expert's actions."
        )
    return ProbingLabeller(space, settings.branch_states, horizon, brancher, settings.probe)
