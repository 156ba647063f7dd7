"""A search from its first trial to the verdict. It can be stopped anywhere, and goes on from its directory."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from dpi_cli.errors import UserError
from dpi_cli.files import make_own_directory
from dpi_cli.runs.settings import RunSettings, flatten
from dpi_cli.tuning.sampling import proposals
from dpi_cli.tuning.settings import SearchSettings
from dpi_cli.tuning.space import Space, Values, as_words
from dpi_cli.tuning.stages import GROWTH, Run, best_first, is_poor, plan_stages
from dpi_cli.tuning.study import Study, StudyDirectory, Trial
from dpi_cli.tuning.verdict import Verdict, describe, judge

FIRST_FRESH_SEED = 1000
FEWEST_BATCHES = 5
"""However many workers there are, later trials learn from earlier ones."""
MOST_INVALID_DRAWS = 100


class Result(NamedTuple):
    cost: float | None
    """Of the last evaluation. None if the run has no score."""
    problem: str = ""
    was_refused: bool = False
    """It could not start, which says nothing of how well it would have done."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """What is searched, and on what."""

    space: Space
    tasks: Sequence[str]
    seeds: Sequence[int]
    compose: Callable[[str, Values, int], RunSettings]
    """The settings for a task, some values and a seed. It raises `UserError` if they are not valid."""

    @functools.cached_property
    def defaults(self) -> dict[str, RunSettings]:
        return {task: self.compose(task, {}, self.seeds[0]) for task in self.tasks}

    def objection(self, values: Values) -> UserError | None:
        try:
            for task in self.tasks:
                self.compose(task, values, self.seeds[0])
        except UserError as error:
            return error
        return None

    def is_default(self, values: Values) -> bool:
        return all(
            self.compose(task, values, self.seeds[0]).identity() == settings.identity()
            for task, settings in self.defaults.items()
        )

    def check_ranges(self) -> None:
        """Refuse an end of a range, or a choice, that is invalid whatever the other searched settings are."""
        corners = [{key: dimension.extremes()[end] for key, dimension in self.space.items()} for end in (0, -1)]
        valid = [corner for corner in corners if not self.objection(corner)]
        for key, dimension in self.space.items():
            for text in dimension.extremes():
                if any(corner[key] == text for corner in valid) or not (error := self.objection({key: text})):
                    continue
                if all(self.objection(corner | {key: text}) for corner in corners):
                    raise UserError(f"Cannot search {key}={dimension}. {error}")

    def definition(self, settings: SearchSettings) -> dict[str, Any]:
        definition = {"the list of tasks": self.tasks, "seed": self.seeds, "the list of ranges": sorted(self.space)}
        definition |= {f"the range of {key}": str(dimension) for key, dimension in self.space.items()}
        definition |= {key: getattr(settings, key) for key in ("sampler", "sampler_seed", "prune")}
        for task, run in self.defaults.items():
            fixed = run.identity() | {"steps": run.steps, "iterations": run.iterations}
            definition |= {f"{key} on {task}": value for key, value in fixed.items()}
        return definition


@dataclasses.dataclass
class Search:
    problem: Problem
    settings: SearchSettings
    directory: StudyDirectory
    study: Study
    launch: Callable[[Sequence[RunSettings]], Sequence[Result]]
    """Trains each run, or continues it, to its end."""
    workers: int
    announce: Callable[[str], None]

    def __post_init__(self) -> None:
        self._stages = plan_stages(self.problem.tasks, self.problem.seeds, self.settings.prune)
        self._is_exhausted = False

    def run_trials(self) -> Trial:
        """Run what is left of the trials, and give the winner."""
        trials = self.study.trials
        if all(trial.status == "failed" for trial in trials):  # the cause may lie outside, and have been mended
            trials[:] = [Trial(trial.number, trial.values) for trial in trials]
        while running := self._fill_workers():
            self.directory.save(self.study)  # before the runs: a longer one replaces a short one's result
            work = [(trial, run) for trial in running for run in self._missing_runs(trial)]
            folders = [(Path("trials", f"{trial.number:03}"), trial.values, run) for trial, run in work]
            for (trial, run), result in zip(work, self._launch(folders), strict=True):
                trial.costs[run.name] = result.cost
                # An early policy may fail episodes, and a short budget may hold no iteration: that only ranks last.
                if result.cost is None and not run.short:
                    trial.status, trial.problem = "failed", f"{run.name}: {result.problem}"
            for trial in running:
                self._advance(trial)
        self.directory.save(self.study)
        winner = best_first(trials, self._stages)[0]
        if winner.status != "complete":
            cause = next(trial.problem for trial in trials if trial.problem)
            raise UserError(f"No trial ran to its end. Mend the cause, or raise trials=. The first failure was {cause}")
        return winner

    def compare_with_defaults(self, winner: Trial) -> Verdict:
        """The winner was chosen for its scores, so those flatter it. Only fresh seeds can tell its gain."""
        unseen = (seed for seed in itertools.count(FIRST_FRESH_SEED) if seed not in self.problem.seeds)
        seeds, tasks = list(itertools.islice(unseen, self.settings.fresh_seeds)), self.problem.tasks
        self.announce(f"Running trial {winner.number} and the defaults on {len(seeds)} fresh seeds.")
        sides = {f"trial-{winner.number:03}": winner.values, "defaults": {}}
        work = [
            (Path("fresh", name), values, Run(task, seed))
            for name, values in sides.items()
            for task in tasks
            for seed in seeds
        ]
        results = self._launch(work)
        for (folder, _, run), result in zip(work, results, strict=True):
            if result.was_refused:
                raise UserError(result.problem)
            if result.cost is None:
                self.announce(f"{folder / run.directory} failed: {result.problem}")
        costs = (result.cost for result in results)
        return judge(*({task: [next(costs) for _ in seeds] for task in tasks} for _ in sides))

    def _missing_runs(self, trial: Trial) -> list[Run]:
        return [run for run in self._stages[trial.stage] if run.name not in trial.costs]

    def _fill_workers(self) -> list[Trial]:
        """The running trials, with as many new ones as keep every worker busy."""
        trials = self.study.trials
        running = [trial for trial in trials if trial.status == "running"]
        while (
            len(trials) < self.settings.trials
            and len(running) < math.ceil(self.settings.trials / FEWEST_BATCHES)
            and sum(len(self._missing_runs(trial)) for trial in running) < self.workers
            and (values := self._propose())
        ):
            trials.append(Trial(len(trials), values))
            running.append(trials[-1])
        return running

    def _propose(self) -> Values | None:
        """Values that are valid and have not been tried. The first trial has the defaults, where the space has them."""
        if self._is_exhausted:
            return None
        trials, space, objections = self.study.trials, self.problem.space, []
        ranks = {trial.number: rank for rank, trial in enumerate(best_first(trials, self._stages))}
        candidates = proposals(space, [(trial.values, ranks.get(trial.number)) for trial in trials], self.settings)
        if not trials:
            defaults = flatten(self.problem.defaults[self.problem.tasks[0]].to_dict())
            known = {key: text for key in space if (text := space[key].find(defaults.get(key)))}
            candidates = itertools.chain([next(candidates) | known], candidates)
        seen = [trial.values for trial in trials]
        for values in candidates:
            if values not in seen and len(objections) < MOST_INVALID_DRAWS:
                if not (error := self.problem.objection(values)):
                    return values
                seen.append(values)
                objections.append(error)
        if not trials:
            raise UserError(f"The ranges hold no valid settings. {objections[0]}")
        self.announce(f"The ranges hold no more settings to try after {len(trials)} trials.")
        self._is_exhausted = True
        return None

    def _advance(self, trial: Trial) -> None:
        stage = self._stages[trial.stage]
        if trial.status == "running":
            if trial.stage + 1 == len(self._stages):
                trial.status = "complete"
            elif is_poor(trial, self.study.trials, stage):
                trial.status = "pruned"
            else:
                trial.stage += 1
                return
        costs = {task: [trial.costs[run.name] for run in stage if run.task == task] for task in self.problem.tasks}
        news = trial.problem.partition("\n")[0] or _describe_stage(costs, stage[0].short)
        ended = sum(other.status != "running" for other in self.study.trials)
        values = " ".join(as_words(trial.values))
        self.announce(f"[{ended}/{self.settings.trials}] trial {trial.number} {trial.status}, {news}: {values}")

    def _launch(self, work: Sequence[tuple[Path, Values, Run]]) -> Sequence[Result]:
        jobs = []
        for folder, values, run in work:
            for part in (folder.parent, folder, folder / run.directory):
                make_own_directory(self.directory.path / part)
            settings = self.problem.compose(run.task, values, run.seed)
            changes: dict[str, Any] = {"out": str(self.directory.path.absolute() / folder / run.directory)}
            if run.short:
                changes["steps"] = settings.steps // GROWTH
                changes["iterations"] = settings.iterations and math.ceil(settings.iterations / GROWTH)
            jobs.append(msgspec.structs.replace(settings, **changes))
        return self.launch(jobs)


def _describe_stage(costs: Mapping[str, Sequence[float | None]], short: bool) -> str:
    scores = [describe(values) + f" on {task}" * (len(costs) > 1) for task, values in costs.items()]
    return f"cost {', '.join(scores)}" + f" after 1/{GROWTH} of the budget" * short
