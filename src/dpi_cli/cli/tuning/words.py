"""From the words of `dpi tune` to a search: its own settings, the ranges, the tasks and the seeds."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from hydra.errors import HydraException

from dpi_cli.cli.compose import Composer
from dpi_cli.cli.overrides import Word, is_sweep, parse
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.runs.settings import RunSettings, flatten
from dpi_cli.settings import validation
from dpi_cli.tuning.search import Problem
from dpi_cli.tuning.settings import SearchSettings
from dpi_cli.tuning.space import Choice, Interval, Values, as_words

DEFAULT_SEEDS = (0, 1, 2)
MOST_VALUES = {"range": 10_000, "choice": 100, "task": 100, "seed": 100}
SEARCHABLE = ("algo.", "start.")
TASK_GROUPS = ("env", "variants")
FORMS = "interval(0.1,1), tag(log,interval(1e-3,0.1)), int(interval(1,8)), range(10,50,10) or choice(a,b)"


@dataclasses.dataclass(frozen=True)
class SearchWords:
    settings: SearchSettings
    problem: Problem
    fixed: list[str]
    """The words that every run gets, and those for the launcher."""
    task_sweeps: list[str]
    tasks: Mapping[str, Sequence[str]]
    """The words of each task, by its name."""


def read_search(composer: Composer, typed: Sequence[str]) -> SearchWords:
    own = {word.key: word.value for word in map(Word.of, typed) if word.key in SearchSettings.__struct_fields__}
    settings = validation.parse(own, SearchSettings)
    words = [word for word in typed if Word.of(word).key not in own]
    for word in words:
        _check_grammar(word)
    # As in a sweep, the command line outranks the ranges that a file gives in hydra.sweeper.params.
    given = {Word.of(word).key for word in words}
    params = composer.sweep_config(words).hydra.sweeper.get("params") or {}
    words += [_check_grammar(f"{key}={value}") for key, value in params.items() if Word.of(str(key)).key not in given]

    seeds, fixed, task_sweeps, ranges = list(DEFAULT_SEEDS), [], [], []
    for word in {Word.of(word).key: word for word in words}.values():
        key = Word.of(word).key
        group = key.partition(".")[0]
        if key.isidentifier() and key not in RunSettings.__struct_fields__ and not composer.is_group(key):
            raise unknown_name("setting", key, [*RunSettings.__struct_fields__, *SearchSettings.__struct_fields__])
        if key == "seed":
            seeds = _seeds(word, composer)
        elif not is_sweep(word):
            fixed.append(word)
        elif key.startswith(SEARCHABLE):
            ranges.append(word)
        elif group in TASK_GROUPS:
            task_sweeps.append(word)
        else:
            raise UserError(
                f"A search takes one value of {key}, and ranges only of algo. and start. settings. Give one."
            )
    tasks = _tasks(composer, fixed, task_sweeps)

    def compose(task: str, values: Values, seed: int) -> RunSettings:
        return composer.settings([*fixed, *tasks[task], *as_words(values), f"seed={seed}"])

    defaults = [compose(task, {}, seeds[0]) for task in tasks]
    if len(names := sorted({run.algo.name for run in defaults})) > 1:
        raise UserError(f"These tasks default to different algorithms ({', '.join(names)}). Choose one with algo=.")
    values = flatten(defaults[0].to_dict())
    space = {
        Word.of(word).key: _dimension(word, values.get(Word.of(word).key))
        for word in ranges or _default_ranges(composer, names[0], {Word.of(word).key for word in fixed})
    }
    problem = Problem(space, list(tasks), seeds, compose)
    problem.check_ranges()
    return SearchWords(settings, problem, fixed, task_sweeps, tasks)


def _check_grammar(word: str) -> str:
    """Elsewhere, a value that Hydra cannot read is taken as text. A mistyped range is not."""
    if re.match(r"(tag|int|float|interval|range|choice|sort|shuffle)\(", Word.of(word).value or ""):
        try:
            OverridesParser.create().parse_override(f"key={Word.of(word).value}")
        except HydraException:
            raise UserError(f"Cannot read the range {word}. Write it as in {FORMS}.") from None
    return word


def _default_ranges(composer: Composer, algorithm: str, fixed: set[str]) -> list[str]:
    """Those of search/NAME.yaml, for the algorithm or the nearest one that it builds on, less the fixed settings."""
    names = [f"search/{name}" for name in reversed(composer.files.lineage("algo", algorithm))]
    name = next(filter(composer.files.exists, names), None)
    listed = flatten(composer.files.document(name).values) if name else {}
    ranges = [_check_grammar(f"{key}={value}") for key, value in listed.items() if key not in fixed]
    if not ranges:
        raise UserError(f"There is nothing to search for {algorithm}. Give a range, as in 'algo.KEY=interval(0.1,1)'.")
    for word in ranges:
        if not (word.startswith(SEARCHABLE) and is_sweep(word)):
            raise UserError(f"{word} in {name}.yaml is not a range of an algo. setting. Write it as in {FORMS}.")
    return ranges


def _dimension(word: str, default: Any) -> Interval | Choice:
    override = parse(word)
    sweep: Any = override.value()
    if unknown := sweep.tags - {"log"}:
        raise UserError(f"{word} has the tag '{min(unknown)}'. The only one is log.")
    if not isinstance(sweep, IntervalSweep):
        if sweep.tags:
            raise UserError(f"{word}: only an interval can have the tag log. Use tag(log,interval(LOW,HIGH)).")
        is_range = isinstance(sweep, RangeSweep)
        return Choice(_options(word, override, "range" if is_range else "choice"), is_range)
    low, high = sweep.start or 0, sweep.end or 0
    if not (low < high and math.isfinite(high - low)):
        raise UserError(f"{word} is empty or endless. Give two finite numbers, the lower one first.")
    if sweep.tags and low <= 0:
        raise UserError(f"{word} reaches {low:g}, which has no logarithm. Begin above 0, or drop the tag.")
    whole = isinstance(low, int) or type(default) is int
    if whole and (low % 1 or high % 1):
        raise UserError(f"{word} is for a whole number. Give whole numbers as its ends.")
    return Interval(low, high, bool(sweep.tags), whole)


def _options(word: str, override: Override, kind: str) -> dict[str, Any]:
    """Each value of a choice or a range, by its text."""
    if override.is_interval_sweep():
        raise UserError(
            f"{word} would change the {kind} between trials, and their costs could not be compared. "
            "Give one value, or a list such as a,b to run every trial on each."
        )
    try:
        pairs = zip(override.sweep_string_iterator(), override.sweep_iterator(), strict=True)
        options = dict(itertools.islice(pairs, MOST_VALUES[kind] + 1))
    except HydraException, ValueError:
        options = {}
    if not 0 < len(options) <= MOST_VALUES[kind]:
        raise UserError(f"{word} must give from 1 to {MOST_VALUES[kind]:,} values. Check its ends and its step.")
    return options


def _seeds(word: str, composer: Composer) -> list[int]:
    override = parse(word, composer.loader)
    seeds: list[Any] = list(_options(word, override, "seed").values()) if is_sweep(word) else [override.value()]
    if not all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds):
        raise UserError(f"Bad value for {word}. Give whole numbers from 0 up, as in seed=0,1,2.")
    return seeds


def _tasks(composer: Composer, fixed: Sequence[str], sweeps: Sequence[str]) -> dict[str, list[str]]:
    """Every combination, named by its environment and by the settings that differ."""
    options = [
        [Word.of(word)._replace(value=text) for text in _options(word, parse(word, composer.loader), "task")]
        for word in sweeps
    ]
    if math.prod(map(len, options)) > MOST_VALUES["task"]:
        raise UserError(f"{' '.join(sweeps)} gives more than {MOST_VALUES['task']} tasks. Give fewer.")
    tasks: dict[str, list[str]] = {}
    for combination in itertools.product(*options):
        words = list(map(str, combination))
        label = composer.settings([*fixed, *words]).env.label()
        parts = [
            label,
            *(f"{word.key}={word.value}" for word in combination if word.key != "env" and word.value != label),
        ]
        name = re.sub(r"[^\w.=+-]+", "_", "-".join(parts)).lstrip(".")[:50]
        tasks[f"{name}-{len(tasks)}" if name in tasks else name] = words
    return tasks
