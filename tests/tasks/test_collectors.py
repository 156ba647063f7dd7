import json
import threading

import equinox as eqx
import jax
import numpy as np
import pytest
from counting_env import HORIZON, JaxCounting
from support import settings_for

from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.structure import Structure
from dpi_cli.dynamics.replay import Replay
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.stochastic import GaussianPolicy
from dpi_cli.tasks import lockstep
from dpi_cli.tasks.gymnasium.simulator import GymSimulator

COUNTING = ("env=gym", "env.id=counting_env:Counting-v0", "algo=trpo_gae")


def counting_task(kind):
    if kind == "jax":
        return JaxCounting()
    return settings_for(*COUNTING, "env.kwargs.breaks_above=0.8", f"env.kwargs.broken={kind}").env.build()


@pytest.mark.parametrize("plan", [Plan(40, HORIZON), Plan(5, 56, streaming=True)], ids=["episodes", "streaming"])
@pytest.mark.parametrize("kind", ["jax", "observation", "reward"])
def test_only_whole_true_transitions_are_valid(kind, plan):
    task, key = counting_task(kind), jax.random.key(0)
    policy = GaussianPolicy.around(Controller.random(task.spec, [], "clip", key), 0.5)
    collector = task.collector(plan)
    batch = host_copy(collector.collect(policy, collector.start(key), key)[1])
    valid, (counts, numbers) = batch.valid, batch.observations[batch.valid].T

    assert all(np.isfinite(array).all() for array in batch)
    np.testing.assert_array_equal(batch.next_observations[valid], np.c_[counts + 1, numbers])
    np.testing.assert_array_equal(batch.terminated[valid], (counts == 2) & (numbers < 0.3))
    np.testing.assert_array_equal(batch.truncated[valid], counts == HORIZON - 1)
    assert batch.terminated.any() and batch.truncated.any() and batch.failed.any()
    # An episode that is still under way when a streaming batch ends has not failed yet.
    assert batch.observations[..., :-3, 1].max() <= 0.8
    assert batch.stepped.sum() == valid.sum() + 4 * batch.failed.sum()


def test_an_environment_that_keeps_failing_ends_the_run_with_its_cause(dpi, tmp_path):
    result = dpi("train", *COUNTING, "env.kwargs.breaks_above=0", "algo.hidden=[]", "algo.lane_steps=50", "out=run")
    assert result.code != 0 and "NaN" in result.err
    assert json.loads((tmp_path / "run/summary.json").read_text())["status"] == "failed"


def test_the_replay_keeps_the_newest_valid_rows():
    replay = Replay.empty(jax.numpy.zeros(8))
    for start in (0, 10, 20):
        rows = np.arange(start, start + 10, dtype=np.float32)
        replay = jax.jit(Replay.add)(replay, rows, rows % 2 == 1)
    assert set(np.asarray(replay.sample(400, jax.random.key(0)))) == set(range(15, 30, 2))


@pytest.mark.parametrize("plan", [Plan(4, 60), Plan(4, 60, streaming=True)], ids=["episodes", "streaming"])
def test_a_second_thread_changes_no_number(plan, monkeypatch):
    task, key = settings_for("env=gym", "env.id=Hopper-v5").env.build(), jax.random.key(0)
    policy = GaussianPolicy.around(Controller.random(task.spec, [], "clip", key), 0.5)
    monkeypatch.setattr(lockstep, "RETRY_LENGTH", 1)
    monkeypatch.setattr(lockstep, "RETRY_PERIOD", 2)
    step, batches, threads = GymSimulator.step, [], set()
    monkeypatch.setattr(GymSimulator, "step", lambda *both: threads.add(threading.get_ident()) or step(*both))
    for count in (1, 2):
        monkeypatch.setenv("DPI_THREADS", str(count))
        collector = task.collector(plan)
        # On a busy machine the first thread may do a whole batch before the second wakes.
        for _ in range(100):
            batches.append(host_copy(collector.collect(policy, collector.start(key), key)[1]))
            if len(threads) == count:
                break
        assert len(threads) == count
    assert batches[0].terminated.any()
    jax.tree.map(np.testing.assert_array_equal, batches[0], batches[-1])


@pytest.mark.parametrize(
    "words",
    [COUNTING, ("env=gym", "env.id=Pendulum-v1"), ("env=gym", "env.id=Hopper-v5", "env.wrappers=[ClipAction]")],
)
def test_other_peoples_code_stays_on_one_thread(words):
    assert not settings_for(*words).env.build().is_thread_safe()


class NoisySensors(Structure):
    complete = relabel = None


class Echo(Policy):
    def act(self, observation, time, noise):
        return observation, 0 * observation[..., :1]


@pytest.mark.parametrize("kind", ["jax", "observation"])
def test_sensor_noise_reaches_the_policy_and_nothing_else(kind):
    clean, key = counting_task(kind), jax.random.key(0)
    structure = NoisySensors(2, np.float32([0, 0.1]), (0, 1), (0, 1))
    noisy = eqx.tree_at(lambda task: task.spec.structure, clean, structure, is_leaf=lambda leaf: leaf is None)

    def batch(task, true_state):
        collector = task.collector(Plan(100, HORIZON, true_state=true_state))
        return host_copy(collector.collect(Echo(), collector.start(key), key)[1])

    truth, seen, true = batch(clean, False), batch(noisy, False), batch(noisy, True)
    errors = (seen.observations - truth.observations)[truth.valid]
    np.testing.assert_allclose(errors.std(0), [0, 0.1], rtol=0.15)
    np.testing.assert_array_equal(seen.latents, seen.observations)
    np.testing.assert_array_equal(true.latents, seen.observations)
    np.testing.assert_array_equal(true.observations, truth.observations)
    np.testing.assert_array_equal(seen.next_observations, truth.next_observations)
