"""From the words of a command to checked settings. Hydra composes them, and the schemas check the result."""

import copy
import functools
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dpi_cli.cli.catalogue import BUILT_IN, GROUPS, config_directories
from dpi_cli.cli.config_files import SELF, ConfigFiles, Document
from dpi_cli.cli.config_source import BUDGET_DEFAULT
from dpi_cli.cli.hydra_app import HydraApp, has_schema
from dpi_cli.cli.overrides import Word, is_sweep
from dpi_cli.cli.plain_data import MISSING, delete, literal, with_typed_keys, without_missing
from dpi_cli.errors import UserError
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code
from dpi_cli.settings.base import EnvSettings
from dpi_cli.settings.validation import parse_component

STORED = "<stored>"
"""The primary config that holds a run's stored settings."""


def run_settings(words: Sequence[str], config_dir: str | Path | None = None) -> RunSettings:
    """The settings of `dpi train WORDS`."""
    return Composer(config_directories(config_dir)).settings(words)


def overridden(stored: Mapping[str, Any], words: Sequence[str]) -> dict[str, Any]:
    """A run's stored settings with the words applied. Nothing in the stored ones is resolved or imported."""
    for word in map(Word.of, words):
        if word.key in (*GROUPS, "experiment") or word.is_for_hydra:
            raise UserError(f"{word.key}= cannot change a stored run. Give single settings, such as env.horizon=200.")
    composer = Composer([BUILT_IN], STORED)
    # A stored `hydra` or `defaults` key would be an instruction to Hydra.
    fields = {key: value for key, value in stored.items() if key in RunSettings.__struct_fields__}
    composer.files.documents[STORED] = Document(literal(fields), ["hydra/directories", SELF])
    return composer.values(words)


