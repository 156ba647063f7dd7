"""From YAML files and the command line to checked settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from hydra.version import setbase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dpi_cli.cli.overrides import Override, to_hydra
from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.settings.base import EnvSettings
from dpi_cli.settings.run import RunSettings
from dpi_cli.settings.validation import parse_component

PRIMARY_CONFIG = "train"


class Composer:
    def __init__(self, directories: Sequence[Path]) -> None:
        # Hydra's own --config-dir ranks below the built-in files, so a user's env/hopper.yaml would silently lose.
        search_path = create_config_search_path(None)
        for directory in reversed(directories):
            search_path.prepend("dpi", f"file://{directory}")
        user_code.search_in([*directories[:-1], Path.cwd()])
        setbase("1.3")
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2("dpi", search_path)

    def settings(self, overrides: Sequence[Override]) -> RunSettings:
        """One run's settings. Without `algo=`, the environment names its best algorithm."""
        _require_environment(overrides)
        if all(override.key != "algo" for override in overrides):
            overrides = [Override("algo", self.environment(overrides).default_algorithm()), *overrides]
        values = self._compose([override for override in overrides if override.key != "out"])
        # A directory's name is text, whatever it looks like: 1.10, a,b or ${x}.
        values |= {key: value for key, value in overrides if key == "out"}
        return RunSettings.from_dict(values).resolved()

    def environment(self, overrides: Sequence[Override]) -> EnvSettings:
        _require_environment(overrides)
        values = self._compose([override for override in overrides if override.key.split(".")[0] == "env"])
        return parse_component(values["env"], EnvSettings, "env")

    def defaults(self, group: str, name: str) -> dict[str, Any]:
        """What one `env` or `algo` file sets, unchecked."""
        return self._compose([Override(group, name)])[group]

    def _compose(self, overrides: Sequence[Override]) -> dict[str, Any]:
        try:
            config = self.hydra.compose_config(PRIMARY_CONFIG, list(map(to_hydra, overrides)), RunMode.RUN)
            choices = config.hydra.runtime.choices
            values: Any = OmegaConf.to_container(
                OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
                resolve=True,
                throw_on_missing=True,
            )
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError, ValueError) as error:
            raise UserError(_explain(error)) from None
        for group in ("env", "algo"):
            if choices.get(group) and isinstance(values.setdefault(group, {}), dict):
                values[group].setdefault("name", choices[group])
        return values


def _require_environment(overrides: Sequence[Override]) -> None:
    if all(override.key != "env" for override in overrides):
        raise UserError("Name an environment, as in env=hopper. 'dpi list' shows them all.")


def _explain(error: BaseException) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"Broken YAML in {mark.name}, line {mark.line + 1}: {error.problem}. Mend that line."
    if isinstance(error, UnicodeError):
        return "A YAML file under --config-dir is not UTF-8 text. Save it as UTF-8."
    first_line = str(error).strip().partition("\n")[0].replace("++", "")
    if first_line.startswith("Ambiguous value"):
        return f"{first_line}. Add -m to sweep over the values, or write a list as [a,b]."
    return f"{first_line.rstrip('.')}."
