"""The YAML files under `--config-dir`, as layers of settings that lie over the built-in ones."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dpi_cli.cli.catalogue import BUILT_IN, GROUPS, group_options, is_yaml
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.settings.yaml_files import read_yaml

RUN_FILES = ("config", "train")
"""The stems of the top-level files that hold settings for every run."""

Layer = dict[str, Any]


class Lineage(NamedTuple):
    """What `env=NAME` or `algo=NAME` is made of, from the bottom up."""

    built_in: str | None
    names: list[str]
    layers: list[Layer]


def nested(key: str, value: Any) -> Layer:
    first, dot, rest = key.partition(".")
    return {first: nested(rest, value) if dot else value}


@dataclasses.dataclass
class UserFiles:
    directories: Sequence[Path]
    named: set[Path] = dataclasses.field(default_factory=set)
    """Files that the layers refer to, such as a cost."""

    def lineage(self, group: str, name: str, within: tuple[Path, ...] = ()) -> Lineage:
        own, built_in = group_options(group, self.directories), group_options(group, [BUILT_IN])
        if name not in own or own[name] in within:
            if name not in built_in:
                if name in own:
                    raise UserError(f"{own[name]} builds on itself. Name another {group} in its defaults.")
                raise unknown_name(group, name, own | built_in)
            return Lineage(name, [name], [])
        values, parts = read_yaml(own[name]), []
        # A file that has a built-in's name and no schema of its own changes that built-in.
        for base in _listed(values.pop("defaults", [name] if name in built_in and "schema" not in values else [])):
            if not isinstance(base, str):
                raise UserError(
                    f"The defaults of {own[name]} may only name other {group} files. Move {base} to config.yaml."
                )
            parts.append(self.lineage(group, base.removeprefix("/").removeprefix(f"{group}/"), (*within, own[name])))
        is_global = re.search(r"#\s*@package\s+_global_", own[name].read_text("utf-8", "replace"))
        return Lineage(
            next((part.built_in for part in reversed(parts) if part.built_in), None),
            list(dict.fromkeys([*(name for part in parts for name in part.names), name])),
            [layer for part in parts for layer in part.layers]
            + self._layers(own[name], values, "" if is_global else group),
        )

    def tuned(self, env: Lineage, algo: Lineage) -> list[Layer]:
        files = group_options("tuned", self.directories)
        paths = [files[name] for name in map("_".join, itertools.product(env.names, algo.names)) if name in files]
        return [layer for path in paths for layer in self._layers(path, read_yaml(path), "")]

    def for_every_run(self) -> tuple[dict[str, str], list[Layer]]:
        """The names that `config.yaml` gives to groups, and its other settings."""
        choices, layers = {}, []
        for path in self._files("*"):
            if path.stem in RUN_FILES:
                values = read_yaml(path)
                for entry in _listed(values.pop("defaults", [])):
                    pairs = entry.items() if isinstance(entry, dict) else [(str(entry), None)]
                    for key, name in pairs:
                        if (group := key.removeprefix("override ").lstrip("/")) in GROUPS and name is not None:
                            choices[group] = str(name)
                        elif group not in (*GROUPS, "train"):
                            raise UserError(
                                f"The defaults of {path} may only choose {', '.join(GROUPS)}. Remove '{key}'."
                            )
                choices |= {group: values.pop(group) for group in GROUPS if isinstance(values.get(group), str)}
                layers += self._layers(path, values, "")
        return choices, layers

    def unused(self) -> Iterator[str]:
        """A line for each file that no choice of names would bring in."""
        everywhere = [*self.directories, BUILT_IN]
        pairs = set(map("_".join, itertools.product(*(group_options(group, everywhere) for group in ("env", "algo")))))
        for path in self._files("tuned/*"):
            if path.stem not in pairs:
                yield f"{path} is not used: name a tuned file ENV_ALGO.yaml, with two names from 'dpi list'."
        for path in self._files("hydra/**/*"):
            if path.suffix != ".yaml":
                yield f"{path} is not used: Hydra reads only files that end in .yaml."
        strays = [path for path in self._files("*") if path.stem not in RUN_FILES]
        strays += [path for path in self._files("*/*") if path.parent.name not in (*GROUPS, "tuned")]
        for path in strays:
            if path.resolve() not in self.named and not (path.parent / "metrics.jsonl").exists():
                yield f"{path} is not used. dpi reads config.yaml and the files in env/, algo/, variants/ and tuned/."

    def _files(self, pattern: str) -> list[Path]:
        return [
            path
            for directory in self.directories
            for path in sorted(directory.glob(pattern))
            if is_yaml(path) and not path.relative_to(directory).parts[0].startswith(".")
        ]

    def _layers(self, path: Path, values: Mapping[str, Any], group: str) -> list[Layer]:
        return [nested(f"{group}.{key}".lstrip("."), self._located(value, path)) for key, value in values.items()]

    def _located(self, value: Any, path: Path) -> Any:
        """A file that a YAML file names is looked for beside that one, and then at the top of its directory."""
        if isinstance(value, dict):
            return {key: self._located(item, path) for key, item in value.items()}
        if isinstance(value, str) and re.fullmatch(r"[^\n:]{1,200}\.\w+", value):
            for file in (parent / Path(value).expanduser() for parent in (path.parent, *self.directories, Path.cwd())):
                if file.is_file():
                    self.named.add(file.resolve())
                    return str(file).replace("${", "\\${")
        return value


def _listed(defaults: Any) -> list[Any]:
    return [
        entry for entry in (defaults if isinstance(defaults, list) else [defaults]) if entry not in ("_self_", None)
    ]
