"""The settings of one run, and the name that follows from them."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from dpi_cli.algorithms.imitation.settings import StartSettings
from dpi_cli.runs.paths import portable
from dpi_cli.settings.base import AlgoSettings, Count, EnvSettings, Repeats, Settings, about
from dpi_cli.settings.validation import parse, parse_component

Budget = Annotated[int, Meta(ge=0, le=2 * 10**9)]

OUTSIDE_IDENTITY = ("steps", "iterations", "out", "tensorboard", "wandb", "command")
"""Settings that may change between two commands that continue the same run."""


class EvalSettings(Settings, frozen=True, kw_only=True):
    every: Annotated[Count | None, about("Training steps between evaluations. Unset: the algorithm's default.")] = None
    episodes: Annotated[Repeats, about("Noise-free episodes in each evaluation.")] = 10


class VariantSettings(Settings, frozen=True, kw_only=True):
    """Copies of the environment with other physical parameters (Dual Policy Iteration, section 5)."""

    train: Annotated[int, Meta(ge=0, le=100), about("Variants to train on. 0 trains on the nominal system.")] = 0
    test: Annotated[int, Meta(ge=0, le=100), about("Variants that are only ever evaluated.")] = 0
    spread: Annotated[float, Meta(ge=1, le=10), about("Each parameter is scaled by 1/spread to spread.")] = 1.5


class RunSettings(Settings, frozen=True, kw_only=True):
    env: EnvSettings
    algo: AlgoSettings
    seed: Annotated[int, Meta(ge=0, lt=2**32), about("All of a run's randomness derives from it.")] = 0
    steps: Annotated[Budget, about("Hard budget of training steps in the environment.")]
    iterations: Annotated[Budget | None, about("Optional cap on the number of iterations.")] = None
    out: Annotated[str | None, about("The run directory; under `-m`, the parent of the runs.")] = None
    tensorboard: Annotated[bool, about("Also log for TensorBoard (needs the `tensorboard` extra).")] = False
    wandb: Annotated[bool, about("Also log to Weights & Biases (needs the `wandb` extra).")] = False
    start: Annotated[StartSettings | None, about("An earlier run, or an expert, whose policy to begin with.")] = None
    eval: EvalSettings = EvalSettings()
    variants: VariantSettings = VariantSettings()
    command: tuple[str, ...] = ()
    """The words after `dpi train` that repeat the run."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        env = parse_component(values.get("env"), EnvSettings, "env")
        algo = parse_component(values.get("algo"), AlgoSettings, "algo")
        placeholders = {group: {"name": "", "schema": ""} for group in ("env", "algo")}
        budget = {"steps": algo.default_steps, "iterations": None if "steps" in values else algo.default_iterations}
        settings = parse({**budget, **values, **placeholders}, cls)
        evaluation = msgspec.structs.replace(settings.eval, every=settings.eval.every or algo.default_eval_every)
        return msgspec.structs.replace(settings, env=env, algo=algo, eval=evaluation)

    def resolved(self) -> Self:
        env = self.env.pinned()
        env.require_trainable()
        return msgspec.structs.replace(
            self, env=env, algo=self.algo.pinned(), start=self.start and self.start.resolved()
        )

    def to_dict(self) -> dict[str, Any]:
        # The trip through JSON turns tuples into lists, as they are when read back from YAML.
        return json.loads(json.dumps(msgspec.to_builtins(self)))

    def identity(self) -> dict[str, Any]:
        """The dotted settings that decide what the run learns and logs. They do not depend on where its files lie."""
        return flatten(portable({key: value for key, value in self.to_dict().items() if key not in OUTSIDE_IDENTITY}))

    def directory_name(self) -> str:
        shared_by_seeds = self.identity() | {"seed": None}
        digest = hashlib.sha256(json.dumps(shared_by_seeds, sort_keys=True).encode()).hexdigest()[:8]
        readable = re.sub(r"[^\w.-]", "_", f"{self.env.label()}-{self.algo.name}")[:100]
        return f"{readable}-{digest}-seed{self.seed}"


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted names."""
    flat = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