class Composer(HydraApp):
    """Makes the settings of any number of commands from one reading of the files."""

    def __init__(self, directories: Sequence[Path], config_name: str | None = None) -> None:
        own = [directory for directory in directories if directory != BUILT_IN]
        if config_name != STORED:
            user_code.search_in([*own, Path.cwd()])
        super().__init__(ConfigFiles(directories, config_name))
        self._flags = [word for directory in own[-1:] for word in ("--config-dir", str(directory))]
        self._flags += ["--config-name", str(self.files.path(config_name) or config_name)] if config_name else []
        self._default_algorithm = functools.lru_cache(maxsize=8)(lambda env: env.default_algorithm())

    def settings(self, words: Sequence[str], job: int | None = None) -> RunSettings:
        """One run's settings. For a sweep's job, `out` is the parent of the run."""
        words = self.with_algorithm(words)
        values = self.values(words, job)
        if job is None and not any(Word.of(word).key == "out" for word in words):
            values["out"] = self.hydra_setting(words, "run.dir") or values.get("out")
        settings = RunSettings.from_dict(values).resolved()
        steps = settings.steps if "steps" in values else settings.env.default_steps(settings.steps)
        command = [word for word in words if Word.of(word).key != "out" and not Word.of(word).is_for_hydra]
        return msgspec.structs.replace(settings, steps=steps, command=(*self._flags, *command))

    def environment(self, words: Sequence[str]) -> EnvSettings:
        words = _without_algorithm_settings(words)
        self._require_environment(words)
        return parse_component(self.values(words, only="env")["env"], EnvSettings, "env").pinned()

    def defaults(self, group: str, name: str) -> dict[str, Any]:
        """The settings of one `env` or `algo`, unchecked and without those that have no default."""
        return self.values([f"{group}={name}"], only=group)[group]

    def with_algorithm(self, words: Sequence[str]) -> list[str]:
        """If neither the words nor the files choose an algorithm, the environment names its best."""
        self._require_environment(_without_algorithm_settings(words))
        if has_schema(self.config(_without_algorithm_settings(words)), "algo"):
            return list(words)
        return [*words, f"algo={self._default_algorithm(self.environment(words))}"]

    def values(self, words: Sequence[str], job: int | None = None, only: str = "", resolve: bool = True) -> Any:
        """The composed settings as plain data. Those that are still `???` are left out, if resolved."""
        with self._in_job(words, job) as config:
            keys = [only] if only else [str(key) for key in config if key != "hydra"]
            raw: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, keys))
            keys = [key for key in keys if not str(raw[key]).startswith(BUDGET_DEFAULT)]  # left to RunSettings
            values = {key: _plain(config, key) if resolve else raw[key] for key in keys}
        values = with_typed_keys(values)
        for word in map(Word.of, words):
            if word.deletes_term and only in ("", "env") and not delete(values, word.key):
                raise UserError(
                    f"Cannot delete {word.key}: the files hold no such setting. Check its name in '--cfg job'. "
                    "A cost term that dpi derives from the model is turned off by a weight of 0."
                )
        if resolve and isinstance(values.get("out"), int | float):
            values["out"] = str(values["out"])
        return values

    def hydra_setting(self, words: Sequence[str], key: str, job: int | None = None) -> Any:
        with self._in_job(words, job) as config:
            return _plain(config.hydra, key)

    def resolved_text(self, text: str, config: DictConfig) -> str:
        """The text with its interpolations resolved, as if it were one of the config's values."""
        with self.resolving(config):
            return str(OmegaConf.create({"out": text}, parent=config).out)

    def sweep_config(self, words: Sequence[str]) -> DictConfig:
        """What a sweep's jobs have in common, with its sweeper and launcher."""
        for word in words:
            if Word.of(word).is_for_hydra and is_sweep(word):
                raise UserError(f"{word} is several values, and Hydra's own settings cannot be swept. Give one.")
        fixed = [
            word for word in words if not is_sweep(word) and not re.match(r"~((env|algo)\.|(steps|iterations)$)", word)
        ]
        config = copy.deepcopy(self.config(self.with_ready_launcher(fixed)))
        with self.resolving(config):
            OmegaConf.resolve(config.hydra.job.env_set)
            if "submitit_folder" in config.hydra.launcher:  # Each batch gives its own.
                config.hydra.launcher.submitit_folder = ""
            OmegaConf.resolve(config.hydra.launcher)
        return config

    def asks_for_sweep(self, words: Sequence[str]) -> bool:
        """Whether `hydra.mode=MULTIRUN` stands in for `-m`."""
        fixed = _without_algorithm_settings([word for word in words if not is_sweep(word)])
        return self.config(fixed).hydra.mode is RunMode.MULTIRUN

    def with_ready_launcher(self, words: Sequence[str]) -> list[str]:
        """Hydra chooses the launcher last, so its `hydra/ready` settings take a second composition."""
        name = self.config(words).hydra.runtime.choices["hydra/launcher"]
        return [*words, f"hydra/ready={name}"] if self.files.exists(f"hydra/ready/{name}") else list(words)

    def _in_job(self, words: Sequence[str], job: int | None) -> AbstractContextManager[DictConfig]:
        """The composition, with what Hydra tells a running job."""
        config = self.config(words)
        config.hydra.job.num = config.hydra.job.id = MISSING if job is None else job
        config.hydra.job.override_dirname = _override_dirname(words, config.hydra.job.config.override_dirname)
        return self.resolving(config)

    def _require_environment(self, words: Sequence[str]) -> None:
        config = self.config(words)
        if not has_schema(config, "env"):
            remedy = "Add -m to run this sweep, or name" if config.hydra.sweeper.get("params") else "Name"
            raise UserError(f"{remedy} an environment, as in env=hopper. 'dpi list' shows them all.")


def _without_algorithm_settings(words: Sequence[str]) -> list[str]:
    """Until the algorithm is known, there may be nothing for these to change."""
    if any(Word.of(word).key == "algo" for word in words):
        return list(words)
    return [word for word in words if not re.match(r"[+~]*algo\.|~(steps|iterations)$", word)]


def _override_dirname(words: Sequence[str], style: DictConfig) -> str:
    """`hydra.job.override_dirname`, from the words as they were typed."""
    kept = [
        word for word in map(Word.of, words) if not word.is_for_hydra and word.key not in ("out", *style.exclude_keys)
    ]
    return literal(style.item_sep.join(sorted(map(str, kept))).replace("=", style.kv_sep))


def _plain(node: DictConfig, key: str) -> Any:
    value = OmegaConf.select(node, key, throw_on_missing=True)
    return without_missing(OmegaConf.to_container(value, resolve=True)) if OmegaConf.is_config(value) else value
