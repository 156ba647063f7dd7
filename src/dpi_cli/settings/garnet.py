"""Settings of `env=garnet`, and of the two algorithms for finite MDPs."""

from typing import Annotated, ClassVar, Literal, Self

import msgspec
from msgspec import Meta

from dpi_cli.settings.base import AlgoSettings, EnvSettings, Repeats, about

MOST_TRANSITIONS = 30_000_000


class GarnetSettings(EnvSettings, frozen=True, kw_only=True):
    """A random finite MDP, scored by its exact discounted cost."""

    builder: ClassVar[str] = "dpi_cli.tasks.garnet:Garnet"

    states: Annotated[int, Meta(ge=2, le=3_000_000), about("How many states.")] = 1000
    actions: Annotated[int, Meta(ge=2, le=1000), about("How many actions.")] = 5
    branching: Annotated[int, Meta(ge=1, le=100), about("Successors of each state and action.")] = 2
    discount: Annotated[float, Meta(ge=0, le=0.9999), about("The discount of the cost J.")] = 0.99
    horizon: Annotated[Repeats, about("Steps in a training episode. J itself has no horizon.")] = 100
    instance: Annotated[
        Annotated[int, Meta(ge=0, lt=2**32)] | None, about("Which random MDP. Unset: each seed has its own.")
    ] = None

    def __post_init__(self) -> None:
        if self.branching > self.states:
            raise ValueError(f"env.branching ({self.branching}) must not be above env.states ({self.states})")
        if (size := self.states * self.actions * self.branching) > MOST_TRANSITIONS:
            raise ValueError(f"states x actions x branching is {size:,}, so lower it to at most {MOST_TRANSITIONS:,}")

    def for_seed(self, seed: int) -> Self:
        return self if self.instance is not None else msgspec.structs.replace(self, instance=seed)

    def default_algorithm(self) -> str:
        return "aggrevated_vi"


class CpiSettings(AlgoSettings, frozen=True, kw_only=True):
    """Conservative policy iteration: classify by the policy's own disadvantage under a count model."""

    builder: ClassVar[str] = "dpi_cli.algorithms.conservative:ConservativeIteration"
    default_steps: ClassVar[int] = 100_000
    default_eval_every: ClassVar[int] = 1

    episodes: Annotated[Repeats, about("Episodes in each iteration.")] = 20
    features: Annotated[
        Literal["binary", "one_hot"], about("What the classifier sees: the state's bits, as in the paper, or its name.")
    ] = "binary"
    step: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | Literal["line_search"],
        about("The new classifier's share of the mixture (beta), or `line_search` for the best under the model."),
    ] = 0.1


class ValueIterationSettings(CpiSettings, frozen=True, kw_only=True):
    """Dual Policy Iteration on a finite MDP: classify by the disadvantage of a KL-constrained optimum of the model."""

    expert_kl: Annotated[float, Meta(ge=0, le=100), about("The expert's trust region (alpha). 0 is CPI.")] = 0.1
