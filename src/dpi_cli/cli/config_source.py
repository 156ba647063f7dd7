"""The Hydra plugins that serve dpi's configs: the YAML files, and the groups that are generated."""

import contextlib
import contextvars
import itertools
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dpi_cli.cli.catalogue import BUILT_IN, GROUPS, is_yaml
from dpi_cli.cli.config_files import GLOBAL, HIDDEN, SELF, ConfigFiles, Document
from dpi_cli.cli.plain_data import literal, merged
from dpi_cli.errors import UserError
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings.base import AlgoSettings, EnvSettings
from dpi_cli.settings.reference import default_values
from dpi_cli.settings.validation import schema_of
from dpi_cli.settings.yaml_files import read_yaml

BUDGET_DEFAULT = "${oc.select:algo.default_"
"""How `steps` and `iterations` begin until someone sets them. Setting `steps` lifts the default cap on iterations."""

_files = contextvars.ContextVar[ConfigFiles | None]("files", default=None)


@contextlib.contextmanager
def serving(files: ConfigFiles) -> Iterator[None]:
    """Within this, Hydra finds these files. Another Hydra application in the same process never does."""
    for plugin in (DpiSearchPath, DpiConfigSource):
        Plugins.instance().register(plugin)
    token = _files.set(files)
    try:
        yield
    finally:
        _files.reset(token)


class DpiSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if files := _files.get():
            search_path.prepend("dpi", f"dpi://{files.directories[0]}")


class DpiConfigSource(ConfigSource):
    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        self._files = _files.get() or ConfigFiles([BUILT_IN])

    @staticmethod
    def scheme() -> str:
        return "dpi"

    def available(self) -> bool:
        return True

    def is_config(self, config_path: str) -> bool:
        return config_path.partition("/")[0] in GENERATED or self._files.exists(config_path)

    def is_group(self, config_path: str) -> bool:
        if config_path in RunSettings.__struct_fields__:  # A user's folder named out or eval is no group.
            return config_path in GROUPS
        folders = (directory / config_path for directory in self._files.directories)
        return config_path in GENERATED or ("." not in config_path and any(map(Path.is_dir, folders)))

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        paths = [path for directory in self._files.directories for path in (directory / config_path).glob("[!.]*")]
        configs = {path.stem for path in paths if is_yaml(path)}
        groups = {path.name for path in paths if any(map(is_yaml, path.glob("*")))}
        wanted = {ObjectType.CONFIG: configs, ObjectType.GROUP: groups, None: configs | groups}
        return sorted(wanted[results_filter])

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, option = config_path.partition("/")
        generate = GENERATED.get(group)
        document = generate(self._files, option) if generate else self._files.document(config_path)
        defaults = [] if list(document.defaults) == [SELF] else list(document.defaults)
        try:
            config = OmegaConf.create({"defaults": defaults} | document.values)
        except OmegaConfBaseException as error:
            cause = str(error).partition("\n")[0]
            where = self._files.path(config_path) or config_path
            raise UserError(f"Bad value for {error.full_key} in {where}: {cause}. Mend it there.") from None
        return ConfigResult(self.provider, self.full_path(), config, {"package": document.package})


def _schemas(files: ConfigFiles, pair: str) -> Document:
    """The default of every setting of a run, and of the schemas that the chosen files name."""
    values = {key: item for key, item in default_values(RunSettings).items() if key not in ("command", "steps")}
    values |= {"env": {}, "algo": {}}
    for group, base, option in zip(("env", "algo"), (EnvSettings, AlgoSettings), pair.split("|"), strict=True):
        named: dict[str, Any] = {}
        for document in (files.document(f"{group}/{name}") for name in files.lineage(group, option)):
            named = merged(named, document.values.get(group, {}) if document.package == GLOBAL else document.values)
        if not files.exists(f"{group}/{option}"):
            continue
        schema = schema_of(named, base, group)
        values[group] = literal(default_values(schema)) | {"name": option}
        del values[group]["inputs"]
        if issubclass(schema, AlgoSettings):
            values["steps"] = f"{BUDGET_DEFAULT}steps,{schema.default_steps}}}"
            values["iterations"] = f"{BUDGET_DEFAULT}iterations,{schema.default_iterations or 'null'}}}"
            values["eval"]["every"] = schema.default_eval_every
    return Document(values)


def _tuned_names(files: ConfigFiles, pair: str) -> list[str]:
    """A file that builds on another keeps that one's tuning, and its own comes on top."""
    lineages = [files.lineage(group, option) for group, option in zip(("env", "algo"), pair.split("|"), strict=True)]
    names = [dict.fromkeys(name.removesuffix(HIDDEN) for name in lineage) for lineage in lineages]
    return [f"tuned/{env}_{algo}" for env, algo in itertools.product(*names)]


def _tuning(files: ConfigFiles, pair: str) -> Document:
    return Document({}, [f"/{name}@{GLOBAL}" for name in map(files.built_in, _tuned_names(files, pair)) if name])


def _own_tuning(files: ConfigFiles, pair: str) -> Document:
    return Document({}, [f"/{name}@{GLOBAL}" for name in _tuned_names(files, pair) if files.is_own(name)])


def _cost_file(files: ConfigFiles, option: str) -> Document:
    """A cost file's terms, in place of all earlier ones. Later settings can then change each term."""
    if option == "none":
        return Document({"env": {"cost": None}})
    terms = literal(read_yaml(Path(urllib.parse.unquote(option))))
    return Document({"env": {"cost": terms}}, [f"/cost_file/none@{GLOBAL}", SELF])


GENERATED: dict[str, Callable[[ConfigFiles, str], Document]] = {
    "schemas": _schemas,
    "tuning": _tuning,
    "own_tuning": _own_tuning,
    "cost_file": _cost_file,
}
