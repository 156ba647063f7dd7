"""Settings of the built-in tasks."""

from typing import Annotated, ClassVar, Literal, Self

import msgspec
from msgspec import Meta

from dpi_cli.settings.base import Count, EnvSettings, Horizon, NonNegative, Number, Positive, Repeats, about
from dpi_cli.settings.known_cost import CostedSettings

MOST_TRANSITIONS = 30_000_000

EpisodeSteps = Annotated[Horizon, about("Steps in an episode.")]
ActionWeight = Annotated[NonNegative, about("Cost of the squared action.")]


class CartpoleSettings(CostedSettings, frozen=True, kw_only=True):
    """Balance a pole on a cart with a continuous force."""

    builder: ClassVar[str] = "dpi_cli.tasks.builtin.cartpole:Cartpole"

    horizon: EpisodeSteps = 100
    cart_mass: Annotated[Positive, about("Kilograms.")] = 1.0
    pole_mass: Annotated[Positive, about("Kilograms.")] = 0.1
    pole_length: Annotated[Positive, about("Metres, end to end.")] = 1.0
    action_weight: ActionWeight


class HelicopterSettings(CostedSettings, frozen=True, kw_only=True):
    """Fly the Abbeel-Coates helicopter model."""

    builder: ClassVar[str] = "dpi_cli.tasks.builtin.helicopter:Helicopter"
    has_own_cost: ClassVar[bool] = True

    manoeuvre: Annotated[Literal["hover", "funnel"], about("What to fly.")]
    horizon: EpisodeSteps = 100
    mass: Annotated[Positive, about("Kilograms.")] = 5.0
    gusts: Annotated[NonNegative, about("Standard deviation of the random force and torque.")] = 0.1
    velocity_weight: Annotated[NonNegative, about("Cost of the squared velocity error.")] = 1.0
    position_weight: Annotated[NonNegative, about("Cost of the squared position error.")] = 1.0
    rate_weight: Annotated[NonNegative, about("Cost of the squared body-rate error.")] = 1.0
    attitude_weight: Annotated[NonNegative, about("Cost of the squared attitude error.")] = 1.0
    action_weight: ActionWeight = 1000.0

    def default_algorithm(self) -> str:
        return "aggrevated_ilqg"  # it takes fewer seconds here than the neural method


class LocomotionSettings(CostedSettings, frozen=True, kw_only=True):
    """Move one of Gymnasium's MuJoCo bodies at a target speed."""

    builder: ClassVar[str] = "dpi_cli.tasks.builtin.locomotion:Locomotion"

    body: Annotated[Literal["Swimmer-v5", "Hopper-v5", "HalfCheetah-v5"], about("The Gymnasium body.")]
    horizon: EpisodeSteps
    frame_skip: Annotated[Count, about("Physics steps in one control period.")]
    action_weight: ActionWeight


class GarnetSettings(EnvSettings, frozen=True, kw_only=True):
    """A random finite MDP, scored by its exact discounted cost."""

    builder: ClassVar[str] = "dpi_cli.tasks.builtin.garnet:Garnet"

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


class TwoStageSettings(EnvSettings, frozen=True, kw_only=True):
    """The example of Convergence of Value Aggregation, section 4, on which the last policy can diverge."""

    builder: ClassVar[str] = "dpi_cli.tasks.builtin.two_stage:TwoStage"

    theta: Annotated[Number, about("The stability constant: the second state is theta x the first action.")] = 10.0
    noise: Annotated[NonNegative, about("Standard deviation of noise added to the second state.")] = 0.0

    def default_algorithm(self) -> str:
        return "aggrevate"
