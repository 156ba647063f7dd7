from pathlib import Path

import numpy as np
import pytest
from made_up_runs import numbers, report, write_group

PROGRESS = """time/time_elapsed,rollout/ep_rew_mean,time/total_timesteps,eval/mean_reward,train/loss
2,10.5,100,,
,,150,40,0.3
6,20.5,200,,0.2
,,250,90,0.1
8,30.5,300,,0.1
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_evaluations(folder, last):
    Path(folder).mkdir(parents=True, exist_ok=True)
    np.savez(Path(folder, "evaluations"), timesteps=[100, 200], results=[[1, 3], [last - 1, last + 1]], ep_lengths=[1])


def write_monitor(path, episodes, env="Hopper-v5"):
    lines = "".join(f"{score},{length},{end}\r\n" for score, length, end in episodes)
    write(path, f'#{{"t_start": 1700000000.5, "env_id": "{env}"}}\nr,l,t\r\n{lines}')


def write_ours(task="Hopper-v5"):
    write_group(f"runs/{task}", [60, 80], (0, 30), env={"name": "gym", "id": task}, metric="eval_return")


def test_evaluations_are_ranked_with_ours_and_numbered_folders_are_seeds(dpi):
    write_ours()
    for folder, last in {"ppo_1": 90, "ppo_2/eval": 110, "batch_32": 5, "batch_64": 4, "sac-seed42": 50}.items():
        write_evaluations(f"logs/{folder}", last)
    assert [(row["settings"], row["seeds"], row["mean"]) for row in report(dpi, "runs", "logs")] == [
        ("ppo", "2", "100"),
        ("trpo_gae", "2", "70"),
        ("sac", "1", "50"),
        ("batch_32", "1", "5"),
        ("batch_64", "1", "4"),
    ]


def test_training_returns_are_shown_and_not_ranked_against_evaluations(dpi):
    write_ours(), write_ours("Ant-v5")
    write_monitor("logs/ppo/Hopper-v5_1/0.monitor.csv", [(0, 10, 1.0), *[(500, 10, 3 + at) for at in range(50)]])
    write_monitor("logs/ppo/Hopper-v5_1/1.monitor.csv", [(0, 10, 2.0), *[(300, 20, 3.5 + at) for at in range(50)]])
    row = report(dpi, "runs", "logs")[-1]
    assert (row["task"], row["settings"], row["rank"]) == ("Hopper-v5", "ppo (training return)", "")
    assert numbers(row, "steps", "mean") == [1520, 400] and row["episodes"] == "training"
    assert report(dpi, *Path("logs").rglob("*.csv"))[0]["mean"] == "400"

    write_evaluations("logs/ppo/Hopper-v5_1", 99)
    row = report(dpi, "runs", "logs")[1]
    assert (row["task"], row["settings"], row["rank"], row["mean"]) == ("Hopper-v5", "ppo", "1", "99")


def test_monitors_with_names_of_their_own_are_not_merged(dpi):
    write_monitor("logs/ppo.monitor.csv", [(1, 1, 1)])
    write_monitor("logs/sac.monitor.csv", [(3, 1, 1)])
    for words in (["logs"], Path("logs").iterdir()):
        assert [(row["settings"][:3], row["mean"]) for row in report(dpi, *words)] == [("sac", "3"), ("ppo", "1")]


def test_a_progress_file_gives_its_evaluations_if_it_has_any(dpi):
    write_ours()
    write("ppo/progress.csv", PROGRESS)
    assert numbers(report(dpi, "runs", "ppo")[0], "mean", "steps_to_threshold", "seconds_to_threshold") == [90, 250, 7]
    write("ppo/progress.csv", PROGRESS.replace("eval/mean_reward", "train/std"))
    row = report(dpi, "runs", "ppo/progress.csv")[1]
    assert (row["settings"], row["mean"]) == ("ppo (training return)", "30.5")
    assert dpi("plot", "runs", "ppo", "--x", "seconds", "--out", "points.csv").code == 0
    assert "ppo (training return),eval_return,8,30.5" in Path("points.csv").read_text()


@pytest.mark.parametrize(
    ("metric", "label"), [("eval/mean_reward", "sac"), ("rollout/ep_rew_mean", "sac (training return)")]
)
def test_a_chart_exported_from_weights_and_biases(dpi, metric, label):
    names = [
        f"sac_seed{seed} - {name}{end}"
        for seed in (1, 2)
        for name in ("_step", metric)
        for end in ("", "__MIN", "__MAX")
    ]
    rows = [
        ["global_step", *names],
        [100, *[1] * 3, *[5] * 3, *[""] * 6],
        [200, *[2] * 3, *[9] * 3, *[1] * 3, *[7] * 3],
    ]
    write("export.csv", "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows))
    (row,) = report(dpi, "export.csv")
    assert (row["settings"], *numbers(row, "seeds", "steps", "mean")) == (label, 2, 200, 8)


def test_a_log_of_another_task_gets_its_own_table(dpi):
    write_ours()
    write_monitor("logs/ppo/monitor.csv", [(1, 1, 1)], env="Walker2d-v5")
    write_evaluations("logs/Ant-v5/sac", 5)
    assert [row["task"] for row in report(dpi, "runs", "logs")] == ["Hopper-v5", "Ant-v5", "Walker2d-v5"]


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_a_damaged_or_pickled_file_is_refused_and_blocks_no_directory(dpi):
    write_ours()
    write("runs/cut/evaluations.npz", "PK\x03\x04")
    Path("runs/pickled").mkdir()
    np.savez("runs/pickled/evaluations.npz", timesteps=[1], results=np.array([Trap()]))
    text = dpi("report", "runs").out
    assert "Left out: runs/cut" in text and "Left out: runs/pickled" in text
    result = dpi("report", "runs/pickled/evaluations.npz")
    assert (result.code, result.err.count("\n")) == (2, 1) and not Path("sprung").exists()
