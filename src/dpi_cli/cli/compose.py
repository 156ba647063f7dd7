"""From the words of a command to checked settings. Hydra composes them, and the schemas check the result."""

import contextlib
import copy
import functools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import hydra
import msgspec
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dpi_cli.cli.catalogue import BUILT_IN, GROUPS, config_directories, group_options
from dpi_cli.cli.config_files import SELF, ConfigFiles, Document, cost_file, literal, merged
from dpi_cli.cli.config_source import BUDGET_DEFAULT, GENERATED, serving
from dpi_cli.cli.overrides import Word, is_sweep, parse, split_overrides, to_hydra, unescaped_key
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code
from dpi_cli.settings.base import EnvSettings
from dpi_cli.settings.validation import parse_component

HYDRA_VERSION = "1.3"
PARAMS = "hydra.sweeper.params"
STORED = "<stored>"
"""The primary config that holds a run's stored settings."""


def run_settings(words: Sequence[str], config_dir: str | Path | None = None) -> RunSettings:
    """The settings of `dpi train WORDS`."""
    directories = config_directories(config_dir)
    return Composer(directories).settings(split_overrides(words, directories))


def env_settings(words: Sequence[str], config_dir: str | Path | None = None) -> EnvSettings:
    """The environment of `dpi train WORDS`, which may still lack a cost."""
    directories = config_directories(config_dir)
    return Composer(directories).environment(split_overrides(words, directories))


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


