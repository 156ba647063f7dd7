"""These need the sb3 extra."""

import gymnasium
import numpy as np
import pytest
from support import settings_for, timeless_rows

from dpi_cli.algorithms.imitation.loading import load_expert

baselines = pytest.importorskip("stable_baselines3")
vectors = pytest.importorskip("stable_baselines3.common.vec_env")


def trained(kind, name, normalized, **options):
    environment = vectors.DummyVecEnv([lambda: gymnasium.make(name)])
    if normalized:
        environment = vectors.VecNormalize(environment, clip_obs=2.0)
    model = getattr(baselines, kind)("MlpPolicy", environment, seed=0, policy_kwargs={"net_arch": [16]}, **options)
    model.learn(128).save("expert.zip")
    if normalized:
        environment.save("statistics.pkl")
    return model, environment


def loaded(name, *words):
    settings = settings_for("env=gym", f"env.id={name}", "algo=dagger", "algo.expert=expert.zip", *words)
    return load_expert(settings.algo, settings.env.build())


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        ("PPO", "Pendulum-v1", {"n_steps": 64}),
        ("PPO", "Pendulum-v1", {"n_steps": 64, "use_sde": True}),
        ("A2C", "CartPole-v1", {}),
        ("SAC", "InvertedPendulum-v5", {}),
        ("TD3", "Pendulum-v1", {}),
        ("DQN", "CartPole-v1", {}),
    ],
)
def test_its_own_actions_are_reproduced_and_missing_statistics_are_noticed(dpi, kind, name, options):
    model, environment = trained(kind, name, normalized=True, **options)
    observations = np.random.default_rng(0).normal(0, 0.3, (100, *environment.observation_space.shape))
    expected = model.predict(environment.normalize_obs(observations), deterministic=True)[0]
    expert, cost_to_go = loaded(name, "algo.normalizer=statistics.pkl")
    actions = expert.decide(observations, np.zeros(100, int), np.ones(100, bool))
    np.testing.assert_allclose(actions.ravel(), expected.ravel(), atol=1e-6)
    assert (cost_to_go is None) == (kind in ("PPO", "A2C"))
    if kind == "DQN":
        assert np.all(cost_to_go(observations, actions) <= cost_to_go(observations, 1 - actions))

    words = "train", "env=gym", f"env.id={name}", "env.horizon=20", "algo.expert=expert.zip", "algo.hidden=[]"
    refusal = dpi(*words, "algo=dagger")
    assert refusal.code == 2
    assert "algo.normalizer=" in refusal.err
    algorithm = "algo=dagger" if cost_to_go is None else "algo=aggrevate"
    assert dpi(*words, algorithm, "algo.normalizer=statistics.pkl", "iterations=2", "out=run").code == 0
    assert timeless_rows("run")[-1]["labels"] == timeless_rows("run")[-1]["steps"]


@pytest.mark.parametrize(("kind", "name"), [("A2C", "Pendulum-v1"), ("SAC", "InvertedPendulum-v5")])
def test_a_model_trained_without_statistics_needs_none(dpi, kind, name):
    model, environment = trained(kind, name, normalized=False)
    observations = np.random.default_rng(0).normal(size=(9, *environment.observation_space.shape))
    actions = loaded(name).expert.decide(observations, np.zeros(9, int), np.ones(9, bool))
    np.testing.assert_allclose(actions, model.predict(observations, deterministic=True)[0], atol=1e-6)
    refusal = dpi("train", "env=gym", "env.id=MountainCarContinuous-v0", "algo=dagger", "algo.expert=expert.zip").err
    assert f"expert.zip is for observations of shape {environment.observation_space.shape}" in refusal


def test_a_model_trained_on_rescaled_actions_serves_only_under_the_same_wrapper(dpi):
    model = baselines.A2C("MlpPolicy", gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1.0, 1.0))
    model.save("expert.zip")
    refusal = dpi("train", "env=gym", "env.id=Pendulum-v1", "algo=dagger", "algo.expert=expert.zip")
    assert refusal.code == 2
    assert "acts from [-1.] to [1.], and this environment from [-2.] to [2.]" in refusal.err
    wrapper = "env.wrappers=[{name:RescaleAction,kwargs:{min_action:-1.0,max_action:1.0}}]"
    observations = np.random.default_rng(0).normal(size=(9, 3))
    actions = loaded("Pendulum-v1", wrapper).expert.decide(observations, np.zeros(9, int), np.ones(9, bool))
    np.testing.assert_allclose(actions, model.predict(observations, deterministic=True)[0], atol=1e-6)
