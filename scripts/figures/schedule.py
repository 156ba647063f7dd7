"""The jobs behind some panels, in the order that a night cut short can best afford."""

from collections.abc import Sequence
from pathlib import Path

from dpi_cli.cli.catalogue import config_directories
from dpi_cli.cli.compose import Composer
from dpi_cli.cli.plain_data import literal
from dpi_cli.cli.sweeps.plan import Job, plan_jobs
from dpi_cli.reports.groups import Comparison, Group
from dpi_cli.reports.runs import read_run
from dpi_cli.runs.directory import RunDirectory
from figures.experiments import COMPILE_SECONDS, FAST_SECONDS, GARNET, PRESETS, Line, PanelPlan

MUJOCO = ("swimmer", "hopper", "half_cheetah")
EVALUATIONS, MUJOCO_EVALUATIONS = 100, 15
"""How many in a run at most. On MuJoCo more would take as long as the training."""
TRACING_SECONDS = 3
"""What each further worker spends on a line, since only the compiling itself is shared through the cache."""


class Schedule:
    def __init__(self, panels: Sequence[PanelPlan], preset: str, fast_seeds: int, parent: Path) -> None:
        self._preset, self._fast_seeds = PRESETS[preset], fast_seeds
        self.composer = Composer(config_directories(None))
        lines = [(panel, line) for panel in panels for line in panel.lines if preset == "paper" or not line.paper_only]
        planned = [(panel, line, words) for panel, line in lines for words in self._commands(line)]
        out = f"out={literal(str(parent))}"
        jobs = plan_jobs(self.composer, [[*words, out] for *_, words in planned], fixed=[out])
        self._jobs: dict[Line, dict[int, Job]] = {line: {} for _, line in lines}
        for (panel, line, _), (_, settings) in zip(planned, jobs, strict=True):
            label = f"{panel.title}{', robust' * (panel.metric == 'test_cost')}: {line.label}, seed {settings.seed}"
            self._jobs[line][settings.seed] = Job(label, settings)

    def jobs(self, containing: Sequence[str] = ()) -> list[Job]:
        """Seed by seed across the panels, and within a seed the cheapest first."""
        return [job for _, job in self._ordered(containing)]

    def core_seconds(self, workers: int, containing: Sequence[str] = ()) -> float:
        """For what is not yet finished, with a cold compile cache."""
        lines = [line for line, job in self._ordered(containing) if _run(job).summary().get("status") != "finished"]
        starts = [
            COMPILE_SECONDS.get(line.label, 1) + TRACING_SECONDS * (workers - 1) * line.scaled for line in set(lines)
        ]
        return sum(starts) + sum(line.seconds * (self._preset.length if line.scaled else 1) for line in lines)

    def results(self, panel: PanelPlan) -> Comparison:
        """The seeds that have ended, diverged and failed ones included. A half-run seed would bend the mean."""
        groups = []
        for line in panel.lines:
            paths = [_run(job).path for job in self._jobs.get(line, {}).values() if _run(job).config_path.exists()]
            runs = [run for run in (read_run(path, panel.metric) for path in paths) if run.status != "unfinished"]
            groups += [Group(line.label, runs)] if any(run.scores.size for run in runs) else []
        return Comparison(panel.title, panel.metric, groups)

    def _ordered(self, containing: Sequence[str]) -> list[tuple[Line, Job]]:
        pairs = {job.settings.out: (line, job) for line, jobs in self._jobs.items() for job in jobs.values()}.values()
        wanted = [pair for pair in pairs if not containing or any(text in pair[1].label for text in containing)]
        return sorted(wanted, key=lambda pair: (pair[1].settings.seed, pair[0].seconds))

    def _commands(self, line: Line) -> list[list[str]]:
        """The words of each of the line's seeds."""
        words = line.words.split()
        if line.scaled:
            values = self.composer.values(words)
            steps = round(values["steps"] * self._preset.length)
            evaluations = MUJOCO_EVALUATIONS if values["env"]["name"] in MUJOCO else EVALUATIONS
            words = [word for word in words if not word.startswith("steps=")]
            words += [f"steps={steps}", f"eval.every={max(steps, values['steps']) // evaluations}"]
        seeds = self._preset.mdps if line in GARNET else self._preset.seeds
        seeds = 1 if line.exact else max(seeds, self._fast_seeds * (line.seconds <= FAST_SECONDS))
        return [[*words, f"seed={seed}"] for seed in range(seeds)]


def _run(job: Job) -> RunDirectory:
    return RunDirectory.for_settings(job.settings)
