"""Settings of `algo=aggrevated_neural`."""

from typing import Annotated, ClassVar

from msgspec import Meta

from dpi_cli.dynamics.settings import Hidden, StepSize, WorldModelSettings
from dpi_cli.settings.base import (
    AlgoSettings,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Repeats,
    Settings,
    Widths,
    about,
)

Entropy = Annotated[float, Meta(ge=-1.5, le=0.5)]


class NeuralCriticSettings(Settings, frozen=True, kw_only=True):
    hidden: Hidden = (96, 96, 96)
    learning_rate: Annotated[StepSize, about("The optimiser's step size at the start.")] = 3e-3
    slope_weight: Annotated[NonNegative, about("Weight of the error in the gradient, beside that in the value.")] = 0.05


class NeuralSettings(AlgoSettings, frozen=True, kw_only=True):
    """Value gradients through a learned model, as in SVG and Dreamer, with no expert. It can learn the reward."""

    builder: ClassVar[str] = "dpi_cli.algorithms.neural.algorithm:AggrevatedNeural"
    default_steps: ClassVar[int] = 50_000

    iteration_steps: Annotated[Repeats, about("Steps in each iteration, for each training variant.")] = 250
    lanes: Annotated[
        Repeats | None, about("Environments that share those steps. Unset: 2, or up to 10 if episodes are short.")
    ] = None
    warmup: Annotated[Count, about("Steps of random actions, for each training variant.")] = 1000
    updates: Annotated[Repeats, about("Steps of the policy and the critic in each iteration.")] = 64
    trajectories: Annotated[Repeats, about("Imagined trajectories in each update.")] = 40
    lookahead: Annotated[int, Meta(ge=1, le=200), about("Steps in an imagined trajectory.")] = 12
    persistence: Annotated[Fraction, about("The chance that an imagined trajectory goes on in the next update.")] = 0.3
    early_starts: Annotated[Fraction, about("The share of imagined starts that come from early in episodes.")] = 0.1
    good_starts: Annotated[Fraction, about("The share that come from steps of less than the mean cost.")] = 0.15
    start_noise: Annotated[NonNegative, about("On every other imagined start, in standard deviations.")] = 0.3
    model_noise: Annotated[NonNegative, about("Imagined noise over the model's real errors, at the start.")] = 1.3
    final_model_noise: Annotated[
        NonNegative | None, about("The same, once annealing has ended. Unset: 0.6, or more if episodes are long.")
    ] = None
    discount: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None,
        about("Of future cost. Unset: 1 - 4 / horizon, within 0.967 to 0.996."),
    ] = None
    first_reach: Annotated[
        float,
        Meta(gt=0, le=1),
        about("If episodes terminate, 1 / (1 - discount) rises from this share in the first half of annealing."),
    ] = 0.33
    trace_decay: Annotated[Fraction, about("Lambda: each step trusts the critic with weight 1 - lambda.")] = 0.7
    hidden: Annotated[Widths, about("Widths of the policy's hidden layers; `[]` is a linear policy.")] = (64, 64)
    learning_rate: Annotated[StepSize, about("The policy's step size at the start.")] = 2.5e-3
    halving_steps: Annotated[Positive, about("The policy's and critic's step sizes fall as 1/(1 + steps/this).")] = 2e4
    entropy: Annotated[Entropy, about("Target entropy of each action, scaled to [-1, 1], at the start.")] = 0.2
    final_entropy: Annotated[
        Entropy | None, about("The target once annealing has ended. Unset: -1, or more if episodes are long.")
    ] = None
    anneal_episodes: Annotated[Count, about("Annealing ends after this many horizons of steps.")] = 90
    anneal_steps: Annotated[Count, about("Or after this many steps, if that is sooner.")] = 50_000
    log_cost: Annotated[
        NonNegative,
        about("A sum of squares is learned on as its logarithm above this many times its lower quartile. 0: never."),
    ] = 1.0
    novelty: Annotated[
        NonNegative,
        about("The bonus for unfamiliar states while a learned cost gives no hint, in deviations of a step's cost."),
    ] = 1.0
    novelty_steps: Annotated[Count, about("The bonus fades to zero over this many steps.")] = 30_000
    model: WorldModelSettings = WorldModelSettings()
    critic: NeuralCriticSettings = NeuralCriticSettings()

    def __post_init__(self) -> None:
        if self.trajectories % self.model.members:
            raise ValueError(
                f"algo.trajectories ({self.trajectories}) must be a multiple of "
                f"algo.model.members ({self.model.members})"
            )
        if self.early_starts + self.good_starts > 1:
            raise ValueError("algo.early_starts and algo.good_starts add up to more than 1: lower one")
        if self.iteration_steps < (self.lanes or 10):
            raise ValueError(f"algo.iteration_steps ({self.iteration_steps}) is fewer than algo.lanes: raise it")

    def discount_for(self, horizon: int) -> float:
        return 1 - 1 / min(max(horizon / 4, 30), 250) if self.discount is None else self.discount

    def envs_for(self, horizon: int) -> int:
        """Enough that an iteration is a small part of an episode, so an unstable system stays near its start."""
        return self.lanes or next((envs for envs in (2, 5) if 4 * self.iteration_steps <= envs * horizon), 10)
