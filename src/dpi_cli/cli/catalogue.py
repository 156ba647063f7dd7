"""Where the YAML files are, and which names they offer. This needs no Hydra, so it answers at once."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from dpi_cli.errors import UserError

GROUPS = ("env", "algo", "variants")
GYMNASIUM_ID = re.compile(r"([\w.]+:)?[\w./-]+-v\d+")
"""`env=Hopper-v5` is short for `env=gym env.id=Hopper-v5`."""

_PACKAGE = Path(__file__).parent.parent
BUILT_IN = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent.parent / "configs"
"""Inside the package in a wheel, and at the top level in a checkout."""


def config_directories(user_directory: str | Path | None) -> list[Path]:
    """In order of precedence."""
    if user_directory is None:
        return [BUILT_IN]
    path = Path(user_directory).expanduser().resolve()
    if not path.is_dir():
        raise UserError(f"--config-dir {user_directory} is not a directory. Give the one that holds env/ or algo/.")
    return [path, BUILT_IN]


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments of `primary_config`."""
    parser.add_argument("-cd", "--config-dir", metavar="DIR", help="your own YAML files, which outrank the built-in")
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="settings from DIR/NAME.yaml, or from a YAML file")


def primary_config(user_directory: str | None, name: str | None) -> tuple[list[Path], str | None]:
    """The directories and the config's name that `-cd` and `-cn` give. `-cn DIR/NAME.yaml` stands for both."""
    if name is None:
        return config_directories(user_directory), None
    path = Path(name).expanduser()
    if not is_yaml(path) or (user_directory and is_yaml(Path(user_directory).expanduser() / path)):
        return config_directories(user_directory), re.sub(r"\.ya?ml$", "", name)
    own = dict.fromkeys([path.parent.resolve(), *config_directories(user_directory)])
    return list(own), path.stem


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".") and path.is_file()


def group_options(group: str, directories: Sequence[Path]) -> dict[str, Path]:
    options = {}
    for directory in reversed(directories):
        files: dict[str, Path] = {}
        for path in filter(is_yaml, sorted(directory.glob(f"{group}/**/*"))):
            if (
                other := files.setdefault(path.relative_to(directory / group).with_suffix("").as_posix(), path)
            ) != path:
                raise UserError(f"{other} and {path.name} have the same name. Remove or rename one.")
        options |= files
    return options
