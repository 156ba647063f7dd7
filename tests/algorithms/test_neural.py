import equinox as eqx
import jax
import neural_env
import numpy as np
import optax
import pytest
import scipy.linalg
from neural_env import UNSTABLE
from support import settings_for, timeless_rows

from dpi_cli.algorithms.neural.sampler import SHORT_ITERATIONS, RestartingSampler
from dpi_cli.algorithms.neural.schedule import Schedule
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.task import NOMINAL
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import load_policy
from dpi_cli.runs.experiment import Experiment


def test_learns_the_optimal_feedback_in_awkward_units_and_can_start_from_it(dpi, tmp_path):
    result = dpi("train", *UNSTABLE, "steps=5000", "out=run")
    assert result.code == 0
    assert result.out.startswith("aggrevated_neural on")

    growth, gain, effort = neural_env.GROWTH, neural_env.GAIN, neural_env.EFFORT
    discount = settings_for(*UNSTABLE).algo.discount_for(neural_env.HORIZON)
    curvature = scipy.linalg.solve_discrete_are(
        discount**0.5 * growth, discount**0.5 * gain, 1, discount * effort
    ).item()
    feedback = -curvature * growth * gain / (effort + curvature * gain**2)
    positions = np.linspace(-0.8, 0.8, 9)
    controller = load_policy(tmp_path / "run/policy.safetensors").policy
    pushes = (controller(np.stack([neural_env.observe(position) for position in positions]))[:, 0] - 100) / 10
    np.testing.assert_allclose(pushes, feedback * positions, atol=0.12)

    assert dpi("train", *UNSTABLE, "start=run", "steps=1500", "out=second").code == 0
    costs = [row["eval_cost"] for row in timeless_rows("second") if "eval_cost" in row]
    np.testing.assert_allclose(costs, timeless_rows("run")[-1]["eval_cost"], rtol=1e-4)


def test_a_larger_budget_extends_a_run_exactly(dpi):
    for steps, out in ((1750, "whole"), (500, "parts"), (1250, "parts"), (1750, "parts")):
        assert dpi("train", *UNSTABLE, f"steps={steps}", f"out={out}").code == 0
    rows = timeless_rows("whole")
    assert rows == timeless_rows("parts")
    assert [row["entropy"] is None for row in rows[1:]] == [True] * 3 + [False] * 4  # the warm-up


@pytest.mark.parametrize(
    "where",
    [lambda state: state.models.dynamics.members.network, lambda state: state.actor_critic.critics.training.network],
    ids=["model", "critic"],
)
def test_a_dead_network_is_counted_and_then_reported_as_diverged(where):
    with Experiment(settings_for(*UNSTABLE)) as experiment:
        progress, rows = experiment.start(), []
        for iteration in range(7):
            if iteration == 4:
                state = eqx.tree_at(
                    where, progress.arrays.state, replace_fn=lambda tree: optax.tree.scale(np.nan, tree)
                )
                progress = progress._replace(arrays=progress.arrays._replace(state=state))
            progress = experiment.advance(progress)
            rows.append(progress.notes.row)
        assert experiment.has_diverged(progress)
    assert [row["nonfinite_gradients"] > 0 for row in rows] == [False] * 4 + [True] * 3
    assert not any(row["diverged"] for row in rows[:5])


def test_an_ensemble_learns_a_known_cost_on_several_variants(dpi):
    sizes = ("algo.model.hidden=[48,48]", "algo.critic.hidden=[48,48]", "algo.trajectories=24")
    options = ("algo.model.members=2", "variants.train=2")
    assert dpi("train", "env=cartpole", *sizes, *options, "steps=9000", "out=run").code == 0
    rows = timeless_rows("run")
    assert rows[-1]["eval_cost"] < 0.01 * rows[0]["eval_cost"]
    assert 0 < rows[-1]["cost_unit"] < rows[4]["cost_unit"]


@pytest.mark.parametrize(
    ("steps", "horizon", "terminates", "expected"),
    [
        (0, 1000, False, (0.99, 2, 0.2)),
        (0, 1000, True, (0.96, 2, 0.2)),
        (25_000, 1000, True, (0.99, 1.5, -0.4)),
        (50_000, 1000, True, (0.99, 1, -1)),
        (900, 10, True, (0.99, 1, -1)),
        (10**6, 10, True, (0.99, 1, -1)),
    ],
)
def test_the_schedule_reaches_its_settings(steps, horizon, terminates, expected):
    words = ("discount=0.99", "first_reach=0.25", "model_noise=2", "final_model_noise=1", "final_entropy=-1")
    settings = settings_for("env=cartpole", *(f"algo.{word}" for word in words)).algo
    assert tuple(Schedule.after(steps, terminates, settings, horizon)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("horizon", "noise", "entropy"), [(500, 0.6, -1), (1000, 0.91111, -0.46667)])
def test_long_episodes_keep_more_noise_by_default(horizon, noise, entropy):
    schedule = Schedule.after(10**6, False, settings_for("env=cartpole").algo, horizon)
    assert (schedule.model_noise, schedule.target_entropy) == pytest.approx((noise, entropy), rel=1e-4)


def test_episodes_are_cut_short_in_a_ruler_pattern():
    task = settings_for("env=gym", "env.id=Pendulum-v1", "env.horizon=20").env.build()
    sampler, key = RestartingSampler(task, Plan(1, 5, streaming=True), NOMINAL), jax.random.key(0)
    policy, cursor, batches = Controller.random(task.spec, [], "tanh", key), sampler.start(key), []
    for iteration in range(1, SHORT_ITERATIONS + 17):
        cursor, sample = sampler.sample(policy, cursor, iteration, jax.random.key(iteration))
        batches.append(sample.batch)
    steps = jax.tree.map(lambda *parts: np.concatenate(parts, 2)[0, 0], *batches)
    lengths = np.diff(np.flatnonzero(steps.truncated), prepend=-1)
    assert lengths.tolist() == [5] * SHORT_ITERATIONS + [5, 10, 5, 20] * 2
    continues = (steps.next_observations[:-1] == steps.observations[1:]).all(-1)
    np.testing.assert_array_equal(continues, ~steps.truncated[:-1])


@pytest.mark.parametrize(
    ("environment", "algorithm"),
    [
        (("env=hopper",), "aggrevated_neural"),
        (("env=gym", "env.id=Pendulum-v1"), "aggrevated_neural"),
        (("env=gym", "env.id=CartPole-v1"), "trpo_gae"),
    ],
)
def test_it_is_the_default_for_continuous_actions(environment, algorithm):
    assert settings_for(*environment).algo.name == algorithm


def test_the_large_preset_is_the_same_algorithm_with_an_ensemble():
    settings = settings_for("env=cartpole", "algo=aggrevated_neural_large").algo
    assert (settings.name, type(settings)) == ("aggrevated_neural_large", type(settings_for("env=cartpole").algo))
    assert settings.model.members > 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("env=gym", "env.id=CartPole-v1"), "algo=trpo_gae"),
        (("env=cartpole", "algo.model.members=7"), "multiple of algo.model.members"),
        (("env=cartpole", "algo.critic.hidden=[]"), "algo.critic.hidden"),
        (("env=cartpole", "algo.discount=1"), "algo.discount"),
        (("env=cartpole", "algo.good_starts=0.95"), "more than 1"),
    ],
)
def test_refuses_what_it_cannot_run(dpi, tmp_path, words, message):
    result = dpi("train", "algo=aggrevated_neural", "steps=0", *words)
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "runs").exists()
