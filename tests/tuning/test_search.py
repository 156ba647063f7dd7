"""The search on made-up costs, where the right answer is known."""

import math

import msgspec
import numpy as np
import pytest
from support import QUICK_RUN, settings_for

from dpi_cli.errors import UserError
from dpi_cli.tuning.search import Problem, Result, Search
from dpi_cli.tuning.settings import SearchSettings
from dpi_cli.tuning.space import Choice, Interval
from dpi_cli.tuning.stages import Run, best_first, mean_ranks, plan_stages
from dpi_cli.tuning.study import StudyDirectory, Trial
from dpi_cli.tuning.verdict import judge

BASE = settings_for(*QUICK_RUN, "steps=900")
SPACE = {"algo.policy_kl": Interval(1e-4, 1, log=True), "algo.noise": Interval(0.1, 2.1)}


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def compose(task, values, seed):
    changes = {key.removeprefix("algo."): float(text) for key, text in values.items()}
    if changes.get("noise") == 99:
        raise UserError("Bad noise.")
    env, algo = msgspec.structs.replace(BASE.env, name=task), msgspec.structs.replace(BASE.algo, **changes)
    return msgspec.structs.replace(BASE, env=env, algo=algo, seed=seed)


def bowl(settings):
    """Least at policy_kl=0.003 and noise=1.5."""
    return math.log10(settings.algo.policy_kl / 0.003) ** 2 + 4 * (settings.algo.noise - 1.5) ** 2


def search(path, cost=bowl, space=SPACE, tasks=("a",), workers=1, said=None, **settings):
    """The winner, all the trials, and the runs that were launched."""
    launched, said = [], [] if said is None else said

    def launch(runs):
        launched.extend(runs)
        return [Result(cost(run), "it diverged") for run in runs]

    problem, settings = Problem(space, tasks, (0, 1, 2), compose), SearchSettings(**settings)
    directory = StudyDirectory(path)
    with directory.opened(problem.definition(settings), said.append) as study:
        winner = Search(problem, settings, directory, study, launch, workers, said.append).run_trials()
    return winner, study.trials, launched


def test_tpe_at_40_trials_comes_nearer_the_minimum_than_random_search_at_80(tmp_path):
    def median_cost(sampler, trials):
        searches = [
            search(tmp_path / f"{sampler}{seed}", sampler=sampler, trials=trials, sampler_seed=seed, prune=False)
            for seed in range(3)
        ]
        return np.median([bowl(compose("a", winner.values, 0)) for winner, _, _ in searches])

    assert median_cost("tpe", 40) < median_cost("random", 80)


@pytest.mark.parametrize("workers", [1, 4])
def test_poor_trials_are_pruned_and_the_best_is_not(tmp_path, workers):
    winner, trials, launched = search(tmp_path, workers=workers, sampler="random", trials=30)
    assert trials[0].values == {"algo.policy_kl": "0.01", "algo.noise": "0.8"}  # the defaults
    assert winner is min(trials, key=lambda trial: bowl(compose("a", trial.values, 0)))
    assert sum(trial.status == "pruned" for trial in trials) >= 10
    assert [run.steps for run in launched].count(300) == 30
    assert [run.steps for run in launched].count(900) < 60  # of 90


def test_a_trial_that_fails_on_any_seed_never_wins(tmp_path):
    def cost(settings):
        return None if settings.seed == 2 and bowl(settings) < 1 else bowl(settings)

    winner, trials, _ = search(tmp_path, cost, sampler="random", trials=25)
    assert bowl(compose("a", winner.values, 0)) >= 1
    assert "a-seed2: it diverged" in [trial.problem for trial in trials]


def test_a_search_in_which_all_failed_names_the_cause_and_tries_again_when_repeated(tmp_path):
    with pytest.raises(UserError, match="a-seed0: it diverged"):
        search(tmp_path, lambda settings: None, trials=3)
    assert [trial.status for trial in search(tmp_path, trials=3)[1]] == ["complete"] * 3


def test_a_task_with_large_costs_counts_no_more_than_the_others():
    stage = [Run(task, 0) for task in ("large", "small", "negative")]
    costs = [(1e9, 0.2, -5.0), (2e9, 0.1, -6.0), (3e9, None, -4.0)]
    names = [run.name for run in stage]
    trials = [Trial(n, {}, "complete", 0, dict(zip(names, row, strict=True))) for n, row in enumerate(costs)]
    assert mean_ranks(trials, stage) == pytest.approx({0: 5 / 3, 1: 4 / 3, 2: 3})
    assert best_first(trials, [stage])[0].number == 1