class Composer:
    """Composes any number of commands from one reading of the files."""

    def __init__(self, directories: Sequence[Path], config_name: str | None = None) -> None:
        self.files = ConfigFiles(directories, config_name)
        own = [directory for directory in directories if directory != BUILT_IN]
        if config_name != STORED:
            user_code.search_in([*own, Path.cwd()])
        self._flags = [word for directory in own[-1:] for word in ("--config-dir", str(directory))]
        self._flags += ["--config-name", str(self.files.path(config_name))] if config_name else []
        self._said: set[str] = set()
        self._clock = OmegaConf.create()  # holds what ${now:...} gave, which all of a sweep's jobs share
        self._composed = functools.lru_cache(maxsize=8)(self._compose)
        self._default_algorithm = functools.lru_cache(maxsize=8)(lambda env: env.default_algorithm())
        with self.as_hydra(), hydra.initialize_config_dir(str(BUILT_IN), "dpi", HYDRA_VERSION):
            self.loader = GlobalHydra.instance().config_loader()

    @contextlib.contextmanager
    def as_hydra(self) -> Iterator[None]:
        """Hydra's global state is dpi's within this, and its errors are short."""
        outer, outer_config = GlobalHydra.instance(), HydraConfig.instance().cfg
        outer_hydra = outer.hydra
        outer.clear()
        try:
            with serving(self.files):
                yield
        except (HydraException, OmegaConfBaseException) as error:
            raise self._shortened(error) from None
        finally:
            GlobalHydra.instance().hydra, HydraConfig.instance().cfg = outer_hydra, outer_config

    def settings(self, words: Sequence[str], job: int | None = None) -> RunSettings:
        """One run's settings. For a sweep's job, `out` is the parent of the run."""
        words = self.with_algorithm(words)
        values = self.values(words, job)
        if job is None and not any(Word.of(word).key == "out" for word in words):
            values["out"] = self.hydra_setting(words, "run.dir") or values.get("out")
        settings = RunSettings.from_dict(values).resolved()
        command = [word for word in words if Word.of(word).key != "out" and not Word.of(word).is_for_hydra]
        return msgspec.structs.replace(settings, command=(*self._flags, *command))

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
        if "schema" in self.config(_without_algorithm_settings(words)).algo:
            return list(words)
        return [*words, f"algo={self._default_algorithm(self.environment(words))}"]

    def values(self, words: Sequence[str], job: int | None = None, only: str = "", resolve: bool = True) -> Any:
        """The composed settings as plain data. Those that are still `???` are left out, if resolved."""
        with self._in_job(words, job) as config:
            keys = [only] if only else [str(key) for key in config if key != "hydra"]
            raw: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, keys))
            keys = [key for key in keys if not str(raw[key]).startswith(BUDGET_DEFAULT)]  # left to RunSettings
            values = {key: _plain(config, key) if resolve else raw[key] for key in keys}
        values = _unescaped(values)
        for word in map(Word.of, words):
            if _deletes_term(word) and only in ("", "env") and not _delete(values, word.key):
                raise UserError(f"Cannot delete {word.key}: there is no such setting. '--cfg job' shows them all.")
        if resolve and isinstance(values.get("out"), int | float):
            values["out"] = str(values["out"])
        return values

    def hydra_setting(self, words: Sequence[str], key: str, job: int | None = None) -> Any:
        with self._in_job(words, job) as config:
            return _plain(config.hydra, key)

    def resolved_text(self, text: str, config: DictConfig) -> str:
        """The text with its interpolations resolved, as if it were one of the config's values."""
        with self._resolving(config):
            return str(OmegaConf.create({"out": text}, parent=config).out)

    def config(self, words: Sequence[str]) -> DictConfig:
        """Hydra's composition. Commands that differ only in their seed share it, so do not change it."""
        seeds = [word for word in words if re.fullmatch(r"\+*seed=(0|[1-9]\d*)", word)]
        is_plain = len(seeds) == 1 == sum(Word.of(word).key.partition(".")[0] == "seed" for word in words)
        config = self._composed(tuple("seed=0" if is_plain and word in seeds else word for word in words))
        if is_plain:
            config.seed = int(seeds[0].partition("=")[2])
        return config

    def sweep_config(self, words: Sequence[str]) -> DictConfig:
        """What a sweep's jobs have in common, with its sweeper and launcher."""
        for word in words:
            if Word.of(word).is_for_hydra and is_sweep(word):
                raise UserError(f"{word} is several values, and Hydra's own settings cannot be swept. Give one.")
        fixed = [word for word in words if not is_sweep(word) and not re.match(r"~(env|algo)\.", word)]
        config = copy.deepcopy(self.config(self.with_ready_launcher(fixed)))
        with self._resolving(config):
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

    def hydra_words(self, words: Sequence[str]) -> list[str]:
        """The words for Hydra. A setting needs no `+`, since its schema decides whether it exists."""
        result = []
        for word in split_overrides(words, self.files.directories):
            prefix, key, value = Word.of(word)
            if is_sweep(word):
                raise UserError(f"{word} is several values. Add -m to sweep over them, or write a list as [a,b].")
            if key == "start" and prefix != "~" and not isinstance(parse(word).value(), dict | None):
                key = "start.policy"
            if key.startswith(f"{PARAMS}.") and prefix != "~":  # Its own keys hold dots.
                key, value = PARAMS, f"{{{key.removeprefix(f'{PARAMS}.')}:{Word.of(to_hydra(word)).value}}}"
            if key in GROUPS and prefix != "~" and not str(value).startswith("{"):
                prefix = ""
            elif prefix != "~" and (key in GROUPS or not self.is_group(key.partition("@")[0])):
                is_free = ".additional_parameters." in key or key == PARAMS
                prefix = "++" if is_free or not key.startswith("hydra.") else prefix
            result.append(to_hydra(str(Word(prefix, key, value))))
        return [word for word in self._with_cost_file(result) if not _deletes_term(Word.of(word))]

    def is_group(self, key: str) -> bool:
        is_setting = "." in key or (key in RunSettings.__struct_fields__ and key not in GROUPS)
        return not is_setting and ("/" in key or key in GENERATED or bool(group_options(key, self.files.directories)))

    def _with_cost_file(self, words: list[str]) -> list[str]:
        """Words that change single terms of a cost file need its terms in the composition."""
        is_change = [word.startswith(("++env.cost.", "++env.cost={", "~env.cost.")) for word in words]
        wholes = [word for word in words if word.startswith("++env.cost=") and not word.startswith("++env.cost={")]
        if not any(is_change) or not (wholes or len(self.files.directories) > 1):
            return words
        others = [word for word, change in zip(words, is_change, strict=True) if not change and word[0] != "~"]
        cost = OmegaConf.select(self._load(_without_algorithm_settings(others)), "env.cost")
        if not isinstance(cost, str):
            return words
        if not (option := cost_file(cost)):
            raise UserError(f"Cannot change a term of env.cost: it is {cost}, not a YAML file. Set env.cost whole.")
        return [word for word in words if word not in wholes] + [f"+cost_file='{option}'"]

    def _load(self, words: list[str]) -> DictConfig:
        with self.as_hydra():
            try:
                return self.loader.load_configuration(self.files.primary, words, RunMode.RUN)
            except (ValueError, RecursionError) as error:  # how Hydra meets a malformed defaults list
                if isinstance(error, OmegaConfBaseException):
                    raise
                raise UserError(f"Bad defaults list: {str(error).splitlines()[0]}. Mend it in its file.") from None

    def _compose(self, words: tuple[str, ...]) -> DictConfig:
        config = self._load(self.hydra_words(words))
        for key in ("callbacks", "job.chdir", "output_subdir"):
            if OmegaConf.select(config.hydra, key):
                raise UserError(f"dpi has no use for hydra.{key}: it writes each run's directory itself. Remove it.")
        if self.files.primary == STORED:
            return config
        for group in ("env", "algo"):
            given = self.files.document(self.files.primary).values.get(group)
            if isinstance(given, dict) and "schema" in given and (choice := config.hydra.runtime.choices.get(group)):
                path = self.files.path(self.files.primary)
                raise UserError(f"{path} sets {group} in full, which would outrank {group}={choice}. Remove one.")
        costs = [
            Path(word.value or "").expanduser().resolve() for word in map(Word.of, words) if word.key == "env.cost"
        ]
        unused = self.files.unused(costs) if "schema" in config.env and "schema" in config.algo else ()
        for notice in (*self.files.notices, *unused):
            if notice not in self._said:
                self._said.add(notice)
                print(f"dpi: {notice}", file=sys.stderr)
        return config

    def _in_job(self, words: Sequence[str], job: int | None) -> contextlib.AbstractContextManager[DictConfig]:
        """The composition, with what Hydra tells a running job."""
        config = self.config(words)
        config.hydra.job.num = config.hydra.job.id = "???" if job is None else job
        config.hydra.job.override_dirname = _override_dirname(words, config.hydra.job.config.override_dirname)
        return self._resolving(config)

    @contextlib.contextmanager
    def _resolving(self, config: DictConfig) -> Iterator[DictConfig]:
        """Within this, `${hydra:...}` and `${now:...}` resolve."""
        with self.as_hydra():
            HydraConfig.instance().cfg = config  # not set_config, whose copy would take most of a job's time
            OmegaConf.copy_cache(self._clock, config)
            yield config
            OmegaConf.copy_cache(config, self._clock)

    def _require_environment(self, words: Sequence[str]) -> None:
        config = self.config(words)
        if "schema" not in config.env:
            remedy = "Add -m to run this sweep, or name" if config.hydra.sweeper.get("params") else "Name"
            raise UserError(f"{remedy} an environment, as in env=hopper. 'dpi list' shows them all.")

    def _shortened(self, error: Exception) -> UserError:
        if isinstance(error, MissingConfigException):
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            if group == "hydra/launcher" and name in ("submitit_local", "submitit_slurm"):
                return UserError(f"hydra/launcher={name} needs the slurm extra: pip install 'dpi-cli[slurm]'.")
            return unknown_name(group or "config", name, self.loader.get_group_options(group))
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
        lines = str(cause).strip().splitlines() or [str(error)]
        if isinstance(cause, OmegaConfBaseException):
            return UserError(f"Bad value for {cause.full_key or 'a setting'}: {lines[0].rstrip('.')}. Check it.")
        return UserError(" ".join(line.strip() for line in lines[:2]))


