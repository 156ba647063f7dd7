"""The YAML files by their names in Hydra, such as `env/hopper`, with dpi's short forms written out.

Each file is read on its own. Hydra merges them, in the order that `configs/train.yaml` gives.
"""

import itertools
import os
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dpi_cli.cli.catalogue import BUILT_IN, GROUPS, GYMNASIUM_ID, group_options, is_yaml
from dpi_cli.cli.plain_data import literal, merged, nested
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.settings.yaml_files import read_yaml

TRAIN, GLOBAL, SELF = "train", "_global_", "_self_"
HIDDEN = ".built_in"
"""Ends the name of a built-in file that a user's file of the same name hides."""
SUFFIXES = (".yaml", ".yml", ".YAML", ".YML")
GLOBAL_GROUPS = ("tuned", "experiment")
"""Their files hold any settings, with or without `# @package _global_`."""


class Document(NamedTuple):
    values: dict[str, Any]
    defaults: Sequence[Any] = ()
    package: str | None = GLOBAL
    """None for the package of its group."""


class ConfigFiles:
    def __init__(self, directories: Sequence[Path], primary: str | None = None) -> None:
        self.directories, self._own = directories, [path for path in directories if path != BUILT_IN]
        self.primary = primary or ("config" if self.is_own("config") else TRAIN)
        self.documents: dict[str, Document] = {}
        self.notices: list[str] = []
        self._used: set[Path] = set()

    def __deepcopy__(self, memo: Any) -> ConfigFiles:
        """Hydra copies its sources for each composition. All share one reading of each file."""
        return self

    def path(self, name: str) -> Path | None:
        directories = [BUILT_IN] if name.endswith(HIDDEN) else self.directories
        return _find(name.removesuffix(HIDDEN), directories)

    def is_own(self, name: str) -> bool:
        return _find(name, self._own) is not None

    def built_in(self, name: str) -> str | None:
        """The name under which Hydra finds the built-in file, if there is one."""
        return _find(name, [BUILT_IN]) and name + HIDDEN * self.is_own(name)

    def exists(self, name: str) -> bool:
        return name in self.documents or self.path(name) is not None or _gymnasium_id(name) is not None

    def document(self, name: str, within: tuple[str, ...] = ()) -> Document:
        if name in within:
            raise UserError(f"{self.path(name)} builds on itself. Name another file in its defaults.")
        if name not in self.documents:
            self.documents[name] = self._read(name, (*within, name))
        return self.documents[name]

    def lineage(self, group: str, option: str) -> list[str]:
        """The files of the same group that a choice is made of, from the lowest rank to the highest."""
        if not self.exists(name := f"{group}/{option}"):
            return []
        entries = [entry for entry in self.document(name).defaults if isinstance(entry, str)]
        bases = [entry.partition("@")[0] for entry in entries if entry.startswith(f"/{group}/")]
        return [*(item for base in bases for item in self.lineage(group, base.removeprefix(f"/{group}/"))), option]

    def unused(self, named: Sequence[Path]) -> Iterator[str]:
        """A line for each of the user's files that was not read, and that no choice of names would bring in."""
        options = [group_options(group, self.directories) for group in ("env", "algo")] if self._own else [[], []]
        pairs = set(map("_".join, itertools.product(*options)))
        for path in self._own_files("tuned/*"):
            if path.stem not in pairs and not GYMNASIUM_ID.match(path.stem) and path.resolve() not in self._used:
                yield f"{path} is not used: name a tuned file ENV_ALGO.yaml, with two names from 'dpi list'."
        if self.primary not in ("config", TRAIN):
            return
        groups = {*GROUPS, *GLOBAL_GROUPS, "search", *(name.partition("/")[0] for name in self.documents)}
        strays = [path for path in self._own_files("*/*") if path.parent.name not in groups] + self._own_files("*")
        for path in strays:
            is_output = path.name == "multirun.yaml" or (path.parent / "metrics.jsonl").exists()
            if path.resolve() not in {*self._used, *named} and not is_output:
                yield f"{path} is not used. Choose it with -cn or +GROUP=NAME, or move it to env/, algo/ or tuned/."

    def _own_files(self, pattern: str) -> list[Path]:
        return [
            path
            for directory in self._own
            for path in sorted(directory.glob(pattern))
            if is_yaml(path) and not path.relative_to(directory).parts[0].startswith(".")
        ]

    def _read(self, name: str, within: tuple[str, ...]) -> Document:
        if (path := self.path(name)) is None:
            return Document({"name": "gym", "id": _gymnasium_id(name)}, ["/env/gym@_global_.env", SELF], None)
        self._used.add(path.resolve())
        values, group, is_own = read_yaml(path), name.partition("/")[0], not name.endswith(HIDDEN) and self.is_own(name)
        header = re.search(r"^\s*#\s*@package\s+(\S+)", path.read_text("utf-8-sig", "replace"), re.MULTILINE)
        package = header[1] if header else GLOBAL if group in GLOBAL_GROUPS or "/" not in name else None
        # A file that has a built-in's name and no schema of its own changes that built-in.
        own = values.get(group) if package == GLOBAL else values
        changes_built_in = (
            is_own and group in GROUPS and self.built_in(name) and not (isinstance(own, dict) and "schema" in own)
        )
        listed = values.pop("defaults", [name] if changes_built_in else [])
        defaults = [entry for entry in (listed if isinstance(listed, list) else [listed]) if entry is not None]
        if is_own and values and group in (*GROUPS, "config", TRAIN) and SELF in defaults:
            self._mention_early_self(path, defaults[defaults.index(SELF) + 1 :])
        if group in (*GROUPS, "tuned"):
            defaults = [self._base(entry, group, is_own, within) for entry in defaults]
        if SELF not in defaults:
            defaults.append(SELF)
        document = Document(values, defaults, package)
        if is_own:
            document = self._written_out(document, path, name)
        return self._on_train(document) if is_own and name == self.primary else document

    def _mention_early_self(self, path: Path, later: Sequence[Any]) -> None:
        if any(not _key(entry).startswith("override ") for entry in later):
            self.notices.append(
                f"{path} lists _self_ early, so the entries after it outrank its own values, as in Hydra. "
                "In dpi 0.1 its own values won: put _self_ last for that."
            )

    def _base(self, entry: Any, group: str, is_own: bool, within: tuple[str, ...]) -> Any:
        """`hopper` in an env file's defaults, in the form that means the same from any folder and package."""
        if not isinstance(entry, str) or entry == SELF or re.search(r"@|\$\{", entry):
            return entry
        option = re.sub(r"\.ya?ml$", "", entry.removeprefix("/").removeprefix(f"{group}/"))
        if option == entry[1:]:  # a file of another group
            return entry
        name = f"{group}/{option}"
        if not self.exists(name):
            raise unknown_name(group, option, group_options(group, self.directories))
        if not is_own or name in within:
            name = self.built_in(name) or name
        package = self.document(name, within).package or group
        return f"/{name}@{GLOBAL}" + ("" if package == GLOBAL else f".{package.removeprefix(f'{GLOBAL}.')}")

    def _written_out(self, document: Document, path: Path, name: str) -> Document:
        """A user's short forms: dotted keys, relative file names, `env: NAME`, `start: X` and `cost: FILE`."""
        values: dict[str, Any] = {}
        for key, value in document.values.items():
            values = merged(values, nested(key, self._located(value, path, key)))
        defaults, package = list(document.defaults), document.package or name.partition("/")[0]
        if package == GLOBAL:
            chosen = {group: values.pop(group) for group in GROUPS if isinstance(values.get(group), str)}
            defaults += [{f"override /{group}": option} for group, option in chosen.items()]
            if isinstance(values.get("start"), str):
                values["start"] = {"policy": values["start"]}
        env = values.get("env") if package == GLOBAL else values if package == "env" else None
        if isinstance(env, dict) and (file := cost_file(str(env.get("cost")).replace("\\${", "${"))):
            del env["cost"]
            defaults.insert(defaults.index(SELF), f"/cost_file/{file}@{GLOBAL}")
        overrides = [entry for entry in defaults if _key(entry).startswith("override ")]  # Hydra wants these last
        return Document(values, [entry for entry in defaults if entry not in overrides] + overrides, document.package)

    def _located(self, value: Any, path: Path, key: Any = "") -> Any:
        """A file that a YAML file names is looked for beside that one, and then at the top of its directory."""
        if isinstance(value, dict):
            return {key: self._located(item, path, key) for key, item in value.items()}
        is_path = key in ("path", "env.path")  # which may be a folder
        if isinstance(value, str) and re.fullmatch(r"[^\n:]{1,200}" + ("" if is_path else r"\.\w+"), value):
            for file in (parent / Path(value).expanduser() for parent in (path.parent, *self._own, Path.cwd())):
                if file.is_file() or (is_path and file.is_dir()):
                    self._used.add(file.resolve())
                    return literal(str(file))
        return value

    def _on_train(self, document: Document) -> Document:
        """A user's primary config extends the built-in one, so that defaults and tuning apply under any `-cn`."""
        train = self.document(str(self.built_in(TRAIN)))
        own = [entry for entry in document.defaults if str(entry).lstrip("/") != TRAIN]
        base = [entry for entry in train.defaults if entry != SELF]
        # As plain choices, unlike overrides, the groups can still be chosen anew by an experiment.
        chosen = {_group(entry): entry[_key(entry)] for entry in own if _group(entry) in GROUPS}
        base = [{_group(entry): chosen[_group(entry)]} if _group(entry) in chosen else entry for entry in base]
        after_self = {_group(entry) for entry in own[own.index(SELF) :] if not _key(entry).startswith("override ")}
        late = [entry for entry in base if _group(entry) in after_self & set(GROUPS)]
        own = [entry for entry in own if _group(entry) not in GROUPS]
        overrides = [entry for entry in own + base if _key(entry).startswith("override ")]
        defaults = [entry for entry in base + own if entry not in overrides + late] + late + overrides
        return Document(document.values, defaults)


def cost_file(value: str) -> str | None:
    """If the value names a YAML file, its option in the group `cost_file`."""
    path = Path(value).expanduser()
    is_terms = os.path.isfile(path) and path.suffix != ".py"  # noqa: PTH113, as Path raises for a long name
    return urllib.parse.quote(str(path.absolute()), safe="") if is_terms else None


def _find(name: str, directories: Sequence[Path]) -> Path | None:
    paths = (directory / f"{name}{suffix}" for directory in directories for suffix in SUFFIXES)
    return next(filter(is_yaml, paths), None)


def _gymnasium_id(name: str) -> str | None:
    group, _, option = name.partition("/")
    return option if group == "env" and GYMNASIUM_ID.fullmatch(option) else None


def _key(entry: Any) -> str:
    """Of an entry in a defaults list: `override /env` for `override /env: hopper`."""
    return str(next(iter(entry), "")) if isinstance(entry, dict) else ""


def _group(entry: Any) -> str:
    return _key(entry).removeprefix("override ").lstrip("/")
