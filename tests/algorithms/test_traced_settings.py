"""Runs that differ only in real-valued settings share their compiled code."""

import jax
import jax.monitoring
import msgspec
import pytest
from neural_env import UNSTABLE
from support import QUICK_RUN, settings_for

from dpi_cli.core.traced import is_zero, jit_traced
from dpi_cli.runs.experiment import Experiment
from dpi_cli.runs.settings import RunSettings

ILQG = (
    "env=hopper algo=aggrevated_ilqg algo.hidden=[8] env.horizon=20 algo.episodes=2 algo.network.hidden=[8] "
    "algo.network.updates=5 algo.network.memory=200"
)
GARNET = "env=garnet algo=aggrevated_vi env.states=20 env.horizon=10 algo.episodes=4"


@pytest.fixture
def compilations():
    events = []

    def listen(event, duration, **_):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def last_row(settings):
    with Experiment(settings) as experiment:
        progress = experiment.start()
        for _ in range(5):
            progress = experiment.advance(progress)
        return {name: value for name, value in progress.notes.row.items() if "seconds" not in name}


@pytest.mark.parametrize(
    "words", [QUICK_RUN, ILQG.split(), UNSTABLE, GARNET.split()], ids=["trpo", "ilqg", "neural", "tabular"]
)
def test_changing_every_real_setting_compiles_nothing(words, compilations):
    settings = settings_for(*words)
    first, values = last_row(settings), msgspec.to_builtins(settings)
    values["algo"] = jax.tree.map(lambda value: 0.9 * value if isinstance(value, float) else value, values["algo"])
    compilations.clear()
    assert last_row(RunSettings.from_dict(values)) != first
    assert last_row(settings) == first
    assert not compilations


def test_each_setting_keeps_its_value_and_only_zero_or_a_size_compiles_again(compilations):
    @jit_traced()
    def read(settings):
        kl = -1.0 if is_zero(settings.expert_kl) else settings.expert_kl
        return kl, settings.network.learning_rate, settings.posture["b"], settings.fit_within["a"][1]

    base = settings_for("env=hopper", "algo=aggrevated_ilqg").algo
    base = msgspec.structs.replace(base, posture={"b": 2.0, "a": 3.0}, fit_within={"a": (None, 4.0)})
    for change, kl, count in (({"expert_kl": 0.5}, 0.5, 1), ({"expert_kl": 7.0}, 7, 1), ({"expert_kl": 0.0}, -1, 2)):
        values = read(msgspec.structs.replace(base, **change))
        assert list(map(float, values)) == pytest.approx([kl, base.network.learning_rate, 2, 4])
        assert len(compilations) == count
    read(msgspec.structs.replace(base, episodes=9))
    assert len(compilations) == 3
