"""What every group of settings is made of."""

import hashlib
import pkgutil
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import msgspec
from msgspec import Meta

from dpi_cli.settings import user_code

LARGEST_NUMBER = 1e30

Number = Annotated[float, Meta(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
Positive = Annotated[float, Meta(gt=0, le=LARGEST_NUMBER)]
NonNegative = Annotated[float, Meta(ge=0, le=LARGEST_NUMBER)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Repeats = Annotated[int, Meta(ge=1, le=10_000)]
Horizon = Annotated[int, Meta(ge=1, le=1_000_000)]
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=4096)], ...], Meta(max_length=16)]


def about(description: str) -> Meta:
    """A setting's line in the manual."""
    return Meta(description=description)


FitWithin = Annotated[
    dict[str, tuple[Number | None, Number | None]],
    about("`{name: [low, high]}`: once an observation leaves its range, the rest of the episode is not learned from."),
]


def require_noise_above_floor(noise: float, least_noise: float) -> None:
    if least_noise >= noise:
        raise ValueError(f"algo.noise ({noise}) must be above algo.least_noise ({least_noise})")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Immutable and hashable, so settings can be a static part of a jitted call."""

    def __hash__(self) -> int:
        return hash(repr(self))


class Component(Settings, frozen=True, kw_only=True):
    """The settings of an environment or an algorithm. Its YAML file names the subclass under `schema`."""

    builder: ClassVar[str]
    """`module:name` of what `build` calls. It is text so that checking settings imports no JAX."""

    name: str
    schema: str
    inputs: dict[str, str] = msgspec.field(default_factory=dict)
    """A digest of each of `input_files`, so that a run on files that have changed is another run."""

    def resolved(self) -> Self:
        """Check and pin down what lies outside the settings, such as files. Called once, before a run starts."""
        return self

    def input_files(self) -> dict[str, Path]:
        """The user's files that decide what the run learns, under names that do not depend on where they lie."""
        return user_code.sources([type(self).__module__])

    def input_digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(path.read_bytes()).hexdigest()[:12] for name, path in self.input_files().items()}

    def pinned(self) -> Self:
        """Resolved, and with the digests of its inputs."""
        resolved = self.resolved()
        return msgspec.structs.replace(resolved, inputs=resolved.input_digests())

    def build(self, *arguments: Any) -> Any:
        with user_code.own_precision():
            builder = pkgutil.resolve_name(self.builder)
        return builder(self, *arguments)


class EnvSettings(Component, frozen=True, kw_only=True):
    """`build()` gives the `Task`."""

    def for_seed(self, seed: int) -> Self:
        """A family of random environments gives each seed its own member."""
        return self

    def require_trainable(self) -> None:
        """Refuse what `dpi check` can describe and no algorithm can train on."""

    def default_steps(self, usual: int) -> int:
        """The budget of a run that sets none, given the algorithm's usual one."""
        return usual

    def own_check(self) -> str | None:
        """`module:name` of a function that gives `dpi check` its lines and faults, where no episode may be run."""
        return None

    def default_algorithm(self) -> str:
        return "aggrevated_neural"

    def label(self) -> str:
        return self.name


class AlgoSettings(Component, frozen=True, kw_only=True):
    """`build(task_spec)` gives the `Algorithm`."""

    default_steps: ClassVar[int] = 100_000
    default_iterations: ClassVar[int | None] = None
    """The cap of a run that sets neither `steps` nor `iterations`."""
    default_eval_every: ClassVar[int] = 5_000

    def label(self) -> str:
        return self.name
