import resource

import pytest

from dpi_cli.core.memory import require_memory
from dpi_cli.errors import UserError


@pytest.mark.parametrize(
    ("words", "setting"),
    [
        ("env=helicopter_hover algo=aggrevated_ilqg env.horizon=1e6 algo.episodes=1000 steps=1e9", "algo.episodes"),
        ("env=helicopter_hover algo=trpo_gae env.horizon=1e6 eval.episodes=1e4", "eval.episodes"),
        ("env=hopper algo=trpo_gae algo.lanes=1e4 variants.train=100 steps=1e9", "lanes"),
        ("env=hopper algo=aggrevated_ilqg algo.network.memory=1e9 variants.train=100", "algo.network.memory"),
        ("env=cartpole algo.trajectories=1e4 algo.lookahead=200 variants.train=100", "algo.trajectories"),
        ("env=half_cheetah algo.model.memory=1e7 variants.train=100", "algo.model.memory"),
        ("env=cartpole algo=trpo_gae algo.hidden=[4096,4096] algo.lane_steps=1e5 steps=1e9", "algo.hidden"),
        ("env=helicopter_hover algo=dagger algo.memory=1e9", "algo.memory"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_with_the_setting_to_lower(dpi, tmp_path, words, setting):
    result = dpi("train", *words.split(), "out=run")
    assert result.code == 2 and "GB" in result.err and setting in result.err
    assert not (tmp_path / "run").exists()


def test_the_limit_of_ulimit_counts(monkeypatch):
    require_memory(2.5e7, "A test", "nothing")
    limits = {resource.RLIMIT_AS: (10**7, 10**7)}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: limits.get(kind, (resource.RLIM_INFINITY,) * 2))
    with pytest.raises(UserError, match=r"0\.1 GB"):
        require_memory(2.5e7, "A test", "nothing")