def _without_algorithm_settings(words: Sequence[str]) -> list[str]:
    """Until the algorithm is known, there may be nothing for these to change."""
    if any(Word.of(word).key == "algo" for word in words):
        return list(words)
    return [word for word in words if not Word.of(word).key.startswith("algo.")]


def _override_dirname(words: Sequence[str], style: DictConfig) -> str:
    """`hydra.job.override_dirname`, from the words as they were typed."""
    kept = [
        word for word in map(Word.of, words) if not word.is_for_hydra and word.key not in ("out", *style.exclude_keys)
    ]
    return literal(style.item_sep.join(sorted(map(str, kept))).replace("=", style.kv_sep))


def _plain(node: DictConfig, key: str) -> Any:
    value = OmegaConf.select(node, key, throw_on_missing=True)
    return _without_missing(OmegaConf.to_container(value, resolve=True)) if OmegaConf.is_config(value) else value


def _without_missing(value: Any) -> Any:
    """The schema's message for a setting that was never given says what it is for."""
    if not isinstance(value, dict):
        return value
    return {key: _without_missing(item) for key, item in value.items() if item != "???"}


def _unescaped(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    parts = ({unescaped_key(key) if isinstance(key, str) else key: _unescaped(item)} for key, item in value.items())
    return functools.reduce(merged, parts, {})


def _deletes_term(word: Word) -> bool:
    """A term's name may hold dots, as in `~env.cost.joint.elbow`, which Hydra would take for nesting."""
    return word.prefix == "~" and word.value is None and word.key.startswith("env.") and word.key.count(".") > 1


def _delete(values: Any, key: str) -> bool:
    found = False
    for name in list(values) if isinstance(values, dict) else ():
        if str(name) == key:
            del values[name]
            found = True
        elif key.startswith(f"{name}."):
            found |= _delete(values[name], key.removeprefix(f"{name}."))
    return found
