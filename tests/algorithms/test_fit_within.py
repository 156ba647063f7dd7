"""`algo.fit_within`, which both of the first paper's methods share."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linear_system import TRPO

from dpi_cli.core.fit_within import steps_within
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import TaskSpec
from dpi_cli.errors import UserError
from dpi_cli.runs.experiment import Experiment
from dpi_cli.runs.settings import RunSettings

SPEC = TaskSpec(("x", "y"), -np.ones(1), np.ones(1), 10)


def random_batch(seed, shape=(2, 3, 40), states=2, actions=1):
    generator = np.random.default_rng(seed)
    observations, reached = generator.normal(size=(2, *shape, states)).astype(np.float32)
    latents, costs = (generator.normal(size=size).astype(np.float32) for size in ((*shape, actions), shape))
    (terminated, truncated), valid = generator.random((2, *shape)) < 0.08, np.ones(shape, bool)
    return Rollouts(observations, latents, latents, costs, reached, terminated, truncated, valid, valid, ~valid)


@pytest.mark.parametrize("seed", range(3))
def test_an_episode_counts_until_it_leaves_a_range_and_the_next_one_counts_again(seed):
    batch = random_batch(seed)
    kept = np.asarray(steps_within(batch, {"x": (None, 1.5), "y": (-1.2, 2.0)}, SPEC))
    for lane in np.ndindex(2, 3):
        within = True
        for time, (x, y) in enumerate(batch.observations[lane]):
            within = within and x <= 1.5 and -1.2 <= y <= 2
            assert kept[lane][time] == within
            within = within or batch.terminated[lane][time] or batch.truncated[lane][time]


def trpo(ranges):
    env = {"name": "linear", "schema": "linear_system:LinearSettings"}
    return Experiment(RunSettings.from_dict({"env": env, "algo": {"name": "algo", **TRPO, "fit_within": ranges}}))


def test_trpo_learns_nothing_from_the_steps_after_a_failure():
    ranges = {trpo({}).task.spec.observation_names[0]: [-1.5, 1.5]}
    algorithm, key = trpo(ranges).algorithm, jax.random.key(0)
    spec, state = algorithm.spec, algorithm.init(1, key)
    batch = random_batch(0, (1, 4, 50), spec.observation_size, spec.action_size)
    kept = steps_within(batch, ranges, spec)

    def weights(costs):
        return algorithm.step(state, batch._replace(costs=jnp.asarray(costs)), key)[0].critic.network.weights[0]

    np.testing.assert_array_equal(weights(batch.costs), weights(np.where(kept, batch.costs, 1e4)))
    assert not np.array_equal(weights(batch.costs), weights(np.where(kept, 1e4 * batch.costs**2, batch.costs)))


def test_trpo_names_an_observation_that_does_not_exist():
    with pytest.raises(UserError, match="fit_within observation"):
        trpo({"height": [0, 1]})
