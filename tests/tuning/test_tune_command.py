import json
import shlex
from pathlib import Path

import pytest
from robots import write_files
from support import QUICK_RUN, timeless_rows

from dpi_cli.cli.catalogue import BUILT_IN
from dpi_cli.cli.compose import Composer
from dpi_cli.cli.tuning.winner import write_winner
from dpi_cli.cli.tuning.words import read_search
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.tuning.space import Choice, Interval
from dpi_cli.tuning.study import Trial

RANGE = "algo.policy_kl=tag(log,interval(1e-3,0.005))"
SEARCH = ("tune", *QUICK_RUN, "steps=840", RANGE, "seed=0,1", "fresh_seeds=1", "out=my search")


def problem_of(*words):
    return read_search(Composer([BUILT_IN]), words).problem


def printed_command(result):
    return shlex.split(result.out.rpartition("Train the winner with: dpi ")[2])


def test_a_search_goes_on_and_its_file_trains_the_winner(dpi):
    assert dpi(*SEARCH, "trials=1").code == 0
    first = Path("my search/trials/000/cartpole-seed0/metrics.jsonl")
    written = first.stat().st_mtime_ns
    result = dpi(*SEARCH, "trials=2")
    assert (result.code, first.stat().st_mtime_ns) == (0, written)
    assert "It takes 6 pairs" in result.out

    verdict = json.loads(Path("my search/verdict.json").read_text())
    fresh = RunDirectory.open("my search/fresh/defaults/cartpole-seed1000")
    assert fresh.settings().algo.policy_kl == 0.01
    assert verdict["defaults"] == {"cartpole": [fresh.summary()["eval_cost"]]}
    assert dpi(*printed_command(result), "out=again").code == 0
    assert timeless_rows("again") == timeless_rows(f"my search/trials/{verdict['trial']:03}/cartpole-seed0")
    assert "steps on cartpole is 840, not 980" in dpi(*SEARCH, "steps=980").err

    # A damaged run of the defaults must not count as a win for the other side.
    fresh.config_path.write_text("env: [")
    result = dpi(*SEARCH, "trials=2")
    assert (result.code, "config.yaml" in result.err) == (2, True)
    assert not Path("my search/verdict.json").exists()


def test_one_file_serves_several_tasks_and_a_budget_of_one_iteration_is_searched(dpi):
    words = "env.horizon=100,50", "algo.policy_kl=choice(0.01)", "steps=140", "seed=0", "fresh_seeds=0", "out=search"
    result = dpi("tune", *QUICK_RUN, *words)
    assert result.code == 0, result.err
    assert dpi(*printed_command(result), "out=again").code == 0
    searched, again = (
        sorted(str(RunDirectory.open(path.parent).settings().identity()) for path in Path(parent).rglob("config.yaml"))
        for parent in ("search", "again")
    )
    assert len(searched) == 2
    assert searched == again


def test_hydras_grammar_gives_the_space_the_tasks_and_the_seeds():
    ranges = RANGE, "algo.lanes=interval(2,8)", "algo.lane_steps=range(50,200,50)", "algo.hidden=choice([8],[8,8])"
    problem = problem_of("env=cartpole,helicopter_hover", "algo=trpo_gae", "seed=range(4,6)", *ranges)
    assert (problem.tasks, problem.seeds) == (["cartpole", "helicopter_hover"], [4, 5])
    assert list(problem.space.values()) == [
        Interval(1e-3, 0.005, log=True),
        Interval(2, 8, whole=True),
        Choice({"50": 50, "100": 100, "150": 150}, ordered=True),
        Choice({"[8]": [8], "[8,8]": [8, 8]}),
    ]


@pytest.mark.parametrize("algorithm", sorted(path.stem for path in (BUILT_IN / "algo").glob("*.yaml")))
def test_every_algorithm_has_a_valid_default_space(algorithm):
    assert problem_of("env=cartpole", f"algo={algorithm}").space


def test_a_users_files_give_default_ranges_and_an_experiment_gives_tasks(tmp_path):
    files = {
        "algo/mine.yaml": "defaults: [trpo_gae]\nnoise: 0.5\n",
        "search/mine.yaml": "algo.critic_kl: 0.1,0.2\n",
        "experiment/two.yaml": "hydra: {sweeper: {params: {seed: '7,8', env: 'cartpole,helicopter_hover'}}}\n",
    }
    write_files(tmp_path, files)
    problem = read_search(Composer([tmp_path, BUILT_IN]), ["+experiment=two", "algo=mine"]).problem
    assert (problem.tasks, problem.seeds) == (["cartpole", "helicopter_hover"], [7, 8])
    assert problem.space == {"algo.critic_kl": Choice({"0.1": 0.1, "0.2": 0.2})}


def test_the_winners_file_repeats_a_replaced_cost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"cost.yaml": "angle: {weight: 2}\n"})
    composer = Composer([BUILT_IN])
    search = read_search(composer, [*QUICK_RUN, "env.cost=cost.yaml", "env.cost.angle.weight=3", RANGE])
    winner = Trial(1, {"algo.policy_kl": "0.002"})
    words = shlex.split(write_winner(tmp_path / "best.yaml", winner, search, composer))[4:]
    repeated = Composer([tmp_path, BUILT_IN], "best").settings(words)
    assert repeated.identity() == search.problem.compose("cartpole", winner.values, 0).identity()


def test_a_fixed_setting_leaves_the_default_space():
    words = "env=cartpole", "algo=trpo_gae"
    assert set(problem_of(*words).space) - set(problem_of(*words, "algo.noise=0.3").space) == {"algo.noise"}


@pytest.mark.parametrize(
    ("word", "fragment"),
    [
        ("algo.noise=interval(1,0.1)", "the lower one first"),
        ("algo.noise=interval(0.1,inf)", "finite"),
        ("algo.noise=interval(0.1)", "Cannot read the range"),
        ("algo.noise=interval(0.1,1", "Cannot read the range"),
        ("algo.noise=tag(log,interval(0,1))", "no logarithm"),
        ("algo.noise=tag(lg,interval(0.1,1))", "The only one is log"),
        ("algo.noise=interval(-1,1)", "above 0"),
        ("algo.discount=interval(0.9,1.1)", "at most 1"),
        ("algo.noise=choice(0.3,loud)", "'loud'"),
        ("algo.lanes=interval(1.5,4)", "whole number"),
        ("algo.lanes=range(5,1)", "from 1 to 10,000 values"),
        ("algo.lanes=range(1,5,0)", "from 1 to 10,000 values"),
        ("algo.lanes=range(1,1000000000)", "from 1 to 10,000 values"),
        ("algo.noice=interval(0.1,1)", "Did you mean 'algo.noise'"),
        ("trails=3", "Did you mean 'trials'"),
        ("trials=0", "at least 1"),
        ("sampler=tpee", "Did you mean 'tpe'"),
        ("steps=100,200", "one value of steps"),
        ("algo=trpo_gae,dagger", "one value of algo"),
        ("env.action_weight=interval(0,1)", "could not be compared"),
        ("seed=-1,2", "whole numbers from 0"),
        ("steps=5", "less than one iteration"),
    ],
)
def test_bad_input_gets_one_short_message_and_nothing_is_written(dpi, word, fragment):
    result = dpi("tune", *QUICK_RUN, word, "out=search")
    assert result.code == 2
    assert fragment in result.err
    assert len(result.err) < 300
    assert not Path("search").exists()
