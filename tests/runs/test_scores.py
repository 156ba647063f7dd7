"""No score flatters, and a run says what went wrong."""

import json
import subprocess
import sys
import time
from pathlib import Path

import equinox as eqx
import fragile_env
import jax
import numpy as np
import pytest
from fragile_env import FRAGILE
from support import QUICK_RUN, settings_for, timeless_rows

from dpi_cli import api
from dpi_cli.algorithms.trpo.algorithm import TrpoGae
from dpi_cli.runs import hand_over
from dpi_cli.runs.compile_time import compile_seconds
from dpi_cli.runs.diagnosis import no_progress
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.evaluation import Evaluation, RunEvaluator
from dpi_cli.runs.loop import train_in_memory

FIRST_ROW = {"eval_cost": 1000.0}
NOISE = np.random.default_rng(0).normal(size=(2, 20))


def test_an_evaluation_with_a_failed_episode_has_no_score(dpi):
    result = dpi("train", *FRAGILE, "env.kwargs.mode=nan_far", "steps=0", "out=run")
    summary = RunDirectory.open("run").summary()
    assert 0 < summary["eval_failed_episodes"] < summary["eval_episodes"] == 10
    assert summary["eval_cost"] is summary["eval_return"] is summary["best_eval_cost"] is None
    assert summary["eval_surviving_cost"] > 0 and summary["status"] == "finished"
    assert f"{summary['eval_failed_episodes']} of 10 episodes failed" in result.out


def test_the_best_has_the_fewest_failures_and_then_the_least_cost(monkeypatch):
    scores = iter([(7, 0.1), (2, 5.0), (2, 4.0), (3, 0.1), (10, np.nan)])

    def scripted(self, policy):
        failed, cost = next(scores)
        return Evaluation({"eval_cost": np.nan, "eval_failed_episodes": failed, "eval_surviving_cost": cost}, 0)

    monkeypatch.setattr(RunEvaluator, "__call__", scripted)
    summary = train_in_memory(settings_for(*QUICK_RUN[:-1], "eval.every=1", "iterations=4")).summary
    assert (summary["best_iteration"], summary["best_failed_episodes"], summary["status"]) == (2, 2, "diverged")


@pytest.mark.parametrize(
    ("last", "best", "is_best"),
    [
        (10 + NOISE[0], 10 + NOISE[1], False),
        (50 + 20 * NOISE[0] + 5 + NOISE[1], 50 + 20 * NOISE[0], True),  # only pairing shows it
        (50.5 + 20 * NOISE[0], 50 + 20 * NOISE[0], False),  # certain, and too small to matter
        (np.r_[9000, np.full(19, 1.9)], np.full(20, 2.0), True),
        (np.r_[np.inf, np.ones(19)], np.full(20, 5.0), True),
        (np.full(20, 5.0), np.r_[np.inf, np.ones(19)], False),
        (np.array([3.0]), np.array([2.0]), True),
        (np.array([2.0]), np.array([2.0]), False),
    ],
)
def test_the_last_policy_gives_way_only_if_it_is_clearly_worse(last, best, is_best):
    assert hand_over.from_fresh_episodes(last, best, FIRST_ROW).best is is_best


def test_two_equal_policies_seldom_seem_to_differ():
    generator = np.random.default_rng(1)
    choices = [hand_over.from_fresh_episodes(*generator.normal(1, 1, (2, 20)), FIRST_ROW).best for _ in range(2000)]
    assert 0.03 < np.mean(choices) < 0.07


@pytest.mark.parametrize(("cost", "is_best"), [(3.0, False), (900.0, True)])
def test_a_run_that_made_no_comparison_goes_by_its_log(cost, is_best):
    rows = [
        {"iteration": index, "eval_cost": value, "eval_cost_deviation": 1} for index, value in enumerate([99, 2, cost])
    ]
    summary = {"status": "interrupted", "iteration": 3, "best_iteration": 1}
    assert hand_over.from_log([*rows, {"iteration": 3}], summary).best is is_best


def test_a_collapsed_policy_is_not_handed_over(dpi, monkeypatch):
    step, calls = TrpoGae.step, iter(range(1, 100))

    def collapsing(self, state, batch, key):
        state, metrics = step(self, state, batch, key)
        if next(calls) == 12:
            state = eqx.tree_at(
                lambda state: self.controller(state).network.biases[-1], state, replace_fn=lambda b: b + 9
            )
        return state, metrics

    monkeypatch.setattr(TrpoGae, "step", collapsing)
    result = dpi("train", *FRAGILE, "iterations=12", "eval.every=120", "out=run")
    summary = RunDirectory.open("run").summary()
    assert "20 fresh episodes" in summary["hand_over"]["reason"] in result.out
    assert "no better than the first" in summary["no_progress"] in result.out
    policies = {best: api.load_policy("run", best) for best in (None, True, False)}
    assert [policy.iteration for policy in policies.values()] == [*[summary["best_iteration"]] * 2, 12]
    assert policies[None]([0.5, 0]) == policies[True]([0.5, 0]) != policies[False]([0.5, 0])
    exported = {}
    for flags in ((), ("--best",), ("--last",)):
        said = dpi("export", "run", *flags).out
        exported[flags] = Path("run/controller.py").read_bytes()
        assert ("Using the best policy" in said) == (not flags)
    assert exported[()] == exported["--best",] != exported["--last",]
    assert json.loads(dpi("eval", "run", "--json").out)["eval_cost"] == summary["eval_cost"]


