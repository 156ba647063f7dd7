"""Running a search on one of Hydra's launchers, and saying how it ended."""

import functools
import hashlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from dpi_cli.cli.compose import Composer
from dpi_cli.cli.sweeps.launcher import Launcher
from dpi_cli.cli.sweeps.plan import Job
from dpi_cli.cli.sweeps.sweep import Sweep
from dpi_cli.cli.sweeps.worker import check_jobs
from dpi_cli.cli.tuning.winner import write_winner
from dpi_cli.cli.tuning.words import SearchWords, read_search
from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.runs.placement import DEFAULT_PARENT
from dpi_cli.runs.settings import RunSettings
from dpi_cli.tasks.logs.settings import LogsSettings
from dpi_cli.tuning.search import Result, Search
from dpi_cli.tuning.space import as_words
from dpi_cli.tuning.study import StudyDirectory

say = functools.partial(print, flush=True)


def tune(composer: Composer, typed: Sequence[str]) -> int:
    words = read_search(composer, typed)
    problem, definition = words.problem, words.problem.definition(words.settings)
    first = problem.defaults[problem.tasks[0]]
    digest = hashlib.sha256(msgspec.json.encode(definition, order="sorted")).hexdigest()[:8]
    path = Path(first.out or DEFAULT_PARENT / f"tune-{problem.tasks[0]}-{first.algo.name}-{digest}").expanduser()
    sweep, directory = Sweep(Launcher(composer.sweep_config(words.fixed)), path, quiet=True), StudyDirectory(path)
    with sweep.attended():
        _check_defaults(list(problem.defaults.values()), sweep.launcher, path)
        with directory.opened(definition, say) as study:
            seeds = ", ".join(map(str, problem.seeds))
            say(f"Searching {first.algo.name} on {', '.join(problem.tasks)} with seeds {seeds}, in {path}:")
            say(*(f"  {key}={dimension}" for key, dimension in problem.space.items()), sep="\n")
            if any(isinstance(run.env, LogsSettings) for run in problem.defaults.values()):
                say("On env=logs every score is predicted by the model of the log, and none is measured.")
            if ended := sum(trial.status != "running" for trial in study.trials):
                say(f"{ended} trials had already ended.")
            launch = functools.partial(_launch, sweep)
            search = Search(problem, words.settings, directory, study, launch, sweep.launcher.workers, say)
            _conclude(search, words, composer)
            return 0
    print("dpi: Interrupted. Repeat the command to go on.", file=sys.stderr)
    return 128 + (sweep.stop.signal or 2)


def _check_defaults(defaults: Sequence[RunSettings], launcher: Launcher, path: Path) -> None:
    """A task that the algorithm cannot learn is refused before anything is written."""
    jobs = [settings.to_dict() | {"out": str(path / "trials" / "unused")} for settings in defaults]
    for result in launcher.map_shares(functools.partial(check_jobs, launcher.surroundings), jobs):
        if isinstance(result, UserError):
            raise result


def _launch(sweep: Sweep, runs: Sequence[RunSettings]) -> list[Result]:
    try:
        states = sweep.run([Job(str(settings.out), settings) for settings in runs])
    except UserError as error:
        # A sweep starts no job if it refuses one. Here the others go on.
        if len(runs) == 1:
            return [Result(None, str(error).partition(" No job was started")[0], was_refused=True)]
        return [result for half in (runs[: len(runs) // 2], runs[len(runs) // 2 :]) for result in _launch(sweep, half)]
    if any(state.status == "interrupted" for state in states):
        raise KeyboardInterrupt
    problems = {"finished": "episodes of its last evaluation failed", "diverged": "it diverged"}
    return [
        Result(state.cost if state.status == "finished" else None, problems.get(state.status, state.message))
        for state in states
    ]


def _conclude(search: Search, words: SearchWords, composer: Composer) -> None:
    path, winner = search.directory.path, search.run_trials()
    say(f"\nTrial {winner.number} won: {shlex.join(as_words(winner.values))}")
    (path / "verdict.json").unlink(missing_ok=True)  # it may be about an earlier winner
    command = write_winner(path / "best.yaml", winner, words, composer)
    if words.problem.is_default(winner.values):
        say("Those are the defaults: the search found nothing better.")
    elif words.settings.fresh_seeds:
        verdict = search.compare_with_defaults(winner)
        record = msgspec.json.encode({"trial": winner.number, **verdict._asdict()})
        write_atomically(path / "verdict.json", msgspec.json.format(record))
        say(*verdict.lines(), sep="\n")
        say(f"Compare the curves with: {shlex.join(['dpi', 'report', str(path / 'fresh')])}")
    else:
        say("With fresh_seeds=0, it is not known whether that is better than the defaults.")
    say(f"Train the winner with: {command}")
