"""Settings of the algorithms that learn from a fixed expert, and of `start=`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec import Meta

from dpi_cli.algorithms.imitation.expert_source import FORMS, existing_file, external_data, locate_expert
from dpi_cli.errors import UserError
from dpi_cli.settings.base import (
    AlgoSettings,
    Count,
    Fraction,
    Horizon,
    NonNegative,
    Number,
    Positive,
    Repeats,
    Settings,
    Widths,
    about,
)
from dpi_cli.settings.natural_gradient import NaturalGradientSettings

NO_NORMALIZER = "none"


class FitSettings(Settings, frozen=True, kw_only=True):
    """A linear policy is solved for exactly, and uses none of these."""

    updates: Annotated[Repeats, about("Adam steps in each round, for a network.")] = 1000
    batch_size: Annotated[Repeats, about("Labels in each Adam step.")] = 128
    learning_rate: Annotated[Positive, about("Adam's step size, which falls to 0 within each round.")] = 3e-3


class CostToGoSettings(Settings, frozen=True, kw_only=True):
    source: Annotated[
        Literal["auto", "expert", "rollouts"], about("`auto`: the expert's value function if it has one, or rollouts.")
    ] = "auto"
    branch_states: Annotated[Repeats, about("States of each episode that rollouts branch from.")] = 6
    lookahead: Annotated[
        Horizon | None, about("Steps in a rollout. Unset: 0.6 s on MuJoCo, and otherwise the rest of the episode.")
    ] = None
    probe: Annotated[
        float, Meta(gt=0, le=0.5), about("How far the actions tried lie from the expert's, in half ranges.")
    ] = 0.1


class ImitationSettings(AlgoSettings, frozen=True, kw_only=True):
    builder: ClassVar[str] = "dpi_cli.algorithms.imitation.algorithm:ValueAggregation"
    default_steps: ClassVar[int] = 100_000_000
    default_iterations: ClassVar[int | None] = 15
    default_eval_every: ClassVar[int] = 1

    expert: Annotated[str, about(f"One of: {FORMS}.")] = "builtin"
    normalizer: Annotated[
        str | None, about("A Stable-Baselines3 expert's VecNormalize file, or `none` if it was trained without.")
    ] = None
    episodes: Annotated[Repeats, about("Episodes in a round, for each training variant (m0).")] = 5
    growth: Annotated[float, Meta(ge=0, le=3), about("Round n has episodes x n^growth episodes (r).")] = 0.0
    warm_start: Annotated[bool, about("The expert acts throughout the first round.")] = True
    mixing: Annotated[Fraction, about("The chance that the expert takes a step (q). 1 is behaviour cloning.")] = 0.0
    mixing_decay: Annotated[Fraction, about("Each round multiplies that chance by this.")] = 1.0
    regularization: Annotated[
        NonNegative | Literal["auto"], about("The regulariser's weight (lambda). `auto` follows the estimate of theta.")
    ] = "auto"
    regularizer: Annotated[
        Literal["cost_to_go", "action"], about("On the expert's own states: its cost-to-go, or distance to its action.")
    ] = "cost_to_go"
    target_theta: Annotated[float, Meta(gt=0, lt=1), about("`auto` brings the stability constant down to this.")] = 0.4
    hidden: Annotated[Widths, about("Widths of the policy's hidden layers; `[]` is a linear policy.")] = (64, 64)
    unseen: Annotated[tuple[str | int, ...], about("Observations that only the expert sees, by name or number.")] = ()
    initial_action: Annotated[Number | None, about("The first policy's action. Unset: the middle of the range.")] = None
    memory: Annotated[Count, about("Labels that are kept. Past this, a uniform sample of all rounds is.")] = 50_000

    def resolved(self) -> Self:
        source, normalizer = locate_expert(self.expert), self.normalizer
        if normalizer is not None and source.kind != "stable_baselines":
            raise UserError("algo.normalizer belongs to a Stable-Baselines3 expert. Drop it, or name a FILE.zip.")
        if normalizer not in (None, NO_NORMALIZER):
            normalizer = str(existing_file("algo.normalizer", normalizer))
        return msgspec.structs.replace(self, expert=source.text, normalizer=normalizer)

    def input_files(self) -> dict[str, Path]:
        statistics = None if self.normalizer in (None, NO_NORMALIZER) else Path(self.normalizer)
        source = locate_expert(self.expert)
        files = {"expert": source.file, "normalizer": statistics}
        if source.kind == "onnx":
            files |= {f"expert/{name}": path for name, path in external_data(Path(source.text)).items()}
        return super().input_files() | {name: path for name, path in files.items() if path}


class DaggerSettings(ImitationSettings, frozen=True, kw_only=True):
    """DAgger: follow the leader on the distance to the expert's action, over the states of all rounds."""

    fit: FitSettings = FitSettings()

    def label(self) -> str:
        return "behaviour cloning" if self.mixing == self.mixing_decay == 1 else self.name


class AggrevateSettings(ImitationSettings, frozen=True, kw_only=True):
    """AggreVaTe: follow the leader on the expert's cost-to-go, over the states of all rounds."""

    fit: FitSettings = FitSettings()
    cost_to_go: CostToGoSettings = CostToGoSettings()


class AggrevatedSettings(ImitationSettings, frozen=True, kw_only=True):
    """AggreVaTeD: natural-gradient steps on the expert's cost-to-go, over the newest round's states."""

    default_iterations: ClassVar[int | None] = 50

    step_size: Annotated[
        Positive, about("Round n moves the actions by at most this / sqrt(n): root mean square, in half ranges.")
    ] = 0.5
    natural_gradient: NaturalGradientSettings = NaturalGradientSettings(steps=3)
    cost_to_go: CostToGoSettings = CostToGoSettings()


class StartSettings(Settings, frozen=True, kw_only=True):
    """`start=X` is short for `start.policy=X`."""

    policy: Annotated[str, about(f"One of: {FORMS}.")]
    normalizer: Annotated[str | None, about("A Stable-Baselines3 model's VecNormalize file, or `none`.")] = None
    steps: Annotated[
        int, Meta(ge=100, le=10**6), about("Of the budget, spent on imitating a policy whose weights cannot be copied.")
    ] = 4000
    noise: Annotated[Positive, about("Initial exploration noise, in place of the algorithm's own.")] = 0.2
    digest: str = ""
    """Of the policy's files, so that a run is never continued from another start."""

    def as_expert(self) -> DaggerSettings:
        """Plain DAgger, in which the expert acts in the first round only (Ross et al. 2011)."""
        plain: dict[str, Any] = {"warm_start": False, "mixing": 1.0, "mixing_decay": 0.0, "regularization": 0.0}
        return DaggerSettings(name="", schema="", expert=self.policy, normalizer=self.normalizer, **plain)

    def resolved(self) -> Self:
        with in_terms_of_start():
            expert = self.as_expert().pinned()
        return msgspec.structs.replace(
            self, policy=expert.expert, normalizer=expert.normalizer, digest="".join(expert.inputs.values())
        )


@contextlib.contextmanager
def in_terms_of_start() -> Iterator[None]:
    """The experts' loaders name imitation's settings in their messages."""
    try:
        yield
    except UserError as error:
        message = str(error).replace("algo.expert", "start").replace("algo.normalizer", "start.normalizer")
        raise UserError(message) from None