def test_stages_triple_the_steps():
    stages = plan_stages(["a", "b"], range(10), prune=True)
    assert [(len(stage), stage[0].short) for stage in stages] == [(2, True), *((n, False) for n in (2, 6, 18, 20))]
    assert [len(stage) for stage in plan_stages(["a"], range(10), prune=False)] == [10]


@pytest.mark.parametrize("survived", [0, 7, 31])
def test_a_search_that_was_killed_repeats_no_work_and_ends_as_an_unbroken_one(tmp_path, survived):
    _, whole, all_runs = search(tmp_path / "whole", trials=14)
    before = []

    def dies(settings):
        if len(before) == survived:
            raise KeyboardInterrupt
        before.append(settings)
        return bowl(settings)

    with pytest.raises(KeyboardInterrupt):
        search(tmp_path / "broken", dies, trials=14)
    _, resumed, after = search(tmp_path / "broken", trials=14)
    assert resumed == whole
    assert len(before) + len(after) - len(all_runs) <= 1  # a run whose batch had not ended


def test_no_values_are_tried_twice_and_invalid_ones_use_no_trial(tmp_path):
    space, said = {"algo.noise": Choice({"0.3": 0.3, "99": 99, "1.4": 1.4})}, []
    winner, trials, _ = search(tmp_path, space=space, said=said)
    assert sorted(trial.values["algo.noise"] for trial in trials) == ["0.3", "1.4"]
    assert winner.values == {"algo.noise": "1.4"}
    assert any("no more settings" in line for line in said)


@pytest.mark.parametrize(
    "damage",
    [lambda text: "", lambda text: text[:-40], lambda text: text.replace('"0.01"', '"0.06"'), lambda text: "[1]"],
    ids=["empty", "cut", "altered", "foreign"],
)
def test_a_damaged_study_is_restored_or_left_as_it_is(tmp_path, damage):
    first, backup, said = tmp_path / "study.json", tmp_path / "study.backup.json", []
    trials = search(tmp_path, trials=3)[1]
    whole = first.read_text()
    first.write_text(damage(whole))
    assert search(tmp_path, said=said, trials=3)[1:] == (trials, [])
    assert "restored" in said[0]
    assert first.read_text() == whole
    for path in (first, backup):
        path.write_text(damage(whole))
    with pytest.raises(UserError, match="is damaged"):
        search(tmp_path, trials=3)
    assert first.read_text() == backup.read_text() == damage(whole)


def test_a_directory_is_not_shared_with_another_search_or_command_or_with_other_files(tmp_path):
    search(tmp_path / "used", trials=1)
    with pytest.raises(UserError, match=r"range of algo.noise is interval\(0.1,2.1\), not interval\(0.1,3\)"):
        search(tmp_path / "used", space=SPACE | {"algo.noise": Interval(0.1, 3)})
    with StudyDirectory(tmp_path / "busy").opened({}, print), pytest.raises(UserError, match="Another command"):
        search(tmp_path / "busy")
    (tmp_path / "best.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"holds best\.yaml"):
        search(tmp_path)


def test_nothing_is_written_through_a_link(tmp_path):
    search(tmp_path / "study", trials=1)
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / "study" / "trials" / "001").symlink_to(outside)
    search(tmp_path / "study", trials=2)
    assert not list(outside.iterdir())


@pytest.mark.parametrize(
    ("winner", "defaults", "outcome", "p_value"),
    [
        ([1, 2, 3, 4, 5, 6], [7.0] * 6, "better", 2 / 2**6),
        ([-8, -9, -10, -11, -12, -13], [-7.0] * 6, "better", 2 / 2**6),
        ([7.0] * 6, [1, 2, 3, 4, 5, 6], "worse", 2 / 2**6),
        ([1, 2, 3, 4, 5], [7.0] * 5, "unclear", 2 / 2**5),
        ([1, 2, 3, 4, 5, 6], [None] * 6, "better", 2 / 2**6),
        ([0.0] * 6, [0.0] * 6, "unclear", 1),
        ([None, *range(1, 20)], [100.0] * 20, "unreliable", None),
    ],
)
def test_the_verdict_matches_the_exact_test_and_a_failure_is_never_a_gain(winner, defaults, outcome, p_value):
    verdict = judge({"a": winner}, {"a": defaults})
    assert verdict.outcome == outcome
    assert p_value is None or verdict.p_value == pytest.approx(p_value)
    assert ("The gain is real" in verdict.lines()[-1]) == (outcome == "better")


def test_equal_settings_are_seldom_called_different_even_with_heavy_tails():
    costs = np.random.default_rng(0).lognormal(0, 3, (400, 2, 10))
    outcomes = [judge({"a": list(first)}, {"a": list(second)}).outcome for first, second in costs]
    assert 0.01 < 1 - outcomes.count("unclear") / len(outcomes) < 0.08
