"""`env.cost`: terms by name, given in place or in a YAML file, or a Python function."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.settings.base import EnvSettings, Fraction, NonNegative, Number, Positive, Settings, about
from dpi_cli.settings.named_entries import parse_entries, plain_entries
from dpi_cli.settings.yaml_files import read_yaml


class CostTerm(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """weight x shape(distance of a quantity from its target). One number stands for all of a group's entries."""

    weight: NonNegative | tuple[NonNegative, ...] = 1.0
    target: Number | tuple[Number, ...] | str | None = None
    """Numbers, or another quantity's name. Unset: zero, or no rotation."""
    shape: Literal["square", "smooth_abs", "tanh", "log"] = "square"
    scale: Positive = 0.1
    """The distance at which a shape other than the square bends."""
    within: tuple[Number | None, Number | None] | None = None
    """Only what lies outside these bounds counts, after the target is subtracted."""
    keep_out: Positive | None = None
    """What counts is how far the quantity has come inside this distance from the target."""
    lift: NonNegative = 0.0
    """The target rises by this times the positive half of the clock's sine."""
    phase: Fraction = 0.0
    """The share of the clock's cycle by which that sine lags."""

    def is_quadratic(self) -> bool:
        return self.shape == "square" and self.within is None and self.keep_out is None and not self.lift

    def __post_init__(self) -> None:
        low, high = self.within or (None, None)
        if low is not None and high is not None and low > high:
            raise ValueError(f"a cost term's `within` is [{low:g}, {high:g}], so put the lower bound first")


class CostedSettings(EnvSettings, frozen=True, kw_only=True):
    """An environment that takes a known cost."""

    has_own_cost: ClassVar[bool] = False
    """Whether it can do without `cost`."""

    cost: Annotated[
        dict[Any, Any] | str | None,
        about("`{name: {weight: , target: }}`, a YAML file of such terms, or a function as `module:name`."),
    ] = None

    def cost_terms(self) -> dict[str, CostTerm]:
        return parse_entries(self.cost, CostTerm, "env.cost") if isinstance(self.cost, dict) else {}

    def resolved(self) -> Self:
        """A file's terms are copied into the settings, so that the run still opens when the file is edited."""
        if not isinstance(self.cost, str):
            terms = self.cost_terms()
        elif (path := Path(self.cost).expanduser()).is_file() and path.suffix != ".py":
            values = read_yaml(path)
            try:
                terms = parse_entries(values, CostTerm, "")
            except UserError as error:
                raise UserError(f"In {path}: {error}") from None
        elif ":" in path.name:
            return self
        else:
            problem = "names no function" if path.suffix == ".py" else "is not a file"
            raise UserError(f"env.cost '{self.cost}' {problem}. Give a YAML file, or a function as module:name.")
        if not terms and self.cost is not None:
            raise UserError("env.cost has no terms. Give one, as in {NAME: {weight: 1, target: 0}}.")
        stated = {
            name: {"weight": term.weight, "target": term.target} | msgspec.to_builtins(term)
            for name, term in terms.items()
        }
        return msgspec.structs.replace(self, cost=plain_entries(stated) or None)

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