@pytest.mark.parametrize(
    ("diagnostics", "cause"),
    [
        ({"failed_episodes": 1}, "episodes failed"),
        ({"step_cost": 1.0}, "same in every batch"),
        ({"saturation": 0.9}, "90% of its actions"),
        ({"nonfinite_gradients": 3}, "Gradients"),
        ({"model_error": 0.5}, "model predicts poorly"),
        ({"policy_kl": 0.0}, "No update"),
        ({"model_error": 0.01, "policy_kl": 0.01}, "no fault"),
    ],
)
def test_a_run_that_does_not_learn_names_the_cause(diagnostics, cause):
    rows = [{"iteration": index, "episodes": 2 * index, "eval_cost": -5.0} | diagnostics for index in range(20)]
    assert cause in no_progress(rows)
    assert no_progress([*rows, rows[-1] | {"eval_cost": -6.0}]) is None


def test_an_algorithm_can_say_that_it_has_diverged(dpi, monkeypatch):
    step, calls = TrpoGae.step, iter(range(1, 100))

    def dying(self, *arguments):
        return step(self, *arguments)[0], {"diverged": next(calls) == 4}

    monkeypatch.setattr(TrpoGae, "step", dying)
    assert dpi("train", *QUICK_RUN, "iterations=9", "out=run").code == 1
    summary = RunDirectory.open("run").summary()
    assert (summary["status"], summary["iteration"], summary["hand_over"]["policy"]) == ("diverged", 4, "best")
    assert api.load_policy("run").iteration == summary["best_iteration"]
    assert "Already diverged" in dpi("train", *QUICK_RUN, "iterations=9", "out=run").out


def test_an_exit_in_the_environment_is_a_failed_run(dpi):
    result = dpi("train", *FRAGILE, "env.kwargs.mode=exit", "iterations=20", "out=run")
    summary = RunDirectory.open("run").summary()
    assert result.code != 0 and "sys.exit(0)" in result.err
    assert summary["status"] == "failed" and "sys.exit" in summary["error"] and summary["iteration"] == 13


def test_an_exit_in_an_algorithm_is_a_failed_run(dpi, monkeypatch):
    monkeypatch.setattr(TrpoGae, "step", lambda *arguments: sys.exit(0))
    assert dpi("train", *QUICK_RUN, "iterations=1", "out=run").code != 0
    assert "called sys.exit" in RunDirectory.open("run").summary()["error"]


def test_training_leaves_a_callers_precision_as_it_was(tmp_path):
    program = (
        "import jax; jax.config.update('jax_enable_x64', True); from dpi_cli import api; "
        f"run = api.train(*{QUICK_RUN}, steps=0, out='run'); "
        "print(jax.config.jax_enable_x64, api.load_policy(run)([0] * 4).dtype)"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "True float32\n", result.stderr


@pytest.mark.parametrize("mode", ["plain", "unseeded"])
def test_continuing_says_whether_it_is_exact_and_closes_every_environment(dpi, mode):
    opened, words = fragile_env.Fragile.opened, ("train", *FRAGILE, f"env.kwargs.mode={mode}")
    assert dpi(*words, "iterations=1", "out=run").code == dpi("eval", "run").code == 0
    assert ("differ from an unbroken run" in dpi(*words, "iterations=2", "out=run").out) == (mode == "unseeded")
    assert dpi(*words, "steps=1", "out=other").code == 2
    assert fragile_env.Fragile.opened == opened


def test_a_stored_policy_keeps_its_observations_origin(dpi):
    words = ("train", *FRAGILE, "env.kwargs.mode=offset")
    assert dpi(*words, "iterations=2", "out=parts").code == dpi(*words, "iterations=3", "out=parts").code == 0
    assert dpi(*words, "iterations=3", "out=whole").code == 0
    assert timeless_rows("parts") == timeless_rows("whole")
    assert json.loads(dpi("eval", "parts", "--json").out)["eval_cost"] == timeless_rows("parts")[-1]["eval_cost"]


def test_eval_scores_on_a_changed_environment(dpi):
    dpi("train", *FRAGILE, "steps=0", "out=run")
    config, logged = Path("run/config.yaml").read_bytes(), RunDirectory.open("run").summary()["eval_cost"]
    changed = dpi("eval", "run", "env.kwargs.mode=doubled", "--json")
    assert json.loads(changed.out)["eval_cost"] == pytest.approx(2 * logged)
    assert "Did you mean 'env.horizon'" in dpi("eval", "run", "env.horizn=5").err
    assert "--seed" in dpi("eval", "run", "seed=1").err
    assert Path("run/config.yaml").read_bytes() == config


def test_a_run_in_memory_is_the_same_run(dpi, tmp_path):
    result = train_in_memory(settings_for(*QUICK_RUN, "iterations=4"))
    assert not list(tmp_path.iterdir())
    dpi("train", *QUICK_RUN, "iterations=4", "out=run")
    assert [{key: row[key] for key in row if "seconds" not in key} for row in result.rows] == timeless_rows("run")


def test_nested_compiling_is_counted_once():
    before, now = compile_seconds(), time.time()
    for start, end in ((2, 3), (4, 5), (1, 6), (7, 9)):
        span = now + start * 1e-6, now + end * 1e-6
        jax.monitoring.record_event_time_span("/jax/core/compile/jaxpr_trace_duration", *span)
    assert compile_seconds() - before == pytest.approx(7e-6, abs=6e-7)
    before = compile_seconds()
    jax.jit(lambda value: value + 1)(1.0)
    assert compile_seconds() > before
