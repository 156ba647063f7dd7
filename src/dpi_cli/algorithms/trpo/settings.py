"""Settings of `algo=trpo_gae`."""

from typing import Annotated, ClassVar

import msgspec

from dpi_cli.settings.base import (
    AlgoSettings,
    FitWithin,
    Fraction,
    Horizon,
    NonNegative,
    Positive,
    Repeats,
    Widths,
    about,
    require_noise_above_floor,
)
from dpi_cli.settings.natural_gradient import NaturalGradientSettings


class PolicyStepSettings(NaturalGradientSettings, frozen=True, kw_only=True):
    damping: Annotated[Positive, about("Added to the Fisher matrix's diagonal.")] = 0.2
    fisher_samples: Annotated[Repeats, about("At most this many states estimate the Fisher matrix.")] = 2000


class CriticStepSettings(NaturalGradientSettings, frozen=True, kw_only=True):
    damping: Annotated[Positive, about("Added to the Fisher matrix's diagonal.")] = 0.1
    steps: Annotated[Repeats, about("Natural-gradient steps that share the trust region.")] = 2
    cg_steps: Annotated[Repeats, about("Conjugate-gradient iterations in each step.")] = 10


class TrpoSettings(AlgoSettings, frozen=True, kw_only=True):
    """The model-free baseline: trust-region steps for both the policy and its critic."""

    builder: ClassVar[str] = "dpi_cli.algorithms.trpo.algorithm:TrpoGae"
    default_steps: ClassVar[int] = 1_000_000
    default_eval_every: ClassVar[int] = 50_000

    lanes: Annotated[Repeats, about("Environments stepped side by side, for each training variant.")] = 4
    lane_steps: Annotated[Horizon, about("Steps that each environment takes in an iteration.")] = 500
    discount: Annotated[Fraction, about("Discount of future cost.")] = 0.99
    gae_lambda: Annotated[Fraction, about("GAE's trade of bias (0) against variance (1).")] = 0.95
    policy_kl: Annotated[Positive, about("The policy's trust region.")] = 0.04
    critic_kl: Annotated[Positive, about("The critic's trust region, relative to its squared error.")] = 0.3
    noise: Annotated[Positive, about("Initial standard deviation of the action, in half-ranges.")] = 1.0
    least_noise: Annotated[NonNegative, about("The learned standard deviation stays above this.")] = 0.0
    orthogonal: Annotated[bool, about("Begin with orthogonal hidden layers of gain sqrt(2), not Gaussian ones.")] = True
    compensate: Annotated[
        bool, about("Always rewrite the first layers as the observation statistics move, so that the networks do not.")
    ] = False
    hidden: Annotated[Widths, about("Widths of the hidden layers of the policy and the critic.")] = (64, 64)
    fit_within: FitWithin = msgspec.field(default_factory=dict)
    natural_gradient: PolicyStepSettings = PolicyStepSettings()
    critic: CriticStepSettings = CriticStepSettings()

    def __post_init__(self) -> None:
        require_noise_above_floor(self.noise, self.least_noise)
