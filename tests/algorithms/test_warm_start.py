import jax
import numpy as np
import pytest
from robots import REINFORCE, SLIDER, assert_refused, write_files
from support import QUICK_RUN, timeless_rows

from dpi_cli import api
from dpi_cli.policies.stochastic import GaussianPolicy
from dpi_cli.policies.storage import load_policy


def test_an_earlier_runs_weights_are_copied_and_survive_the_first_batch(dpi, tmp_path):
    assert dpi("train", *QUICK_RUN, "iterations=3", "out=first").code == 0
    assert dpi("train", *QUICK_RUN, "start=first", "iterations=1", "out=second").code == 0
    start = timeless_rows("second")[0]
    assert (start["steps"], start["eval_cost"]) == (0, timeless_rows("first")[-1]["eval_cost"])

    controller = load_policy(tmp_path / "first" / "policy.safetensors").policy
    observations = np.random.default_rng(0).normal(1, 0.1, (50, 4)).astype(np.float32)
    adapt = jax.jit(lambda own, seen: GaussianPolicy.around(own, 0.5).adapted_to(seen, np.ones(50, bool), 1.0))
    adapted = adapt(controller, observations).controller
    np.testing.assert_allclose(adapted.normalizer.mean, observations.mean(0), rtol=1e-5)
    np.testing.assert_allclose(adapted(observations), controller(observations), atol=1e-4)

    assert_refused(dpi("train", *SLIDER, "algo=trpo_gae", "start=first"), "4 observations")
    assert_refused(dpi("train", "env=cartpole", *REINFORCE, "start=first"), "cannot begin with another policy")
    assert dpi("train", *QUICK_RUN, "iterations=4", "out=first").code == 0
    assert_refused(dpi("train", *QUICK_RUN, "start=first", "iterations=1", "out=second"), "start.digest")


def test_the_imitation_of_an_unstable_systems_expert_holds_it(dpi):
    """The learner strays far beyond the expert's states, so the normaliser must follow the labels."""
    assert dpi("train", "env=helicopter_hover", "algo=trpo_gae", "start=builtin", "iterations=0", "out=run").code == 0
    row = timeless_rows("run")[0]
    assert (row["steps"], row["episodes"]) == (4000, 40)
    assert row["eval_cost"] < 60  # the expert's is 35


@pytest.mark.parametrize(
    ("environment", "action", "observations", "expected"),
    [
        (SLIDER, "[-observation[0]]", [[0.6, 0.1], [0.8, 0.1]], [[-0.6], [-0.8]]),
        (("env=gym", "env.id=CartPole-v1"), "observation[3] > 0", [[0, 0, 0, 0.2], [0, 0, 0, -0.2]], [1, 0]),
    ],
    ids=["continuous", "discrete"],
)
def test_an_expert_is_imitated_within_the_budget(dpi, tmp_path, environment, action, observations, expected):
    write_files(tmp_path, {"teacher.py": f"def act(observation):\n    return {action}\n"})
    words = ("train", *environment, "algo=trpo_gae", "start=teacher.py:act", "start.steps=800", "eval.episodes=3")
    assert_refused(dpi(*words, "steps=0"), "takes 800 steps")
    assert dpi(*words, "iterations=0", "out=run").code == 0
    assert 0 < timeless_rows("run")[0]["steps"] <= 800
    np.testing.assert_allclose(api.load_policy("run")(observations), expected, atol=0.05)
