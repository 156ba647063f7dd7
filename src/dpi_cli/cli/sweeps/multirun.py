"""`dpi train -m`: Hydra's sweeper chooses the jobs, and hands each batch of them to a `Sweep`."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from dpi_cli.cli.compose import Composer
from dpi_cli.cli.overrides import Word, is_sweep, parse, to_hydra
from dpi_cli.cli.plain_data import literal
from dpi_cli.cli.sweeps.launcher import Launcher
from dpi_cli.cli.sweeps.plan import plan_jobs, require_parent
from dpi_cli.cli.sweeps.sweep import Sweep
from dpi_cli.errors import UserError
from dpi_cli.runs.placement import SWEEP_RECORD

MOST_JOBS = 10_000
Commands = Sequence[Sequence[str]]


def multirun(composer: Composer, words: Sequence[str]) -> int:
    """The exit code: 0 only if every job finished."""
    keys = {Word.of(word).key for word in words}
    if "hydra.sweep.dir" in keys and "out" not in keys:
        words = [*words, "out=null"]  # The command line outranks a file's `out`.
    config = composer.sweep_config(words)
    require_parent(parent := _parent(composer, config))
    sweep = Sweep(Launcher(config), parent)
    words = _sweeper_words(composer, words, config)
    fixed = {form: word for word in words if not is_sweep(word) for form in _forms(word)}
    for_hydra = [word for word in words if Word.of(word).is_for_hydra]

    def launch(batch: Commands, first: int) -> list[JobReturn]:
        commands = [[fixed.get(word, str(Word.of(word))) for word in job] + for_hydra for job in batch]
        states = sweep.run(plan_jobs(composer, commands, set(fixed.values()), first))
        costs = [state.cost if state.status == "finished" and state.cost is not None else math.inf for state in states]
        results = [JobReturn(overrides=list(job), status=JobStatus.COMPLETED) for job in batch]
        for result, cost in zip(results, costs, strict=True):
            result.return_value = cost
        return results

    config.hydra.sweep.dir = literal(str(parent))
    config.hydra.launcher = OmegaConf.create({"_target_": "hydra_plugins.dpi_handover.Handover"})
    with _undone_if_refused(parent, sweep), sweep.attended(), composer.short_errors():
        context = HydraContext(cast(ConfigLoader, _Unchecked(composer.loader)), cast(Any, Callback()))
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=cast(Any, launch), config=config
        )
        sweeper.sweep([to_hydra(word) for word in words if word not in for_hydra])
    return sweep.conclude()


class _Unchecked:
    """Hydra's loader, without the sweeper's trial composition of each job: `plan_jobs` composes and checks them."""

    def __init__(self, loader: ConfigLoader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        return master_config


def _sweeper_words(composer: Composer, words: Sequence[str], config: DictConfig) -> list[str]:
    """The basic sweeper gets all of its jobs as one batch, so that every one is checked before the first starts."""
    sweeper = config.hydra.sweeper
    if not sweeper._target_.endswith(".BasicSweeper"):
        return list(words)
    params: Any = OmegaConf.to_container(sweeper.params) if sweeper.params else {}
    given = [*(f"{key}={value}" for key, value in params.items()), *words]
    words = list({Word.of(word).key: word for word in given}.values())
    sweeper.params = sweeper.max_batch_size = None
    if math.prod(_count(word, composer) for word in words if is_sweep(word)) > MOST_JOBS:
        raise UserError(f"This sweep has more than {MOST_JOBS:,} jobs. Split it into several commands.")
    return words


def _forms(word: str) -> tuple[str, str]:
    """How a sweeper may give back a word that it does not sweep: as it got it, or written anew."""
    override = parse(word)
    return to_hydra(word), f"{override.get_key_element()}={override.get_value_element_as_str()}"


def _count(word: str, composer: Composer) -> int:
    override = parse(word, composer.loader)
    values = override.sweep_iterator() if override.is_discrete_sweep() else ()
    if not (count := len(list(itertools.islice(values, MOST_JOBS + 1)))):
        raise UserError(f"{word} gives no values to sweep over. Write a,b,c or range(0,5), or search with 'dpi tune'.")
    return count


def _parent(composer: Composer, config: DictConfig) -> Path:
    """`out` or `hydra.sweep.dir`, up to the first folder whose name depends on the job."""
    raw: Any = OmegaConf.to_container(config)
    text = str(raw.get("out") or raw["hydra"]["sweep"]["dir"])
    if varying := re.search(r"(?<!\\)\$\{(?!now:|oc\.env:|hydra[:.](runtime\.cwd|job\.name|sweep\.dir))", text):
        text = text[: varying.start()].rpartition("/")[0] or ("/" if text.startswith("/") else ".")
    return Path(composer.resolved_text(text, config)).expanduser()


@contextlib.contextmanager
def _undone_if_refused(parent: Path, sweep: Sweep) -> Iterator[None]:
    """A sweeper writes `multirun.yaml` before its jobs are checked, and bad input must leave nothing."""
    record = parent / SWEEP_RECORD
    before = record.read_bytes() if record.is_file() else None
    made = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    record.unlink(missing_ok=True)  # a link would be written through
    try:
        yield
    finally:
        if not sweep.outcomes:
            with contextlib.suppress(OSError):
                record.unlink(missing_ok=True) if before is None else record.write_bytes(before)
                for folder in made:
                    folder.rmdir()
