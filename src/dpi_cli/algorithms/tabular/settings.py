"""Settings of the two algorithms for finite MDPs."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from dpi_cli.settings.base import AlgoSettings, Repeats, about


class CpiSettings(AlgoSettings, frozen=True, kw_only=True):
    """Conservative policy iteration: classify by the policy's own disadvantage under a count model."""

    builder: ClassVar[str] = "dpi_cli.algorithms.tabular.algorithm:ConservativeIteration"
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
