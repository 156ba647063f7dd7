"""From YAML files and the command line to checked settings.

From the bottom up: the built-in files, a user's env and algo files, their tuned files, their `config.yaml`, and the
command line. Hydra alone would let a built-in tuned file outrank the user's algo file.
"""

import functools
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from hydra.version import setbase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dpi_cli.cli.catalogue import BUILT_IN, GROUPS
from dpi_cli.cli.overrides import Override, parse_value
from dpi_cli.cli.user_files import Lineage, UserFiles, nested
from dpi_cli.errors import UserError
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code
from dpi_cli.settings.base import EnvSettings
from dpi_cli.settings.validation import parse_component
from dpi_cli.settings.yaml_files import read_yaml

PRIMARY_CONFIG = "train"


class Composer:
    def __init__(self, directories: Sequence[Path]) -> None:
        self._directories, self._files = directories, UserFiles(directories[:-1])
        self._said: set[str] = set()
        user_code.search_in([*directories[:-1], Path.cwd()])
        setbase("1.3")

    @functools.cached_property
    def hydra(self) -> Hydra:
        """For a sweep's launcher."""
        GlobalHydra.instance().clear()
        return Hydra.create_main_hydra2("dpi", _search_path(self._directories))

    def settings(self, overrides: Sequence[Override]) -> RunSettings:
        """One run's settings. Without `algo=`, the environment names its best algorithm."""
        choices = self._choices(overrides)
        if "algo" not in choices:
            choices["algo"] = self.environment(overrides).default_algorithm()
        return RunSettings.from_dict(self._compose(choices, overrides)).resolved()

    def environment(self, overrides: Sequence[Override]) -> EnvSettings:
        values = self._compose(self._choices(overrides), overrides, only="env")
        return parse_component(values["env"], EnvSettings, "env").pinned()

    def defaults(self, group: str, name: str) -> dict[str, Any]:
        """What one `env` or `algo` file sets, unchecked."""
        return self._compose({group: name}, [], only=group)[group]

    def _choices(self, overrides: Sequence[Override]) -> dict[str, str]:
        choices = self._files.for_every_run()[0] | {key: value for key, value in overrides if key in GROUPS}
        if "env" not in choices:
            raise UserError("Name an environment, as in env=hopper. 'dpi list' shows them all.")
        for group, name in choices.items():
            parse_value(Override(group, name))  # refuses a sweep without -m
        return choices

    def _compose(self, choices: Mapping[str, str], overrides: Sequence[Override], only: str = "") -> dict[str, Any]:
        lineages = {group: self._files.lineage(group, name) for group, name in choices.items()}
        bases = tuple(f"{group}={lineage.built_in}" for group, lineage in lineages.items() if lineage.built_in)
        layers = [{group: {"name": choices[group]}} for group in ("env", "algo") if group in choices]
        layers += [layer for lineage in lineages.values() for layer in lineage.layers]
        layers += self._files.tuned(*(lineages.get(group, Lineage(None, [], [])) for group in ("env", "algo")))
        layers += self._files.for_every_run()[1]
        layers += [nested(item.key, parse_value(item)) for item in overrides if item.key not in (*GROUPS, "out")]
        self._mention_unused_files(overrides)
        try:
            config: Any = OmegaConf.create(functools.reduce(_merged, layers, _built_in(bases)))
            values: Any = OmegaConf.to_container(
                OmegaConf.masked_copy(config, only) if only else config, resolve=True, throw_on_missing=True
            )
        except OmegaConfBaseException as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(f"Bad value for {error.full_key or 'a setting'}: {cause}. Give it a value.") from None
        # A directory's name is text, whatever it looks like: 1.10, a,b or ${x}.
        return values | {key: value for key, value in overrides if key == "out"}

    def _mention_unused_files(self, overrides: Sequence[Override]) -> None:
        self._files.named |= {Path(value).expanduser().resolve() for key, value in overrides if key == "env.cost"}
        for notice in self._files.unused():
            if notice not in self._said:
                self._said.add(notice)
                print(f"dpi: {notice}", file=sys.stderr)


def _search_path(directories: Sequence[Path]) -> ConfigSearchPath:
    search_path = create_config_search_path(None)
    for directory in reversed(directories):
        search_path.prepend("dpi", f"file://{directory}")
    return search_path


@functools.cache
def _built_in(choices: tuple[str, ...]) -> Any:
    loader = ConfigLoaderImpl(_search_path([BUILT_IN]))
    config = loader.load_configuration(PRIMARY_CONFIG, list(choices), RunMode.RUN)
    return OmegaConf.to_container(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]))


def _merged(below: Any, above: Any, key: str = "") -> Any:
    if key == "start" and isinstance(above, str):
        above = {"policy": above}
    if not isinstance(above, dict) or below is None:
        return above
    if key == "env.cost" and isinstance(below, str) and (path := Path(below).expanduser()).is_file():
        below = read_yaml(path)  # so that the command line can change one of the file's terms
    if not isinstance(below, dict):
        raise UserError(
            f"Cannot set {key}.{next(iter(above), '')}: {key} is {below}, which has no parts. Set {key} whole."
        )
    return below | {name: _merged(below.get(name), item, f"{key}.{name}".lstrip(".")) for name, item in above.items()}
