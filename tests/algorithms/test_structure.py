"""Tasks with a `Structure`, and the optional shaping of the cost."""

import dataclasses

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import pytest
from neural_env import SMALL
from support import settings_for

from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.cost import QuadraticCost
from dpi_cli.core.structure import Structure
from dpi_cli.core.task import NOMINAL, TaskSpec
from dpi_cli.dynamics.model import Transitions
from dpi_cli.dynamics.settings import WorldModelSettings
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.tasks.jax_task import JaxTask

GAIN = 0.5


def observe(position, goal):
    """The goal's offset is measured twice: exactly, and by a very noisy sensor."""
    return jnp.stack([goal - position, goal - position, position, goal])


class Goal(Structure):
    def complete(self, observation, action, predicted):
        return observe(predicted[0], observation[3])

    def relabel(self, observation, key):
        return observe(observation[2], jax.random.uniform(key, minval=-1, maxval=1))


class Reach(JaxTask):
    """The goal is always 0 in the data, so only relabelling can teach another."""

    def __init__(self):
        limit, cost = np.full(1, 4, np.float32), QuadraticCost(np.eye(4, dtype=np.float32)[0], np.zeros(4), 0.0)
        structure = Goal(2, np.array([0, 1, 0, 0], np.float32), predicted=(2,), model_inputs=(2,))
        self.spec = TaskSpec(("exact", "noisy", "position", "goal"), -limit, limit, 10, cost=cost, structure=structure)
        self.nominal = {}

    def reset(self, parameters, key):
        return observe(jax.random.uniform(key, minval=-1, maxval=1), 0.0)

    def advance(self, parameters, state, action, key):
        return observe(state[2] + GAIN * action[0], state[3])


def trained(iterations, *words, **changes):
    task = Reach()
    algorithm = msgspec.structs.replace(settings_for("env=gym", "env.id=Pendulum-v1", *words).algo, **changes).build(
        task.spec
    )
    sampler, key = algorithm.sampler(task, NOMINAL), jax.random.key(0)
    state, cursor = algorithm.init(1, key), sampler.start(key)
    for iteration in range(1, iterations + 1):
        collect_key, step_key = jax.random.split(jax.random.key(iteration))
        cursor, sample = sampler.sample(algorithm.explorer(state), cursor, iteration, collect_key)
        state, _ = algorithm.step(state, sample.batch, step_key)
    return algorithm.controller(state)


def test_the_neural_policy_follows_relabelled_goals_and_ignores_a_noisy_sensor():
    controller = trained(14, "algo=aggrevated_neural", *SMALL)
    assert controller.network.weights[0].shape == (2, 16)
    observations = np.stack([observe(0.2, goal) for goal in np.linspace(-0.6, 0.9, 6)])
    actions = controller(observations)
    np.testing.assert_allclose(GAIN * actions[:, 0], observations[:, 0], atol=0.15)
    np.testing.assert_allclose(controller(observations + np.array([0, 0.5, 0, 0])), actions, atol=0.2)


def test_an_unknown_cost_is_learned_from_the_models_inputs():
    spec, settings = (
        dataclasses.replace(Reach().spec, cost=None),
        WorldModelSettings(hidden=(16,), updates=600, memory=500),
    )
    positions, actions = np.random.default_rng(0).uniform(-1, 1, (2, 500)).astype(np.float32)
    before, after = (jax.vmap(observe)(values, 0 * values) for values in (positions, positions + GAIN * actions))
    costs, never = positions**2 + actions, np.zeros(500, bool)
    rows = Transitions(jnp.c_[before, actions], after - before, ~never, costs, never, never.astype(int))

    @jax.jit
    def imagined(rows, key):
        batch, states = jax.tree.map(lambda values: values[None], rows), Normalizer.identity(4)
        model, _ = WorldModel.random(settings, spec, key).fit(settings, batch, states, key)
        return model.step(rows.observations, actions[:, None], jnp.zeros((500, 2)), spec.structure)

    reached, predicted = imagined(rows, jax.random.key(0))
    np.testing.assert_allclose(reached, after, atol=0.05)
    np.testing.assert_allclose(predicted, costs, atol=0.1)


@pytest.mark.parametrize(
    "words", [("algo=trpo_gae", "algo.compensate=true"), ("algo=aggrevated_ilqg", "algo.model=linear")]
)
def test_other_policies_read_only_the_sensed_entries(words):
    controller = trained(3, *words, hidden=())
    observation = np.array([0.5, 0.5, 0, 0.5], np.float32)
    assert controller(observation) > controller(-observation)
    assert controller(observation) == controller(observation + np.array([0, 0, 9, -9], np.float32))
