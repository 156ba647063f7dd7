"""Show the environments, algorithms and experiments, or the settings of one."""

import argparse
from pathlib import Path

from dpi_cli.cli.catalogue import GROUPS, config_directories, group_options
from dpi_cli.errors import unknown_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="an environment or an algorithm, whose settings are shown")
    parser.add_argument("-cd", "--config-dir", metavar="DIR", help="also show your own env/ and algo/ files")


def run(arguments: argparse.Namespace) -> int:
    directories = config_directories(arguments.config_dir)
    options = {group: group_options(group, directories) for group in (*GROUPS, "experiment")}
    if arguments.name is None:
        for group, files in options.items():
            print(f"{group}=" if group in GROUPS else f"+{group}= (with -m)")
            for name, path in sorted(files.items()):
                print(f"  {name:<26}{_headline(path)}")
        return 0

    from dpi_cli.cli.compose import Composer
    from dpi_cli.settings.reference import setting_rows

    groups = {name: group for group in ("env", "algo") for name in options[group]}
    if arguments.name not in groups:
        raise unknown_name("environment or algorithm", arguments.name, groups)
    group = groups[arguments.name]
    for key, default, description in setting_rows(Composer(directories).defaults(group, arguments.name), group):
        print(f"{key}={default}\n    {description}")
    return 0


def _headline(path: Path) -> str:
    """A file's first comment says what it is."""
    comments = (line for line in path.read_text("utf-8-sig", "replace").splitlines() if line.startswith("#"))
    return next((line.lstrip("# ") for line in comments if "@package" not in line), "")
