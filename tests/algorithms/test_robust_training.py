import numpy as np
import pytest
from linear_system import ILQG, TRPO

from dpi_cli.runs.experiment import Experiment
from dpi_cli.runs.settings import RunSettings, VariantSettings
from dpi_cli.runs.variants import draw_variants


def experiment_for(algo, train, test):
    env = {"name": "linear", "schema": "linear_system:LinearSettings"}
    variants = {"train": train, "test": test, "spread": 2.0}
    return Experiment(RunSettings.from_dict({"env": env, "algo": {"name": "algo", **algo}, "variants": variants}))


def trained(experiment, iterations):
    progress = experiment.start()
    for _ in range(iterations):
        progress = experiment.advance(progress)
    return experiment.evaluate(progress)


@pytest.mark.parametrize("algo", [ILQG, TRPO], ids=["aggrevated_ilqg", "trpo_gae"])
def test_test_variants_are_scored_apart_and_never_reach_training(algo):
    tested, untested = (trained(experiment_for(algo, 7, test), 3).notes.row for test in (3, 0))
    assert tested["eval_cost"] == untested["eval_cost"] != tested["test_cost"]
    assert tested["steps"] == untested["steps"] and "test_cost" not in untested


def test_each_variant_gets_its_own_model():
    experiment = experiment_for(ILQG, 7, 3)
    gains = [variant["gain"] for variant in draw_variants(experiment.task, experiment.settings.variants, 0).train]
    matrices = trained(experiment, 30).arrays.state.models.maps.matrices
    np.testing.assert_allclose(matrices[:, 5, 3, 1], 0.3 * np.array(gains), rtol=0.02)


def test_the_control_shares_the_robust_runs_test_variants():
    task = experiment_for(ILQG, 7, 3).task
    robust, control = (draw_variants(task, VariantSettings(train=train, test=3), 5) for train in (7, 1))
    assert control[:2] == (robust.train[:1], robust.test)
    assert len({variant["gain"] for variant in robust.train + robust.test}) == 10
