"""AggreVaTe, DAgger and AggreVaTeD against a fixed expert (Convergence of Value Aggregation, sections 3 and 6)."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from dpi_cli.algorithms.imitation.labelling import Labeller, cost_to_go_labeller
from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace, Reservoir
from dpi_cli.algorithms.imitation.loading import load_expert
from dpi_cli.algorithms.imitation.sampler import ExpertSampler, Round
from dpi_cli.algorithms.imitation.settings import AggrevatedSettings, AggrevateSettings, DaggerSettings
from dpi_cli.algorithms.imitation.stability import ThetaEstimate, update_estimate
from dpi_cli.algorithms.imitation.updates import Objective, fit_network, natural_step, solve_linear
from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.keys import host_generator
from dpi_cli.core.memory import BATCH_COPIES, require_memory
from dpi_cli.core.policy import Policy
from dpi_cli.core.sampler import Sampler
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.errors import unknown_name
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.policies.controller import Controller

AnySettings = DaggerSettings | AggrevateSettings | AggrevatedSettings


class AggregationState(NamedTuple):
    controller: Controller
    mean: Mlp
    """Of the parameters of every policy so far (Theorem 2)."""
    gatherer: Mlp
    """The mean of the policies that gathered `labels`, each by its share of them."""
    labels: Reservoir
    demonstrations: Reservoir
    evidence: ThetaEstimate
    rounds: Int[np.ndarray, ""]


class ValueAggregation(Algorithm[AggregationState]):
    """The labels grow from round to round, so this steps in NumPy and compiles only the network's updates."""

    settings: AnySettings
    spec: TaskSpec
    space: LatentSpace
    seen: Float[np.ndarray, " state"]
    """0 for the observations that only the expert sees, and 1 for the rest."""
    initial: Controller | None
    """The controller to train, in place of a random one of `settings.hidden`."""

    def __init__(self, settings: AnySettings, spec: TaskSpec, initial: Controller | None = None) -> None:
        self.settings, self.spec, self.initial = settings, spec, initial
        self.space = LatentSpace.for_task(spec, initial.action_transform.squash if initial else "clip")
        self.seen = np.ones(spec.observation_size, np.float32)
        rows = {name: row for row, own in enumerate(spec.observation_names) for name in (str(row), own)}
        for name in map(str, settings.unseen):
            if name not in rows:
                raise unknown_name("observation in algo.unseen", name, spec.observation_names)
            self.seen[rows[name]] = 0
        width = spec.observation_size + self.space.size * (self.space.size + 2)
        require_memory(BATCH_COPIES * settings.memory * width, "The labels", "algo.memory")

    def sampler(self, task: Task, variants: Sequence[Variant], length: int | None = None) -> ExpertSampler:
        """Episodes are cut after `length` steps."""
        settings, loaded = self.settings, load_expert(self.settings, task)
        if isinstance(settings, DaggerSettings):
            labeller = Labeller(self.space)
        else:
            labeller = cost_to_go_labeller(settings.expert, loaded, task, variants, settings.cost_to_go)
        return ExpertSampler(settings, task, variants, loaded.expert, labeller, length or task.spec.horizon)

    def init(self, variants: int, key: PRNGKeyArray) -> AggregationState:
        settings, sizes = self.settings, (self.spec.observation_size, self.space.size)
        controller = host_copy(
            self.initial or eqx.filter_jit(Controller.random)(self.spec, settings.hidden, "clip", key)
        )
        network = controller.network
        # Unseen inputs are zero in training, so their weights stay zero.
        np.asarray(network.weights[0])[self.seen[: self.spec.sensed_size] == 0] = 0
        if settings.initial_action is not None:
            np.asarray(network.biases[-1])[:] = self.space.encode(
                np.full(self.spec.action_size, settings.initial_action)
            )
        demonstrated = min(settings.memory, variants * settings.episodes * self.spec.horizon)
        aggregates = Reservoir.empty(settings.memory, *sizes), Reservoir.empty(demonstrated, *sizes)
        evidence = ThetaEstimate(*(np.zeros(()) for _ in ThetaEstimate._fields))
        return AggregationState(controller, network, network, *aggregates, evidence, np.zeros((), np.int64))

    def explorer(self, state: AggregationState) -> Controller:
        return state.controller

    def controller(self, state: AggregationState) -> Controller:
        return state.controller

    def companions(self, state: AggregationState) -> Mapping[str, Policy]:
        return {"mean": dataclasses.replace(state.controller, network=state.mean)}

    def references(self, sampler: Sampler) -> Mapping[str, Policy]:
        assert isinstance(sampler, ExpertSampler)
        return {"expert": sampler.expert}

    def step(self, state: AggregationState, batch: Round, key: PRNGKeyArray) -> tuple[AggregationState, Metrics]:
        settings, generator, rounds = self.settings, host_generator(key), int(state.rounds) + 1
        controller, network, evidence = state.controller, state.controller.network, state.evidence
        # The normaliser is fitted once, while the policy still ignores its input, so that parameters can be averaged.
        # A given controller's parameters are never averaged, so its normaliser follows the labels.
        if (self.initial or state.labels.seen + state.demonstrations.seen == 0) and (new := Labels.joined(batch)).size:
            stored, old = state.labels.kept.observations, controller.normalizer
            earlier = stored * old.scale + old.mean
            normalizer = host_copy(_statistics(np.concatenate([earlier, new.observations * self.seen])))
            stored[:], controller = normalizer(earlier), dataclasses.replace(controller, normalizer=normalizer)
        newest, shown = (
            part._replace(observations=np.asarray(controller.normalizer(part.observations * self.seen)))
            for part in batch
        )
        demonstrations = state.demonstrations.added(shown, generator)
        regularizer = self._regularizer(demonstrations.kept)
        if state.labels.seen and newest.size:
            evidence = update_estimate(
                evidence, network, state.gatherer, newest, state.labels.kept, regularizer, self.space
            )
        labels = state.labels.added(newest, generator)
        gatherer = _blend(state.gatherer, network, newest.size / max(int(labels.seen), 1))
        weight = settings.regularization
        if isinstance(weight, str):
            is_convex = not settings.hidden and not isinstance(settings, AggrevatedSettings)
            weight = evidence.regularization(settings.target_theta, is_convex)

        parts: list[tuple[Labels, float]]
        if isinstance(settings, AggrevatedSettings):
            parts = [(newest, newest.size), (shown, shown.size * settings.warm_start)]
        else:
            parts = [
                (labels.kept, int(labels.seen)),
                (demonstrations.kept, int(demonstrations.seen) * settings.warm_start),
            ]
        parts.append((regularizer, weight * sum(total for _, total in parts)))  # equation 11
        network = self._improve(network, parts, rounds, generator)

        # A warm start's first policy never acts, so it is left out of the mean.
        mean = _blend(state.mean, network, 1 / (rounds + (not settings.warm_start)))
        controller = dataclasses.replace(controller, network=network)
        state = AggregationState(controller, mean, gatherer, labels, demonstrations, evidence, np.array(rounds))
        return state, {"theta": evidence.theta, "regularization": weight}

    def _regularizer(self, demonstrations: Labels) -> Labels:
        """Section 6.2. The distance between actions is measured in the mean curvature, to be as convex as F."""
        if self.settings.regularizer == "cost_to_go" or not demonstrations.size:
            return demonstrations
        curvatures = np.broadcast_to(demonstrations.curvatures.mean(0), demonstrations.curvatures.shape)
        return demonstrations._replace(targets=demonstrations.actions, curvatures=curvatures)

    def _improve(
        self, network: Mlp, parts: Sequence[tuple[Labels, float]], rounds: int, generator: np.random.Generator
    ) -> Mlp:
        """Each part is some labels, and the weight that they share."""
        settings = self.settings
        weights = np.concatenate([np.full(part.size, total / max(part.size, 1)) for part, total in parts])
        objective = Objective(Labels.joined([part for part, _ in parts]), weights, self.space)
        if not objective.importance().any():
            return network
        if isinstance(settings, AggrevatedSettings):
            size = settings.step_size / math.sqrt(rounds)
            return natural_step(network, objective, size, settings.natural_gradient, generator)
        if len(network.weights) > 1:
            return fit_network(network, objective, settings.fit, generator)
        return solve_linear(network, objective)


@jax.jit
def _statistics(observations: Float[np.ndarray, "label state"]) -> Normalizer:
    return Normalizer.identity(observations.shape[1]).blend(
        jnp.asarray(observations), jnp.ones(len(observations), bool), 1
    )


def _blend(old: Mlp, new: Mlp, share: float) -> Mlp:
    return jax.tree.map(
        lambda old, new: np.float32((1 - share) * old.astype(float) + share * new.astype(float)), old, new
    )
