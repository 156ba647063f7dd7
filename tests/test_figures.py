import csv
import math
from pathlib import Path

import numpy as np
import pytest
import yaml
from made_up_runs import write_run

from dpi_cli.reports.groups import Group
from dpi_cli.reports.runs import read_run


@pytest.fixture(autouse=True)
def scripts(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "scripts")
    monkeypatch.chdir(tmp_path)


def schedule_of(name, preset):
    from figures.experiments import FIGURES
    from figures.schedule import Schedule

    return Schedule(FIGURES[name], preset, 0, Path("out/runs"))


def test_the_paper_preset_goes_seed_by_seed_and_the_papers_line_is_linear():
    jobs = schedule_of("figure1", "paper").jobs()
    seeds = [job.settings.seed for job in jobs]
    assert seeds == sorted(seeds)
    last_seeds = {job.settings.env.name: job.settings.seed for job in jobs}
    assert last_seeds.pop("garnet") == 9 and list(last_seeds.values()) == [19] * 6
    jobs += schedule_of("figure2", "paper").jobs()
    named = [job for job in jobs if "AggreVaTeD-iLQG" in job.label or "non-robust" in job.label]
    assert len(named) == 200 and {job.settings.algo.model for job in named} == {"linear"}


def test_a_night_cut_short_still_gives_every_panel(capsys):
    from figures.__main__ import main

    for job in schedule_of("figure2", "standard").jobs()[:8]:
        write_run(job.settings.out, [100, 10, 5 + job.settings.seed], job.settings.seed, metric="test_cost")
        Path(job.settings.out, "config.yaml").write_text(yaml.safe_dump(job.settings.to_dict()))
    assert main(["figure2", "--preset", "standard", "--out", "out", "--draw-only"]) == 0
    assert all(Path(f"out/figure2{ending}").stat().st_size for ending in (".png", ".pdf", "-median.png"))
    last = [row for row in csv.DictReader(Path("out/figure2.csv").read_text().splitlines()) if row["episodes"] == "20"]
    assert sorted((row["seeds"], row["mean"]) for row in last) == [("1", "5")] * 4 + [("2", "5.5")] * 2
    assert "too few seeds" in Path("out/figure2.md").read_text()


def test_a_real_run_is_estimated_first_and_drawn_as_the_closed_form(capsys):
    from figures.__main__ import main

    assert main(["aggregation", "hydra/launcher=basic", "--out", "out", "--only", "q = 0.75"]) == 0
    assert capsys.readouterr().out.startswith("Estimated time")
    rows = list(csv.DictReader(Path("out/aggregation.csv").read_text().splitlines()))
    # Mixing turns theta = 2 into 1/2, and then x_N = Gamma(N - 1/2) / (Gamma(1/2) Gamma(N)).
    expected = [(math.gamma(n - 0.5) / math.gamma(0.5) / math.gamma(n)) ** 2 for n in range(1, 66)]
    assert [float(row["mean"]) for row in rows] == pytest.approx(expected, rel=1e-3)


def test_the_ratios_of_curves_with_known_rates():
    from figures.claims import compare, verdict

    def group(name, rate):
        curves = [(1 + seed / 10) * np.maximum(np.exp(-rate * np.arange(201)), np.exp(-4)) for seed in range(5)]
        paths = [write_run(f"{name}{seed}", curve.tolist(), seed) for seed, curve in enumerate(curves)]
        return Group(name, list(map(read_run, paths)))

    fast, slow, stuck = group("fast", 0.04), group("slow", 0.01), group("stuck", 0)
    episodes, _, _, ratio, speed = compare(fast, slow, worst=1)
    assert (episodes, ratio.value, speed.value) == (2000, pytest.approx(np.exp(2)), pytest.approx(4, rel=0.03))
    assert verdict(ratio, speed) == verdict(*compare(fast, stuck, worst=1)[3:]) == "reproduced"
    assert verdict(*compare(slow, fast, worst=1)[3:]) == verdict(*compare(stuck, stuck, worst=1)[3:]) == "not"
