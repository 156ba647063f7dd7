"""`env.cost`: quadratic terms by name, given in place or in a YAML file, or a Python function."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import msgspec

from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.settings.base import EnvSettings, NonNegative, Number, Settings, about
from dpi_cli.settings.validation import parse
from dpi_cli.settings.yaml_files import read_yaml


class CostTerm(Settings, frozen=True, kw_only=True):
    """weight x (value - target)^2, summed over a group's entries. One number stands for all of them."""

    weight: NonNegative | tuple[NonNegative, ...] = 1.0
    target: Number | tuple[Number, ...] | None = None
    """Unset: zero, or no rotation."""


class CostedSettings(EnvSettings, frozen=True, kw_only=True):
    """An environment that takes a known cost."""

    has_own_cost: ClassVar[bool] = False
    """Whether it can do without `cost`."""

    cost: Annotated[
        dict[Any, Any] | str | None,
        about("`{name: {weight: , target: }}`, a YAML file of such terms, or a function as `module:name`."),
    ] = None

    def cost_terms(self) -> dict[str, CostTerm]:
        return _terms(self.cost, "env.cost") if isinstance(self.cost, dict) else {}

    def resolved(self) -> Self:
        """A file's terms are copied into the settings, so that the run still opens when the file is edited."""
        if not isinstance(self.cost, str):
            terms = self.cost_terms()
        elif (path := Path(self.cost).expanduser()).is_file() and path.suffix != ".py":
            values = read_yaml(path)
            try:
                terms = _terms(values, "")
            except UserError as error:
                raise UserError(f"In {path}: {error}") from None
        elif ":" in path.name:
            return self
        else:
            problem = "names no function" if path.suffix == ".py" else "is not a file"
            raise UserError(f"env.cost '{self.cost}' {problem}. Give a YAML file, or a function as module:name.")
        if not terms and self.cost is not None:
            raise UserError("env.cost has no terms. Give one, as in {NAME: {weight: 1, target: 0}}.")
        return msgspec.structs.replace(self, cost=msgspec.to_builtins(terms) or None)

    def require_trainable(self) -> None:
        if self.cost is None and not self.has_own_cost:
            raise UserError(
                f"env={self.name} needs a cost. Give one with env.cost=FILE.yaml: 'dpi check' prints the names to use."
            )

    def input_files(self) -> dict[str, Path]:
        files = super().input_files()
        if isinstance(self.cost, str):
            function = user_code.load(self.cost, "env.cost")
            modules = dict.fromkeys([self.cost.rpartition(":")[0], getattr(function, "__module__", "")])
            files |= {f"cost in {name.removesuffix('.py')}": path for name, path in user_code.sources(modules).items()}
        return files


def _terms(values: Mapping[Any, Any], setting: str) -> dict[str, CostTerm]:
    merged: dict[str, dict[str, Any]] = {}
    for name, fields in _named_fields(values, ""):
        merged[name] = merged.get(name, {}) | fields
    return {name: parse(fields, CostTerm, f"{setting}.{name}".lstrip(".")) for name, fields in merged.items()}


def _named_fields(values: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """A dotted name may be nested, as the command line makes it."""
    for key, value in values.items():
        name = f"{prefix}{key}"
        if not isinstance(value, Mapping):
            raise UserError(f"The cost term '{name}' is {value!r}. Write it as {name}: {{weight: 1, target: 0}}.")
        inner = {key: item for key, item in value.items() if isinstance(item, Mapping)}
        if not inner or len(inner) < len(value):
            yield name, {key: item for key, item in value.items() if key not in inner}
        yield from _named_fields(inner, f"{name}.")
