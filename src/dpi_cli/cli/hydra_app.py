"""dpi as a Hydra application: its config loader, the words in Hydra's form, and Hydra's errors in short form."""

import contextlib
import functools
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dpi_cli.cli.catalogue import BUILT_IN, GROUPS, group_options
from dpi_cli.cli.config_files import ConfigFiles, cost_file
from dpi_cli.cli.config_source import GENERATED, serving
from dpi_cli.cli.overrides import PARAMS, Word, is_sweep, parse, split_overrides, to_hydra
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.runs.settings import RunSettings

HYDRA_VERSION = "1.3"


class HydraApp:
    def __init__(self, files: ConfigFiles) -> None:
        self.files = files
        self._said: set[str] = set()
        self._clock = OmegaConf.create()  # holds what ${now:...} gave, which all of a sweep's jobs share
        self._composed = functools.lru_cache(maxsize=8)(self._compose)
        with self.as_hydra(), hydra.initialize_config_dir(str(BUILT_IN), "dpi", HYDRA_VERSION):
            self.loader = GlobalHydra.instance().config_loader()

    def config(self, words: Sequence[str]) -> DictConfig:
        """Hydra's composition. Commands that differ only in their seed share one, which saves 60 ms a job."""
        seeds = [word for word in words if re.fullmatch(r"\+*seed=(0|[1-9]\d*)", word)]
        is_plain = len(seeds) == 1 == sum(Word.of(word).key.partition(".")[0] == "seed" for word in words)
        config = self._composed(tuple("seed=0" if is_plain and word in seeds else word for word in words))
        if is_plain:
            config.seed = int(seeds[0].partition("=")[2])
        return config

    def hydra_words(self, words: Sequence[str]) -> list[str]:
        words = self._with_cost_file(
            [self._hydra_word(word) for word in split_overrides(words, self.files.directories)]
        )
        return [word for word in words if not Word.of(word).deletes_term]

    def is_group(self, key: str) -> bool:
        is_setting = "." in key or (key in RunSettings.__struct_fields__ and key not in GROUPS)
        return not is_setting and ("/" in key or key in GENERATED or bool(group_options(key, self.files.directories)))

    @contextlib.contextmanager
    def as_hydra(self) -> Iterator[None]:
        """Hydra's global state is dpi's within this, and afterwards as it was: the caller may use Hydra too."""
        outer = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
        GlobalHydra.instance().clear()
        try:
            with self.short_errors(), serving(self.files):
                yield
        finally:
            GlobalHydra.instance().hydra, HydraConfig.instance().cfg = outer

    @contextlib.contextmanager
    def resolving(self, config: DictConfig) -> Iterator[DictConfig]:
        """Within this, the config's `${hydra:...}` and `${now:...}` resolve."""
        with self.as_hydra():
            HydraConfig.instance().cfg = cast(Any, config)  # set_config's copy would take most of a job's time
            OmegaConf.copy_cache(self._clock, config)
            yield config
            OmegaConf.copy_cache(config, self._clock)

    @contextlib.contextmanager
    def short_errors(self) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            if group == "hydra/launcher" and name in ("submitit_local", "submitit_slurm"):
                raise UserError(f"hydra/launcher={name} needs the slurm extra: pip install 'dpi-cli[slurm]'.") from None
            options = [option for option in self.loader.get_group_options(group) if not option.startswith("_")]
            raise unknown_name(group or "config", name, options) from None
        except (HydraException, OmegaConfBaseException) as error:
            cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
            lines = str(cause).strip().splitlines() or [str(error)]
            if isinstance(cause, OmegaConfBaseException):
                setting = cause.full_key or "a setting"
                raise UserError(f"Bad value for {setting}: {lines[0].rstrip('.')}. Check it.") from None
            raise UserError(" ".join(line.strip() for line in lines[:2])) from None

    def _hydra_word(self, word: str) -> str:
        """A run's setting needs no `+`, since its schema decides whether it exists."""
        prefix, key, value = Word.of(to_hydra(word))
        if is_sweep(word):
            raise UserError(f"{word} is several values. Add -m to sweep over them, or write a list as [a,b].")
        if prefix == "~":
            return to_hydra(word)
        if key == "start" and not isinstance(parse(word).value(), dict | None):
            key = "start.policy"
        if key.startswith(f"{PARAMS}."):  # Its own keys hold dots.
            key, value = PARAMS, f"{{{key.removeprefix(f'{PARAMS}.')}:{value}}}"
        if key in GROUPS:
            prefix = "++" if str(value).startswith("{") else ""
        elif key.startswith("hydra."):
            prefix = "++" if key == PARAMS or ".additional_parameters." in key else prefix
        elif not self.is_group(key.partition("@")[0]):
            prefix = "++"
        return to_hydra(str(Word(prefix, key, value)))

    def _with_cost_file(self, words: list[str]) -> list[str]:
        """Words that change single terms of a cost file need its terms in the composition."""
        changes = [word for word in words if word.startswith(("++env.cost.", "++env.cost={", "~env.cost."))]
        wholes = [word for word in words if word.startswith("++env.cost=") and word not in changes]
        if not changes or not (wholes or len(self.files.directories) > 1):
            return words
        others = [word for word in words if word not in changes and not word.startswith(("~", "++algo."))]
        cost = OmegaConf.select(self._load(others), "env.cost")
        if not isinstance(cost, str):
            return words
        if not (option := cost_file(cost)):
            raise UserError(f"Cannot change a term of env.cost: it is {cost}, not a YAML file. Set env.cost whole.")
        return [word for word in words if word not in wholes] + [f"+cost_file='{option}'"]

    def _load(self, words: list[str]) -> DictConfig:
        with self.as_hydra():
            try:
                return self.loader.load_configuration(self.files.primary, words, RunMode.RUN)
            except (ValueError, AssertionError, RecursionError) as error:  # how Hydra meets what is malformed
                if isinstance(error, OmegaConfBaseException):
                    raise
                cause = str(error).partition("\n")[0] or type(error).__name__
                raise UserError(f"Hydra cannot compose this: {cause}. Check the keys and defaults lists.") from None

    def _compose(self, words: tuple[str, ...]) -> DictConfig:
        config = self._load(self.hydra_words(words))
        for key in ("callbacks", "job.chdir", "output_subdir"):
            if OmegaConf.select(config.hydra, key):
                raise UserError(f"dpi has no use for hydra.{key}: it writes each run's directory itself. Remove it.")
        self._refuse_hidden_choices(config.hydra.runtime.choices)
        costs = [Path(str(value)).expanduser().resolve() for _, key, value in map(Word.of, words) if key == "env.cost"]
        is_complete = has_schema(config, "env") and has_schema(config, "algo")
        for notice in (*self.files.notices, *(self.files.unused(costs) if is_complete else ())):
            if notice not in self._said:
                self._said.add(notice)
                print(f"dpi: {notice}", file=sys.stderr)
        return config

    def _refuse_hidden_choices(self, choices: DictConfig) -> None:
        """A file saved from `--cfg job` holds a whole `env` and `algo`, which would outrank another that is chosen."""
        names = [self.files.primary, *(f"{group}/{choices.get(group)}" for group in ("env", "experiment"))]
        for name, group in itertools.product(filter(self.files.is_own, names), ("env", "algo")):
            given, choice = self.files.document(name).values.get(group), choices.get(group)
            if not isinstance(given, dict) or "schema" not in given:
                continue
            if choice not in (None, given.get("name")) and name != f"{group}/{choice}":
                raise UserError(
                    f"{self.files.path(name)} sets {group} in full, which would outrank {group}={choice}. Remove one."
                )


def has_schema(config: DictConfig, group: str) -> bool:
    """Whether the files or the words have chosen an `env` or an `algo`."""
    return isinstance(node := config.get(group), DictConfig) and "schema" in node
