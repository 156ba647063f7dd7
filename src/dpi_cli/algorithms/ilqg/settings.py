"""Settings of `algo=aggrevated_ilqg`."""

from typing import Annotated, ClassVar, Literal

import msgspec

from dpi_cli.dynamics.settings import LinearModelSettings, ModelSettings, NetworkModelSettings
from dpi_cli.errors import unknown_name
from dpi_cli.settings.base import (
    AlgoSettings,
    Count,
    FitWithin,
    Fraction,
    NonNegative,
    Positive,
    Repeats,
    Widths,
    about,
    require_noise_above_floor,
)
from dpi_cli.settings.natural_gradient import NaturalGradientSettings


class IlqgSettings(AlgoSettings, frozen=True, kw_only=True):
    """Dual Policy Iteration, Algorithm 1: a KL-constrained LQR expert on learned dynamics. Needs a known cost."""

    builder: ClassVar[str] = "dpi_cli.algorithms.ilqg.algorithm:AggrevatedIlqg"
    default_steps: ClassVar[int] = 60_000
    default_eval_every: ClassVar[int] = 2_000

    model: Annotated[
        str, about("`linear`: the paper's fit per time step. `network`: a linearised network. Or a model of your own.")
    ] = "network"
    episodes: Annotated[Repeats, about("Episodes in each iteration, for each training variant.")] = 5
    discount: Annotated[Fraction, about("The expert's discount.")] = 0.97
    expert_kl: Annotated[NonNegative, about("The expert's trust region (alpha). 0 is natural policy gradient.")] = 0.3
    policy_kl: Annotated[Positive, about("The policy's trust region (beta) at the start.")] = 0.03
    final_policy_kl: Annotated[Positive, about("The policy's trust region after `anneal_iterations`.")] = 0.01
    anneal_iterations: Annotated[Count, about("Iterations over which the policy's trust region moves.")] = 120
    update: Annotated[
        Literal["disadvantage", "imitation"], about("Minimise the expert's disadvantage, or copy its actions (A.5).")
    ] = "disadvantage"
    hindsight: Annotated[bool, about("Plan with the noise that each rollout met, not with its expectation.")] = True
    noise: Annotated[Positive, about("Initial standard deviation of the action, before squashing.")] = 0.4
    least_noise: Annotated[NonNegative, about("The learned standard deviation stays above this.")] = 0.15
    hidden: Annotated[Widths, about("Widths of the policy's hidden layers; `[]` is a linear policy.")] = (64, 64)
    fit_within: FitWithin = msgspec.field(default_factory=dict)
    posture: Annotated[
        dict[str, NonNegative],
        about(
            "`{name: weight}`: the expert alone adds weight x observation^2 to the cost. The reported cost does not."
        ),
    ] = msgspec.field(default_factory=dict)
    natural_gradient: NaturalGradientSettings = NaturalGradientSettings()
    linear: LinearModelSettings = LinearModelSettings()
    network: NetworkModelSettings = NetworkModelSettings()

    def __post_init__(self) -> None:
        models = [name for name in self.__struct_fields__ if isinstance(getattr(self, name), ModelSettings)]
        if self.model not in models:
            raise unknown_name("algo.model", self.model, models)
        require_noise_above_floor(self.noise, self.least_noise)
        if self.model == "linear" and self.episodes < 2:
            raise ValueError("the linear model compares episodes, so algo.episodes must be 2 or more")
        if self.update == "imitation" and self.expert_kl == 0:
            raise ValueError("with expert_kl=0 the expert is the policy itself, so raise it or drop update=imitation")

    @property
    def model_settings(self) -> ModelSettings:
        return getattr(self, self.model)

    def label(self) -> str:
        return f"{self.name} ({self.model} model)"
